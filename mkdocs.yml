site_name: spdiv
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from the network; Pygments does its job.
extra_css: [style.css]
nav:
  - Introduction: index.md
  - Gallery:
      - All examples: examples/index.md
      - examples/motor-imagery.md
      - examples/p300.md
      - examples/new-subject.md
      - examples/live-stream.md
      - examples/regression.md
      - examples/connectomes.md
      - examples/radar.md
      - examples/pictures.md
      - examples/textures.md
      - examples/accelerate.md
      - examples/distance.md
      - examples/rdc.md
  - Guide:
      - Raw trials: trials.md
      - Signals: eeg.md
      - Working with matrices: matrices.md
      - Classifiers: classifiers.md
      - Images: images.md
      - Radar: radar.md
      - Accelerating pyRiemann: accelerate.md
      - Coming from pyRiemann: pyriemann.md
      - Command line: command-line.md
      - Large jobs: large-jobs.md
  - Reference:
      - API reference: api.md
      - How the estimators work: methods.md
      - Limits and thresholds: limits.md
      - Model files: model-format.md
      - Performance: performance.md
      - Accuracy: accuracy.md
      - The RDC paper: paper.md
  - Contributing:
      - Real data: data.md
      - Architecture: architecture.md
      - Development: development.md
hooks: [scripts/formulas.py, scripts/gallery.py]
markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
      pygments_style: friendly
  - pymdownx.superfences
  - pymdownx.arithmatex:
      generic: true
  - toc:
      permalink: true
      toc_depth: 3
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            line_length: 100
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
