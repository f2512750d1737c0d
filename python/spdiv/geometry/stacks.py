"""Hands arrays with any leading axes to the core's matrix functions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .._core import native
from .._core.arrays import Array, Floats, check_definite, contiguous, for_core
from .._core.errors import NotPositiveDefiniteError
from .._core.packed import Packed
from .._core.positions import with_axes
from .._core.results import allocate
from .._core.runtime import Call


def cube(X: Array) -> Array:
    """An array of matrices as the core reads it."""
    return for_core(contiguous(X if X.ndim == 3 else X.reshape(-1, *X.shape[-2:])))


def cube_or_set(X: Array | Packed) -> Array | native.Packed:
    """The same, for a function of the core that also takes a packed set."""
    return X.core if isinstance(X, Packed) else cube(X)


def flat(values: Array) -> Floats:
    """Numbers in double precision, complex ones as pairs, along one axis."""
    wide = values.astype(np.promote_types(values.dtype, np.float64), copy=False)
    return contiguous(wide).reshape(-1).view(np.float64)


def compute(
    function: Callable[[Floats, "native._Call"], None],
    shape: tuple[int, ...],
    is_complex: bool,
    source: tuple[str, Array | Packed],
    suspects: Sequence[tuple[str, Array]] = (),
) -> Array:
    """Have `function` fill a new array.

    The core names a refused matrix only by its place in some stack. It is in the named `source`,
    unless one of the named `suspects` is not definite.
    """
    out = allocate((math.prod(shape) << is_complex,))
    try:
        with Call() as call:
            function(out, call)
    except NotPositiveDefiniteError as error:
        for name, X in suspects:
            try:
                check_definite(X.reshape(-1, *X.shape[-2:]), name)
            except NotPositiveDefiniteError as own:
                raise with_axes(own, X.shape) from None
        raise with_axes(replace(error, name=source[0]), source[1].shape) from None
    return (out.view(np.complex128) if is_complex else out).reshape(shape)
