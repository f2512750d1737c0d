"""The harmonic mean of matrices, whatever their scales and units."""

import numpy as np

from ..._core.arrays import Array, Floats
from ..._core.parallel import QUICK_SIZE, each, interruptible, slices
from ...learning.null_space import hermitian_part


def harmonic_mean(matrices: Array, weights: Floats, n_threads: int | None) -> Array:
    """(sum_i w_i X_i^-1 / sum_i w_i)^-1 of valid matrices (n, d, d), shape (d, d)."""
    n, d, _ = matrices.shape
    spreads = np.sqrt(np.einsum("nii->ni", matrices).real.astype(np.float64))
    # In these units no inverse overflows.
    units = spreads.min(axis=0)
    factors = units / spreads * np.sqrt(weights / weights.sum())[:, None]

    def precision(block: slice) -> Array:
        scaled = hermitian_part(matrices[block]) / spreads[block, :, None] / spreads[block, None]
        rows = (np.linalg.inv(np.linalg.cholesky(scaled)) * factors[block, None]).reshape(-1, d)
        product: Array = rows.conj().T @ rows
        return product

    quick = d <= QUICK_SIZE and n * d**3 < 1e8
    total = sum(each(precision, slices(n, d * d), n_threads, quick=quick), np.zeros((d, d)))
    # Keeps the mean valid when a matrix is at the edge of validity.
    total[np.diag_indices(d)] *= 1 + 1e-11
    root = interruptible(lambda: np.linalg.inv(np.linalg.cholesky(total)), d) * units
    return hermitian_part(root.conj().T @ root)
