"""The speed of everything else, on one thread."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from pyriemann.geometry import mean as their
from pyriemann.geometry.distance import distance_logdet, pairwise_distance

import spdiv
from report import markdown
from tasks import Array

from . import peers
from .timing import duration, figure, matrices, race

Case = tuple[str, Callable[[], Any], Callable[[], Any], int]
"""A name, our call, the peer's, and the number of items in either."""


def _table(peer: str, cases: Iterator[Case]) -> str:
    rows = []
    for name, ours, theirs, items in cases:
        np.testing.assert_allclose(ours(), theirs(), rtol=1e-6, atol=1e-7)
        a, b = race(ours, theirs)
        rows.append([name, duration(a / items), duration(b / items), figure(b / a)])
    return markdown(["", "spdiv", peer, "Ratio"], rows)


def _descriptors() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for d, samples, counts in [(8, 256, (100, 2000)), (22, 500, (20, 288)), (64, 1000, (4, 100))]:
        for n in counts:
            x = rng.normal(size=(n, d, samples))
            name = f"`covariances`, each of {n:,} signals of {d} x {samples}"
            yield name, partial(spdiv.covariances, x), partial(peers.covariances, x), n
    describe = spdiv.describe
    x = rng.random((256, 256))
    name = "Texture, 32x32 tiles of a 256x256 image"
    yield name, partial(describe, x, tile=32), partial(peers.texture_tiles, x, 32), 1
    x = rng.random((64, 32, 3))
    yield "Person, 64x32", partial(describe, x, "person"), partial(peers.person, x), 1
    x = rng.random((64, 64))
    yield "Face, 64x64", partial(describe, x, "face"), partial(peers.face, x), 1


def _metrics() -> Iterator[Case]:
    A, B = matrices(2, 5, 0)
    yield (
        "`stein(A, B)`, d = 5",
        lambda: [spdiv.stein(A, B) for _ in range(200)],
        lambda: [distance_logdet(A, B, squared=True) for _ in range(200)],
        200,
    )
    lengths = {"riemann": (200, 80, 32), "logeuclid": (1000, 500, 200)}
    for metric in ["riemann", "thompson", "logeuclid", "kullback", "kullback_sym"]:
        for d, n in zip((8, 22, 64), lengths.get(metric, (32, 32, 32)), strict=True):
            arguments = matrices(n, d, 1), matrices(n, d, 2), metric
            ours, theirs = (partial(f, *arguments) for f in (spdiv.pairwise, pairwise_distance))
            yield f"{metric}, d = {d}, each of {n} x {n} pairs", ours, theirs, n * n


def _residual(M: Array, X: Array) -> float:
    whiten = np.linalg.inv(np.linalg.cholesky(M))
    identity = np.eye(len(M))
    terms = 2 * np.linalg.inv(whiten @ X @ whiten.T + identity) - identity
    return float(np.linalg.norm(terms.mean(axis=0)))


def _means() -> Iterator[Case]:
    """Our defaults always leave the smaller residual."""
    for d in (8, 22, 64):
        X = matrices(100, d, 1)
        stein = partial(their.mean_logdet, tol=1e-9)
        assert _residual(spdiv.mean(X), X) <= _residual(stein(X), X)
        means = {"stein": stein, "riemann": their.mean_riemann, "logeuclid": their.mean_logeuclid}
        for metric, theirs in means.items():
            name = f"{metric} mean of 100, d = {d}"
            yield name, partial(spdiv.mean, X, metric), partial(theirs, X), 1


def descriptors() -> str:
    return _table("NumPy", _descriptors())


def metrics() -> str:
    return _table("pyRiemann", _metrics())


def means() -> str:
    return _table("pyRiemann", _means())
