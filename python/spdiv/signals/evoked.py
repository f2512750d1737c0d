"""Covariances that see evoked responses, by stacking each trial under the classes' mean trials."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, Floats, Indices
from .._core.runtime import positive_integer
from ..learning import state
from ..learning.null_space import Range
from .base import class_means
from .estimation import CovarianceTransformer, check_rows
from .estimators import check_estimator_name, estimate
from .rounding import check_finite
from .training import snapped, usual_variances
from .trials import Trials
from .units import evident_units
from .xdawn import Xdawn

# A singular value under this share of the largest is rounding, as after an average reference.
_NEGLIGIBLE = 1e-10


_PROTOTYPES = {"P_": state.numbers("k samples")}


def _under_prototypes(
    step: CovarianceTransformer,
    trials: Array,
    units: Indices | None,
    signals_of: Callable[[Array], Array],
) -> Array:
    """The covariance of `P_` stacked on each trial. Its corner says how alike the two are."""
    (k, samples), rows = step.P_.shape, check_rows(trials, step._n_channels_out())

    def matrices(part: Array) -> Array:
        signals = signals_of(part.reshape(*part.shape[:2], samples))
        stacked = np.empty((len(part), rows, samples), np.result_type(step.P_, signals))
        stacked[:, :k], stacked[:, k:] = step.P_, signals
        return estimate(stacked, step.estimator, units)

    return step._by_blocks(matrices, trials, rows)


@dataclass(eq=False, repr=False)
class ERPCovariances(CovarianceTransformer):
    r"""The covariance of each trial stacked under the mean trial of each class.

    Those mean trials are the prototypes, and together they form the $k$ rows of $P$. The samples of
    $P$ and of a trial $X$ are taken for one signal of $k + d$ channels, whose covariance is

    $$\begin{pmatrix} C_{PP} & C_{PX} \\ C_{XP} & C_{XX} \end{pmatrix}$$

    The block $C_{PX}$ says how much the trial resembles each prototype.

    Parameters
    ----------
    classes : list, optional
        The classes whose means are prototypes; by default, all.
    estimator : str, default="scm"
        As for `Covariances`.
    svd : int, optional
        Keep only this many principal components of each mean. Channels in different units are
        first brought to one size.
    units
        As for `Covariances`.

    Attributes
    ----------
    P_ : ndarray of shape (k, samples)
        The prototypes.

    References
    ----------
    A. Barachant and M. Congedo, "A Plug&Play P300 BCI using information geometry", arXiv:1409.0107,
    2014.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X, y = np.random.default_rng(0).normal(size=(40, 5, 30)), np.arange(40) % 2
    >>> spdiv.ERPCovariances(classes=[1], svd=2).fit_transform(X, y).shape
    (40, 7, 7)
    """

    classes: ArrayLike | None = None
    estimator: str = "scm"
    svd: int | None = None

    _supervised = _counts_samples = _time_locked = True
    _pooling = None
    _stored: ClassVar = _PROTOTYPES

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.svd is not None:
            positive_integer(self.svd, "svd, unless None,")

    def _fit(self, trials: Trials, y: Any) -> None:
        stack = trials.stacked("ERPCovariances")
        check_finite(stack)
        self._fit_range(trials)
        means = np.array(class_means(stack, y, self.classes)[1])
        means = snapped(means, Range.of(self))
        if self.svd is not None:
            levels = usual_variances(trials)
            units = trials.recording.units_or(self.units, trials.channels)
            sizes = _unit_sizes(evident_units(levels) if units is None else units, levels)
            scales = (sizes.max() / sizes)[:, None]
            means = np.array([_components(scales * mean, self.svd) for mean in means])
        self.P_ = np.concatenate(means)
        self._fit_units(trials)

    def _matrices(self, trials: Array, units: Indices | None) -> Array:
        return _under_prototypes(self, trials, units, self._exact)

    def _rows_units(self, units: Indices, levels: Floats) -> Indices:
        if self.svd is None:
            return np.tile(units, self._n_channels_out() // len(units))
        loudest = units[_unit_sizes(units, levels).argmax()]
        return np.concatenate([np.full(len(self.P_), loudest), units])

    def _n_channels_out(self) -> int:
        return len(self.P_) + int(self.n_features_in_)


def _unit_sizes(units: Indices, levels: Floats) -> Floats:
    """The usual amplitude of each channel's unit. One that is flat counts as the loudest."""
    sizes = np.sqrt(np.bincount(units, levels)[units] / np.bincount(units)[units])
    return np.where(sizes > 0, sizes, sizes.max() or 1.0)


def _components(mean: Array, count: int) -> Array:
    _, sizes, courses = np.linalg.svd(mean, full_matrices=False)
    sizes[sizes < _NEGLIGIBLE * sizes[0]] = 0
    components: Array = sizes[:count, None] * courses[:count]
    return components


@dataclass(eq=False, repr=False)
class XdawnCovariances(CovarianceTransformer):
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
    units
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

    nfilter: int = 4
    applyfilters: bool = True
    classes: ArrayLike | None = None
    estimator: str = "scm"
    xdawn_estimator: str = "scm"

    _supervised = _counts_samples = _time_locked = True
    _pooling = None
    _stored: ClassVar = {**_PROTOTYPES, "Xd_": state.estimator(Xdawn)}

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_estimator_name(self.xdawn_estimator, "xdawn_estimator")
        if self.applyfilters not in (True, False):
            raise ValueError(f"applyfilters must be True or False, not {self.applyfilters!r}")

    def _fit(self, trials: Trials, y: Any) -> None:
        units = trials.recording.units_or(self.units, trials.channels)
        self.Xd_ = Xdawn(self.nfilter, self.classes, self.xdawn_estimator, units=units)
        self.P_ = self.Xd_.fit(trials.stacked("XdawnCovariances"), y).evokeds_
        self._fit_units(trials)

    def _rows_units(self, units: Indices, levels: Floats) -> Indices:
        # A filter of length 1 has its weight on the quietest unit, and so gives signals in that.
        filtered = np.full(len(self.P_), units[_unit_sizes(units, levels).argmin()])
        return np.concatenate([filtered, filtered if self.applyfilters else units])

    def _matrices(self, trials: Array, units: Indices | None) -> Array:
        if self.applyfilters:
            return _under_prototypes(self, trials, units, self.Xd_._transform)
        self.Xd_._check_null_space(trials)
        return _under_prototypes(self, trials, units, self.Xd_._exact)

    def _n_channels_out(self) -> int:
        return len(self.P_) + (len(self.P_) if self.applyfilters else int(self.n_features_in_))

    def _check_loaded(self) -> None:
        super()._check_loaded()
        if self.Xd_.filters_.shape != (len(self.P_), self.n_features_in_):
            raise ValueError("its filters do not suit its prototypes")
