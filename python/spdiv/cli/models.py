"""From the options to a classifier, a folder's samples, or a saved model."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from ..estimators.auto.classifier import AutoClassifier
from ..estimators.auto.stein import SteinRidgeClassifier
from ..estimators.nearest_mean import NearestMeanClassifier
from ..estimators.neighbors import KNeighborsClassifier
from ..estimators.pictures import ImageClassifier
from ..estimators.rdc.classifier import RDC
from ..images.samples import Samples, describe_pictures, descriptor_for
from ..images.summaries import WholePictures
from ..images.voting import descriptor_of
from ..storage import load
from .output import counted, spelled


def make_classifier(name: str | None) -> Any:
    """The estimator that --classifier names."""
    return {
        "auto": AutoClassifier(),
        "ridge": SteinRidgeClassifier(),
        "rdc": RDC(),
        "paper": RDC(shrinkage=0, rule="neighbor"),
        "mean": NearestMeanClassifier(),
        "knn": KNeighborsClassifier(),
    }[name or "auto"]


def load_samples(paths: list[Path], labels: list[str], args: Namespace) -> Samples:
    """Describe the pictures as the training options say."""
    free = (args.features, args.size, args.classifier) == ("auto", "auto", None)
    whole = WholePictures(ImageClassifier()) if free else None
    descriptor = descriptor_for(paths, labels, args.features, args.size, args.tile, whole)
    return describe_pictures(descriptor, paths, labels)


def summary(samples: Samples, classifier: str | None) -> dict[str, Any]:
    """What was read and which settings were chosen, for --json."""
    counts = {"pictures": len(samples.codes), "samples": len(samples.matrices)}
    settings = {name: getattr(samples.descriptor, name) for name in ("features", "size", "tile")}
    default = "auto" if settings["features"] else "image"
    return {**counts, **settings, "classifier": classifier or default}


def heading(samples: Samples, classifier: str | None) -> str:
    """The same for people, with the settings spelled as options."""
    features, size, tile = (getattr(samples.descriptor, k) for k in ("features", "size", "tile"))
    tiles = f", {counted(len(samples.matrices), 'tile')}" if tile else ""
    options = (
        f"--features {features} --size {spelled(size)} --tile {spelled(tile)} "
        f"--classifier {classifier or 'auto'}"
    )
    return (
        f"{len(samples.classes)} classes, {counted(len(samples.codes), 'picture')}{tiles}\n"
        f"{options if features else 'ImageClassifier, with --tile none'}"
    )


def load_model(args: Namespace) -> Any:
    """A model that labels pictures, which takes this run's threads and progress bars."""
    model = load(args.model)
    try:
        descriptor_of(model)
    except ValueError as error:
        raise ValueError(f"{args.model}: {error}") from None
    own = [key for key in model.get_params() if key.endswith(("n_threads", "progress"))]
    return model.set_params(**dict.fromkeys(own))
