"""The subspace of Fisher's discriminant, with each class's covariance shrunk."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..._core.arrays import Floats, Indices
from ..._core.parallel import interruptible
from ...learning.sampling import members

EPSILON = np.finfo(np.float64).eps
# This share of a feature's variance keeps S invertible if the feature is constant in each class.
LEAST_RIDGE = 1e-10
# A direction this much shorter than the longest is rounding: class means sum to 0 at their mean.
SHORTEST = 3e-8


def fisher_basis(vectors: Floats, codes: Indices, n_classes: int) -> Floats:
    """Orthonormal rows that span S^-1 m, for each class mean m, or for the difference of two.

    S is the mean covariance within the classes. Each class's is shrunk towards its own diagonal by
    Ledoit and Wolf's rule, so that S = diag(ridge) + U' U. The vectors are overwritten.
    """
    n, p = vectors.shape
    if n_classes < 2 or not vectors.any():
        return np.empty((0, p))
    vectors /= max(vectors.max(), -vectors.min())
    totals = vectors.var(axis=0)
    means, ridge = np.empty((n_classes, p)), LEAST_RIDGE * totals
    for code, rows in enumerate(members(codes, n_classes)):
        own = vectors[rows]
        means[code] = own.mean(axis=0)
        own -= means[code]
        variances = np.einsum("ij,ij->j", own, own) / len(rows)
        # A constant feature, as in an ERP's prototype, seems to vary by the rounding of its mean.
        varies = variances > (len(rows) * EPSILON * means[code]) ** 2
        amount = _shrinkage(own / np.sqrt(np.where(varies, variances, np.inf)))
        # The target is the standardised features' mean variance, to which a constant one adds 0.
        ridge += len(rows) / n * amount * varies.mean() * variances
        own *= np.sqrt((1 - amount) / n)
        vectors[rows] = own
    targets = means[1:] - means[:1] if n_classes == 2 else means
    if np.bincount(codes).max() <= 2:
        # With two rows a class, Ledoit and Wolf's amount is 0. Take S = I instead.
        return _orthonormal(targets)
    # A feature that varies by rounding alone would get the largest weight of all.
    scales = np.divide(1, np.sqrt(ridge), out=np.zeros(p), where=totals > EPSILON * totals.max())
    vectors *= scales
    solved = interruptible(lambda: _solve(vectors, targets * scales), max(n, p))
    return _orthonormal(solved * scales)


def _orthonormal(directions: Floats) -> Floats:
    _, lengths, basis = np.linalg.svd(directions, full_matrices=False)
    kept: Floats = basis[lengths > SHORTEST * lengths[0]]
    return kept


def _small_gram(table: Floats) -> Floats:
    return table @ table.T if len(table) < table.shape[1] else table.T @ table


def _shrinkage(standard: Floats) -> float:
    """Ledoit and Wolf's amount (2004) for centred rows: the covariance's error over its spread."""
    n, p = standard.shape
    # Both Gram matrices have the same norm.
    gram = interruptible(lambda: _small_gram(standard), min(n, p)) / n
    norm, lengths = np.vdot(gram, gram), np.einsum("ij,ij->i", standard, standard)
    error, spread = (np.mean(lengths**2) - norm) / n, norm - np.trace(gram) ** 2 / p
    return float(np.clip(error / spread, 0, 1)) if spread > 0 else 0.0


def _solve(table: Floats, targets: Floats) -> Floats:
    """targets (I + U' U)^-1 for the table U; by Woodbury's identity if it has few rows."""
    gram = _small_gram(table)
    gram.flat[:: len(gram) + 1] += 1
    factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
    solved: Floats
    if len(gram) == table.shape[1]:
        solved = cho_solve(factor, targets.T).T
    else:
        solved = targets - cho_solve(factor, table @ targets.T).T @ table
    return solved
