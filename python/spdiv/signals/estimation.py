"""Covariance matrices of trials, as steps of a pipeline."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from .._core.arrays import Array, Indices, most_channels
from .._core.results import allocate
from .._core.runtime import positive_integer
from ..learning import state
from ..learning.training import renumbered
from .base import TrialTransformer
from .covariances import SHRINKING, check_estimator_name, estimate
from .rounding import in_double
from .units import channel_units


class CovarianceTransformer(TrialTransformer):
    """Gives each trial a matrix. The units seen in `fit` hold for every later trial, even alone."""

    _stored: ClassVar = {"units_": state.optional(state.indices("rows", below="rows"))}
    estimator: str

    def _check_parameters(self) -> None:
        check_estimator_name(self.estimator)

    def _find_units(self, trials: Array) -> Indices:
        """A unit for each channel of the output."""
        return channel_units(trials)

    def _fit(self, trials: Array, y: Any) -> None:
        self.units_ = self._find_units(trials) if self.estimator in SHRINKING else None

    def _units(self, trials: Array) -> Indices | None:
        if self.estimator not in SHRINKING:
            return None
        units: Indices | None = getattr(self, "units_", None)
        if units is None or trials.shape[1] != self.n_features_in_:
            return self._find_units(trials)
        return units


class Covariances(CovarianceTransformer):
    """The covariance matrix of each trial: (n, d, samples) becomes (n, d, d).

    Parameters
    ----------
    estimator : {"scm", "cov", "corr", "oas", "lwf", "tyl"}, default="scm"
        As for `covariances`.
    n_threads : int, optional
        The most threads to use; by default, every core. Results do not depend on it.
    progress : bool, optional
        False hides the bar that a long call shows on a terminal.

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

    def __init__(
        self, estimator: str = "scm", *, n_threads: int | None = None, progress: bool | None = None
    ) -> None:
        self.estimator = estimator
        self.n_threads = n_threads
        self.progress = progress

    def _transform(self, trials: Array) -> Array:
        return estimate(trials, self.estimator, self._units(trials), self.n_threads, self.progress)


class BlockCovariances(CovarianceTransformer):
    """A block-diagonal matrix for each trial, from runs of its channels, such as frequency bands.

    Parameters
    ----------
    block_size : int or list of int
        The channels in every block, or in each.
    estimator, n_threads, progress
        As for `Covariances`. Each block is estimated by itself.

    Examples
    --------
    >>> import spdiv
    >>> spdiv.BlockCovariances(1).fit_transform([[[1, 3], [6, 2]]])
    array([[[1., 0.],
            [0., 4.]]])
    """

    def __init__(
        self,
        block_size: int | Sequence[int],
        estimator: str = "scm",
        *,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.block_size = block_size
        self.estimator = estimator
        self.n_threads = n_threads
        self.progress = progress

    def _blocks(self, d: int) -> list[slice]:
        given = np.asarray(self.block_size, object)
        sizes = [positive_integer(size, "a block's size") for size in given.ravel()]
        if given.ndim == 0:
            sizes *= d // sizes[0]
        if sum(sizes) != d:
            raise ValueError(f"block_size={self.block_size!r} does not make up X's {d} channels")
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]))]

    def _fit(self, trials: Array, y: Any) -> None:
        self._blocks(trials.shape[1])
        super()._fit(trials, y)

    def _find_units(self, trials: Array) -> Indices:
        return np.concatenate([channel_units(trials[:, b]) for b in self._blocks(trials.shape[1])])

    def _transform(self, trials: Array) -> Array:
        d = trials.shape[1]
        # An empty list has no channels of its own to divide.
        blocks, units = (self._blocks(d), self._units(trials)) if len(trials) else ([], None)

        def matrices(part: Array, n_threads: int | None) -> Array:
            out = np.zeros((len(part), d, d), np.result_type(part, np.float64))
            for b in blocks:
                own = None if units is None else renumbered(units[b])
                out[:, b, b] = estimate(part[:, b], self.estimator, own, n_threads, False)
            return out

        return self._by_blocks(matrices, trials, d)


class TimeDelayCovariances(CovarianceTransformer):
    """The covariance of each trial stacked on delayed copies of itself, which shows its spectrum.

    A copy is rotated: the samples that a delay pushes past the end come back at the start.

    Parameters
    ----------
    delays : int or list of int, default=4
        The delays of the copies, in samples. A number k stands for 1 to k - 1.
    estimator, n_threads, progress
        As for `Covariances`.

    Examples
    --------
    >>> import spdiv
    >>> spdiv.TimeDelayCovariances([1]).fit_transform([[[1, -1, 1, -1]]])
    array([[[ 1., -1.],
            [-1.,  1.]]])
    """

    def __init__(
        self,
        delays: int | Sequence[int] = 4,
        estimator: str = "scm",
        *,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.delays = delays
        self.estimator = estimator
        self.n_threads = n_threads
        self.progress = progress

    def _shifts(self) -> Sequence[int]:
        """The delay of each copy, the trial itself first."""
        if np.ndim(self.delays) == 0:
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

    def _find_units(self, trials: Array) -> Indices:
        check_rows(trials[:0], trials.shape[1] * len(self._shifts()))
        return np.tile(channel_units(trials), len(self._shifts()))

    def _transform(self, trials: Array) -> Array:
        shifts = self._shifts()
        rows = check_rows(trials, trials.shape[1] * len(shifts))
        trials, units = in_double(trials, self.n_threads), self._units(trials)

        def matrices(part: Array, n_threads: int | None) -> Array:
            stacked = np.concatenate([np.roll(part, shift, axis=2) for shift in shifts], axis=1)
            return estimate(stacked, self.estimator, units, n_threads, False)

        return self._by_blocks(matrices, trials, rows)


def check_rows(trials: Array, rows: int) -> int:
    """Refuse at once to enlarge the trials to more channels than a matrix, or memory, can hold."""
    most = most_channels(trials)
    if rows > most:
        raise ValueError(f"the matrices would be {rows}x{rows}, over the limit of {most} channels")
    allocate((len(trials), rows, rows), "Use fewer channels, or fewer trials at a time.")
    return rows
