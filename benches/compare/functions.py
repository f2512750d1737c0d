"""Matrix functions and the tangent space, on one thread."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyriemann.classification
import pyriemann.estimation
import pyriemann.tangentspace
from pyriemann.geometry import base

import spdiv
from report import markdown, processor
from spdiv._core.runtime import simd_level
from tasks import Array

from .timing import duration, figure, race

Case = tuple[str, Callable[[], Any], Callable[[], Any]]
"""A name, our call and the peer's."""

SHAPES = [(2000, 8, 100), (576, 22, 500), (200, 64, 480)]


def trials(n: int, d: int, samples: int) -> Array:
    """Sources whose amplitudes vary from trial to trial, mixed by one Gaussian matrix."""
    rng = np.random.default_rng(d)
    sources = rng.normal(size=(n, d, samples)) * rng.lognormal(0, 0.3, size=(n, d, 1))
    mixed: Array = rng.normal(size=(d, d)) @ sources
    return mixed


def _table(peer: str, cases: Iterator[Case], seconds: float) -> str:
    rows = []
    for name, ours, theirs in cases:
        expected = theirs()
        np.testing.assert_allclose(ours(), expected, atol=1e-7 * abs(expected).max())
        a, b = race(ours, theirs, seconds=seconds)
        rows.append([name, duration(a), duration(b), figure(b / a)])
    table = markdown(["", "spdiv", peer, "Ratio"], rows)
    return f"{table}\n\nMeasured on {processor()} ({simd_level()})."


def _to_vectors(covariances: Any, tangent_space: Any, x: Array) -> Any:
    return tangent_space().fit_transform(covariances("oas").fit_transform(x))


def _fitted_means(classifier: Any, X: Array) -> Any:
    model = classifier().fit(X, np.arange(len(X)) % 2)
    return model.transform(X[:1])


def _stacks() -> Iterator[Case]:
    for n, d, samples in SHAPES:
        X = spdiv.covariances(trials(n, d, samples))
        yield f"`logm` of {n:,}, d = {d}", partial(spdiv.logm, X), partial(base.logm, X)
    peers = pyriemann.estimation.Covariances, pyriemann.tangentspace.TangentSpace
    for n, d, samples in SHAPES:
        x = trials(n, d, samples)
        yield (
            f"OAS, then the tangent space, of {n:,} trials of {d} x {samples}",
            partial(_to_vectors, spdiv.Covariances, spdiv.TangentSpace, x),
            partial(_to_vectors, *peers, x),
        )
    X = spdiv.covariances(trials(45, 64, 480), estimator="oas")
    yield (
        "`FgMDM().fit` on 45, d = 64",
        partial(_fitted_means, spdiv.FgMDM, X),
        partial(_fitted_means, pyriemann.classification.FgMDM, X),
    )


def stacks() -> str:
    return _table("pyRiemann", _stacks(), 1.0)
