"""Covariances that see evoked responses, by stacking each trial under the classes' mean trials."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, Indices
from .._core.runtime import positive_integer
from ..learning import state
from .base import class_means
from .covariances import check_estimator_name, estimate
from .estimation import CovarianceTransformer, check_rows
from .rounding import in_double
from .units import channel_units, few_trials
from .xdawn import Xdawn

# A singular value under this share of the largest is rounding, as after an average reference.
_NEGLIGIBLE = 1e-10


class PrototypeCovariances(CovarianceTransformer):
    """The covariance of `P_` stacked on a trial. Its corner says how much the two are alike."""

    _supervised = True
    _stored: ClassVar = {"P_": state.numbers("k samples")}
    P_: Array

    def _prepared(self, trials: Array) -> Array:
        """What goes under the prototypes."""
        return in_double(trials, self.n_threads)

    def _stacked(self, prepared: Array) -> Array:
        prototypes = np.broadcast_to(self.P_, (len(prepared), *self.P_.shape))
        return np.concatenate([prototypes, prepared], axis=1)

    def _find_units(self, trials: Array) -> Indices:
        # Means and filtered signals may be far quieter than trials, and still in their unit.
        if not channel_units(trials).any():
            return np.zeros(self._n_channels_out(), np.intp)
        return channel_units(self._stacked(self._prepared(few_trials(trials))))

    def _transform(self, trials: Array) -> Array:
        if not len(trials):
            trials = trials.reshape(0, trials.shape[1], self.P_.shape[1])
        if trials.shape[2] != self.P_.shape[1]:
            raise ValueError(
                f"X has trials of {trials.shape[2]} samples, but this {type(self).__name__} was "
                f"fitted on {self.P_.shape[1]}: cut them to the same times as in fit"
            )
        rows = check_rows(trials, self._n_channels_out())
        prepared, units = self._prepared(trials), self._units(trials)

        def matrices(part: Array, n_threads: int | None) -> Array:
            return estimate(self._stacked(part), self.estimator, units, n_threads, False)

        return self._by_blocks(matrices, prepared, rows)


class ERPCovariances(PrototypeCovariances):
    """The covariance of each trial stacked under the mean trial of each class.

    The matrices are (k + d) x (k + d), for k rows of prototypes (Barachant and Congedo, 2014).

    Parameters
    ----------
    classes : list, optional
        The classes whose means are prototypes; by default, all.
    estimator : str, default="scm"
        As for `Covariances`.
    svd : int, optional
        Keep only this many principal components of each mean. Channels in different units are
        first brought to one size.
    n_threads, progress
        As for `Covariances`.

    Attributes
    ----------
    P_ : ndarray of shape (k, samples)
        The prototypes.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X, y = np.random.default_rng(0).normal(size=(40, 5, 30)), np.arange(40) % 2
    >>> spdiv.ERPCovariances(classes=[1], svd=2).fit_transform(X, y).shape
    (40, 7, 7)
    """

    def __init__(
        self,
        classes: ArrayLike | None = None,
        estimator: str = "scm",
        svd: int | None = None,
        *,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.classes = classes
        self.estimator = estimator
        self.svd = svd
        self.n_threads = n_threads
        self.progress = progress

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.svd is not None:
            positive_integer(self.svd, "svd, unless None,")

    def _fit(self, trials: Array, y: Any) -> None:
        trials = in_double(trials, self.n_threads)
        means = class_means(trials, y, self.classes)[1]
        if self.svd is not None:
            scales = _unit_scales(trials)
            means = [_components(scales * mean, self.svd) for mean in means]
        self.P_ = np.concatenate(means)
        super()._fit(trials, y)

    def _n_channels_out(self) -> int:
        return len(self.P_) + int(self.n_features_in_)


def _unit_scales(trials: Array) -> Array:
    """A column of factors that bring the channels of each unit to the size of the loudest unit."""
    units = channel_units(trials)
    variances = np.median(few_trials(trials).var(axis=2), axis=0)
    levels = np.sqrt(np.bincount(units, variances) / np.bincount(units))
    scales: Array = np.divide(levels.max(), levels, out=np.ones(len(levels)), where=levels > 0)
    return scales[units, None]


def _components(mean: Array, count: int) -> Array:
    _, sizes, courses = np.linalg.svd(mean, full_matrices=False)
    sizes[sizes < _NEGLIGIBLE * sizes[0]] = 0
    components: Array = sizes[:count, None] * courses[:count]
    return components


class XdawnCovariances(PrototypeCovariances):
    """`ERPCovariances` on the few signals that `Xdawn` finds: the usual first step for a P300.

    With k filters in all, the matrices are 2k x 2k, or (k + d) x (k + d) without `applyfilters`.

    Parameters
    ----------
    nfilter : int, default=4
        The filters for each class.
    applyfilters : bool, default=True
        If False, only the prototypes are filtered.
    classes : list, optional
        The classes that get filters; by default, all.
    estimator, xdawn_estimator : str, default="scm"
        As for `Covariances`: for the matrices, and for the filters.
    n_threads, progress
        As for `Covariances`.

    Attributes
    ----------
    Xd_ : Xdawn
    P_ : ndarray of shape (k, samples)
        The prototypes, which are ``Xd_.evokeds_``.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X, y = np.random.default_rng(0).normal(size=(40, 5, 30)), np.arange(40) % 2
    >>> spdiv.XdawnCovariances(2).fit_transform(X, y).shape
    (40, 8, 8)
    """

    _stored: ClassVar = {"Xd_": state.estimator(Xdawn)}

    def __init__(
        self,
        nfilter: int = 4,
        applyfilters: bool = True,
        classes: ArrayLike | None = None,
        estimator: str = "scm",
        xdawn_estimator: str = "scm",
        *,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.nfilter = nfilter
        self.applyfilters = applyfilters
        self.classes = classes
        self.estimator = estimator
        self.xdawn_estimator = xdawn_estimator
        self.n_threads = n_threads
        self.progress = progress

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_estimator_name(self.xdawn_estimator, "xdawn_estimator")
        if self.applyfilters not in (True, False):
            raise ValueError(f"applyfilters must be True or False, not {self.applyfilters!r}")

    def _fit(self, trials: Array, y: Any) -> None:
        xdawn = Xdawn(self.nfilter, self.classes, self.xdawn_estimator, **self._options())
        self.Xd_ = xdawn.fit(trials, y)
        self.P_ = self.Xd_.evokeds_
        super()._fit(trials, y)

    def _prepared(self, trials: Array) -> Array:
        if self.applyfilters:
            return self.Xd_._transform(trials)
        self.Xd_._check_null_space(trials)
        return super()._prepared(trials)

    def _n_channels_out(self) -> int:
        return len(self.P_) + (len(self.P_) if self.applyfilters else int(self.n_features_in_))

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if self.Xd_.filters_.shape != (len(self.P_), self.n_features_in_):
            raise ValueError("its filters do not suit its prototypes")
