"""Brings the estimators of an older file up to the present format, one version at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from ..images.voting import TilePipeline
from ..learner.charts import Chart
from ..learner.term import Term
from ..learning.state import declared
from ..signals.scales import Scales


@dataclass
class Stored:
    """An estimator as a file describes it."""

    kind: type
    parameters: dict[str, Any]
    state: dict[str, Any]
    extras: dict[str, Any]
    """Attributes that the user added to the fitted estimator."""


def _from_version_1(record: Stored) -> None:
    """Version 1 knew neither null vectors, class proportions nor the extent of the training set.

    Each gets the value that leaves the model's outputs as they were.
    """
    fields, state = declared(record.kind), record.state
    record.extras = {name: state.pop(name) for name in list(state) if name not in fields}
    if "null_space_" in fields:
        state |= {"null_space_": np.empty((0, state["n_features_in_"])), "null_tolerance_": 1.0}


class EveryTilePipeline(TilePipeline):
    """Votes as version 1's command line did: equal tiles each have a vote, until it is refitted."""

    def _voters(self, distinct: object) -> slice:
        return slice(None)

    @wraps(TilePipeline.fit)
    def fit(self, *values: Any, **keywords: Any) -> Any:
        self.__class__ = TilePipeline
        return self.fit(*values, **keywords)


def migrate_pipeline(pipeline: Pipeline, version: int) -> Pipeline:
    """Find the tiled models of version 1, which had no TilePipeline, even if saved again since."""
    tiled = getattr(pipeline[0], "tile", None) is not None and hasattr(pipeline, "predict_proba")
    # In version 2 they show by their lack of class proportions, and in version 3 by a flag.
    resaved = version == 2 and getattr(pipeline[-1], "class_prior_", None) is None
    resaved = resaved or (version == 3 and getattr(pipeline[0], "copies_vote_", False))
    if (version == 1 and tiled) or (resaved and isinstance(pipeline, TilePipeline)):
        return EveryTilePipeline(pipeline.steps)
    return pipeline


def _from_version_2(record: Stored) -> None:
    """Version 3 changed defaults, so an older model is told the values that it was trained with."""
    parameters, state = record.parameters, record.state
    match record.kind.__name__:
        case "FilterBank":
            parameters |= {"padtype": "odd", "padlen": 27}
        case "MDM" | "FgMDM":
            parameters["calibrate"] = True
        case "NearestMeanClassifier":
            state.setdefault("unit_", 1.0)
        case "Potato":
            state["first_centre_"] = state["covmean_"]
            state |= {f"first_{key}": state[key] for key in ("log_mean_", "log_spread_")}


def _from_version_3(record: Stored) -> None:
    """Version 3 kept the Trial models' records by position, and the constants here in its code.

    Its "shape" held the trial's mean, as "level" does now, and its novelty looked at no view.
    """
    state = record.state
    if record.kind.__name__ not in ("TrialClassifier", "TrialRegressor"):
        return
    deviations, centres, mean_gains, spectrum = state["scales_"]
    median = np.interp(0.5, spectrum, np.linspace(0, 1, len(spectrum)))
    state["scales_"] = Scales(
        deviations,
        centres,
        mean_gains,
        spectrum,
        lag=max(1, round(0.25 / median)),
        spectrogram_bands=8,
        loudest=1e30,
        loud=4.0,
        loading=0.02,
    )
    parts = []
    for name, (usual, loading, whitener, gains), longest, *arrays in state.pop("parts_"):
        centre, linear, landmarks, _, widths, duals, intercept = arrays
        offset = loading * usual[..., None] * np.eye(usual.shape[1]) if loading else None
        chart = Chart(offset, whitener, gains, guards=np.array([1e-9, 1e-11]))
        view, weight = name.replace("shape", "level"), state["views_"][name]
        parts.append(
            Term(
                view,
                chart,
                longest,
                None,
                centre,
                linear,
                landmarks,
                widths,
                duals,
                intercept,
                weight,
            )
        )
    length = state.get("n_samples_")
    state |= {"terms_": parts, "lengths_": length and (length, length), "mean_reach_": None}


MIGRATIONS: list[Callable[[Stored], None]] = [_from_version_1, _from_version_2, _from_version_3]
"""Item i takes version i + 1 to version i + 2."""

VERSION = len(MIGRATIONS) + 1


def migrate(record: Stored, version: int) -> None:
    """Bring an estimator from that version to the present one."""
    if "copies_vote_" in record.state:  # Version 3's flag, which `migrate_pipeline` reads.
        record.extras["copies_vote_"] = record.state.pop("copies_vote_")
    for step in MIGRATIONS[version - 1 :]:
        step(record)
