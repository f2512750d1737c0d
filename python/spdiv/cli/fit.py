"""``spdiv fit``."""

from argparse import Namespace

from ..images.folders import SUFFIXES, labelled_pictures
from ..storage import save
from .models import heading, load_samples, make_classifier, summary
from .output import check_output, print_json, printable


def run(args: Namespace) -> None:
    """Train on a folder and save the pipeline."""
    paths, labels = labelled_pictures(args.folder)
    check_output(args.output, paths)
    if args.output.suffix.lower() in SUFFIXES:
        raise ValueError(f"cannot write {args.output}: a model is no picture; name it MODEL.npz")
    samples = load_samples(paths, labels, args)
    save(samples.fit(make_classifier(args.classifier)), args.output)

    if args.json:
        settings = summary(samples, args.classifier)
        print_json({"model": str(args.output), "classes": samples.classes, **settings})
    else:
        print(f"{heading(samples, args.classifier)}\nwrote {printable(args.output)}")
