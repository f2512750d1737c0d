"""The channels to keep when the training matrices share a null space."""

import numpy as np
from scipy.linalg import get_lapack_funcs

from .._core.arrays import Array, Indices, check_definite
from .._core.parallel import interruptible, slices
from .._core.positions import part_of

# For a mean with a unit diagonal. A float32 stage leaves about 1e-7 in a null direction, even in
# float64 covariances; real recordings of full rank have 4e-5 or more.
NULL_EIGENVALUE = 1e-6
# How far below 0 rounding may take an eigenvalue of one singular matrix with a unit diagonal.
ROUNDING = 1e-4


def independent_channels(matrices: Array) -> Indices:
    """Sorted channels that span the common range of symmetric, finite matrices."""
    diagonals = np.einsum("nii->ni", matrices).real.astype(np.float64)
    live = np.flatnonzero(diagonals.any(axis=0))
    if len(live) == 0:
        # Nothing to keep: leave the refusal to the validity test.
        return np.arange(matrices.shape[1])
    mean = _scaled_mean(matrices, diagonals)[np.ix_(live, live)]
    if not np.isfinite(mean).all():
        # Only an indefinite matrix overflows when scaled by its diagonal.
        return live
    spread = np.sqrt(mean.diagonal().real)
    mean = mean / spread[:, None] / spread
    values = interruptible(lambda: np.linalg.eigvalsh(mean), len(mean))
    rank = np.count_nonzero(values > NULL_EIGENVALUE)
    if rank == len(live):
        return live
    # Every first pivot is 1. The tilt lets the order of the channels break ties, not rounding.
    tilt = 1 - 1e-4 * np.arange(len(live)) / len(live)
    pivoted_cholesky = get_lapack_funcs("pstrf", (mean,))
    pivots: Indices = pivoted_cholesky(mean * tilt[:, None] * tilt)[1] - 1
    return live[np.sort(pivots[:rank])]


def _scaled_mean(matrices: Array, diagonals: Array) -> Array:
    """A mean in which neither a channel's unit nor one loud matrix outweighs the rest."""
    n, d = diagonals.shape
    present = diagonals > 0
    # Logarithms, since the ratio of two valid entries can pass the range of a float.
    logs = np.log(diagonals, where=present, out=np.zeros_like(diagonals))
    units = logs.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    levels = np.max(logs - units, axis=1, where=present, initial=-1e4)
    exponents = np.clip(-0.5 * (units + levels[:, None]), -700, 700)
    factors = np.where(present, np.exp(exponents), 0.0)
    total = np.zeros((d, d), np.result_type(matrices, np.float64))
    with np.errstate(over="ignore", invalid="ignore"):
        for block in slices(n, d * d):
            total += np.einsum(
                "nij,nj->ij", matrices[block] * factors[block, :, None], factors[block]
            )
    return total + np.finfo(np.float64).tiny * np.eye(d)


def cut(matrices: Array, channels: Indices) -> Array:
    """A C-contiguous copy with only those rows and columns of each matrix."""
    n, d, _ = matrices.shape
    entries = (channels[:, None] * d + channels).ravel()
    kept: Array = matrices.reshape(n, d * d).take(entries, axis=1)
    return kept.reshape(n, len(channels), len(channels))


def check_semidefinite(matrices: Array, n_threads: int | None) -> None:
    """Refuse an indefinite matrix, which dropping channels could make look valid."""
    n, d, _ = matrices.shape
    for block in slices(n, d * d):
        lifted = hermitian_part(matrices[block])
        diagonals = np.einsum("nii->ni", lifted)
        diagonals[...] = np.where(diagonals == 0, 1e-300, diagonals * (1 + ROUNDING))
        with part_of(block):
            check_definite(lifted, n_threads=n_threads)


def hermitian_part(matrices: Array) -> Array:
    """A copy in double precision, rid of the asymmetry that single precision excused."""
    half: Array = np.multiply(matrices, 0.5, dtype=np.result_type(matrices, np.float64))
    whole: Array = np.add(half, half.swapaxes(-1, -2).conj(), order="C")
    return whole
