"""What is added to every matrix to damp its noisy directions, and which rows have a say."""

import numpy as np

from .._core.arrays import Array, Floats
from ..geometry.means import harmonic_mean

# A matrix this many times farther from the rest than 19 in 20 are is taken for an artefact. It
# would be all that a harmonic mean, a sum of squares or a mean loss could see.
ARTEFACT = 3.0
_NEAR_OVERFLOW = 1e300
# Keeps the harmonic mean valid when a matrix is at the edge of validity.
_MARGIN = 1e-11


def artefact_limit(remoteness: Floats) -> float:
    """The J from the rest beyond which a training matrix is an artefact."""
    usual = float(np.quantile(remoteness, 0.95, method="lower"))
    return ARTEFACT * usual if usual > 0 else np.inf


def has_headroom(matrices: Array) -> bool:
    """Whether a multiple of their own size can be added to these without overflow."""
    return float(np.einsum("nii->ni", matrices).real.max()) < _NEAR_OVERFLOW


def noise_floor(matrices: Array, weights: Floats, n_threads: int | None) -> Array:
    """The harmonic mean: in each direction, the power of the matrices that are quiet there."""
    return harmonic_mean(matrices, weights, margin=_MARGIN, n_threads=n_threads, progress=False)
