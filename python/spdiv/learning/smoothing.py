"""What is added to every matrix to damp its noisy directions, and which rows have a say."""

import numpy as np

from .._core.arrays import Array, Floats, Indices, variances
from ..geometry.means import harmonic_mean

# A matrix this many times farther from the rest than 19 in 20 are, and than its class, is
# taken for an artefact. It would be all that a mean loss or a sum of squares could see.
ARTEFACT = 3.0
_NEAR_OVERFLOW = 1e300
# Keeps the harmonic mean valid when a matrix is at the edge of validity.
_MARGIN = 1e-11


def class_medians(values: Floats, codes: Indices) -> Floats:
    """For each row, the lower median of its class's values."""
    sizes = np.bincount(codes)
    middles = np.cumsum(sizes) - sizes // 2 - 1
    medians: Floats = values[np.lexsort((values, codes))][middles[codes]]
    return medians


def artefact_limits(remoteness: Floats, codes: Indices) -> Floats:
    """The J from the rest beyond which each row is an artefact. A rare class may lie anywhere."""
    usual = np.quantile(remoteness, 0.95, method="lower")
    limits: Floats = ARTEFACT * np.maximum(class_medians(remoteness, codes), usual)
    return limits


def has_headroom(matrices: Array) -> bool:
    """Whether a multiple of their own size can be added to these without overflow."""
    return float(variances(matrices).max()) < _NEAR_OVERFLOW


def noise_floor(matrices: Array, weights: Floats, n_threads: int | None) -> Array:
    """The harmonic mean: in each direction, the power of the matrices that are quiet there."""
    return harmonic_mean(matrices, weights, margin=_MARGIN, n_threads=n_threads, progress=False)
