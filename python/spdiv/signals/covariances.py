"""Covariance matrices of signals."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._core import native
from .._core.arrays import Array, Indices, contiguous, for_core
from .._core.results import allocate
from .._core.runtime import Call
from .trials import as_signals
from .units import channel_units

SHRINKING = ("oas", "lwf")


def covariances(
    signals: ArrayLike,
    estimator: str = "cov",
    *,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Array:
    """The covariance matrix of each signal, centred on its own mean.

    Sums are taken in float64 whatever came in. Unless the estimator shrinks, nothing is added to
    the result: a constant channel gets a variance of exactly 0, and the matrix is singular where a
    combination of float32 channels holds only their rounding, as after an average reference.

    Parameters
    ----------
    signals : array-like of shape (n, d, samples)
        Real or complex. Any number of leading axes will do, or none. Of MNE's ``Epochs``, ``Raw``
        or ``Evoked``, the data channels that are not marked bad are taken.
    estimator : str
        With S the sum of ``x x^H`` over the centred samples x:

        - ``"cov"``: S / (samples - 1). ``"scm"``: S / samples. ``"corr"``: the correlations.
        - ``"oas"``, ``"lwf"``: ``"scm"`` shrunk towards its mean variance, by the oracle
          approximating rule or by Ledoit and Wolf's, as in scikit-learn. Channels whose usual
          variances span more than 1,000 with a gap of 30, or more than 1e6, are taken to be in
          different units, and each is shrunk towards the mean variance of its own unit. The units
          are judged on the whole call; a fitted `Covariances` keeps those of its fit.
        - ``"tyl"``: Tyler's robust estimate, the C of trace d that is proportional to the sum of
          ``x x^H / (x^H C^-1 x)``.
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
    check_estimator_name(estimator)
    array = as_signals(signals, "signals")
    *leading, d, samples = array.shape
    trials = array.reshape(math.prod(leading), d, samples)
    return estimate(trials, estimator, None, n_threads, progress).reshape(*leading, d, d)


def check_estimator_name(estimator: object, name: str = "estimator") -> None:
    """Raise unless it names one of the core's estimators."""
    if not (isinstance(estimator, str) and estimator in native.ESTIMATORS):
        known = ", ".join(map(repr, native.ESTIMATORS))
        raise ValueError(f"{name} must be one of {known}, not {estimator!r}")


def estimate(
    trials: Array,
    estimator: str,
    units: Indices | None,
    n_threads: int | None,
    progress: bool | None,
) -> Array:
    """The matrices of (n, channels, samples). If `units` is None, the trials decide them."""
    n, d, _ = trials.shape
    parts = 2 if trials.dtype.kind == "c" else 1
    out = allocate((n, d, parts * d), "Check that the axes are (n, channels, samples).")
    labels = None
    if estimator in SHRINKING:
        labels = (channel_units(trials) if units is None else units).tolist()
    with Call(n_threads, progress) as call:
        native.covariances(for_core(contiguous(trials)), estimator, labels, out, call)
    return out.view(np.complex128) if parts == 2 else out
