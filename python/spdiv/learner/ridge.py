"""Ridge regression with weights, fitted without each fold in turn.

A fit minimises sum_i w_i |y_i - b - f(x_i)|² + ridge |f|², where the intercept b is free. The
primal form has one unknown a feature, and the dual form one a row. The core solves both. Either
raises LinAlgError if the ridge is too small to make its equations definite.
"""

from collections.abc import Callable
from functools import reduce
from operator import iadd

import numpy as np

from .._core import native
from .._core.arrays import Floats, Indices, contiguous
from .._core.parallel import each, for_all, slices
from .._core.runtime import Call
from .folds import Folds

# The rows in one partial sum. Each worker holds a square of the features' size, so they are few.
_TERMS = 1024
_MOST_WORKERS = 6
_INDEFINITE = "the ridge is too small for these equations"


def dual_fits(
    kernel: Floats,
    slack: Floats,
    targets: Floats,
    folds: Folds,
    rows: Indices | slice = slice(None),
    *,
    every_fold: bool = False,
) -> list[Floats]:
    """For the kernel of those rows, and their ridge / w: the coefficients (1 or folds, k, n), and
    the intercepts; and each row's prediction without its fold, or with all rows if it has none."""
    (n, k), count, numbers = targets.shape, len(folds.outside), folds.numbers[rows].view(np.uintp)
    out = [np.empty((count if every_fold else 1, k, n)), np.empty(k), np.empty((n, k))]
    with Call() as call:
        if not native.dual_ridge(
            (kernel, contiguous(targets)), slack, numbers, count - 1, out, call
        ):
            raise np.linalg.LinAlgError(_INDEFINITE)
    return out


def fold_moments(
    features: Callable[[Indices], Floats], p: int, folds: Folds, weights: Floats
) -> Floats:
    """The sum of w [z; y] z' over each fold, and last over all rows, with z = [1; p features].

    Features should be roughly centred, or their mean costs digits.
    """
    training = folds.training
    sums = np.zeros((len(folds.outside), 1 + p + training.n_targets, 1 + p))

    def add(fold: int) -> None:
        members = np.flatnonzero(folds.numbers == fold)
        for part in slices(len(members), 1, _TERMS):
            rows, z = members[part], np.empty((part.stop - part.start, 1 + p))
            z[:, 0] = np.sqrt(weights[rows])
            np.multiply(features(rows), z[:, :1], out=z[:, 1:])
            sums[fold, : 1 + p] += z.T @ z
            sums[fold, 1 + p :] += (training.targets(rows) * z[:, :1]).T @ z

    for_all(add, range(len(sums)), work=len(weights) * p * p)
    for own in sums[:-1]:
        sums[-1] += own
    return sums


def primal_fits(
    moments: Floats, floor: float, ridge: float = 0.0, penalty: Floats | None = None
) -> tuple[Floats, Floats]:
    """The coefficients c (folds, k, p) and intercepts, that pay floor |c|² + ridge c' penalty c."""
    count, rows, size = moments.shape
    out = np.empty((count, rows - size, size))
    with Call() as call:
        if not native.primal_ridge(moments, penalty, (ridge, floor), out, call):
            raise np.linalg.LinAlgError(_INDEFINITE)
    return out[..., 1:], out[..., 0]


def inner_products(vectors: Floats, rows: Indices | slice = slice(None)) -> Floats:
    """The Gram matrix of those rows."""
    parts = slices(vectors.shape[1], 1, 4 * _TERMS)
    chunks = (vectors[rows, columns] for columns in parts)
    # A worker gains nothing on the first part.
    work = np.arange(len(vectors))[rows].size ** 2 * parts[-1].start
    return reduce(iadd, each(lambda chunk: chunk @ chunk.T, chunks, _MOST_WORKERS, work=work))
