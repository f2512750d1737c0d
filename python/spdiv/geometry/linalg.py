"""Factorisations and products that the estimators build on. They hold in mixed units."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._core import native
from .._core.arrays import Array, Floats, as_matrices
from .._core.packed import Packed, of_one_kind
from .stacks import compute, cube, cube_or_set, flat


def apply(function: str, exponent: float, X: ArrayLike, name: str = "X") -> Array:
    """The "log", "exp", "cholesky" or "power" of each matrix."""
    x = as_matrices(X, name)
    fill = partial(native.apply, function, exponent, cube(x))
    return compute(fill, x.shape, x.dtype.kind == "c", (name, x))


def congruence(X: Array | Packed, W: Array, *, definite: bool = False) -> Array:
    """W X W' for one W (k, d) and each matrix X, which may be singular unless it is `definite`."""
    x, w = of_one_kind(X, W)
    fill = partial(native.congruence, cube_or_set(x), definite, flat(w))
    shape = (*x.shape[:-2], len(w), len(w))
    return compute(fill, shape, x.dtype.kind == "c", ("X", x))


def eigh(X: ArrayLike) -> tuple[Floats, Array]:
    """The ascending eigenvalues, and the eigenvectors in columns, of positive definite matrices."""
    x = as_matrices(X, "X")
    d, dtype = x.shape[-1], np.promote_types(x.dtype, np.float64)
    shape = (*x.shape[:-2], d * d * (dtype.itemsize // 8) + d)
    both = compute(partial(native.eigh, cube(x)), shape, False, ("X", x))
    return both[..., -d:].copy(), both[..., :-d].copy().view(dtype).reshape(x.shape)
