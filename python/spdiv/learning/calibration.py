"""Held-out scores scaled to fit their targets: into probabilities, or into predictions."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .._core import native
from .._core.arrays import Floats, Indices
from .._core.runtime import Call
from .sampling import stratified_subset
from .training import TrainingSet

# Predictions may be shrunk at will but only stretched this much, or chance would be magnified.
MOST_STRETCH = 2.0
# Two numbers need no more scores than this, and each step of the search passes over them all.
MAX_SCORES = 500_000


T_co = TypeVar("T_co", bound=float | Floats, covariant=True)


class Calibration(NamedTuple, Generic[T_co]):
    """The log odds of the classes, or the predictions, are scores / temperature + offsets."""

    temperature: T_co
    offsets: Floats
    loss: float
    """Their mean negative log likelihood."""


Rater: TypeAlias = Callable[[Sequence[Floats] | Floats], Sequence[Calibration[float | Floats]]]


def squared(values: Floats, metric: str) -> Floats:
    """A metric's values as squared distances. Divergences are squares already."""
    return values if metric in native.SQUARES else values * values


def distance_unit(distances: Floats) -> float:
    """What to divide such distances by: 1, unless their squares could pass the range of a float."""
    largest = float(distances.max())
    return largest if 0 < largest < 1e-100 or largest > 1e100 else 1.0


def closeness(distances: Floats) -> Floats:
    """Scores from distances to the classes (n, n_classes): the least distance over each one.

    Plain distances have long tails, and one temperature left them up to 40 points short of their
    accuracy on the faces of benches/accuracy. Two classes keep them even so: a ratio would rank
    a query beyond one class's centre below a query at that centre, and spoil ROC curves.
    """
    if distances.shape[1] <= 2:
        return -distances
    positive = np.maximum(distances, 1e-300)
    ratios: Floats = positive.min(axis=1, keepdims=True) / positive
    return ratios


def probabilities(scores: Floats, temperature: float) -> Floats:
    """softmax(scores / temperature), with the same argmax as the scores."""
    rows, winners = np.arange(len(scores)), scores.argmax(axis=1)
    gaps = scores - scores[rows, winners][:, None]
    # A gap below rounding would become a tie, which argmax could break the other way.
    odds: Floats = np.exp(np.where(gaps < 0, np.minimum(gaps / temperature, -1e-15), 0.0))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def calibration_rows(training: TrainingSet, most: int = MAX_SCORES, alone: bool = False) -> Indices:
    """Rows enough for `calibrate`, of the classes that can be held out unless `alone`."""
    rows = np.flatnonzero((training.groups_per_class[training.codes] > 1) | alone)
    size = min(most, max(MAX_SCORES // training.n_classes, 100))
    return rows[stratified_subset(training.codes[rows], size)]


def calibrate(scores: Floats, training: TrainingSet, rows: Indices) -> Calibration[float]:
    """That of one table of held-out scores, whose rows take no part unless they are finite."""
    usable = np.isfinite(scores).all(axis=1)
    return _calibrator(training, rows[usable])([scores[usable]])[0]


def rater(training: TrainingSet, rows: Indices) -> Rater:
    """A function that calibrates each of some tables of those rows' held-out scores."""
    return _calibrator(training, rows) if training.responses is None else _rescaler(training, rows)


def _calibrator(training: TrainingSet, rows: Indices) -> Callable[..., list[Calibration[float]]]:
    """To the odds of least weighted log loss.

    The offsets are log(prior) + g log(size), for one fitted number g. A rule such as nearest
    neighbour favours a class for its number of rows alone, and g takes that out again.
    """
    m, log_prior = training.n_classes, np.log(training.prior / training.prior.max())
    blind = Calibration(1.0, log_prior, -float(training.prior @ np.log(training.prior)))
    if m < 2 or len(rows) == 0:
        return lambda tables: [blind] * len(tables)
    sample = stratified_subset(training.codes[rows], max(MAX_SCORES // m, 100))
    n, codes = len(sample), training.codes[rows[sample]].astype(np.uintp)
    sizes, share = np.bincount(training.codes), training.weights_of(rows[sample]) / n
    # Nothing is known of how the rule treats classes smaller than those that were scored.
    log_sizes = np.log(np.maximum(sizes, sizes[codes].min()) / sizes.max())

    def calibrate_each(tables: Floats) -> list[Calibration[float]]:
        scores, arrays = np.take(tables, sample, axis=1), (share, log_prior, log_sizes)
        with Call() as call:
            fits = native.calibrate(scores, codes, arrays, call)
        return [
            Calibration(temperature, log_prior + g * log_sizes, loss) if temperature > 0 else blind
            for temperature, g, loss in fits
        ]

    return calibrate_each


def _rescaler(training: TrainingSet, rows: Indices) -> Rater:
    """To each response's factor of least squared error."""
    targets, share = training.targets(rows), training.weights_of(rows) / len(rows)
    # A constant response must not dilute the leads that the others show.
    varying, total = targets.any(axis=0), share @ targets**2

    def rescale(tables: Sequence[Floats] | Floats) -> list[Calibration[Floats]]:
        scores = np.asarray(tables)
        products = share @ (scores * targets)
        slopes = products / np.maximum(share @ scores**2, 1e-300)
        # James and Stein's factor 1 - 2 / z², for a slope of z standard errors, takes out its luck.
        explained = np.maximum(slopes * products, 1e-100)
        luck = 2 * (total / explained - 1) / (len(rows) * training.independent)
        slopes = np.clip(slopes * np.clip(1 - luck, 0.25, 1), 1e-12, MOST_STRETCH)
        # Each column's mean negative log likelihood, less a constant.
        losses = np.log(share @ (scores * slopes[:, None] - targets) ** 2 + 1e-20) / 2
        means = losses @ varying / max(varying.sum(), 1)
        return list(map(Calibration, 1 / slopes, 0 * slopes, means.tolist()))

    return rescale
