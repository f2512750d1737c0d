"""Matrices as vectors in the tangent space at a reference, and back.

A vector lists an upper triangle row by row, with the entries off the diagonal times sqrt(2), so
that it has the matrix's norm. If anything is complex, it lists the real parts so and then the
imaginary parts off the diagonal: d * d real numbers.
"""

from functools import partial

from numpy.typing import ArrayLike

from .._core import native
from .._core.arrays import (
    Array,
    Floats,
    as_complex,
    as_matrices,
    as_numbers,
)
from .._core.packed import Packed, of_one_kind
from .stacks import compute, cube, cube_or_set, flat


def check_map_metric(metric: object) -> str:
    """Return the name of a metric with geodesics and tangent spaces, or list them in an error."""
    if not isinstance(metric, str) or metric not in native.GEOMETRIES:
        raise ValueError(
            f"there are no geodesics or tangent spaces for the metric {metric!r}; "
            f"use {', '.join(native.GEOMETRIES)}"
        )
    return metric


def vector_length(d: int, is_complex: bool) -> int:
    """The entries in the vector of a d x d matrix."""
    return d * d if is_complex else d * (d + 1) // 2


def tangent_vectors(X: ArrayLike | Packed, reference: Array, metric: str = "riemann") -> Floats:
    """Each matrix's vector at one reference R.

    For "riemann" it holds ``log(R^-1/2 X R^-1/2)``. For the other metrics it holds the velocity of
    the geodesic from R to X.
    """
    x, r = of_one_kind(X if isinstance(X, Packed) else as_matrices(X, "X"), reference)
    fill = partial(native.tangent_vectors, check_map_metric(metric), cube_or_set(x), cube(r))
    shape = (*x.shape[:-2], vector_length(x.shape[-1], x.dtype.kind == "c"))
    return compute(fill, shape, False, ("X", x), [("the reference", r)])


def from_tangent_vectors(V: ArrayLike, reference: ArrayLike, metric: str = "riemann") -> Array:
    """The inverse of `tangent_vectors`."""
    vectors, r = as_numbers(V, "the vectors"), as_matrices(reference, "the reference")
    d = r.shape[-1]
    is_complex = r.dtype.kind == "c" or (d > 1 and vectors.shape[-1:] == (d * d,))
    if vectors.dtype.kind == "c" or vectors.shape[-1:] != (vector_length(d, is_complex),):
        raise ValueError(
            f"the vectors are {vectors.dtype} of shape {vectors.shape}, but those of {d}x{d} "
            f"matrices are real, with {vector_length(d, is_complex)} entries each"
        )
    r = as_complex(r) if is_complex else r
    fill = partial(native.from_tangent_vectors, check_map_metric(metric), flat(vectors), cube(r))
    shape = (*vectors.shape[:-1], d, d)
    return compute(fill, shape, is_complex, ("the reference", r))


def log_vectors(X: Packed, whitener: Array, offset: Array | None = None) -> Floats:
    """The vector of ``log(W (X + offset) W')`` for each matrix X.

    The whitener W has shape (k, d) and independent rows. The offset is one semidefinite matrix.
    """
    x, w = of_one_kind(X if offset is None else of_one_kind(X, offset)[0], whitener)
    added = None if offset is None else cube(of_one_kind(x, offset)[1])
    fill = partial(native.log_vectors, x.core, flat(w), added)
    length = vector_length(len(w), x.dtype.kind == "c")
    return compute(fill, (len(x), length), False, ("the offset", x))
