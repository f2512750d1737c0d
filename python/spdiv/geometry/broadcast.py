"""Compares two arrays of matrices whose leading axes broadcast against each other."""

import math

import numpy as np

from .._core import native
from .._core.arrays import Array, Floats, contiguous, for_core
from .._core.errors import NotPositiveDefiniteError
from .._core.results import PAIRWISE_REMEDY, allocate


def broadcast(A: Array, B: Array, metric: str, call: "native._Call") -> Floats:
    """The value of each pair. No matrix is copied or validated once for each of its partners."""
    try:
        shape = np.broadcast_shapes(A.shape[:-2], B.shape[:-2])
    except ValueError:
        raise ValueError(
            f"A has shape {A.shape} and B has shape {B.shape}, whose leading axes do not "
            "broadcast. For every matrix of one against every one of the other, use spdiv.pairwise."
        ) from None
    out = allocate(shape, PAIRWISE_REMEDY)
    a, b = _prepare(A, metric, "A", call), _prepare(B, metric, "B", call)
    steps = zip(shape, _steps(A, len(shape)), _steps(B, len(shape)), strict=True)
    axes = [(length, i, j) for length, i, j in steps if length != 1]
    n, m = math.prod(A.shape[:-2]), math.prod(B.shape[:-2])
    owners = "".join("A" * bool(i) + "B" * bool(j) for _, i, j in axes)
    # An outer product is a pairwise matrix, which keeps every SIMD lane busy.
    outer = len(owners) == len(axes) and out.size == n * m
    if outer and "AB" not in owners and metric != "kullback":
        a.pairwise(b, out.reshape(m, n), call)
    elif outer and "BA" not in owners:
        b.pairwise(a, out.reshape(n, m), call)
    else:
        b.paired(a, axes[::-1], out.reshape(-1), call)
    return out


def _steps(array: Array, ndim: int) -> list[int]:
    """How far each axis of the result moves through the array's matrices."""
    lengths = (1,) * (ndim + 2 - array.ndim) + array.shape[:-2]
    return [0 if n == 1 else math.prod(lengths[i + 1 :]) for i, n in enumerate(lengths)]


def _prepare(array: Array, metric: str, name: str, call: "native._Call") -> native.Set:
    try:
        stack = contiguous(array).reshape(-1, *array.shape[-2:])
        return native.Set(for_core(stack), metric, name, call)
    except NotPositiveDefiniteError as error:
        if array.ndim <= 3:
            raise
        position = np.unravel_index(error.index, array.shape[:-2])
        raise error.relocated(tuple(int(i) for i in position)) from None
