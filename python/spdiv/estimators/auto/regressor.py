"""The regressor: a linear model and a kernel, mixed by their held-out squared error."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._core.arrays import Array, Floats
from ..._core.packed import Packed
from ...learner.targets import ResponsesMixin
from ...learning import novelty, state
from ...learning.base import RANGE_STATE, MatrixEstimator
from ...learning.blocks import Blocks
from ...learning.null_space import Range
from ...learning.training import TrainingSet, group_numbers
from .stein import KERNEL_STATE, kernel_scores, set_kernel_model
from .tangent import TANGENT_STATE, check_tangent_model, set_tangent_model, tangent_scores
from .views import fit_views


class AutoRegressor(ResponsesMixin, MatrixEstimator):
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
        **dict.fromkeys(("tangent_share_", "intercept_"), state.floats("m")),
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
            rows, codes, weights, classes, responses = self._targets(y, sample_weight, len(stack))
            training, _ = TrainingSet(
                Blocks.of(self._fit_channels(stack, rows), self.n_bands_),
                codes,
                weights,
                classes,
                group_numbers(groups, len(stack))[rows],
                Range.of(self),
                responses,
                self.n_bands_,
            ).with_copies_joined(merge=True)
            fitted = fit_views(training)
            weight = sum(member.weight for member in fitted.tangents)
            self.tangent_share_ = share = np.ones(training.n_targets) * np.round(weight, 12)
            self.intercept_ = share * set_tangent_model(self, fitted, training)
            self.intercept_ += (1 - share) * set_kernel_model(self, fitted, training)
            self.cover_, self.reach_ = novelty.cover(training)
        return self

    def _predictions(self, queries: Packed) -> Floats:
        rows, share = Blocks.of(queries, self.n_bands_), self.tangent_share_
        scores = np.tile(self.intercept_, (len(rows), 1))
        for factors, part in ((share, tangent_scores), (1 - share, kernel_scores)):
            if factors.any():
                scores += factors * part(self, rows)
        return scores

    def _scores(self, X: ArrayLike) -> Floats:
        return self._query(
            X, self._predictions, lambda Q: novelty.check_call(Q, self.cover_, self.reach_)
        )

    def novelty(self, X: ArrayLike) -> Floats:
        """How far out each matrix in X is, as for a classifier: up to 1 is like those of fit."""
        return self._query(X, lambda Q: novelty.novelty(Q, self.cover_, self.reach_))

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_tangent_model(self)
