"""Covariance matrices of trials, as steps of a pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, Floats, Indices, most_channels
from .._core.results import allocate
from .._core.runtime import positive_integer
from ..learning import state
from .base import TrialTransformer
from .estimators import SHRINKING, check_estimator_name, estimate
from .recordings import Recording
from .training import usual_variances
from .trials import Trials
from .units import evident_units


@dataclass(eq=False, repr=False)
class CovarianceTransformer(TrialTransformer):
    """Gives each trial a matrix. If it shrinks, it keeps the units and null space of its fit."""

    _stored: ClassVar = {"units_": state.optional(state.indices("rows", below="rows"))}
    units: ArrayLike | None = field(default=None, kw_only=True)
    # A covariance ignores the order of its samples, so a gap is harmless, unless the mean jumps.
    _pooling: ClassVar[dict[str, bool] | None] = {"runs": True}

    def _check_parameters(self) -> None:
        check_estimator_name(self.estimator)

    def _rows_units(self, units: Indices, levels: Floats) -> Indices:
        """A unit for each row of the output, given each channel's unit and usual variance."""
        return units

    def _evident_units(self, levels: Floats) -> Indices:
        return evident_units(levels)

    def _fit_units(self, trials: Trials) -> None:
        units, self.units_ = trials.recording.units_or(self.units, trials.channels), None
        if self.estimator in SHRINKING:
            levels = usual_variances(trials)
            units = self._evident_units(levels) if units is None else units
            self.units_ = self._rows_units(units, levels)

    def _fit(self, trials: Trials, y: Any) -> None:
        self._fit_units(trials)
        self._fit_range(trials if self.estimator in SHRINKING else None)

    def _units(self, trials: Array, recording: Recording) -> Indices | None:
        """The units of the output's rows, or None if each trial must show its own."""
        if self.estimator not in SHRINKING or not len(trials):
            return None
        units: Indices | None = getattr(self, "units_", None)
        if units is not None and trials.shape[1] == self.n_features_in_:
            return units
        units = recording.units_or(self.units, trials.shape[1])
        return None if units is None else self._rows_units(units, np.ones(len(units)))

    def _transform(self, trials: Array, recording: Recording) -> Array:
        # Shrinkage hides a null space from the later steps, so only this one can see it change.
        if self.estimator in SHRINKING:
            self._check_null_space(trials)
        return self._matrices(trials, self._units(trials, recording))

    def _matrices(self, trials: Array, units: Indices | None) -> Array:
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class Covariances(CovarianceTransformer):
    """The covariance matrix of each trial: (n, d, samples) becomes (n, d, d).

    Parameters
    ----------
    estimator : {"scm", "cov", "corr", "oas", "lwf", "tyl"}, default="scm"
        As for `covariances`. Fitted on trials that share a null space, as after an average
        reference, "oas" and "lwf" refuse a later trial that lacks it.
    units : list of d labels, optional
        As for `covariances`. The units of the fit hold for every later trial.

    Attributes
    ----------
    units_ : ndarray of shape (d,), or None
        For "oas" and "lwf": equal for channels that were taken to share a unit.
    channel_names_ : ndarray of shape (d,), or None
        The channels taken from MNE's Epochs. Later Epochs must have the same.

    Examples
    --------
    >>> import spdiv
    >>> spdiv.Covariances().fit_transform([[[1, 3], [6, 2]]])
    array([[[ 1., -2.],
            [-2.,  4.]]])
    """

    estimator: str = "scm"

    def _matrices(self, trials: Array, units: Indices | None) -> Array:
        return estimate(trials, self.estimator, units)


@dataclass(eq=False, repr=False)
class BlockCovariances(CovarianceTransformer):
    """A block-diagonal matrix for each trial, from runs of its channels, such as frequency bands.

    Parameters
    ----------
    block_size : int or list of int
        The channels in every block, or in each.
    estimator, units
        As for `Covariances`. Each block is estimated by itself.

    Examples
    --------
    >>> import spdiv
    >>> spdiv.BlockCovariances(1).fit_transform([[[1, 3], [6, 2]]])
    array([[[1., 0.],
            [0., 4.]]])
    """

    block_size: int | Sequence[int]
    estimator: str = "scm"

    def _blocks(self, d: int) -> list[slice]:
        given = np.asarray(self.block_size, object)
        sizes = [positive_integer(size, "a block's size") for size in given.ravel()]
        if given.ndim == 0:
            sizes *= d // sizes[0]
        if sum(sizes) != d:
            raise ValueError(f"block_size={self.block_size!r} does not make up X's {d} channels")
        return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]

    def _fit(self, trials: Trials, y: Any) -> None:
        self._blocks(trials.channels)
        super()._fit(trials, y)

    def _evident_units(self, levels: Floats) -> Indices:
        return np.concatenate([evident_units(levels[b]) for b in self._blocks(len(levels))])

    def _matrices(self, trials: Array, units: Indices | None) -> Array:
        d = trials.shape[1]
        # An empty list has no channels of its own to divide.
        blocks = self._blocks(d) if len(trials) else []

        def matrices(part: Array) -> Array:
            out = np.zeros((len(part), d, d), np.result_type(part, np.float64))
            for b in blocks:
                own = None if units is None else units[b]
                out[:, b, b] = estimate(part[:, b], self.estimator, own)
            return out

        return self._by_blocks(matrices, trials, d)


@dataclass(eq=False, repr=False)
class TimeDelayCovariances(CovarianceTransformer):
    """The covariance of each trial stacked on delayed copies of itself, which shows its spectrum.

    A copy is rotated: the samples that a delay pushes past the end come back at the start.

    Parameters
    ----------
    delays : int or list of int, default=4
        The delays of the copies, in samples. A number k stands for 1 to k - 1.
    estimator, units
        As for `Covariances`.

    Examples
    --------
    >>> import spdiv
    >>> spdiv.TimeDelayCovariances([1]).fit_transform([[[1, -1, 1, -1]]])
    array([[[ 1., -1.],
            [-1.,  1.]]])
    """

    delays: int | Sequence[int] = 4
    estimator: str = "scm"

    _counts_samples = True
    _pooling: ClassVar = {}

    def _shifts(self) -> Sequence[int]:
        """The delay of each copy, the trial itself first."""
        if isinstance(self.delays, int) or np.ndim(self.delays) == 0:
            return range(positive_integer(self.delays, "delays, unless a list,"))
        delays = np.asarray(self.delays)
        if delays.ndim != 1 or (delays.size and delays.dtype.kind not in "iu"):
            raise ValueError(f"delays must be whole numbers of samples, not {self.delays!r}")
        return [0, *delays.tolist()]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._shifts()

    def _n_channels_out(self) -> int:
        return int(self.n_features_in_) * len(self._shifts())

    def _rows_units(self, units: Indices, levels: Floats) -> Indices:
        check_rows(np.empty(0), len(units) * len(self._shifts()))
        return np.tile(units, len(self._shifts()))

    def _fit(self, trials: Trials, y: Any) -> None:
        self._fit_units(trials)
        self._fit_range(trials)

    def _matrices(self, trials: Array, units: Indices | None) -> Array:
        shifts, (_, d, samples) = self._shifts(), trials.shape
        rows = check_rows(trials, d * len(shifts))

        def matrices(part: Array) -> Array:
            part = self._exact(part)
            stacked = np.empty((len(part), rows, samples), np.result_type(part, np.float64))
            for first, shift in zip(range(0, rows, d), shifts, strict=True):
                copy, cut = stacked[:, first : first + d], shift % (samples or 1)
                copy[..., cut:] = part[..., : samples - cut]
                copy[..., :cut] = part[..., samples - cut :]
            return estimate(stacked, self.estimator, units, copies=len(shifts))

        return self._by_blocks(matrices, trials, rows)


def check_rows(trials: Array, rows: int) -> int:
    """Refuse at once to enlarge the trials to more channels than a matrix, or memory, can hold."""
    most = most_channels(trials)
    if rows > most:
        raise ValueError(f"the matrices would be {rows}x{rows}, over the limit of {most} channels")
    allocate((len(trials), rows, rows), "Use fewer channels, or fewer trials at a time.")
    return rows
