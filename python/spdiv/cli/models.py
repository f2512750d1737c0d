"""From the options to a classifier, a folder's samples, or a saved model."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline

from ..estimators.auto.classifier import AutoClassifier
from ..estimators.auto.stein import SteinRidgeClassifier
from ..estimators.nearest_mean import NearestMeanClassifier
from ..estimators.neighbors import KNeighborsClassifier
from ..estimators.rdc.classifier import RDC
from ..images.samples import Samples, candidate_descriptors, describe_pictures
from ..images.voting import descriptor_of
from ..storage import load
from .output import counted, spelled


def make_classifier(name: str) -> Any:
    """The estimator that --classifier names."""
    return {
        "auto": AutoClassifier(),
        "ridge": SteinRidgeClassifier(),
        "rdc": RDC(),
        "paper": RDC(shrinkage=0, rule="neighbor"),
        "mean": NearestMeanClassifier(),
        "knn": KNeighborsClassifier(),
    }[name]


def load_samples(paths: list[Path], labels: list[str], args: Namespace) -> list[Samples]:
    """Describe the pictures in each way that the training options leave open."""
    descriptors = candidate_descriptors(paths, labels, args.features, args.size, args.tile)
    return list(describe_pictures(descriptors, paths, labels))


def summary(samples: Samples, classifier: str) -> dict[str, Any]:
    """What was read and which settings were chosen, for --json."""
    counts = {"pictures": len(samples.codes), "samples": len(samples.matrices)}
    settings = {name: getattr(samples.descriptor, name) for name in ("features", "size", "tile")}
    return {**counts, **settings, "classifier": classifier}


def heading(samples: Samples, classifier: str) -> str:
    """The same for people, with the settings spelled as options."""
    size, tile = samples.descriptor.size, samples.descriptor.tile
    tiles = f", {counted(len(samples.matrices), 'tile')}" if tile else ""
    return (
        f"{len(samples.classes)} classes, {counted(len(samples.codes), 'picture')}{tiles}\n"
        f"--features {samples.descriptor.features} --size {spelled(size)} "
        f"--tile {spelled(tile)} --classifier {classifier}"
    )


def load_model(args: Namespace) -> Pipeline:
    """A model that labels pictures, which takes this run's threads and progress bars."""
    model = load(args.model)
    try:
        descriptor_of(model)
    except ValueError as error:
        raise ValueError(f"{args.model}: {error}") from None
    own = [key for key in model.get_params() if key.endswith(("__n_threads", "__progress"))]
    return model.set_params(**dict.fromkeys(own))
