"""The linear rules that one chart offers: each ridge's weights, sharpened by each power."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array, Floats, Indices
from ..._core.parallel import each, slices
from ...geometry.triangles import from_half_vectors, half_vectorize
from ...learning.sampling import NEVER
from ...learning.training import TrainingSet
from ...learning.vector_ridge import VectorRidge, scatter
from . import tuning
from .charts import Chart

# Folds are taken together, up to this many values in their weight matrices or scores.
_AT_ONCE = 1 << 20


class Rules(NamedTuple):
    """Scores that are linear in a chart's plain logarithms. The first axis lists the rules."""

    coefficients: Floats
    intercepts: Floats
    held_out: Floats
    prior: Floats
    """How likely each is to be the best, before any held-out row is seen."""


def rules(
    chart: Chart,
    vectors: Floats,
    training: TrainingSet,
    weights: Floats,
    folds: Indices,
    rows: Indices,
) -> Rules:
    """Every rule, with its scores of `rows` when their fold is left out.

    `vectors` are the chart's plain logarithms. They are centred and scaled in place.
    """
    (n, p), m = vectors.shape, training.n_targets
    centre, gains = weights @ vectors / weights.sum(), chart.factors()
    vectors -= centre
    vectors *= gains
    # NEVER comes last, and leaves nothing out: its rules are the ones to keep.
    order = np.append(np.setdiff1d(folds[rows], NEVER), NEVER)[:, None]
    outside, held = (folds == order) & (order != NEVER), folds[rows] == order
    shares = weights * ~outside / (~outside @ weights)[:, None]
    ridges, times = _grid(training, p)
    regression = None
    if ridges:
        sizes = np.multiply(ridges, scatter(vectors, weights)).tolist()
        regression = VectorRidge(vectors, training, weights, outside, sizes, training.distinct)
    held_out = np.empty((times + 1, len(ridges) or 1, len(rows), m))
    intercepts = np.empty((*held_out.shape[:2], m))
    coefficients = np.empty((*intercepts.shape, p))

    def fit(i: int) -> None:
        solved = regression.solve(i).coefficients if regression else None
        for chunk in slices(len(order), (times + 1) * m * (n + p), _AT_ONCE):
            if solved is None:
                scores = np.tile(vectors.T, (len(order[chunk]), 1, 1, 1))
            else:
                directions = _sharpened(solved[chunk].swapaxes(1, 2), chart.gains.shape, times)
                scores = (directions.reshape(-1, p) @ vectors.T).reshape(*directions.shape[:3], n)
            unseen = [own[..., rows[line]] for own, line in zip(scores, held[chunk], strict=True)]
            if training.responses is None:
                maps, constants = discriminate(scores, training.codes, shares[chunk])
            else:
                maps, constants = regress(scores, training.responses, shares[chunk])
            for fold, line in enumerate(held[chunk]):
                found = (maps[fold] @ unseen[fold]).swapaxes(1, 2)
                held_out[:, i, line] = found + constants[fold, :, None]
        coefficients[:, i] = gains * (maps[-1] if solved is None else maps[-1] @ directions[-1])
        intercepts[:, i] = constants[-1] - coefficients[:, i] @ centre

    list(each(fit, range(len(ridges) or 1), quick=n * p * (min(n, p) + 10 * m) < 1e8))
    # Noise fills W's small eigenvalues to the extent that features outnumber rows, so the highest
    # power is sqrt(p / n) times as likely as the first.
    prior = np.repeat(max(1.0, p / n) ** np.linspace(0, 0.5, times + 1), held_out.shape[1])
    return Rules(
        coefficients.reshape(-1, m, p), intercepts.reshape(-1, m), np.concatenate(held_out), prior
    )


def _grid(training: TrainingSet, p: int) -> tuple[tuple[float, ...], int]:
    """The ridges to try, and how many times to sharpen."""
    # The weights of more than p classes span every direction, whatever is done to them.
    if training.n_classes > p:
        return (), 0
    if training.n_classes > tuning.MANY_CLASSES:
        return tuning.RIDGES[-1:], 0
    # With one row a class, nothing can show that sharpening helps.
    return tuning.RIDGES, tuning.SHARPENINGS if len(training.codes) > training.n_classes else 0


def _sharpened(coefficients: Floats, shape: tuple[int, ...], times: int) -> Floats:
    """The vectors of W, W³, W⁷ and so on (folds, powers, k, p), for W of (blocks, d) channels.

    An odd power keeps the large eigenvalues, and their signs.
    """
    n_folds, k, p = coefficients.shape
    norms = np.sqrt(np.einsum("fkp,fkp->fk", coefficients, coefficients))[..., None]
    found = np.empty((n_folds, times + 1, k, p))
    np.divide(coefficients, np.where(norms > 0, norms, 1), out=found[:, 0])
    # A few matrices at a time stay in cache from one product to the next.
    for own in (found[chunk] for chunk in slices(n_folds if times else 0, k * p, 1 << 14)):
        power = square = from_half_vectors(own[:, 0].reshape(len(own), k, shape[0], -1), shape[1])
        for i in range(1, times + 1):
            square = square @ square
            power = power @ square
            own[:, i] = half_vectorize(power).reshape(-1, k, p)
    return found


def regress(scores: Floats, responses: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """As `discriminate`, but the least-squares line of each response on its own score."""
    column = shares[..., None, :, None]
    centre = scores @ column
    scores -= centre
    variances = scores**2 @ column
    slopes = (scores * responses.T) @ column / np.where(variances > 1e-24, variances, np.inf)
    intercepts = (shares @ responses)[..., None, :] - (slopes * centre)[..., 0]
    return slopes * np.eye(responses.shape[1]), intercepts


def discriminate(scores: Floats, codes: Indices, shares: Floats) -> tuple[Floats, Floats]:
    """Linear discriminant analysis of the scores (..., rules, k, n), which are overwritten.

    The rows' `shares` (..., n) of the weight sum to 1. Returns the maps (..., rules,
    n_classes, k) and the intercepts, scaled so that the classes' scores vary by 1.
    """
    order = np.argsort(codes, kind="stable")
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    prior = np.add.reduceat(shares[..., order], starts, axis=-1)[..., None, None, :]
    centre = scores @ shares[..., None, :, None]
    scores -= centre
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
    return maps.swapaxes(-1, -2), intercepts - (centre * maps).sum(axis=-2)
