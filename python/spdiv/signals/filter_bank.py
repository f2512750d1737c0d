"""Band-passed copies of trials."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import butter, sosfiltfilt

from .._core.arrays import Array, Floats
from .base import TrialTransformer
from .rounding import in_double
from .trials import sampling_rate

_ORDER = 4
# SciPy's own padding for a band-pass of that order, which a short trial cannot supply.
_PADDING = 3 * (2 * _ORDER + 1)


class FilterBank(TrialTransformer):
    """Band-passed copies of each trial, stacked along the channel axis, band after band.

    Each filter is a Butterworth of order 4, run forwards and then backwards so that it delays
    nothing. It rings for about 1 / (high - low) seconds at both ends of a trial.

    Parameters
    ----------
    bands : list of (low, high)
        In hertz.
    rate : float
        Samples a second.
    n_threads, progress
        As for `Covariances`.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> wave = np.sin(2 * np.pi * 10 * np.arange(1000) / 100)
    >>> spdiv.FilterBank([(8, 12), (18, 22)], 100).fit_transform([[wave]]).var(axis=2).round(1)
    array([[0.5, 0. ]])
    """

    def __init__(
        self,
        bands: ArrayLike,
        rate: float,
        *,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.bands = bands
        self.rate = rate
        self.n_threads = n_threads
        self.progress = progress

    def _edges(self) -> Floats:
        """The bands, as shares of half the rate."""
        try:
            with np.errstate(all="ignore"):
                edges: Floats = 2 * np.array(self.bands, float, ndmin=2) / float(self.rate)
            low, high = edges.T
            if edges.ndim == 2 and edges.size and ((low > 0) & (low < high) & (high < 1)).all():
                return edges
        except (TypeError, ValueError):
            pass
        raise ValueError(
            "bands must be pairs (low, high) in hertz, with 0 < low < high < rate / 2, but bands "
            f"is {self.bands!r} and rate is {self.rate!r}"
        )

    def _check_parameters(self) -> None:
        self._edges()

    def _signals(self, X: ArrayLike) -> Array:
        signals, rate = super()._signals(X), sampling_rate(X)
        # A rate such as 600.615 may be typed as 600.
        if rate is not None and not np.isclose(self.rate, rate, rtol=0.005):
            raise ValueError(f"rate is {self.rate}, but X was sampled at {rate:g} Hz")
        if signals.shape[-1] < 2:
            raise ValueError(f"X has shape {signals.shape}, but a filter needs at least 2 samples")
        return signals

    def _n_channels_out(self) -> int:
        return int(self.n_features_in_) * len(self._edges())

    def _transform(self, trials: Array) -> Array:
        filters = [butter(_ORDER, band, "bandpass", output="sos") for band in self._edges()]
        padding = min(_PADDING, trials.shape[2] - 1)

        def filtered(part: Array, _: int | None) -> Array:
            # No band passes a constant. Taking it out first leaves a flat channel exactly flat.
            part = part - part[..., :1]
            return np.concatenate([sosfiltfilt(f, part, padlen=padding) for f in filters], axis=1)

        rows = len(filters) * trials.shape[1]
        return self._by_blocks(filtered, in_double(trials, self.n_threads), rows)
