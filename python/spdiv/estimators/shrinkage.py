"""Repair of singular covariance matrices."""

from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from .._core.arrays import Array, check_symmetric
from .._core.parallel import slices
from .._core.positions import part_of
from ..learning.base import MatrixEstimator, positive_weights, training_stack
from ..learning.null_space import check_semidefinite, hermitian_part


class Shrinkage(TransformerMixin, MatrixEstimator):
    """Make singular covariance matrices definite: C becomes (1 - a) C + a diag(t).

    t is the training matrices' mean diagonal, with 1 for a channel that is always flat. So the
    result follows each channel's unit, and a channel that is flat in one trial is filled in.

    Parameters
    ----------
    amount : float, default=0.05
        a, from 0 to 1.
    n_threads : int, optional
        The most threads to use; by default, every core.

    Attributes
    ----------
    target_ : ndarray of shape (d,)
        t.

    Examples
    --------
    >>> import spdiv
    >>> spdiv.Shrinkage(0.25).fit_transform([[[4, 2], [2, 1]]])
    array([[[4. , 1.5],
            [1.5, 1. ]]])
    """

    def __init__(self, amount: float = 0.05, *, n_threads: int | None = None) -> None:
        self.amount = amount
        self.n_threads = n_threads

    def _checked_amount(self) -> float:
        if not isinstance(self.amount, Real) or not 0 <= self.amount <= 1:
            raise ValueError(f"amount must be a number from 0 to 1, not {self.amount!r}")
        return float(self.amount)

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn t from X (n, d, d), weighting the matrices by `sample_weight`. y is ignored."""
        self._checked_amount()
        stack = training_stack(X)
        rows, weights = positive_weights(sample_weight, len(stack))
        matrices = stack if len(rows) == len(stack) else stack[rows]
        with part_of(rows):
            check_symmetric(matrices, n_threads=self.n_threads)
        target = np.einsum("n,nii->i", weights / len(rows), matrices.real)
        self.target_ = np.where(target > 0, target, 1.0)
        self.n_features_in_ = stack.shape[1]
        return self

    def transform(self, X: ArrayLike) -> Array:
        """The shrunk copy of X (n, d, d), in double precision."""
        stack = self._checked_size(X)
        amount = self._checked_amount()
        check_symmetric(stack, n_threads=self.n_threads)
        check_semidefinite(stack, self.n_threads)
        shrunk = np.empty(stack.shape, np.result_type(stack, np.float64))
        for block in slices(len(stack), stack.shape[1] ** 2):
            np.multiply(hermitian_part(stack[block]), 1 - amount, out=shrunk[block])
        np.einsum("nii->ni", shrunk)[...] += amount * self.target_
        return shrunk
