"""Who is held out when, and the base learners that are scored on them."""

from typing import NamedTuple

import numpy as np

from .._core.arrays import Array, Floats, Indices
from ..learning.calibration import Rater, calibration_rows, rater
from ..learning.sampling import NEVER, stratified_folds
from ..learning.training import TrainingSet
from . import tuning


class Folds(NamedTuple):
    """A training set, dealt into folds."""

    training: TrainingSet
    outside: Array
    """Marks the rows of each fold (folds, n). The last has none, and is the fit that is kept."""
    numbers: Indices
    """Each row's fold, or the last if it has none."""
    rows: Indices
    """Those that are scored. One that its class cannot spare is judged by its fitted score."""
    even: Indices
    """A sample in which each class is as common as any other."""
    rate: Rater

    @property
    def own(self) -> Indices:
        """The fit that scores each of the `rows`."""
        return self.numbers[self.rows]

    @classmethod
    def of(cls, training: TrainingSet) -> "Folds":
        most = int(np.clip(tuning.FOLDED_ROWS // len(training.codes), *tuning.FOLDS))
        folds = stratified_folds(training, 3, most)
        numbers = np.setdiff1d(folds, NEVER)
        own = np.where(folds == NEVER, len(numbers), np.searchsorted(numbers, folds))
        outside = (own == np.arange(len(numbers) + 1)[:, None]) & (folds != NEVER)
        rows = calibration_rows(training, tuning.SCORED_ROWS, alone=True)
        return cls(training, outside, own, rows, even_sample(training.codes), rater(training, rows))


def even_sample(codes: Indices) -> Indices:
    """Rows of each class equally often, or one that is large and tight would set every scale."""
    odds = 1 / np.bincount(codes)[codes]
    return np.random.default_rng(0).choice(len(codes), 64, p=odds / odds.sum())


class BaseLearner(NamedTuple):
    """A ridge regression on a view's features, or on exp(-width distance) to its landmarks."""

    width: float
    """0 for a linear one."""
    ridge: float
    coefficients: Floats
    intercept: Floats
    held_out: Floats
    """The scores of `Folds.rows`."""
    log_prior: float
    """How likely it is to be the best of its kind in its view, before any score is seen."""
    loss: float = 0.0
    """The total held-out log loss, once it is calibrated."""


def calibrated(learners: list[BaseLearner], folds: Folds) -> list[BaseLearner]:
    """Each scaled so that it gives log odds, or predictions, by itself.

    A factor's error is about 1 / sqrt(n) of the scores' spread, so it is never put lower than that:
    a learner that did badly on a few rows is more likely weak than worthless.
    """
    found, n, tables = [], len(folds.rows), np.array([learner.held_out for learner in learners])
    fits, squares = folds.rate(tables), np.einsum("lnk,lnk->lk", tables, tables)
    if folds.training.responses is None:
        squares = squares.mean(axis=1, keepdims=True)
    floors = 1 / np.where(squares > 1e-18 * n, squares, np.inf)
    temperatures = np.reshape([fit.temperature for fit in fits], floors.shape)
    factors = np.sqrt((floors > 0) / temperatures**2 + floors)
    for (width, ridge, *arrays, log_prior, _), fit, own in zip(
        learners, fits, factors, strict=True
    ):
        coefficients, intercept, held_out = (array * own for array in arrays)
        found.append(
            BaseLearner(width, ridge, coefficients, intercept, held_out, log_prior, n * fit.loss)
        )
    return found
