"""Spatial filters that bring out evoked responses."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh

from .._core.arrays import Array
from .._core.parallel import interruptible
from .._core.runtime import positive_integer
from ..learning import state
from ..learning.null_space import RANGE_FIELDS, Range
from .base import TrialTransformer, class_means
from .estimators import SHRINKING, check_estimator_name, estimate
from .recordings import Recording
from .rounding import check_finite
from .spatial import spatial_filter
from .training import usual_variances
from .trials import Trials
from .units import evident_units


@dataclass(eq=False, repr=False)
class Xdawn(TrialTransformer):
    r"""xDAWN: for each class, the spatial filters under which its mean response stands out most.

    Let $C$ be the covariance of the class's mean trial, and $T$ that of all trials end to end. The
    filters are the vectors $v$ of length 1 with the largest ratio

    $$\frac{v^H C v}{v^H T v}$$

    A trial of shape (d, samples) becomes (k, samples), where k is `nfilter` times the number of
    classes.

    After an average reference or ICA, the filters give no weight to one channel for each lost
    dimension, and a later trial that has not lost the same ones is refused.

    Parameters
    ----------
    nfilter : int, default=4
        The filters for each class. There are no more than the trials have dimensions.
    classes : list, optional
        The classes that get filters; by default, all.
    estimator, units
        As for `Covariances`.

    Attributes
    ----------
    classes_ : ndarray
    filters_ : ndarray of shape (k, d)
    patterns_ : ndarray of shape (k, d)
        How the source behind each filter shows in the channels.
    evokeds_ : ndarray of shape (k, samples)
        Each class's mean trial, under its own filters.

    References
    ----------
    The definition follows pyRiemann's `Xdawn`, which credits Rivet, Souloumiac, Attina and Gibert
    (2009).

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X, y = np.random.default_rng(0).normal(size=(40, 5, 30)), np.arange(40) % 2
    >>> X[y == 1, 3] += 2 * np.sin(np.arange(30))
    >>> int(abs(spdiv.Xdawn(1, classes=[1]).fit(X, y).patterns_).argmax())
    3
    """

    nfilter: int = 4
    classes: ArrayLike | None = None
    estimator: str = "scm"
    _: KW_ONLY
    units: ArrayLike | None = None

    _supervised = _gives_trials = True
    _stored: ClassVar = {
        "classes_": state.labels("m"),
        "filters_": state.numbers("k d"),
        "patterns_": state.numbers("k d"),
        "evokeds_": state.numbers("k samples"),
        **RANGE_FIELDS,
    }

    def _check_parameters(self) -> None:
        positive_integer(self.nfilter, "nfilter")
        check_estimator_name(self.estimator)

    def _fit(self, trials: Trials, y: Any) -> None:
        stack = trials.stacked("Xdawn")
        check_finite(stack)
        (n, d, samples), shrinks = stack.shape, self.estimator in SHRINKING
        if n * (samples - 1) < d and not shrinks:
            raise ValueError(
                f"X has {n * samples} samples in all, too few for its {d} channels: use "
                "more trials, or the estimator 'oas'"
            )
        self.classes_, means = class_means(stack, y, self.classes)
        self._fit_range(trials)
        everything = stack.swapaxes(0, 1).astype(means[0].dtype, order="C").reshape(1, d, -1)
        if all((channel == channel[0]).all() for channel in everything[0]):
            raise ValueError("every channel of X is flat")
        units = trials.recording.units_or(self.units, d)
        if units is None and shrinks:
            units = evident_units(usual_variances(trials))

        def covariances(signals: Array, channels: Array) -> Array:
            own = None if units is None else units[channels]
            part = signals if len(channels) == d else signals[:, channels]
            return estimate(part, self.estimator, own)

        # Shrinkage would fill a null direction, in the means far more than in the whole, and so
        # make it the best filter. The dependent channels go first.
        used = Range.of(self).channels
        (total,), evoked = covariances(everything, used), covariances(np.array(means), used)
        filters = [interruptible(partial(self._filters, c, total, used), d) for c in evoked]
        self.filters_ = np.concatenate(filters)
        self.evokeds_ = np.concatenate([f @ mean for f, mean in zip(filters, means, strict=True)])
        # The filters of a class are uncorrelated, so this is a row of their inverse.
        if len(used) < d:
            (total,) = covariances(everything, np.arange(d))
        responses = self.filters_ @ total
        powers = np.einsum("kd,kd->k", responses, self.filters_.conj()).real
        self.patterns_ = responses.conj() / powers[:, None]

    def _filters(self, evoked: Array, total: Array, used: Array) -> Array:
        # LAPACK whitens by a Cholesky factor, which keeps its digits in mixed units.
        vectors = eigh(evoked, total)[1]
        best = vectors[:, ::-1][:, : self.nfilter].conj().T
        best /= np.abs(best).max(axis=1, keepdims=True)
        filters = np.zeros((len(best), self.n_features_in_), best.dtype)
        filters[:, used] = best / np.linalg.norm(best, axis=1, keepdims=True)
        return filters

    def _n_channels_out(self) -> int:
        return len(self.filters_)

    def _transform(self, trials: Array, recording: Recording | None = None) -> Array:
        self._check_null_space(trials)
        return spatial_filter(self.filters_, trials)
