"""The null space that training matrices share: the channels to keep, and the test of a query."""

from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import get_lapack_funcs

from .._core import native
from .._core.arrays import (
    Array,
    Floats,
    Indices,
    check_definite,
    check_symmetric,
    hermitian_part,
    log_deviations,
    variances,
)
from .._core.blas import serial_blas
from .._core.errors import NotPositiveDefiniteError, NullSpaceError
from .._core.packed import Packed
from .._core.parallel import interruptible, slices
from .._core.positions import part_of, singular_allowed
from . import state

# Eigenvalues here are those of a matrix scaled to a unit diagonal, in units of sqrt(d).
# In single precision, the functions call a matrix singular below this.
SINGLE_NULL = native.SINGULAR_F32
# What rounding of the signals leaves in a null direction varies from trial to trial, so in double
# precision the mean gets three orders of room over the functions' threshold.
DOUBLE_NULL = 1000 * native.SINGULAR_F64
# How far below 0 rounding may take an eigenvalue of one singular matrix with a unit diagonal.
ROUNDING = 1e-4
# The size of the sample whose spectra show the input's precision.
_SAMPLE = 32


class Range(NamedTuple):
    """What the training matrices span."""

    channels: Indices
    """Sorted channels that span it."""
    null_space: Array
    """Rows v with X v = 0, shape (k, d). A channel that is merely flat has none."""
    tolerance: float
    """The share of its channels' power that a query may have along such a row."""

    @classmethod
    def whole(cls, d: int) -> Self:
        """The range of definite matrices."""
        return cls(np.arange(d), np.empty((0, d)), 1.0)

    @classmethod
    def of(cls, model: Any) -> Self:
        """That of a fitted estimator, which has the attributes in `RANGE_FIELDS`."""
        return cls(model.channels_, model.null_space_, model.null_tolerance_)

    def spanning(self) -> Array:
        """The L (d, rank) for which L C L' is the whole matrix, if C is its cut to `channels`."""
        null, rank = self.null_space.conj(), len(self.channels)
        span = np.zeros((null.shape[1], rank), null.dtype)
        span[self.channels] = np.eye(rank)
        if not len(null):
            return span
        # Each null vector v has v' L = 0. A flat channel is in none of them, and stays 0.
        lost = null.any(axis=0) & ~span.any(axis=1)
        span[lost] = np.linalg.solve(null[:, lost], -null[:, self.channels])
        return span


RANGE_FIELDS = {
    "channels_": state.indices("rank", below="d"),
    "null_space_": state.numbers("nullity d"),
    "null_tolerance_": state.number(positive=True),
}


def common_range(matrices: Array) -> tuple[Packed, Range]:
    """The matrices, valid and cut to their common range; and that range.

    Keeping a channel of rounding noise costs little, and dropping a real one costs everything. So
    valid matrices keep every channel, however weak a direction is.
    """
    try:
        return Packed(matrices), Range.whole(matrices.shape[1])
    except NotPositiveDefiniteError as error:
        # If any matrix is definite, the common null space is {0}.
        with singular_allowed(error.count == len(matrices)), serial_blas():
            return _proper_range(matrices)


def _proper_range(matrices: Array) -> tuple[Packed, Range]:
    d = matrices.shape[1]
    found = Range.whole(d)
    check_symmetric(matrices)
    check_semidefinite(matrices)
    live = np.flatnonzero(variances(matrices).any(axis=0))
    if 0 < len(live) < d:
        matrices, found = cut(matrices, live), found._replace(channels=live)
    # A trial with a flat channel hides a shared null space, so it is named before the others.
    for first in np.flatnonzero((variances(matrices) == 0).any(axis=1))[:1].tolist():
        with part_of(slice(first, first + 1), found.channels):
            check_definite(matrices[first : first + 1])
    if len(live) < d:
        with suppress(NotPositiveDefiniteError):
            return Packed(matrices), found
    kept, vectors, tolerance = interruptible(lambda: null_directions(matrices), d)
    null_space = np.zeros((len(vectors), d), vectors.dtype)
    null_space[:, live] = vectors
    with part_of(channels=live[kept]):
        return Packed(cut(matrices, kept)), Range(live[kept], null_space, tolerance)


def null_directions(matrices: Array) -> Range:
    """The range of semidefinite matrices that have no flat channel."""
    n, d, _ = matrices.shape
    mean, units = _scaled_mean(matrices)
    values, vectors = np.linalg.eigh(mean)
    # Products taken in single precision leave about half the matrices indefinite, which shows even
    # after a cast to double. The first decile decides, since one such matrix may be a fault.
    spectra = np.linalg.eigvalsh(unit_diagonal(matrices[:: 1 + n // _SAMPLE])[0])
    least = np.quantile(spectra[:, 0], 0.1, method="lower")
    single = matrices.real.dtype == np.float32 or least < -DOUBLE_NULL * d**0.5
    threshold = (SINGLE_NULL if single else DOUBLE_NULL) * d**0.5
    nullity = int(np.count_nonzero(values <= threshold))
    # Signals in single precision leave each matrix singular in a slightly different direction. So
    # if all have lost k dimensions, k weak directions of the mean that stand apart are null too.
    lost = int(np.count_nonzero(spectra <= threshold, axis=1).min())
    if nullity < lost and values[lost - 1] <= min(SINGLE_NULL * d**0.5, values[lost] / 100):
        nullity, threshold = lost, values[lost - 1] * 3
    # Every first pivot is 1. The tilt lets the order of the channels break ties, not rounding.
    tilt = 1 - 1e-4 * np.arange(d) / d
    pivots: Indices = get_lapack_funcs("pstrf", (mean,))(mean * tilt[:, None] * tilt)[1] - 1
    # A query may have passed through single precision, unless real signals are as weak as that.
    tolerance = max(10 * threshold, min(SINGLE_NULL * d**0.5, values[nullity] / 10))
    return Range(np.sort(pivots[: d - nullity]), vectors[:, :nullity].T / units, float(tolerance))


def _scaled_mean(matrices: Array) -> tuple[Array, Floats]:
    """A mean with a unit diagonal, which no loud matrix dominates; and its channels' units."""
    n, d, _ = matrices.shape
    # Logarithms, since the ratio of two valid entries can pass the range of a float.
    logs = log_deviations(matrices)
    log_units = logs.mean(axis=0)
    levels = np.max(logs - log_units, axis=1, keepdims=True)
    factors = np.exp(np.clip(-log_units - levels, -700, 700))
    total = np.finfo(np.float64).tiny * np.eye(d)
    for block in slices(n, d * d):
        scaled = matrices[block] * factors[block, :, None]
        total = total + np.einsum("nij,nj->ij", scaled, factors[block])
    mean, spread = unit_diagonal(total[None])
    return mean[0], np.exp(log_units) * spread[0]


def into_range(queries: Array, found: Range) -> Array:
    """The queries cut to the range. One that this would change, or make look valid, is refused."""
    channels, (n, d, _) = found.channels, queries.shape
    check_symmetric(queries)
    if all(_plainly_in_range(queries[block], found) for block in slices(n, d * d)):
        return cut(queries, channels)
    check_semidefinite(queries)
    for first in np.flatnonzero(outside_range(queries, found))[:1].tolist():
        # A fault such as a flat channel also breaks the null space, and is the one to name.
        with part_of(slice(first, first + 1), channels):
            check_definite(cut(queries[first : first + 1], channels))
        raise NullSpaceError(first)
    return cut(queries, channels)


def outside_range(queries: Array, found: Range) -> Array:
    """Which of these semidefinite matrices have power along a null vector."""
    outside = np.zeros(len(queries), bool)
    for block in slices(len(queries) if len(found.null_space) else 0, queries.shape[1] ** 2):
        correlations, deviations = unit_diagonal(queries[block])
        vectors = found.null_space * deviations[:, None]
        vectors /= np.maximum(np.abs(vectors).max(axis=2, keepdims=True), 1e-300)
        powers = np.einsum("nki,nki->nk", vectors.conj() @ correlations, vectors).real
        outside[block] = (powers > found.tolerance * (np.abs(vectors) ** 2).sum(axis=2)).any(axis=1)
    return outside


def degenerate(matrices: Array) -> Array:
    """Which semidefinite matrices have more flat channels, or a lower rank, than most do."""
    d = matrices.shape[1]
    null = (SINGLE_NULL if matrices.real.dtype == np.float32 else DOUBLE_NULL) * d**0.5
    nullities = (np.linalg.eigvalsh(unit_diagonal(matrices)[0]) <= null).sum(axis=1)
    losses = np.stack([nullities, (variances(matrices) == 0).sum(axis=1)])
    more: Array = (losses > np.median(losses, axis=1, keepdims=True)).any(axis=0)
    return more


def _plainly_in_range(matrices: Array, found: Range) -> bool:
    """Whether X v = 0 to rounding for each matrix and null vector v, and no channel is merely flat.

    The cut then determines the rest, and is valid just if the whole is semidefinite.
    """
    (channels, null, tolerance), d = found, matrices.shape[1]
    if len(null) + len(channels) < d:
        return False
    deviations = np.sqrt(matrices.diagonal(0, 1, 2).real)
    bounds = deviations[..., None] * (deviations @ np.abs(null.T) * (tolerance / d))[:, None]
    return bool((np.abs(matrices @ null.T) <= bounds).all())


def unit_diagonal(matrices: Array) -> tuple[Array, Floats]:
    """The matrices scaled to a unit diagonal (0 for a flat channel), and their deviations."""
    deviations = np.sqrt(variances(matrices))
    divisors = np.where(deviations > 0, deviations, 1.0)
    return hermitian_part(matrices) / divisors[..., None, :] / divisors[..., None], deviations


def cut(matrices: Array, channels: Indices) -> Array:
    """A C-contiguous copy with only those rows and columns of each matrix."""
    n, d, _ = matrices.shape
    entries = (channels[:, None] * d + channels).ravel()
    kept: Array = matrices.reshape(n, d * d).take(entries, axis=1)
    return kept.reshape(n, len(channels), len(channels))


def check_semidefinite(matrices: Array) -> None:
    """Refuse a symmetric matrix that is indefinite, and could look valid with fewer channels."""
    n, d, _ = matrices.shape
    for block in slices(n, d * d):
        lifted = matrices[block].astype(np.result_type(matrices, np.float64))
        diagonals = np.einsum("nii->ni", lifted)
        diagonals[...] = np.where(diagonals == 0, 1e-300, diagonals * (1 + ROUNDING))
        with part_of(block):
            check_definite(lifted)
