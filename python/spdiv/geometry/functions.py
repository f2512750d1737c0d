"""Functions that take matrices and give matrices."""

import math
import numbers

import numpy as np
from numpy.typing import ArrayLike

from .._core import native
from .._core.arrays import Array, as_comparable, as_numbers
from .._core.positions import singular_allowed
from .._core.runtime import with_options
from .linalg import apply
from .stacks import compute, cube, flat
from .tangent import check_map_metric


@with_options
def logm(X: ArrayLike, *, n_threads: int | None = None, progress: bool | None = None) -> Array:
    r"""The logarithm of each positive definite matrix.

    If $X$ has the eigenvectors $U$ and the eigenvalues $D$, so that $X = U D U^H$, then

    $$\log X = U \log(D) U^H$$

    It keeps its digits when channels are in very different units, and near the identity.

    Parameters
    ----------
    X : array-like of shape (..., d, d)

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
    return apply("log", 0.0, X)


@with_options
def expm(S: ArrayLike, *, n_threads: int | None = None, progress: bool | None = None) -> Array:
    r"""The exponential of each symmetric or Hermitian matrix, which undoes `logm`.

    For $X = U D U^H$ it is $U \exp(D) U^H$. Shapes are as for `logm`.

    Examples
    --------
    >>> import spdiv
    >>> spdiv.expm(spdiv.logm([[2, 1], [1, 2]])).round(12)
    array([[2., 1.],
           [1., 2.]])
    """
    with singular_allowed():
        return apply("exp", 0.0, S, "S")


@with_options
def sqrtm(X: ArrayLike, *, n_threads: int | None = None, progress: bool | None = None) -> Array:
    """The positive definite square root of each positive definite matrix.

    For $X = U D U^H$ it is $U D^{1/2} U^H$. Shapes are as for `logm`.

    Examples
    --------
    >>> import spdiv
    >>> spdiv.sqrtm([[5, 4], [4, 5]]).round(12)
    array([[2., 1.],
           [1., 2.]])
    """
    return apply("power", 0.5, X)


@with_options
def invsqrtm(X: ArrayLike, *, n_threads: int | None = None, progress: bool | None = None) -> Array:
    """The inverse square root: the symmetric $W$ for which $W X W$ is the identity.

    For $X = U D U^H$ it is $U D^{-1/2} U^H$. Shapes are as for `logm`.

    Examples
    --------
    >>> import spdiv
    >>> (3 * spdiv.invsqrtm([[5, 4], [4, 5]])).round(12)
    array([[ 2., -1.],
           [-1.,  2.]])
    """
    return apply("power", -0.5, X)


@with_options
def powm(
    X: ArrayLike, p: float, *, n_threads: int | None = None, progress: bool | None = None
) -> Array:
    """Each positive definite matrix to the real power `p`.

    For $X = U D U^H$ it is $U D^p U^H$. Shapes are as for `logm`.

    Examples
    --------
    >>> import spdiv
    >>> spdiv.powm([[5, 4], [4, 5]], 1.5).round(12)
    array([[14., 13.],
           [13., 14.]])
    """
    if not isinstance(p, numbers.Real):
        raise ValueError(f"p must be one real number, not {p!r}")
    return apply("power", float(p), X)


@with_options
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

    For "riemann" that point is

    $$A^{1/2} (A^{-1/2} B A^{-1/2})^t A^{1/2}$$

    Between 0 and 1, it is the `mean` of $A$ and $B$ with the weights $1 - t$ and $t$.

    Parameters
    ----------
    A, B : array-like of shape (..., d, d)
    t : float or array-like of shape (...)
        It broadcasts with the leading axes of `A` and `B`. Outside [0, 1] the path goes on, and for
        "euclid" and "wasserstein" it may leave the positive definite matrices.
    metric : {"riemann", "logeuclid", "euclid", "wasserstein"}

    Returns
    -------
    ndarray of shape (..., d, d)

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> spdiv.geodesic(np.eye(2), 16 * np.eye(2), [0.25, 0.5])[:, 0, 0].round(12)
    array([2., 4.])
    """
    a, b = as_comparable(A, B, ("A", "B"))
    times, size = as_numbers(t, "t"), a.shape[-2:]
    if times.dtype.kind == "c":
        raise ValueError("t must be real")
    try:
        shapes = {a.shape[:-2], b.shape[:-2], times.shape} - {()}
        axes = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(
            f"A has shape {a.shape}, B has shape {b.shape} and t has shape {times.shape}; "
            "t and the leading axes must broadcast"
        ) from None

    def spread(array: Array, item: tuple[int, ...]) -> Array:
        # The core repeats a single item itself.
        ready = array.shape == axes + item or array.size == math.prod(item)
        return array if ready else np.broadcast_to(array, axes + item)

    def fill(out: Array, call: "native._Call") -> None:
        starts, ends = cube(spread(a, size)), cube(spread(b, size))
        native.geodesic(check_map_metric(metric), starts, ends, flat(spread(times, ())), out, call)

    # The core may have counted within a broadcast copy of either.
    return compute(fill, axes + size, a.dtype.kind == "c", ("B", b), [("A", a), ("B", b)])
