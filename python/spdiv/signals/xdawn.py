"""Spatial filters that bring out evoked responses."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh

from .._core.arrays import Array
from .._core.blas import serial_blas
from .._core.parallel import interruptible
from .._core.positions import singular_allowed
from .._core.runtime import positive_integer
from ..learning import state
from ..learning.null_space import RANGE_FIELDS, Range, into_range
from .base import TrialTransformer, class_means
from .covariances import SHRINKING, check_estimator_name, estimate
from .rounding import in_double, joined, span
from .trials import check_finite
from .units import channel_units


class Xdawn(TrialTransformer):
    """xDAWN: for each class, the spatial filters under which its mean response stands out most.

    With C the covariance of the class's mean trial, and T that of all trials end to end, the
    filters are the v of length 1 with the largest ``v' C v / v' T v`` (Rivet et al., 2009). A trial
    (d, samples) becomes (k, samples), where k is `nfilter` times the number of classes.

    After an average reference or ICA, the filters give no weight to one channel for each lost
    dimension, and a later trial that has not lost the same ones is refused.

    Parameters
    ----------
    nfilter : int, default=4
        The filters for each class. There are no more than the trials have dimensions.
    classes : list, optional
        The classes that get filters; by default, all.
    estimator, n_threads, progress
        As for `Covariances`.

    Attributes
    ----------
    classes_ : ndarray
    filters_ : ndarray of shape (k, d)
    patterns_ : ndarray of shape (k, d)
        How the source behind each filter shows in the channels.
    evokeds_ : ndarray of shape (k, samples)
        Each class's mean trial, under its own filters.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X, y = np.random.default_rng(0).normal(size=(40, 5, 30)), np.arange(40) % 2
    >>> X[y == 1, 3] += 2 * np.sin(np.arange(30))
    >>> int(abs(spdiv.Xdawn(1, classes=[1]).fit(X, y).patterns_).argmax())
    3
    """

    _supervised = True
    _stored: ClassVar = {
        "classes_": state.labels("m"),
        "filters_": state.numbers("k d"),
        "patterns_": state.numbers("k d"),
        "evokeds_": state.numbers("k samples"),
        **RANGE_FIELDS,
    }

    def __init__(
        self,
        nfilter: int = 4,
        classes: ArrayLike | None = None,
        estimator: str = "scm",
        *,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.nfilter = nfilter
        self.classes = classes
        self.estimator = estimator
        self.n_threads = n_threads
        self.progress = progress

    def _check_parameters(self) -> None:
        positive_integer(self.nfilter, "nfilter")
        check_estimator_name(self.estimator)

    def _fit(self, trials: Array, y: Any) -> None:
        trials, (n, d, samples) = in_double(trials, self.n_threads), trials.shape
        shrinks = self.estimator in SHRINKING
        if n * samples <= d and not shrinks:
            raise ValueError(
                f"X has {n * samples} samples in all, too few for its {d} channels: use "
                "more trials, or the estimator 'oas'"
            )
        self.classes_, means = class_means(trials, y, self.classes)
        units = channel_units(trials) if shrinks else None

        def covariances(signals: Array, estimator: str) -> Array:
            return estimate(signals, estimator, units, self.n_threads, self.progress)

        everything = joined(trials)
        (total,) = covariances(everything, "scm")
        # With too few samples, a direction without power is no sign of a null space.
        found = span(total, self.n_threads) if n * samples > d else Range.whole(d)
        self.channels_, self.null_space_, self.null_tolerance_ = found
        if self.estimator != "scm":
            (total,) = covariances(everything, self.estimator)
        used = span(total, self.n_threads).channels if shrinks else found.channels

        evoked = covariances(np.array(means), self.estimator)
        filters = [interruptible(partial(self._filters, c, total, used), d) for c in evoked]
        self.filters_ = np.concatenate(filters)
        self.evokeds_ = np.concatenate([f @ mean for f, mean in zip(filters, means, strict=True)])
        # The filters of a class are uncorrelated, so this is a row of their inverse.
        responses = self.filters_ @ total
        powers = np.einsum("kd,kd->k", responses, self.filters_.conj()).real
        self.patterns_ = responses.conj() / powers[:, None]

    def _filters(self, evoked: Array, total: Array, used: Array) -> Array:
        # LAPACK whitens by a Cholesky factor, which keeps its digits in mixed units.
        vectors = eigh(evoked[np.ix_(used, used)], total[np.ix_(used, used)])[1]
        best = vectors[:, ::-1][:, : self.nfilter].conj().T
        best /= np.abs(best).max(axis=1, keepdims=True)
        filters = np.zeros((len(best), len(total)), best.dtype)
        filters[:, used] = best / np.linalg.norm(best, axis=1, keepdims=True)
        return filters

    def _n_channels_out(self) -> int:
        return len(self.filters_)

    @singular_allowed()
    def _check_null_space(self, trials: Array) -> None:
        if len(self.null_space_):
            matrices = estimate(trials, "scm", None, self.n_threads, False)
            into_range(matrices, Range.of(self), self.n_threads)

    def _transform(self, trials: Array) -> Array:
        check_finite(trials)
        self._check_null_space(trials)
        with serial_blas():
            return self._by_blocks(lambda part, _: self.filters_ @ part, trials, trials.shape[1])
