"""Covariance matrices of signals."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._core import native
from .._core.arrays import Array, as_numbers, contiguous
from .._core.results import allocate
from .._core.runtime import Call


def covariances(
    signals: ArrayLike, *, n_threads: int | None = None, progress: bool | None = None
) -> Array:
    """The sample covariance of each signal: centred, and divided by ``samples - 1``.

    Sums are taken in float64 whatever came in. Nothing is added to the result, and a constant
    channel gets a variance of exactly 0.

    Parameters
    ----------
    signals : array-like of shape (n, d, samples)
        Real or complex. Any number of leading axes will do, or none.
    n_threads, progress
        As for `stein`.

    Returns
    -------
    ndarray of shape (n, d, d)
        float64, or complex128 and Hermitian for complex signals.

    Examples
    --------
    >>> import spdiv
    >>> spdiv.covariances([[[1, 2, 3], [5, 5, 5]]])
    array([[[1., 0.],
            [0., 0.]]])
    """
    array = as_numbers(signals, "signals")
    if array.shape == (0,):
        return np.empty((0, 1, 1))
    if array.ndim < 2:
        raise ValueError(f"signals has shape {array.shape}, not (n, channels, samples)")
    *leading, d, samples = array.shape
    is_complex = array.dtype.kind == "c"
    if not 1 <= d <= native.MAX_SIZE // (1 + is_complex):
        raise ValueError(
            f"signals has shape {array.shape}, read as (n, channels, samples), but the limit is 1 "
            f"to {native.MAX_SIZE} channels ({native.MAX_SIZE // 2} if complex). If the samples "
            "come first, pass signals.swapaxes(-1, -2)."
        )
    n, size = math.prod(leading), d * (1 + is_complex)
    out = allocate((n, size, size), "Check that the axes are (n, channels, samples).")
    if is_complex:
        _refuse_non_finite(array.reshape(n, d, samples))
        array = np.concatenate([array.real, array.imag], axis=-2)
    with Call(n_threads, progress) as call:
        native.covariances(contiguous(array).reshape(n, size, samples), out, call)
    if not is_complex:
        return out.reshape(*leading, d, d)
    result = np.empty((n, d, d), dtype=np.complex128)
    np.add(out[:, :d, :d], out[:, d:, d:], out=result.real)
    np.subtract(out[:, d:, :d], out[:, :d, d:], out=result.imag)
    return result.reshape(*leading, d, d)


def _refuse_non_finite(signals: Array) -> None:
    """The core sees imaginary parts as further channels, and would misname them."""
    finite = np.isfinite(signals)
    if not finite.all():
        index, channel, sample = np.unravel_index(np.argmin(finite), finite.shape)
        raise ValueError(
            f"signal {index} has a NaN or infinite value in channel {channel}, at sample {sample}"
        )
