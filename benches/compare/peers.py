"""What one would write without spdiv, each as fast as we could make it."""

import importlib.util
from collections.abc import Callable
from functools import cache

import numba
import numpy as np
from pyriemann.geometry.distance import pairwise_distance
from scipy.linalg import lapack

from tasks import Array

Pairs = Callable[[], Array]
"""Computes J for every pair, with each matrix's own log-determinant already known."""


def _log_determinants(X: Array) -> Array:
    logs: Array = 2 * np.log(np.linalg.cholesky(X).diagonal(axis1=1, axis2=2).real).sum(axis=1)
    return logs


def _offsets(X: Array, Y: Array) -> Array:
    offsets: Array = (_log_determinants(2 * X)[:, None] + _log_determinants(2 * Y)) / 2
    return offsets


def with_numpy(X: Array, Y: Array) -> Pairs:
    offsets = _offsets(X, Y)
    return lambda: np.array([_log_determinants(x + Y) for x in X]) - offsets


def with_lapack(X: Array, Y: Array) -> Pairs:
    """A loop of `dpotrf` or `zpotrf`, in place on one array, with the logarithms taken last."""
    offsets, work = _offsets(X, Y), np.empty_like(X[0])
    potrf = lapack.get_lapack_funcs("potrf", [work])
    # The transpose is in Fortran's order, and the lower form is OpenBLAS's faster one.
    transposed, diagonal = work.T, work.diagonal().real

    def run() -> Array:
        roots = np.empty((len(X), len(Y), len(work)))
        for x, row in zip(X, roots, strict=True):
            for j, y in enumerate(Y):
                np.add(x, y, out=work)
                potrf(transposed, lower=True, overwrite_a=True, clean=False)
                row[j] = diagonal
        values: Array = 2 * np.log(roots).sum(axis=2) - offsets
        return values

    return run


@numba.njit(fastmath=True)
def _cholesky_loop(X: Array, Y: Array) -> Array:
    d = X.shape[1]
    out, L, inverse = np.empty((len(X), len(Y))), np.empty((d, d)), np.empty(d)
    for a in range(len(X)):
        for b in range(len(Y)):
            total = 0.0
            for i in range(d):
                for j in range(i + 1):
                    entry = X[a, i, j] + Y[b, i, j]
                    for k in range(j):
                        entry -= L[i, k] * L[j, k]
                    if j < i:
                        L[i, j] = entry * inverse[j]
                    else:
                        total += np.log(entry)
                        inverse[i] = 1 / np.sqrt(entry)
            out[a, b] = total
    return out


def with_numba(X: Array, Y: Array) -> Pairs:
    offsets = _offsets(X, Y)
    _cholesky_loop(X[:1], Y[:1])
    return lambda: _cholesky_loop(X, Y) - offsets


def with_pyriemann(X: Array, Y: Array) -> Pairs:
    return lambda: pairwise_distance(X, Y, metric="logdet", squared=True)


def with_torch(X: Array, Y: Array) -> Pairs:
    import torch

    torch.set_num_threads(1)
    offsets, rows, columns = _offsets(X, Y), torch.from_numpy(X), torch.from_numpy(Y)

    def run() -> Array:
        factors = (torch.linalg.cholesky(x + columns) for x in rows)
        logs = [factor.diagonal(dim1=1, dim2=2).log().sum(dim=1) for factor in factors]
        values: Array = 2 * torch.stack(logs).numpy() - offsets
        return values

    return run


STEIN = {
    "NumPy": with_numpy,
    "LAPACK": with_lapack,
    "Numba": with_numba,
    "pyRiemann": with_pyriemann,
}
if importlib.util.find_spec("torch"):
    STEIN["PyTorch"] = with_torch


def paired_stein(A: Array, B: Array) -> Array:
    own = _log_determinants(A) + _log_determinants(B)
    values: Array = _log_determinants(A + B) - A.shape[-1] * np.log(2) - own / 2
    return values


def paired_riemann(A: Array, B: Array) -> Array:
    whiten = np.linalg.inv(np.linalg.cholesky(A))
    logs = np.log(np.linalg.eigvalsh(whiten @ B @ whiten.swapaxes(1, 2)))
    values: Array = np.linalg.norm(logs, axis=1)
    return values


def covariances(signals: Array) -> Array:
    centred = signals - signals.mean(axis=-1, keepdims=True)
    result: Array = centred @ centred.swapaxes(-1, -2) / (signals.shape[-1] - 1)
    return result


def _derivatives(planes: Array) -> list[Array]:
    padded = np.pad(planes, [(0, 0), (1, 1), (1, 1)], mode="edge")
    pairs = [
        (padded[:, 1:-1, :-2], padded[:, 1:-1, 2:]),
        (padded[:, :-2, 1:-1], padded[:, 2:, 1:-1]),
    ]
    slopes = [np.abs(after - before) / 2 for before, after in pairs]
    return [planes, *slopes, *(np.abs(before + after - 2 * planes) for before, after in pairs)]


def texture_tiles(image: Array, side: int) -> Array:
    planes = np.concatenate(_derivatives(image[None]))
    tiles = planes.reshape(5, len(image) // side, side, -1, side).transpose(1, 3, 0, 2, 4)
    return covariances(tiles.reshape(-1, 5, side * side))


def person(image: Array) -> Array:
    place = np.indices(image.shape[:2])[::-1]
    planes = np.concatenate([place, *_derivatives(np.moveaxis(image, 2, 0))])
    return covariances(planes.reshape(17, -1))


@cache
def _gabor_matrices(side: int) -> tuple[Array, Array, Array]:
    """The filters down and across as matrices, by scale and angle; and each scale's envelope."""
    offset = np.subtract.outer(np.arange(side), np.arange(side))
    k = 2 ** ((1 - np.arange(5)) / 2)[:, None, None, None]
    sigma, angle = 2 * np.pi / k, np.pi * np.arange(8)[:, None, None] / 8
    envelope = np.exp(-0.5 * (offset / sigma) ** 2) / sigma * (abs(offset) <= np.ceil(3 * sigma))
    down, across = (envelope * np.exp(1j * k * offset * f(angle)) for f in (np.sin, np.cos))
    return down, across.swapaxes(-1, -2).copy(), envelope


def face(image: Array) -> Array:
    down, across, envelope = _gabor_matrices(len(image))
    # A real image times a complex matrix is one real product, with the parts side by side.
    rows = (image @ across.view(float)).view(complex)
    responses = down @ rows
    responses -= np.exp(-2 * np.pi**2) * (envelope @ image @ envelope)
    place = np.indices(image.shape)[::-1]
    planes = np.concatenate([image[None], place, np.abs(responses).reshape(40, *image.shape)])
    return covariances(planes.reshape(43, -1))
