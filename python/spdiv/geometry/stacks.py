"""Hands arrays with any leading axes to the core's matrix functions."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._core import native
from .._core.arrays import Array, Floats, as_complex, as_numbers, contiguous, for_core
from .._core.errors import NotPositiveDefiniteError
from .._core.results import allocate
from .._core.runtime import Call

Check = Callable[[Array, str, int | None], None]


def cube(X: Array) -> Array:
    """An array of matrices as the core reads it."""
    return for_core(contiguous(X).reshape(-1, *X.shape[-2:]))


def flat(values: Array) -> Floats:
    """Numbers in double precision, complex ones as pairs, along one axis."""
    wide = values.astype(np.promote_types(values.dtype, np.float64), copy=False)
    return contiguous(wide).reshape(-1).view(np.float64)


def as_filters(W: ArrayLike, X: Array) -> tuple[Array, Array]:
    """A matrix (k, d) that mixes the channels of X, and X; both real or both complex."""
    filters = as_numbers(W, "the filters")
    if filters.ndim != 2 or filters.shape[1] != X.shape[-1]:
        raise ValueError(
            f"filters of shape {filters.shape} cannot mix the {X.shape[-1]} channels of X"
        )
    return (
        (filters, X) if filters.dtype.kind == X.dtype.kind else (as_complex(filters), as_complex(X))
    )


def compute(
    function: Callable[[Floats, "native._Call"], None],
    shape: tuple[int, ...],
    is_complex: bool,
    inputs: Sequence[tuple[str, Array, Check]],
    n_threads: int | None,
    progress: bool | None,
) -> Array:
    """Have `function` fill a new array.

    The core names a refused matrix only by its place in some stack. Each of `inputs` has a name,
    an array and its check, so all but the last are checked to find the one at fault.
    """
    out = allocate((math.prod(shape) << is_complex,))
    try:
        with Call(n_threads, progress) as call:
            function(out, call)
    except NotPositiveDefiniteError as error:
        raise _located(error, inputs, n_threads) from None
    return (out.view(np.complex128) if is_complex else out).reshape(shape)


def _located(
    error: NotPositiveDefiniteError,
    inputs: Sequence[tuple[str, Array, Check]],
    n_threads: int | None,
) -> NotPositiveDefiniteError:
    name, array, _ = inputs[-1]
    for other, matrices, check in inputs[:-1]:
        try:
            check(matrices.reshape(-1, *matrices.shape[-2:]), other, n_threads)
        except NotPositiveDefiniteError as found:
            error, name, array = found, other, matrices
            break
    return with_axes(error.relocated(name=name), array)


def with_axes(error: NotPositiveDefiniteError, X: Array) -> NotPositiveDefiniteError:
    """The error about a matrix of X, flattened, with its position along X's own axes."""
    if X.ndim <= 3:
        return error
    return error.relocated(tuple(int(i) for i in np.unravel_index(error.index, X.shape[:-2])))
