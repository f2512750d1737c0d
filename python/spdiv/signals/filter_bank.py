"""Band-passed copies of trials, and their covariances."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, Indices
from .._core.parallel import slices
from .._core.runtime import positive_integer
from .base import TrialTransformer
from .estimation import CovarianceTransformer
from .estimators import estimate
from .filters import band_pass, check_filterable, design
from .recordings import Recording
from .trials import Trials, located


@dataclass(eq=False, repr=False)
class FilterBank(TrialTransformer):
    """Band-passed copies of each trial, stacked along the channel axis, band after band.

    Each filter is a Butterworth of order 4, run forwards and then backwards so that it delays
    nothing. Each trial is first extended at both ends by its mirror image. A list of trials of
    unequal length gives a list. The good stretches of MNE's ``Raw`` are filtered apart, and joined.

    Parameters
    ----------
    bands : list of (low, high)
        In hertz.
    rate : float
        Samples a second.
    padtype : {"even", "odd"}, default="even"
        "odd" also turns the mirror image upside down, about the last sample. That adds a step,
        which a low or narrow band takes for power.
    padlen : int, optional
        The samples added at each end; by default, as many as the band's filter takes to ring down
        to a thousandth. It is at most the trial's length less one.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> wave = np.sin(2 * np.pi * 10 * np.arange(1000) / 100)
    >>> spdiv.FilterBank([(8, 12), (18, 22)], 100).fit_transform([[wave]]).var(axis=2).round(1)
    array([[0.5, 0. ]])
    """

    bands: ArrayLike
    rate: float
    _: KW_ONLY
    padtype: Literal["even", "odd"] = "even"
    padlen: int | None = None

    _gives_trials = True
    _pooling: ClassVar = {"join": True}

    def _check_parameters(self) -> None:
        design(self.bands, self.rate)
        if self.padtype not in ("even", "odd"):
            raise ValueError(f"padtype must be 'even' or 'odd', not {self.padtype!r}")
        if self.padlen is not None:
            positive_integer(self.padlen, "padlen, unless None,")

    def _trials(self, X: ArrayLike, **shown: Any) -> Trials:
        return check_filterable(super()._trials(X, **shown), self.rate)

    def _fit(self, trials: Trials, y: Any) -> None:
        self._fit_range(trials)

    def _n_channels_out(self) -> int:
        return int(self.n_features_in_) * len(design(self.bands, self.rate))

    def _transform(self, trials: Array, recording: Recording) -> Array:
        filters = design(self.bands, self.rate)
        if trials.shape[2] == 1:  # A lone sample between two seams has no frequency but 0.
            return np.zeros((len(trials), len(filters) * trials.shape[1], 1))
        return band_pass(self._exact(trials), filters, self.padlen, odd=self.padtype == "odd")


@dataclass(eq=False, repr=False)
class BandCovariances(CovarianceTransformer):
    """A covariance matrix for each band of each trial: (n, d, samples) becomes (n, bands, d, d).

    These are the covariances of `FilterBank`'s bands, but few filtered trials exist at a time.

    Parameters
    ----------
    bands, rate
        As for `FilterBank`.
    estimator, units
        As for `Covariances`. Each band is estimated by itself.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> wave = np.sin(2 * np.pi * 10 * np.arange(1000) / 100)
    >>> spdiv.BandCovariances([(8, 12), (18, 22)], 100).fit_transform([[wave]]).round(1).tolist()
    [[[[0.5]], [[0.0]]]]
    """

    bands: ArrayLike
    rate: float
    estimator: str = "scm"

    _pooling: ClassVar = {}

    def _check_parameters(self) -> None:
        super()._check_parameters()
        design(self.bands, self.rate)

    def _trials(self, X: ArrayLike, **shown: Any) -> Trials:
        return check_filterable(super()._trials(X, **shown), self.rate)

    def _fit(self, trials: Trials, y: Any) -> None:
        self._fit_units(trials)
        self._fit_range(trials)

    def _n_channels_out(self) -> int:
        return len(design(self.bands, self.rate))

    def _matrices(self, trials: Array, units: Indices | None) -> Array:
        filters, (_, d, samples) = design(self.bands, self.rate), trials.shape

        def matrices(part: Array) -> Array:
            exact, found = self._exact(part), []
            # A long recording is filtered in one band at a time.
            for some in slices(len(filters), d * samples):
                count = some.stop - some.start
                bands = band_pass(exact, filters[some]).reshape(-1, d, samples)
                with located(np.arange(len(bands)) // count):
                    found.append(estimate(bands, self.estimator, units).reshape(-1, count, d, d))
            return np.concatenate(found, axis=1)

        return self._by_blocks(matrices, trials, len(filters) * d)
