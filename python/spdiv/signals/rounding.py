"""Takes trials to double precision without passing their rounding off as signal."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from .._core.arrays import Array
from .._core.blas import serial_blas
from ..learning.null_space import Range, common_range
from .covariances import estimate
from .trials import check_finite


def joined(trials: Array) -> Array:
    """The trials end to end, as a stack of one signal."""
    return trials.swapaxes(0, 1).reshape(1, trials.shape[1], -1)


def span(covariance: Array, n_threads: int | None) -> Range:
    """The independent channels of one covariance matrix, and its null space."""
    if not covariance.any():
        raise ValueError("every channel of X is flat")
    return common_range(covariance[None], n_threads)[1]


@serial_blas()
def _make_dependent(trials: Array, covariance: Array, n_threads: int | None) -> None:
    """Overwrite each dependent channel with its regression on the others."""
    kept = span(covariance, n_threads).channels
    rest = np.setdiff1d(np.arange(len(covariance)), kept)
    if len(rest):
        factor = cho_factor(covariance[np.ix_(kept, kept)])
        weights = cho_solve(factor, covariance[np.ix_(kept, rest)]).conj().T
        centre = trials.mean(axis=(0, 2))[:, None]
        trials[:, rest] = weights @ (trials[:, kept] - centre[kept]) + centre[rest]


def in_double(trials: Array, n_threads: int | None) -> Array:
    """Finite trials in double precision. Channels that others explain to rounding become exact.

    Only the dtype shows what is rounding, so this comes before any filter or mean.
    """
    check_finite(trials)
    double = trials.astype(np.result_type(trials, np.float64), copy=False)
    n, d, samples = trials.shape
    if double is trials or n * samples <= d:
        return double
    # Offsets that drift between trials would count as amplitude, and raise the rounding allowed.
    offsets = double.mean(axis=2, keepdims=True)
    levelled = (double - (offsets - offsets[0])).astype(trials.dtype)
    (covariance,) = estimate(joined(levelled), "scm", None, n_threads, False)
    if covariance.any():
        _make_dependent(double, covariance, n_threads)
    return double
