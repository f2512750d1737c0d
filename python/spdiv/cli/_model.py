"""Loading a model that labels pictures."""

from argparse import Namespace
from typing import Any

from sklearn.pipeline import Pipeline

from ..images.region_covariance import RegionCovariance
from ..storage import load


def load_model(args: Namespace) -> tuple[RegionCovariance, Any]:
    """The model's first step, and the rest as a classifier of descriptors, with no bars."""
    model = load(args.model)
    if not (
        isinstance(model, Pipeline)
        and isinstance(model[0], RegionCovariance)
        and hasattr(model, "predict_proba")
    ):
        raise ValueError(
            f"{args.model} does not label pictures: make a model with 'spdiv fit', or save a "
            "Pipeline from RegionCovariance to a classifier"
        )
    for _, step in model.steps:
        settings = {"n_threads": args.threads, "progress": False}
        for name, value in settings.items():
            if hasattr(step, name):
                step.set_params(**{name: value})
    return model[0], model[1:]
