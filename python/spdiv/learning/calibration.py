"""Held-out scores scaled to fit their targets: into probabilities, or into predictions."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from .._core import native
from .._core.arrays import Floats, Indices
from .._core.parallel import slices
from .sampling import stratified_subset
from .training import TrainingSet

# The temperature stays within this factor of the typical gap between the two best scores.
BOUND = 1e3
# Predictions may be shrunk at will but only stretched this much, or chance would be magnified.
MOST_STRETCH = 2.0
# Two numbers need no more scores than this, and each step of the search passes over them all.
MAX_SCORES = 500_000
# Small tables are calibrated together, up to this many scores, which stay in cache.
_SCORES_AT_ONCE = 1 << 15


T_co = TypeVar("T_co", bound=float | Floats, covariant=True)


class Calibration(NamedTuple, Generic[T_co]):
    """The log odds of the classes, or the predictions, are scores / temperature + offsets."""

    temperature: T_co
    offsets: Floats
    loss: float
    """Their mean negative log likelihood."""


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
    """`calibrate_each` for one table, whose rows take no part unless they are finite."""
    usable = np.isfinite(scores).all(axis=1)
    return calibrate_each([scores[usable]], training, rows[usable])[0]


def calibrate_each(
    tables: Sequence[Floats], training: TrainingSet, rows: Indices
) -> list[Calibration[float]]:
    """The odds of least weighted log loss, for each table of held-out scores (rows, n_classes).

    The offsets are log(prior) + g log(size), for one fitted number g. A rule such as nearest
    neighbour favours a class for its number of rows alone, and g takes that out again.

    Scores without an error would drive the temperature to 0. So a share 1 / (2 n + 2), Jeffreys'
    estimate of the error rate after n successes, of each target goes to the best wrong class.
    """
    m, log_prior = training.n_classes, np.log(training.prior / training.prior.max())
    blind = Calibration(1.0, log_prior, -float(training.prior @ np.log(training.prior)))
    found = [blind] * len(tables)
    if m < 2 or len(rows) == 0:
        return found
    sample = stratified_subset(training.codes[rows], max(MAX_SCORES // m, 100))
    n, codes = len(sample), training.codes[rows[sample]]
    sizes, share = np.bincount(training.codes), training.weights_of(rows[sample]) / n
    # Nothing is known of how the rule treats classes smaller than those that were scored.
    log_sizes = np.log(np.maximum(sizes, sizes[codes].min()) / sizes.max())
    for chunk in slices(len(tables), n * m, _SCORES_AT_ONCE):
        # Classes run down the columns, since NumPy is slow to reduce along a short last axis.
        gaps = np.array([table[sample].T for table in tables[chunk]], order="C")
        gaps -= gaps.max(axis=1, keepdims=True)
        own, wrong = gaps[:, codes, np.arange(n)], gaps.copy()
        wrong[:, codes, np.arange(n)] = -np.inf
        leads = own - wrong.max(axis=1)
        scales = _typical_sizes(leads)
        gaps /= scales[:, None, None]
        # The lead is capped, or a few very easy rows would make all the others timid.
        smoothed = (own - np.minimum(leads, scales[:, None]) / (2 * n + 2)) / scales[:, None]
        targets = np.column_stack([smoothed @ share, np.full(len(own), log_sizes[codes] @ share)])
        points, losses = _minimise(_LogLoss(gaps, targets, log_prior, log_sizes, share))
        losses -= log_prior[codes] @ share
        for i in np.flatnonzero(leads.any(axis=1)):
            temperature, offsets = scales[i] / points[i, 0], log_prior + points[i, 1] * log_sizes
            found[chunk.start + i] = Calibration(float(temperature), offsets, float(losses[i]))
    return found


def _typical_sizes(values: Floats) -> Floats:
    """For each line, the median size of its values that are not 0; or 1 if there are none."""
    sizes, counts = np.sort(np.abs(values), axis=1), np.count_nonzero(values, axis=1)
    lines, last = np.arange(len(values)), values.shape[1] - 1
    middle = sizes[lines, last - counts // 2] + sizes[lines, last - np.maximum(counts - 1, 0) // 2]
    return np.where(counts > 0, middle / 2, 1.0)


def rescale(scores: Floats, training: TrainingSet, rows: Indices) -> Calibration[Floats]:
    """Each response's factor of least squared error, given held-out predictions (len(rows), k)."""
    targets, share = training.targets(rows), training.weights_of(rows) / len(rows)
    slopes = share @ (scores * targets) / np.maximum(share @ scores**2, 1e-300)
    # James and Stein's factor 1 - 2 / z², for a slope of z standard errors, takes out its luck.
    explained = np.maximum(slopes * (share @ (scores * targets)), 1e-100)
    luck = 2 * (share @ targets**2 / explained - 1) / (len(rows) * training.independent)
    slopes = np.clip(slopes * np.clip(1 - luck, 0.25, 1), 1e-12, MOST_STRETCH)
    # Each column's mean negative log likelihood, less a constant.
    losses = np.log(share @ (scores * slopes - targets) ** 2 + 1e-20) / 2
    # A constant response must not dilute the leads that the others show.
    varying = targets.any(axis=0)
    loss = losses[varying].mean() if varying.any() else 0.0
    return Calibration(1 / slopes, np.zeros(len(slopes)), float(loss))


def rate(
    tables: Sequence[Floats], training: TrainingSet, rows: Indices
) -> Sequence[Calibration[float | Floats]]:
    """Calibrate each table of held-out scores of classes, or rescale each of responses."""
    if training.responses is None:
        return calibrate_each(tables, training, rows)
    return [rescale(scores, training, rows) for scores in tables]


class _LogLoss(NamedTuple):
    """Each table's loss at a point (a, g), for the log odds a gaps + log_prior + g log_sizes."""

    gaps: Floats
    """(tables, n_classes, n)."""
    targets: Floats
    """The mean of the gaps and of `log_sizes` over the rows' own classes, (tables, 2)."""
    log_prior: Floats
    log_sizes: Floats
    share: Floats

    def expand(self, points: Floats) -> Floats:
        """Rows of the loss, its gradient and its Hessian's triangle. g has a unit prior."""
        gaps, targets, log_prior, log_sizes, share = self
        (a, g), n = points.T, len(share)
        odds = a[:, None, None] * gaps
        odds += (log_prior + g[:, None] * log_sizes)[..., None]
        peak = odds.max(axis=1)
        odds -= peak[:, None]
        np.exp(odds, out=odds)
        # One product gives the sums over the classes, weighted by 1, log_sizes and its square.
        powers = log_sizes ** np.arange(3)[:, None]
        total, size, size2 = (powers @ odds).swapaxes(0, 1)
        odds *= gaps
        gap, cross = (powers[:2] @ odds).swapaxes(0, 1)
        gap2 = np.einsum("tij,tij->tj", odds, gaps)
        gap, size, gap2, cross, size2 = np.array([gap, size, gap2, cross, size2]) / total
        terms = (
            np.log(total) + peak,
            gap,
            size,
            gap2 - gap**2,
            cross - gap * size,
            size2 - size**2,
        )
        found: Floats = np.array(terms) @ share
        found[0] += g**2 / (2 * n) - (points * targets).sum(axis=1)
        found[1:3] -= targets.T
        found[2] += g / n
        found[5] += 1 / n
        return found


def _minimise(loss: _LogLoss) -> tuple[Floats, Floats]:
    """Newton's method for every table at once, with a within `BOUND` of 1. The loss is convex."""
    points, damping = np.tile([1.0, 0.0], (len(loss.gaps), 1)), np.ones(len(loss.gaps))
    found = loss.expand(points)
    for _ in range(200):
        value, da, dg, aa, ag, gg = found
        step = (ag * dg - gg * da) / np.maximum(aa * gg - ag * ag, 1e-12 * gg)
        # Where the odds saturate the curvature vanishes, so a step spans one decade at most.
        a = points[:, 0]
        step = np.clip(a + step, np.maximum(a / 10, 1 / BOUND), np.minimum(a * 10, BOUND)) - a
        moves = np.column_stack([step, -(dg + ag * step) / gg])
        going = -damping * (da * moves[:, 0] + dg * moves[:, 1]) >= 1e-12
        if not going.any():
            return points + moves * (np.abs(moves) < 1e-3), value
        trials = points + moves * damping[:, None]
        tried = loss.expand(trials)
        better = going & (tried[0] <= value)
        points[better], found[:, better] = trials[better], tried[:, better]
        damping = np.where(better, 1.0, damping / 2)
    return points, found[0]
