"""Whitening by a mean that keeps every channel, also where the matrices share a null space."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, Indices, as_matrices, encode_labels, variances
from .._core.errors import NotPositiveDefiniteError
from .._core.parallel import slices
from .._core.positions import part_of, with_axes
from .._core.results import allocate
from .._core.runtime import with_options
from ..geometry.functions import invsqrtm
from ..geometry.linalg import congruence
from ..geometry.means import mean, mean_of
from .null_space import Range, common_range, cut


def range_factors(found: Range, centre: Array) -> tuple[Array, Array]:
    """Q with orthonormal columns and R, for which a whole matrix is Q R C R' Q' if C is its cut."""
    # In this order R adds only weaker channels to each, so no weak one is lost in rounding.
    levels = (
        variances(centre).reshape(-1, centre.shape[-1]).max(axis=0)
    )  # The largest over the bands.
    order = np.argsort(-levels, kind="stable")
    basis, factor = np.linalg.qr(found.spanning()[:, order])
    return basis, factor[:, np.argsort(order)]


def range_whitener(centre: Array, basis: Array, factor: Array) -> Array:
    """Q (R M R')^-1/2 R. On a cut matrix, it acts as the whole mean's M^-1/2 does in its range."""
    whitener: Array = basis @ invsqrtm(factor @ centre @ factor.conj().T) @ factor
    return whitener


def null_projector(basis: Array) -> Array:
    """I - Q Q'. Added to a whitened matrix, it makes it definite and leaves its range alone."""
    projector: Array = np.eye(len(basis)) - basis @ basis.conj().T
    return projector


@with_options
def recenter(
    X: ArrayLike,
    groups: ArrayLike | None = None,
    metric: str = "riemann",
    *,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Array:
    """Whiten each group of matrices, so that the group's mean becomes the identity.

    In a group whose mean is $M$, each matrix $X$ becomes

    $$M^{-1/2} X M^{-1/2}$$

    This removes much of what differs between subjects or sessions. It sees no class labels, but
    each result depends on the whole group. For trials that come one at a time, fit a `Whitening`
    on calibration trials instead.

    A group's matrices may share a null space, as after an average reference or an interpolated
    channel. They then become the identity on that null space, and are whitened in the other
    directions. So every group keeps all its channels.

    Parameters
    ----------
    X : array-like of shape (..., d, d)
    groups : array-like of shape (...), optional
        Each matrix's subject or session. A group of one is refused. For bands (n, bands, d, d),
        give the shape (n,): each band of a group then has its own mean. Only a stack (n, d, d) may
        go without, and is then one group.
    metric : str
        The kind of `mean`. With "riemann", "stein" or "euclid", each group's mean of that kind
        becomes the identity.

    Returns
    -------
    ndarray of shape (..., d, d)

    References
    ----------
    The definition follows pyRiemann's `TLCenter`, which credits Zanini and others (2017).

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X = np.array([1, 4, 100, 400]).reshape(4, 1, 1)
    >>> spdiv.recenter(X, ["ann", "ann", "bo", "bo"]).ravel().round(9)
    array([0.5, 2. , 0.5, 2. ])
    """
    x = as_matrices(X, "X")
    stack, dtype = x.reshape(-1, *x.shape[-2:]), np.promote_types(x.dtype, np.float64)
    if groups is None and x.ndim > 3 and x.size and x.shape[-3] > 1:
        raise ValueError(
            f"X has shape {x.shape}, so groups must say which matrices share a mean. If X holds "
            "bands, which each need their own, pass groups=np.zeros(np.shape(X)[:-3]). If all "
            "share one, pass groups=np.zeros(np.shape(X)[:-2])."
        )
    if groups is None or np.shape(groups) == x.shape[:-2]:
        parts = _members(groups, len(stack))
    elif x.ndim > 3 and np.shape(groups) == x.shape[:-3]:
        bands, members = range(x.shape[-3]), _members(groups, np.size(groups))
        parts = [rows * len(bands) + band for rows in members for band in bands]
    else:
        raise ValueError(
            f"groups has shape {np.shape(groups)}, but X needs one of shape {x.shape[:-2]}"
        )
    room = allocate((x.size * dtype.itemsize // 8,))
    # The output array is scratch space for each group, until the results are written.
    spare = room.view(np.uint8)[: x.nbytes].view(x.dtype).reshape(stack.shape)
    maps, errors = [], []
    for rows in parts:
        try:
            with part_of(rows):
                group = stack.take(rows, 0, spare[: len(rows)], "clip")
                maps.append(_whitening(group, metric))
        except NotPositiveDefiniteError as error:
            errors.append(error)
    if errors:
        first = min(errors, key=lambda error: error.index)
        raise with_axes(replace(first, count=sum(error.count for error in errors)), x.shape)
    out = room.view(dtype).reshape(stack.shape)
    for rows, (channels, whitener, projector) in zip(parts, maps, strict=True):
        for block in slices(len(rows), whitener.size):
            part = stack[rows[block]]
            if projector is None:
                out[rows[block]] = congruence(part, whitener)
            else:
                out[rows[block]] = congruence(cut(part, channels), whitener) + projector
    return out.reshape(x.shape)


def _whitening(group: Array, metric: str) -> tuple[Indices, Array, Array | None]:
    """The channels to cut a group's matrices to, their whitener, and what to add afterwards."""
    try:
        centre = mean(group, metric)
    except NotPositiveDefiniteError as error:
        # If any matrix is definite, the common null space is {0}.
        if error.count < len(group) and error.cause != "singular":
            raise
        matrices, found = common_range(group)
    else:
        return np.arange(len(centre)), invsqrtm(centre), None
    centre = mean_of(matrices, metric)
    basis, factor = range_factors(found, centre)
    return found.channels, range_whitener(centre, basis, factor), null_projector(basis)


def _members(groups: ArrayLike | None, n: int) -> list[Indices]:
    """The positions in each group."""
    labels = np.asarray(groups, dtype=object if isinstance(groups, list) else None).ravel()
    names, codes = encode_labels(np.zeros(n) if groups is None else labels, n, "groups")
    sizes = np.bincount(codes)
    if (sizes == 1).any():
        where = "X" if groups is None else f"the group {names.tolist()[sizes.argmin()]!r}"
        raise ValueError(
            f"{where} has only one matrix, which its own mean would turn into the identity. "
            "Fit on calibration trials instead, as with spdiv.Whitening('riemann')."
        )
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes))[:-1]
