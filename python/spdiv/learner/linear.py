"""The linear base learners of a view: ridge regressions, plain and sharpened towards low rank."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .._core.arrays import Array, Floats, Indices
from .._core.parallel import slices
from . import tuning
from .artefacts import usual_levels
from .folds import BaseLearner, Folds
from .kernels import squares_of
from .ridge import dual_fits, fold_moments, inner_products, primal_fits

# Folds are taken together, up to this many values in their weights and scores.
_AT_ONCE = 1 << 16


def linear_learners(
    vectors: Floats,
    gram: Callable[[], Floats],
    sharpened: Callable[[Floats], Floats],
    folds: Folds,
    ridges: Sequence[float],
) -> list[BaseLearner]:
    """For each ridge, the learners whose directions are its weights, `sharpened` or not.

    Discriminant analysis, or for responses a line, turns the scores along those into a rule.
    """
    training, (n, p), learners = folds.training, vectors.shape, []
    # A row that lies farther out than its class usually does is noisier by that much.
    squares = squares_of(vectors) + 1e-24
    weights = training.weights / np.maximum(squares / usual_levels(squares, training), 1)
    shares = weights * ~folds.outside / (~folds.outside @ weights)[:, None]
    m, sizes = training.n_classes, np.multiply(ridges, squares @ weights)
    # The weights of more than p classes span every direction, whatever is done to them.
    everything = np.broadcast_to(np.eye(min(m, p)), (len(shares), *[min(m, p)] * 2))
    fits = [everything] if m > p else _weights(vectors, gram, folds, weights, sizes)
    # With one row a class, nothing can show that sharpening helps.
    powers = 1 if m > min(p, tuning.MANY_CLASSES) or m == n else 3
    # Noise fills the weights' small singular values to the extent that entries outnumber rows.
    odds = max(1.0, p / n) ** (np.arange(powers) / 2)
    scorers = folds.own
    for ridge, found in zip(ridges[: 1 if m > tuning.MANY_CLASSES else None], fits, strict=False):
        held_out = np.empty((powers, len(folds.rows), training.n_targets))
        for turn in slices(len(found), found.shape[1] * (n + p), _AT_ONCE):
            directions = sharpened(found[turn]) if powers > 1 else found[turn, None]
            scores = (directions.reshape(-1, p) @ vectors.T).reshape(*directions.shape[:3], n)
            scores -= (centre := scores @ shares[turn, None, :, None])
            if training.responses is None:
                maps, intercepts = discriminate(scores, training.codes, shares[turn])
            else:
                maps, intercepts = regress(scores, training.responses, shares[turn])
            lines = np.flatnonzero((turn.start <= scorers) & (scorers < turn.stop))
            own, rows = scorers[lines] - turn.start, folds.rows[lines]
            held_out[:, lines] = ((maps @ scores)[own, :, :, rows] + intercepts[own]).swapaxes(0, 1)
        coefficients = (maps[-1] @ directions[-1]).swapaxes(1, 2)
        intercept = intercepts[-1] - (maps[-1] @ centre[-1])[..., 0]
        parts = zip(coefficients, intercept, held_out, np.log(odds / odds.sum()), strict=True)
        learners += [BaseLearner(0.0, ridge, *part) for part in parts]
    return learners


def _weights(
    vectors: Floats, gram: Callable[[], Floats], folds: Folds, weights: Floats, ridges: Floats
) -> Iterator[Floats]:
    """Each ridge's weights (folds, distinct targets, p), from the primal or the dual form.

    If both have too many unknowns, the rows are dealt into parts, whose solutions are averaged.
    """
    training, (n, p) = folds.training, vectors.shape
    count = -(-n // tuning.MOST_UNKNOWNS)
    if p <= tuning.MOST_UNKNOWNS and (count > 1 or 3 * p <= 2 * n):
        moments = fold_moments(vectors.__getitem__, p, folds, weights)
        for ridge in ridges:
            yield primal_fits(moments, ridge)[0][:, training.distinct]
        return
    # Every part has its share of each fold and of each target.
    order = np.lexsort((training.outcomes, folds.numbers))
    parts = [np.sort(order[i::count]) for i in range(count)]
    grams = [inner_products(vectors, rows) if count > 1 else gram() for rows in parts]
    targets = training.targets(np.arange(n))[:, training.distinct]
    for ridge in ridges:
        duals = np.empty((len(folds.outside), targets.shape[1], n))
        for rows, own in zip(parts, grams, strict=True):
            slack = ridge / count / weights[rows]
            duals[..., rows] = dual_fits(own, slack, targets[rows], folds, rows, every_fold=True)[0]
        yield (duals.reshape(-1, n) / count @ vectors).reshape(*duals.shape[:2], p)


def regress(scores: Floats, responses: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """As `discriminate`, but the least-squares line of each response on its own score."""
    column = shares[..., None, :, None]
    variances = scores**2 @ column
    slopes = (scores * responses.T) @ column / np.where(variances > 1e-24, variances, np.inf)
    return slopes * np.eye(responses.shape[1]), (shares @ responses)[..., None, :]


def discriminate(scores: Floats, codes: Indices, shares: Floats) -> tuple[Floats, Floats]:
    """Linear discriminant analysis of centred scores (..., rules, k, n).

    The rows' `shares` (..., n) of the weight sum to 1. Returns the maps (..., rules,
    n_classes, k) and the intercepts, scaled so that the classes' scores vary by 1.
    """
    order = np.argsort(codes, kind="stable")
    starts = np.searchsorted(codes[order], np.arange(codes.max() + 1))
    prior = np.add.reduceat(shares[..., order], starts, axis=-1)[..., None, None, :]
    weighted = scores * shares[..., None, None, :]
    total = weighted @ scores.swapaxes(-1, -2)
    deviations = np.sqrt(np.einsum("...kk->...k", total))[..., None]
    # Tangent vectors have no unit, so less than this is rounding.
    gains = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 1e-12)
    total *= gains * gains.swapaxes(-1, -2)
    means = np.add.reduceat(weighted.take(order, axis=-1), starts, axis=-1) * gains / prior
    within = total - (means * prior) @ means.swapaxes(-1, -2)
    maps: Array = np.linalg.solve(within + tuning.SHRINKAGE * np.eye(within.shape[-1]), means)
    intercepts = -np.einsum("...kc,...kc->...c", maps, means) / 2
    maps -= maps.mean(axis=-1, keepdims=True)
    spreads = np.sqrt(np.einsum("...kc,...kc->...", maps, total @ maps) / len(starts))
    # Class means that agree to within rounding give no rule.
    scales = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 1e-9)[..., None]
    maps *= gains * scales[..., None]
    intercepts = (intercepts - intercepts.mean(axis=-1, keepdims=True)) * scales
    return maps.swapaxes(-1, -2), intercepts
