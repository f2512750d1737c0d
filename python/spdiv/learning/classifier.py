"""What the classifiers share: fitting, and labels and probabilities from scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin

from .._core.arrays import Array, Floats, Indices
from .._core.packed import Packed
from . import novelty, state
from .base import RANGE_STATE, MatrixEstimator
from .blocks import Blocks, ByBand
from .calibration import calibrate, calibration_rows, probabilities
from .null_space import Range
from .training import ClassWeight, HeldOut, TrainingSet, group_numbers, weighted_classes


@dataclass(eq=False, repr=False, kw_only=True)
class MatrixClassifier(ClassifierMixin, MatrixEstimator, ABC):
    """A classifier whose log odds are scores / `temperature_`, plus any `class_offsets_`.

    A rule whose scores come from distances ignores how common each class is, and so gets offsets
    from `_calibrate`. They move its labels only when `class_weight` asks for it.
    """

    _stored: ClassVar = {
        **RANGE_STATE,
        "classes_": state.labels("m"),
        "temperature_": state.number(positive=True),
        "class_offsets_": state.optional(state.floats("m")),
        "class_weighted_": state.optional(state.choice(False, True)),
        "class_prior_": state.optional(state.floats("m", positive=True)),
        **{name: state.optional(field) for name, field in novelty.COVER_STATE.items()},
    }
    cover_: ByBand | None = field(default=None, init=False)
    class_offsets_: Floats | None = field(default=None, init=False)
    class_weighted_ = False
    class_weight: ClassWeight = None

    # As for scikit-learn's group splitters, routed groups arrive without being asked for.
    __metadata_request__fit: ClassVar = {"groups": True}
    # False for a rule that only tells zero weights from the rest.
    _weighted = True
    # False for a rule in which a repeated row counts for more than a weighted one.
    _merges_copies = True

    @abstractmethod
    def _fit(self, training: TrainingSet) -> Any:
        """Learn. BLAS has one thread here."""

    @abstractmethod
    def _scores(self, queries: Packed) -> Floats:
        """Scores of shape (n, n_classes), highest for the likeliest class. n may be 0."""

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from labelled matrices.

        Parameters
        ----------
        X : array-like of shape (n, d, d)
            Real symmetric or complex Hermitian matrices, positive definite apart from a null
            space that they all share. `AutoClassifier` and its two parts also take
            (n, bands, d, d).
        y : array-like of shape (n,)
            Labels.
        sample_weight : array-like of shape (n,), optional
            Relative weights. A matrix of weight zero is as if absent.
        groups : array-like of shape (n,), optional
            Matrices with one value here, such as the windows of a trial or the tiles of a picture,
            are held out together while the classifier tunes itself. Equal matrices always are.
        """
        self._fit_rows(X, y, sample_weight, groups)
        return self

    def _fit_rows(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, groups: ArrayLike | None
    ) -> tuple[Any, Indices, Indices]:
        """The result of `_fit`, the rows of X that took part, and their places in its set."""
        with self._fitting():
            stack = self._training_stack(X)
            rows, codes, weights, classes, self.class_weighted_ = weighted_classes(
                y, len(stack), sample_weight, self.class_weight, weighted=self._weighted
            )
            training, places = TrainingSet(
                Blocks.of(self._fit_channels(stack, rows), self.n_bands_),
                codes,
                weights,
                classes,
                group_numbers(groups, len(stack))[rows],
                Range.of(self),
                n_bands=self.n_bands_,
            ).with_copies_joined(merge=self._weighted and self._merges_copies)
            self.class_prior_ = training.prior
            result = self._fit_set(training)
            self.cover_, self.reach_ = novelty.cover(training, self._centres())
        return result, rows, places

    def _fit_set(self, training: TrainingSet, *shared: Any) -> Any:
        """Fit to a training set that is ready, which several classifiers may share."""
        self.classes_: NDArray[Any] = training.classes
        self._set_range(training.span)
        self.n_bands_ = training.n_bands
        self.temperature_, self.class_offsets_ = 1.0, None
        return self._fit(training, *shared)

    def _calibrate(self, training: TrainingSet, held_out: HeldOut) -> None:
        """Fit the temperature and the offsets. Rows of NaN take no part."""
        rows, scores = held_out
        if not np.isfinite(scores).any():
            # With one matrix a class nothing can be held out; these at least give a scale.
            rows = calibration_rows(training, alone=True)
            scores = self._scores(training.matrices[rows])
        self.temperature_, self.class_offsets_, _ = calibrate(scores, training, rows)

    def _centres(self) -> Array | None:
        """Matrices that stand for the training set, in a model that keeps none of its own."""
        return None

    def _shifted_scores(self, queries: Packed) -> Floats:
        scores, offsets = self._scores(queries), self.class_offsets_
        return scores if offsets is None else scores + self.temperature_ * offsets

    def _probabilities(self, queries: Packed) -> Floats:
        return probabilities(self._shifted_scores(queries), self.temperature_)

    def _decisions(self, queries: Packed) -> Floats:
        """The scores that choose the label."""
        return self._shifted_scores(queries) if self.class_weighted_ else self._scores(queries)

    def _winners(self, queries: Packed) -> Indices:
        winners: Indices = self._decisions(queries).argmax(axis=1)
        return winners

    def _rows_at_once(self, width: int = 0) -> int:
        return super()._rows_at_once(width + len(self.classes_))

    def _check_call(self, queries: Array | Packed) -> None:
        if self.cover_ is not None:
            novelty.check_call(queries, self.cover_, self.reach_)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The label of each matrix in X (..., d, d), with the shape of the leading axes."""
        winners = self._query(X, self._winners, self._check_call)
        return self.classes_[winners]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each class for each matrix in X, shape (..., n_classes)."""
        return self._query(X, self._probabilities, self._check_call)

    def novelty(self, X: ArrayLike) -> Floats:
        """How far out each matrix in X (..., d, d) is. Up to 1 is like the training set.

        It is J to the nearest of a few matrices that cover the training set, over a scale of that
        set. Probabilities are calibrated only on the training set, so trust them less beyond 1.
        """
        self._check_fitted()
        if (cover := self.cover_) is None:
            raise ValueError("this model kept no record of its training set: fit it again")
        return self._query(X, lambda Q: novelty.novelty(Q, cover, self.reach_))

    def decision_function(self, X: ArrayLike) -> Floats:
        """One score a class, highest for the predicted one, shape (..., n_classes).

        With two classes there is one value a matrix, and a positive one stands for `classes_[1]`.
        """
        scores = self._query(X, self._decisions, self._check_call)
        return scores[..., 1] - scores[..., 0] if scores.shape[-1] == 2 else scores

    def _check_loaded(self) -> None:
        super()._check_loaded()
        parts = [getattr(self, name, None) for name in ("class_prior_", "cover_", "reach_")]
        if len({part is None for part in parts}) > 1:
            raise ValueError("it has only some of class_prior_, cover_ and reach_")
        if self._scores(Packed(np.eye(self.rank_)[None][:0])).shape[1:] != self.classes_.shape:
            raise ValueError("its classes do not fit its scores")
