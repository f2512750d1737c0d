site_name: spdiv
theme: readthedocs
nav:
  - Guide: index.md
  - EEG and pyRiemann: eeg.md
  - Images: images.md
  - Radar: radar.md
  - Classifiers: classifiers.md
  - Command line: command-line.md
  - Large jobs: large-jobs.md
  - Limits: limits.md
  - API reference: api.md
  - Model files: model-format.md
  - Performance: performance.md
  - Accuracy: accuracy.md
  - The RDC paper: paper.md
  - Real data: data.md
  - Architecture: architecture.md
  - Development: development.md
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
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
