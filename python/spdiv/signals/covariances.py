"""Covariance matrices of signals."""

from numpy.typing import ArrayLike

from .._core.arrays import Array
from .._core.runtime import with_options
from .estimators import check_estimator_name, estimate
from .trials import as_trials


@with_options
def covariances(
    signals: ArrayLike,
    estimator: str = "cov",
    *,
    units: ArrayLike | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Array:
    r"""The covariance matrix of each signal, centred on its own mean.

    With $x_t$ the $T$ samples of a signal, less their mean, the default estimate is

    $$C = \frac{1}{T - 1} \sum_t x_t x_t^H$$

    Sums are taken in float64 whatever came in. Unless the estimator shrinks, nothing is added to
    the result. So a constant channel gets a variance of exactly 0. The matrix is also singular if a
    combination of float32 channels holds only their rounding, as after an average reference.

    Parameters
    ----------
    signals : array-like of shape (n, d, samples)
        Real or complex. Any number of leading axes will do, or none, or a list of signals of
        unequal length. Of MNE's ``Epochs``, ``Raw`` or ``Evoked``, the data channels that are not
        marked bad are taken.
    estimator : str
        One of these:

        - ``"cov"``: the formula above. ``"scm"`` divides by $T$ instead.
        - ``"corr"``: the correlations.
        - ``"oas"``, ``"lwf"``: ``"scm"`` shrunk towards its mean variance, by the oracle
          approximating rule or by Ledoit and Wolf's, as in scikit-learn.
        - ``"tyl"``: Tyler's robust estimate, the $C$ of trace $d$ that is proportional to
          $\sum_t x_t x_t^H / (x_t^H C^{-1} x_t)$.
    units : list of d labels, optional
        Equal for channels in one unit, such as ``["V", "V", "T"]``. ``"oas"`` and ``"lwf"`` shrink
        each channel towards the mean variance of its own unit. By default the units are those of
        MNE's channels. An array is taken to have one unit, unless its variances leave no doubt;
        the manual's page on limits has that rule.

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
    trials = as_trials(signals, "signals")
    known = trials.recording.units_or(units, trials.channels)
    matrices: Array = trials.pooled(
        lambda runs: runs.map(lambda s: estimate(s, estimator, known)), runs=True
    )
    return matrices
