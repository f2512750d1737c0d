"""What the estimators share: validation, zero weights, null spaces, and labels from scores."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils import Tags

from .._core.arrays import (
    Array,
    Floats,
    Indices,
    as_stack,
    as_weights,
    check_definite,
    check_symmetric,
    encode_labels,
)
from .._core.parallel import serial_blas
from .._core.positions import part_of
from .._core.runtime import thread_count
from .calibration import calibrate, probabilities
from .null_space import check_semidefinite, cut, independent_channels

T = TypeVar("T")


@dataclass(frozen=True)
class TrainingSet:
    """Valid matrices that the estimator owns, in the caller's order, without zero-weight rows."""

    matrices: Array
    codes: Indices
    """Each matrix's class, from 0 to `n_classes` - 1. No class is empty."""
    weights: Floats
    """Positive, with a mean of 1."""
    n_classes: int


class MatrixEstimator(BaseEstimator):
    """An estimator of (n, d, d) stacks that works in the training matrices' common range."""

    n_threads: int | None
    progress: bool | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Surround a fit. One that fails or is interrupted leaves the estimator as it was."""
        thread_count(self.n_threads)
        before = dict(vars(self))
        try:
            with serial_blas():
                yield
        except BaseException:
            self.__dict__ = before
            raise

    def _check_fitted(self) -> None:
        # scikit-learn's own test builds the tags, which takes as long as predicting one matrix.
        if "n_features_in_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")

    def _checked_size(self, X: ArrayLike) -> Array:
        """X as a stack of the size that `fit` saw."""
        self._check_fitted()
        stack = as_stack(X)
        d = self.n_features_in_
        if len(stack) == 0:
            return np.empty((0, d, d))
        if stack.shape[1] != d:
            raise ValueError(
                f"X has shape {stack.shape}, but this {type(self).__name__} was fitted on "
                f"{d} x {d} matrices: give it the same channels or features as in fit"
            )
        return stack

    def _fit_channels(self, stack: Array, rows: Indices) -> Array:
        """Set `channels_` and `rank_`; return a valid copy of those rows and channels."""
        matrices = stack[rows]
        with part_of(rows):
            check_symmetric(matrices, n_threads=self.n_threads)
            kept = independent_channels(matrices)
            if len(kept) < stack.shape[1]:
                check_semidefinite(matrices, self.n_threads)
                matrices = cut(matrices, kept)
        # A trial with a flat channel hides a shared null space, so it is named before the others.
        flat = np.flatnonzero((np.einsum("nii->ni", matrices) == 0).any(axis=1))[:1]
        with part_of(rows[flat], kept):
            check_definite(matrices[flat], n_threads=self.n_threads)
        with part_of(rows, kept):
            check_definite(matrices, n_threads=self.n_threads)
        self.n_features_in_: int = stack.shape[1]
        self.channels_ = kept
        self.rank_ = len(kept)
        return matrices

    def _query(self, X: ArrayLike, function: Callable[[Array], T]) -> T:
        """Call `function` on X cut to `channels_`. It must validate what it is given."""
        queries = self._checked_size(X)
        if self.rank_ == self.n_features_in_:
            return function(queries)
        check_symmetric(queries, n_threads=self.n_threads)
        check_semidefinite(queries, self.n_threads)
        with part_of(channels=self.channels_):
            return function(cut(queries, self.channels_))


class MatrixClassifier(ClassifierMixin, MatrixEstimator, ABC):
    """A classifier defined by one score a class. Subclasses give `_fit` and `_scores`."""

    # False for a rule that only tells zero weights from the rest.
    _weighted = True

    @abstractmethod
    def _fit(self, training: TrainingSet) -> Floats:
        """Learn, and return each training matrix's out-of-fold scores, shape (n, n_classes).

        A class that was absent from the fold scores -inf. A row whose own class has no finite
        score, such as a row of NaN, takes no part in the calibration. BLAS has one thread here.
        """

    @abstractmethod
    def _scores(self, queries: Array) -> Floats:
        """Scores of shape (n, n_classes), highest for the likeliest class.

        The queries, perhaps none, have the right size, but their values are unchecked:
        `References` or `check_definite` must see them.
        """

    def _winners(self, queries: Array) -> Indices:
        """The position of each query's highest score."""
        winners: Indices = self._scores(queries).argmax(axis=1)
        return winners

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from labelled matrices.

        Parameters
        ----------
        X : array-like of shape (n, d, d)
            Real symmetric or complex Hermitian matrices, positive definite apart from a null
            space that they all share.
        y : array-like of shape (n,)
            Labels.
        sample_weight : array-like of shape (n,), optional
            Relative weights. A matrix of weight zero is as if absent.
        """
        self._fit_rows(X, y, sample_weight, self._fit)
        return self

    def _fit_rows(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        learn: Callable[[TrainingSet], Floats],
    ) -> Indices:
        """Fit, with `learn` in the role of `_fit`, and return the rows that took part."""
        with self._fitting():
            stack = training_stack(X)
            classes, codes = _class_labels(y, len(stack))
            rows, weights = positive_weights(sample_weight, len(stack))
            if not self._weighted:
                weights = np.ones(len(rows))
            present, codes = np.unique(codes[rows], return_inverse=True)
            training = TrainingSet(self._fit_channels(stack, rows), codes, weights, len(present))
            self.classes_: NDArray[Any] = classes[present]
            scores = learn(training)
            if not np.isfinite(scores[np.arange(len(codes)), codes]).any():
                # With one matrix a class nothing can be held out; these at least give a scale.
                scores = self._scores(training.matrices)
            self.temperature_ = calibrate(scores, codes, weights).temperature
        return rows

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The label of each matrix in X (n, d, d), shape (n,)."""
        winners = self._query(X, self._winners)
        return self.classes_[winners]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Calibrated probabilities, softmax(scores / `temperature_`), shape (n, n_classes)."""
        return probabilities(self._query(X, self._scores), self.temperature_)

    def decision_function(self, X: ArrayLike) -> Floats:
        """One score a class, highest for the predicted one, shape (n, n_classes).

        With two classes the shape is (n,), and a positive value stands for `classes_[1]`.
        """
        scores = self._query(X, self._scores)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


def _class_labels(y: ArrayLike | None, n: int) -> tuple[Array, Indices]:
    """`encode_labels`, and what scikit-learn expects a classifier to say about y."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    classes, codes = encode_labels(y, n)
    if (
        classes.dtype.kind == "f"
        and not (np.isfinite(classes) & (classes == classes.round())).all()
    ):
        raise ValueError(
            "Unknown label type: y is continuous, but a classifier needs classes. If these numbers "
            "are classes, pass them as text."
        )
    if np.asarray(y).ndim == 2:
        message = "A column-vector y was passed when a 1d array was expected: use y.ravel()"
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    return classes, codes


def training_stack(X: ArrayLike) -> Array:
    """X as a stack of at least one matrix."""
    stack = as_stack(X)
    if len(stack) == 0:
        raise ValueError("X is empty: fit needs at least one matrix")
    return stack


def positive_weights(sample_weight: ArrayLike | None, n: int) -> tuple[Indices, Floats]:
    """The rows whose weight is not zero, and their weights scaled to a mean of 1."""
    weights = as_weights(sample_weight, n)
    rows = np.flatnonzero(weights)
    # Above this floor, a total less its heaviest weight still has some digits.
    weights = np.maximum(weights[rows] / weights.max(), 1e-12)
    return rows, weights / weights.mean()
