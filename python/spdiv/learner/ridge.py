"""Ridge regression with weights, fitted without each fold in turn.

A fit minimises sum_i w_i |y_i - b - f(x_i)|² + ridge |f|², where the intercept b is free. The
primal form has one unknown a feature, and the dual form one a row. Either raises LinAlgError if the
ridge is too small to make its equations definite.
"""

from collections.abc import Callable
from functools import reduce
from operator import iadd

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dposv, dtrtri

from .._core.arrays import Array, Floats, Indices
from .._core.parallel import each, interruptible, slices
from .folds import Folds

# The rows in one partial sum. Each worker holds a square of the features' size, so they are few.
_TERMS = 1024
_MOST_WORKERS = 6


class DualRidge:
    """The dual form, whose one factorisation serves any targets and every fold.

    With A the inverse of K + ridge / w, less its part along the intercept, the coefficients are
    A y. The fit that lacks a fold f predicts y_f - (A_ff)^-1 (A y)_f for it, and is the whole fit
    to targets in which those predictions replace y_f.
    """

    def __init__(self, kernel: Floats, weights: Floats, ridge: float) -> None:
        def factorise() -> Floats:
            lifted = kernel.copy()
            lifted.flat[:: len(lifted) + 1] += self.slack
            return _inverse(cholesky(lifted.T, lower=True, overwrite_a=True, check_finite=False))

        self.slack = ridge / weights
        self.root = interruptible(factorise, len(kernel) // 4)
        self.sums = self.root.sum(axis=1) @ self.root
        self.shares = self.sums / self.sums.sum()

    def solve(self, targets: Floats) -> tuple[Floats, Floats]:
        """The coefficients (n, k) and the intercepts for targets (n, k)."""
        intercepts = self.shares @ targets
        return self.root.T @ (self.root @ (targets - intercepts)), intercepts

    def held_out(self, targets: Floats, coefficients: Floats, outside: Array) -> Floats:
        """Each row's prediction without its fold. A row of no fold gets its fitted value."""
        predictions: Floats = targets - self.slack[:, None] * coefficients
        for rows in filter(len, map(np.flatnonzero, outside)):
            own = self.root[:, rows]
            block = own.T @ own - self.sums[rows, None] * self.shares[rows]
            predictions[rows] = targets[rows] - _solve(block, coefficients[rows])
        return predictions


def _solve(definite: Floats, right: Floats) -> Floats:
    """The matrix is overwritten."""
    solution: Floats
    _, solution, failed = dposv(definite.T, right, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the ridge is too small for these equations")
    return solution


def _inverse(lower: Floats) -> Floats:
    """Of a triangular matrix, by halves. At these sizes LAPACK's own takes nearly twice as long."""
    n, half = len(lower), len(lower) // 2
    if n <= 64:
        inverse: Floats = dtrtri(lower, lower=True)[0]
        return inverse
    inverse = np.zeros((n, n), order="F")
    inverse[:half, :half] = first = _inverse(lower[:half, :half])
    inverse[half:, half:] = second = _inverse(lower[half:, half:])
    inverse[half:, :half] = second @ (lower[half:, :half] @ -first)
    return inverse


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
    """The coefficients c (folds, p, k) and intercepts, if ridge |f|² is c' penalty c."""
    p = len(penalty)

    def solve(sums: Floats) -> tuple[Floats, Floats]:
        means = sums[1:, 0] / sums[0, 0]
        centred = sums[1:, 1:] - np.outer(means, sums[0, 1:])
        centred[:p] += penalty
        coefficients = _solve(centred[:p], centred[p:].T)
        return coefficients, means[p:] - means[:p] @ coefficients

    fits = each(solve, moments, _MOST_WORKERS, work=len(moments) * p**3 / 3)
    coefficients, intercepts = map(np.stack, zip(*fits, strict=True))
    return coefficients, intercepts


def inner_products(vectors: Floats, rows: Indices | slice = slice(None)) -> Floats:
    """The Gram matrix of those rows."""
    chunks = (vectors[rows, columns] for columns in slices(vectors.shape[1], 1, 4 * _TERMS))
    work = np.arange(len(vectors))[rows].size ** 2 * vectors.shape[1]
    return reduce(iadd, each(lambda chunk: chunk @ chunk.T, chunks, _MOST_WORKERS, work=work))
