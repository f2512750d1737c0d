"""``spdiv fit``."""

from argparse import Namespace

import numpy as np
from sklearn.pipeline import Pipeline

from ..storage import save
from ._folders import SUFFIXES, labelled_pictures
from ._output import check_output, print_json, printable
from ._training import load_samples, make_classifier


def run(args: Namespace) -> None:
    """Train on a folder and save the pipeline."""
    paths, labels = labelled_pictures(args.folder)
    check_output(args.output, paths)
    if args.output.suffix.lower() in SUFFIXES:
        raise ValueError(f"cannot write {args.output}: a model is no picture; name it MODEL.npz")
    samples = load_samples(paths, labels, args)
    classifier = make_classifier(args.classifier, args.threads, args.progress)
    classifier.fit(
        samples.matrices, np.array(samples.classes)[samples.codes], sample_weight=samples.weights
    )
    model = Pipeline([("describe", samples.descriptor), ("classify", classifier)])
    # These suit this run, not the machines that will load the model.
    for _, step in model.steps:
        step.set_params(n_threads=None, progress=None)
    save(model, args.output)

    if args.json:
        summary = samples.summary(args.classifier)
        print_json({"model": str(args.output), "classes": samples.classes, **summary})
    else:
        print(samples.heading(args.classifier))
        print(f"wrote {printable(args.output)}")
