"""Means of matrices."""

import numbers

import numpy as np
from numpy.typing import ArrayLike

from .._core import native
from .._core.arrays import Array, as_stack, as_weights, for_core
from .._core.errors import NotPositiveDefiniteError
from .._core.references import check_metric
from .._core.runtime import Call


def mean(
    X: ArrayLike,
    metric: str = "stein",
    sample_weight: ArrayLike | None = None,
    *,
    tol: float = 1e-10,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Array:
    """The matrix with the least weighted sum of divergences, or of squared distances, to `X`.

    Parameters
    ----------
    X : array-like of shape (n, d, d)
    metric : {"stein", "logdet", "riemann", "logeuclid"}
        "logdet" is the same as "stein". "logeuclid" is ``exp(sum(w log(X)))``; the others iterate.
    sample_weight : array-like of shape (n,), optional
        A matrix of weight 0 is as if absent.
    tol : float
        Iteration stops when the gradient and the step are both under this, or down to rounding.
        They are measured where the mean is the identity, so the rule does not depend on units.
    n_threads, progress
        As for `stein`.

    Returns
    -------
    ndarray of shape (d, d)
        float64, or complex128 for complex input.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> spdiv.mean([np.eye(2), 4 * np.eye(2)]).round(12)
    array([[2., 0.],
           [0., 2.]])
    """
    stack = as_stack(X)
    weights = as_weights(sample_weight, len(stack))
    if not isinstance(tol, numbers.Real):
        raise ValueError(f"tol must be a positive number, not {tol!r}")
    kept = np.flatnonzero(weights)
    if len(kept) < len(stack):
        stack, weights = stack[kept], weights[kept]
    try:
        with Call(n_threads, progress) as call:
            entries = native.mean(for_core(stack), check_metric(metric), weights, float(tol), call)
    except NotPositiveDefiniteError as error:
        raise error.relocated(int(kept[error.index])) from None
    return entries.view(np.promote_types(stack.dtype, np.float64)).reshape(stack.shape[1:])
