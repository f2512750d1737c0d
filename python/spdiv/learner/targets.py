"""The two kinds of target: how each enters a fit, and how scores become predictions."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin

from .._core.arrays import Array, Floats, Indices
from ..learning import state
from ..learning.calibration import probabilities
from ..learning.training import (
    ClassWeight,
    as_targets,
    positive_weights,
    standardised,
    weighted_classes,
)


class Targets(NamedTuple):
    """The rows that take part, and what a `TrainingSet` holds of them."""

    rows: Indices
    codes: Indices
    weights: Floats
    classes: Array
    responses: Floats | None


class ClassesMixin(ClassifierMixin):
    """For an estimator whose `_scores(X)` are log odds (..., n_classes)."""

    _stored: ClassVar = {"classes_": state.labels("m")}
    _scores: Callable[[Any], Floats]
    class_weight: ClassWeight

    def _targets(self, y: ArrayLike, sample_weight: ArrayLike | None, n: int) -> Targets:
        rows, codes, weights, self.classes_, _ = weighted_classes(
            y, n, sample_weight, self.class_weight
        )
        return Targets(rows, codes, weights, self.classes_, None)

    def _later_targets(self, y: ArrayLike, n: int) -> tuple[Floats, Targets]:
        """The class indicators of later rows, and their own classes as positions in `classes_`."""
        rows, codes, weights, classes, _ = weighted_classes(y, n, None, "balanced")
        known = self.classes_.tolist()
        for label in (label for label in classes.tolist() if label not in known):
            raise ValueError(f"y has the label {label!r}, but fit saw only {known}")
        places = np.array([known.index(label) for label in classes.tolist()])
        return np.eye(len(known))[places[codes]], Targets(rows, codes, weights, places, None)

    def predict(self, X: Any) -> NDArray[Any]:
        """The label of each item of X, which is as in `fit`."""
        winners = self._scores(X).argmax(axis=-1)
        labels: NDArray[Any] = self.classes_[winners]
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class for each item of X, shape (..., n_classes)."""
        scores = self._scores(X)
        return probabilities(scores.reshape(-1, scores.shape[-1]), 1.0).reshape(scores.shape)

    def decision_function(self, X: Any) -> Floats:
        """The classes' log odds (..., n_classes). Of two classes, those of `classes_[1]` alone."""
        scores = self._scores(X)
        return scores[..., 1] - scores[..., 0] if scores.shape[-1] == 2 else scores


class ResponsesMixin(MultiOutputMixin, RegressorMixin):
    """For an estimator whose `_scores(X)` are standardised targets (..., n_targets)."""

    _stored: ClassVar = {
        **dict.fromkeys(("target_mean_", "target_scale_"), state.floats("m")),
        "single_target_": state.choice(False, True),
    }
    _scores: Callable[[Any], Floats]

    def _targets(self, y: ArrayLike, sample_weight: ArrayLike | None, n: int) -> Targets:
        targets, (rows, weights) = as_targets(y, n), positive_weights(sample_weight, n)
        self.single_target_ = targets.ndim == 1
        responses, self.target_mean_, self.target_scale_ = standardised(targets[rows], weights)
        return Targets(rows, np.zeros(len(rows), np.intp), weights, np.zeros(1), responses)

    def _later_targets(self, y: ArrayLike, n: int) -> tuple[Floats, Targets]:
        """Later targets in the units of the fit; and the same about their own mean."""
        targets, scale = as_targets(y, n).reshape(n, -1), self.target_scale_
        if targets.shape[1] != len(scale):
            raise ValueError(f"y has {targets.shape[1]} targets, but fit saw {len(scale)}")
        design = (targets - self.target_mean_) / np.where(scale > 0, scale, np.inf)
        changes = design - design[0]
        codes, responses = np.zeros(n, np.intp), changes - changes.mean(axis=0)
        return design, Targets(np.arange(n), codes, np.ones(n), np.zeros(1), responses)

    def predict(self, X: Any) -> Floats:
        """The targets of each item of X, with a last axis for them if y had one."""
        predictions: Floats = self._scores(X) * self.target_scale_ + self.target_mean_
        return predictions[..., 0] if self.single_target_ else predictions
