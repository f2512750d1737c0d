"""The regressor: a linear model and a kernel, mixed by their held-out squared error."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from ..._core.arrays import Array, Floats, Indices
from ..._core.packed import Packed
from ...learning import novelty, state
from ...learning.base import RANGE_STATE, MatrixEstimator
from ...learning.blocks import Blocks
from ...learning.null_space import Range
from ...learning.training import (
    HeldOut,
    TrainingSet,
    as_targets,
    group_numbers,
    positive_weights,
    standardised,
)
from ..stein_ridge.model import KERNEL_STATE, fit_kernel_model, kernel_scores
from ..tangent.model import TANGENT_STATE, check_tangent_model, fit_tangent_model, tangent_scores
from .mixture import mix


class AutoRegressor(MultiOutputMixin, RegressorMixin, MatrixEstimator):
    """Predicts one number, or several, from each matrix. It has nothing to tune.

    This is `AutoClassifier` for continuous targets, with held-out squared error in place of log
    loss. X is (n, d, d), or (n, bands, d, d) as from `BandCovariances`. The units of the channels
    and of each target do not matter.

    Attributes
    ----------
    tangent_share_ : ndarray of shape (n_targets,)
        The tangent model's share in each target. The kernel has the rest.
    filters_, patterns_ : ndarrays of shape (rank_, d)
        The tangent model's sources, as for `TangentClassifier`, the most telling first.
    filter_weights_ : ndarray of shape (rank_, n_targets)
        What each source's log power adds to that model's prediction, in units of `target_scale_`.
    target_mean_, target_scale_ : ndarrays of shape (n_targets,)
        The mean and the standard deviation of each target.
    channels_, rank_, n_bands_
        As for `AutoClassifier`. With bands, the sources' attributes have a first axis for them.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> rng = np.random.default_rng(0)
    >>> signals, y = rng.normal(size=(80, 4, 500)), rng.uniform(1, 3, 80)
    >>> signals[:, 2] *= y[:, None]
    >>> X = spdiv.covariances(signals)
    >>> model = spdiv.AutoRegressor().fit(X[:60], y[:60])
    >>> model.score(X[60:], y[60:]) > 0.95, int(np.abs(model.patterns_[0]).argmax())
    (True, 2)
    """

    _stored: ClassVar = {
        **RANGE_STATE,
        **novelty.COVER_STATE,
        **TANGENT_STATE,
        **KERNEL_STATE,
        **dict.fromkeys(
            ("tangent_share_", "intercept_", "target_mean_", "target_scale_"), state.floats("m")
        ),
        "single_target_": state.choice(False, True),
    }
    _takes_bands = True
    __metadata_request__fit: ClassVar = {"groups": True}
    filters_: Array
    patterns_: Array

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn y, of shape (n,) or (n, targets). The rest is as for `AutoClassifier.fit`."""
        with self._fitting():
            stack = self._training_stack(X)
            targets = as_targets(y, len(stack))
            rows, weights = positive_weights(sample_weight, len(stack))
            self.single_target_ = targets.ndim == 1
            responses, self.target_mean_, self.target_scale_ = standardised(targets[rows], weights)
            training, _ = TrainingSet(
                Blocks.of(self._fit_channels(stack, rows), self.n_bands_),
                np.zeros(len(rows), np.intp),
                weights,
                np.zeros(1),
                group_numbers(groups, len(stack))[rows],
                Range.of(self),
                responses,
                self.n_bands_,
            ).with_copies_joined(merge=True)
            self._fit(training)
            self.cover_, self.reach_ = novelty.cover(training)
        return self

    def _fit(self, training: TrainingSet) -> None:
        intercepts = np.zeros((2, training.n_targets))

        def fit_linear(rows: Indices) -> HeldOut:
            intercepts[0], held_out = fit_tangent_model(self, training, rows)
            return held_out

        def fit_kernel(n_landmarks: int) -> HeldOut:
            intercepts[1], held_out = fit_kernel_model(self, training, n_landmarks)
            return held_out

        share = mix(training, fit_linear, fit_kernel)
        self.tangent_share_ = share
        self.intercept_ = share * intercepts[0] + (1 - share) * intercepts[1]

    def _predictions(self, queries: Packed) -> Floats:
        rows, share = Blocks.of(queries, self.n_bands_), self.tangent_share_
        scores = np.tile(self.intercept_, (len(rows), 1))
        for factors, part in ((share, tangent_scores), (1 - share, kernel_scores)):
            if factors.any():
                scores += factors * part(self, rows)
        predictions: Floats = self.target_mean_ + self.target_scale_ * scores
        return predictions[:, 0] if self.single_target_ else predictions

    def predict(self, X: ArrayLike) -> Floats:
        """The targets of each matrix in X (..., d, d), with a last axis for them if y had one."""
        return self._query(
            X, self._predictions, lambda Q: novelty.check_call(Q, self.cover_, self.reach_)
        )

    def novelty(self, X: ArrayLike) -> Floats:
        """How far out each matrix in X is, as for a classifier: up to 1 is like those of fit."""
        return self._query(X, lambda Q: novelty.novelty(Q, self.cover_, self.reach_))

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_tangent_model(self)
