"""Functions that take matrices and give matrices."""

import math
import numbers
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._core import native
from .._core.arrays import Array, as_matrices, as_numbers, check_definite, comparable, encode_labels
from .._core.errors import NotPositiveDefiniteError
from .._core.parallel import slices
from .._core.positions import part_of, singular_allowed, with_axes
from .._core.results import allocate
from .linalg import apply, congruence
from .means import mean
from .stacks import check_suspects, compute, cube, flat
from .tangent import check_map_metric


def logm(X: ArrayLike, *, n_threads: int | None = None, progress: bool | None = None) -> Array:
    """The logarithm of each positive definite matrix: ``U log(D) U'`` for ``X = U D U'``.

    It keeps its digits when channels are in very different units, and near the identity.

    Parameters
    ----------
    X : array-like of shape (..., d, d)
    n_threads, progress
        As for `stein`.

    Returns
    -------
    ndarray of shape (..., d, d)
        float64, or complex128 for complex input.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> spdiv.logm([[2, 1], [1, 2]]).round(4)
    array([[0.5493, 0.5493],
           [0.5493, 0.5493]])
    """
    return apply("log", 0.0, X, n_threads, progress)


def expm(S: ArrayLike, *, n_threads: int | None = None, progress: bool | None = None) -> Array:
    """The exponential of each symmetric or Hermitian matrix, which undoes `logm`.

    Shapes and options are as for `logm`.

    Examples
    --------
    >>> import spdiv
    >>> spdiv.expm(spdiv.logm([[2, 1], [1, 2]])).round(12)
    array([[2., 1.],
           [1., 2.]])
    """
    with singular_allowed():
        return apply("exp", 0.0, S, n_threads, progress, "S")


def sqrtm(X: ArrayLike, *, n_threads: int | None = None, progress: bool | None = None) -> Array:
    """The positive definite square root of each positive definite matrix.

    Shapes and options are as for `logm`.

    Examples
    --------
    >>> import spdiv
    >>> spdiv.sqrtm([[5, 4], [4, 5]]).round(12)
    array([[2., 1.],
           [1., 2.]])
    """
    return apply("power", 0.5, X, n_threads, progress)


def invsqrtm(X: ArrayLike, *, n_threads: int | None = None, progress: bool | None = None) -> Array:
    """The inverse of `sqrtm`'s result: the symmetric W for which ``W X W`` is the identity.

    Shapes and options are as for `logm`.

    Examples
    --------
    >>> import spdiv
    >>> (3 * spdiv.invsqrtm([[5, 4], [4, 5]])).round(12)
    array([[ 2., -1.],
           [-1.,  2.]])
    """
    return apply("power", -0.5, X, n_threads, progress)


def powm(
    X: ArrayLike, p: float, *, n_threads: int | None = None, progress: bool | None = None
) -> Array:
    """Each positive definite matrix to the real power `p`: ``U D^p U'`` for ``X = U D U'``.

    Shapes and options are as for `logm`.

    Examples
    --------
    >>> import spdiv
    >>> spdiv.powm([[5, 4], [4, 5]], 1.5).round(12)
    array([[14., 13.],
           [13., 14.]])
    """
    if not isinstance(p, numbers.Real):
        raise ValueError(f"p must be one real number, not {p!r}")
    return apply("power", float(p), X, n_threads, progress)


def geodesic(
    A: ArrayLike,
    B: ArrayLike,
    t: ArrayLike,
    metric: str = "riemann",
    *,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Array:
    """The point at `t` on the shortest path that leaves `A` at 0 and reaches `B` at 1.

    For "riemann" it is ``A^1/2 (A^-1/2 B A^-1/2)^t A^1/2``. Between 0 and 1, it is the `mean` of
    A and B with weights 1 - t and t.

    Parameters
    ----------
    A, B : array-like of shape (..., d, d)
    t : float or array-like of shape (...)
        It broadcasts with the leading axes of `A` and `B`. Outside [0, 1] the path goes on, and for
        "euclid" and "wasserstein" it may leave the positive definite matrices.
    metric : {"riemann", "logeuclid", "euclid", "wasserstein"}
    n_threads, progress
        As for `stein`.

    Returns
    -------
    ndarray of shape (..., d, d)

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> spdiv.geodesic(np.eye(2), 16 * np.eye(2), [0.25, 0.5])[:, 0, 0].round(12)
    array([2., 4.])
    """
    a, b = comparable(as_matrices(A, "A"), as_matrices(B, "B"), ("A", "B"))
    times, size = as_numbers(t, "t"), a.shape[-2:]
    if times.dtype.kind == "c":
        raise ValueError("t must be real")
    try:
        axes = np.broadcast_shapes(a.shape[:-2], b.shape[:-2], times.shape)
    except ValueError:
        raise ValueError(
            f"A has shape {a.shape}, B has shape {b.shape} and t has shape {times.shape}; "
            "t and the leading axes must broadcast"
        ) from None

    def spread(array: Array, item: tuple[int, ...]) -> Array:
        # The core repeats a single item itself.
        return array if array.size == math.prod(item) else np.broadcast_to(array, axes + item)

    def fill(out: Array, call: "native._Call") -> None:
        starts, ends = cube(spread(a, size)), cube(spread(b, size))
        native.geodesic(check_map_metric(metric), starts, ends, flat(spread(times, ())), out, call)

    # The core may have counted within a broadcast copy of either.
    suspects = [("A", a, check_definite), ("B", b, check_definite)]
    return compute(fill, axes + size, a.dtype.kind == "c", ("B", b), n_threads, progress, suspects)


def recenter(
    X: ArrayLike,
    groups: ArrayLike | None = None,
    metric: str = "riemann",
    *,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Array:
    """Whiten each group of matrices by its own mean M, giving ``M^-1/2 X M^-1/2``.

    This removes much of what differs between subjects or sessions. It sees no class labels, so it
    may be applied to training and test groups alike.

    Parameters
    ----------
    X : array-like of shape (..., d, d)
    groups : array-like of shape (...), optional
        Each matrix's subject or session. By default all are one group.
    metric : str
        The kind of `mean`. With "riemann", "stein" or "euclid", each group's mean of that kind
        becomes the identity.
    n_threads, progress
        As for `stein`.

    Returns
    -------
    ndarray of shape (..., d, d)

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X = np.array([1, 4, 100, 400]).reshape(4, 1, 1)
    >>> spdiv.recenter(X, ["ann", "ann", "bo", "bo"]).ravel().round(9)
    array([0.5, 2. , 0.5, 2. ])
    """
    x = as_matrices(X, "X")
    stack, dtype = x.reshape(-1, *x.shape[-2:]), np.promote_types(x.dtype, np.float64)
    if groups is not None and np.shape(groups) != x.shape[:-2]:
        raise ValueError(
            f"groups has shape {np.shape(groups)}, but X needs one of shape {x.shape[:-2]}"
        )

    def whitener(members: Array) -> Array:
        centre = mean(members, metric, n_threads=n_threads, progress=progress)
        return invsqrtm(centre, n_threads=n_threads, progress=progress)

    whiten = partial(congruence, n_threads=n_threads, progress=progress)
    try:
        if groups is None and len(stack):
            return whiten(stack, whitener(stack)).reshape(x.shape)
        room = allocate((x.size * dtype.itemsize // 8,))
        parts, whiteners = _members(groups) if len(stack) else [], []
        # Until the results are written, their room holds the group that is being averaged.
        spare = room.view(np.uint8)[: x.nbytes].view(x.dtype).reshape(stack.shape)
        for rows in parts:
            with part_of(rows):
                whiteners.append(whitener(stack.take(rows, 0, spare[: len(rows)], "clip")))
    except NotPositiveDefiniteError as error:
        # That error counts only one group's matrices.
        check_suspects([("X", x, check_definite)], n_threads)
        raise with_axes(error, x) from None
    out = room.view(dtype).reshape(stack.shape)
    for rows, W in zip(parts, whiteners, strict=True):
        for block in slices(len(rows), W.size):
            out[rows[block]] = whiten(stack[rows[block]], W)
    return out.reshape(x.shape)


def _members(groups: ArrayLike | None) -> list[Array]:
    """The positions in each group."""
    labels = np.ravel(np.asarray(groups, dtype=object if isinstance(groups, list) else None))
    _, codes = encode_labels(labels, len(labels), "groups")
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
