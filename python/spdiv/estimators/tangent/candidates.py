"""The linear rules that one chart offers: each ridge's weights, sharpened by each power."""

import numpy as np

from ..._core.arrays import Array, Floats, Indices
from ...geometry.triangles import from_half_vectors, half_vectorize
from .regression import RIDGES, Regression

POWERS = (1, 3, 7)
# Added to the scatter within classes, of scores that have unit variance. Where the regression
# interpolates there is none, and the nearest class mean wins.
_SHRINKAGE = 1e-2


class Candidates:
    """Every rule for one set of vectors of d x d matrices."""

    def __init__(self, regression: Regression, d: int, n_classes: int) -> None:
        self.regression, self.d, self.n_classes = regression, d, n_classes
        n, p = regression.vectors.shape
        # The weights of this many classes span every direction, whatever is done to them.
        self.exhaustive = n_classes > p
        # With one row a class, nothing can show that sharpening helps.
        self.powers = POWERS if n > n_classes else POWERS[:1]
        # Noise fills W's small eigenvalues to the extent that features outnumber rows. So before
        # any held-out row is seen, the higher powers are likelier by that much.
        odds = max(1.0, p / n) ** np.linspace(0, 0.5, len(self.powers))
        self.prior: Floats = np.ones(1) if self.exhaustive else np.repeat(odds, len(RIDGES))

    def fit(self, inside: Array) -> tuple[Floats, Floats]:
        """The coefficients (rules, n_classes, features) and intercepts, from the rows `inside`."""
        regression = self.regression
        vectors, weights = regression.vectors, regression.weights * inside
        if self.exhaustive:
            directions = np.eye(vectors.shape[1])[None]
        else:
            # The weights of two classes differ only in sign.
            solved = regression.solve(inside, self.n_classes)[:, int(self.n_classes == 2) :]
            directions = np.concatenate(_sharpened(solved, self.d)[: len(self.powers)])
        flat = directions.reshape(-1, vectors.shape[1]) @ vectors.T
        scores = flat.reshape(*directions.shape[:2], -1)
        mixtures, intercepts = _discriminate(scores, regression.codes, weights / weights.sum())
        return mixtures @ directions, intercepts


def _sharpened(coefficients: Floats, d: int) -> list[Floats]:
    """The vectors of W, W³ and W⁷. An odd power keeps the large eigenvalues, and their signs."""
    norms = np.linalg.norm(coefficients, axis=-1, keepdims=True)
    unit = coefficients / np.where(norms > 0, norms, 1)
    W = from_half_vectors(unit, d)
    square = W @ W
    cube = square @ W
    return [unit, half_vectorize(cube), half_vectorize(cube @ square @ square)]


def _discriminate(scores: Floats, codes: Indices, shares: Floats) -> tuple[Floats, Floats]:
    """Linear discriminant analysis of each rule's scores (rules, k, n).

    The rows' `shares` of the weight sum to 1. Returns the maps (rules, n_classes, k) and the
    intercepts, scaled so that the classes' scores vary by 1.
    """
    prior, order = np.bincount(codes, shares), np.argsort(codes, kind="stable")
    centre = (scores @ shares)[..., None]
    scores -= centre
    deviations = np.sqrt(np.einsum("rkn,rkn,n->rk", scores, scores, shares))[..., None]
    # Tangent vectors have no unit, so less than this is rounding.
    gains = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 1e-12)
    scores *= gains
    weighted, starts = scores * shares, np.searchsorted(codes[order], np.arange(len(prior)))
    total = weighted @ scores.swapaxes(1, 2)
    means = np.add.reduceat(weighted[..., order], starts, axis=2) / prior
    within = total - (means * prior) @ means.swapaxes(1, 2)
    maps: Array = np.linalg.solve(within + _SHRINKAGE * np.eye(len(within[0])), means)
    intercepts = -np.einsum("rkc,rkc->rc", maps, means) / 2
    maps -= maps.mean(axis=2, keepdims=True)
    spreads = np.sqrt(np.einsum("rkc,rkc->r", maps, total @ maps) / len(prior))
    # Class means that agree to within rounding give no rule.
    scales = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 1e-9)[:, None]
    maps *= gains * scales[..., None]
    intercepts = (intercepts - intercepts.mean(axis=1, keepdims=True)) * scales
    return maps.swapaxes(1, 2), intercepts - (centre * maps).sum(axis=1)
