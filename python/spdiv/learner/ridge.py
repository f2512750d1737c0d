"""Ridge regression with weights, fitted without each fold in turn.

A fit minimises sum_i w_i |y_i - b - f(x_i)|² + ridge |f|², where the intercept b is free. The
primal form has one unknown a feature, and the dual form one a row. Either gives coefficients
(folds, unknowns, targets) and intercepts (folds, targets), or raises LinAlgError if the ridge is
too small to make its equations definite.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.lapack import dpotri

from .._core.arrays import Array, Floats, Indices
from .._core.parallel import each, interruptible, slices
from .folds import Folds

# The rows in one partial sum. Each worker holds a square of the features' size, so they are few.
_TERMS = 1024
_MOST_WORKERS = 6


def dual_fits(
    kernel: Floats, targets: Floats, weights: Floats, ridge: float, outside: Array
) -> tuple[Floats, Floats]:
    """All the folds' fits from one inverse.

    With A the inverse of K + ridge / w, less its part along the intercept, the whole fit is A y.
    Taking a fold f out is the same as moving its targets by -(A_ff)^-1 (A y)_f.
    """

    def invert() -> Floats:
        lifted = kernel.copy()
        lifted.flat[:: len(lifted) + 1] += ridge / weights
        factor, _ = cho_factor(lifted.T, overwrite_a=True, check_finite=False)
        upper = dpotri(factor, overwrite_c=True)[0]
        return np.where(np.tri(len(upper), dtype=bool), upper.T, upper)

    inverse = interruptible(invert, len(kernel) // 4)
    sums = inverse.sum(axis=1)
    shares = sums / sums.sum()
    inverse -= np.outer(sums, shares)
    whole, n_folds = inverse @ targets, len(outside)
    fits = np.tile(whole, (n_folds, 1, 1)), np.tile(shares @ targets, (n_folds, 1))
    for rows, coefficients, intercept in zip(map(np.flatnonzero, outside), *fits, strict=True):
        own = inverse[rows]
        moves = np.linalg.solve(own[:, rows], whole[rows])
        coefficients -= own.T @ moves
        intercept -= shares[rows] @ moves
    return fits


def fold_moments(
    features: Callable[[Indices], Floats], p: int, folds: Folds, weights: Floats
) -> Floats:
    """For each fit, the sum of w [z; y] z' over its rows, with z = [1; p features].

    Features should be roughly centred, or their mean costs digits.
    """
    training, outside = folds.training, folds.outside

    def term(part: tuple[int, Indices]) -> Floats:
        rows = part[1]
        roots = np.sqrt(weights[rows])[:, None]
        z = np.hstack([roots, features(rows) * roots])
        return np.vstack([z.T @ z, (training.targets(rows) * roots).T @ z])

    # The last entry first collects the rows that are in no fold.
    members = map(np.flatnonzero, [*outside[:-1], ~outside.any(axis=0)])
    parts = [
        (k, rows[own]) for k, rows in enumerate(members) for own in slices(len(rows), 1, _TERMS)
    ]
    sums = np.zeros((len(outside), 1 + p + training.n_targets, 1 + p))
    terms = each(term, parts, _MOST_WORKERS, work=len(weights) * p * p)
    for (k, _), found in zip(parts, terms, strict=True):
        sums[k] += found
    sums[-1] = sums.sum(axis=0)
    np.subtract(sums[-1], sums[:-1], out=sums[:-1])
    return sums


def primal_fits(moments: Floats, penalty: Floats) -> tuple[Floats, Floats]:
    """The fits from `fold_moments`, where ridge |f|² is c' penalty c for coefficients c."""
    p = len(penalty)

    def solve(sums: Floats) -> tuple[Floats, Floats]:
        means = sums[1:, 0] / sums[0, 0]
        centred = sums[1:, 1:] - np.outer(means, sums[0, 1:])
        centred[:p] += penalty
        factor = cho_factor(centred[:p].T, overwrite_a=True, check_finite=False)
        coefficients = cho_solve(factor, centred[p:].T, check_finite=False)
        return coefficients, means[p:] - means[:p] @ coefficients

    fits = each(solve, moments, _MOST_WORKERS, work=len(moments) * p**3 / 3)
    coefficients, intercepts = map(np.stack, zip(*fits, strict=True))
    return coefficients, intercepts


def inner_products(vectors: Floats, rows: Indices | slice = slice(None)) -> Floats:
    """The Gram matrix of those rows."""
    chunks = (vectors[rows, columns] for columns in slices(vectors.shape[1], 1, 4 * _TERMS))
    work = np.arange(len(vectors))[rows].size ** 2 * vectors.shape[1]
    gram: Floats = sum(each(lambda chunk: chunk @ chunk.T, chunks, _MOST_WORKERS, work=work))
    return gram
