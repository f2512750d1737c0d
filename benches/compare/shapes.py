"""Calls other than all pairs of unrelated real matrices, on one thread."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import spdiv
from report import markdown, processor
from spdiv._core.runtime import simd_level
from tasks import Array

from . import peers
from .timing import duration, figure, hermitian, matrices, race

LENGTHS = {3: 20_000, 8: 5000, 22: 1000, 64: 128}
"""The matrices in a long stack, by size."""
COMPLEX_SIDES = {3: 400, 8: 200, 22: 128, 64: 48}
CLOSE_SIDES = {3: 384, 8: 256, 22: 96, 64: 40}
SECONDS = 0.3

Case = tuple[str, str, Callable[[], Any], Callable[[], Any], tuple[int, int]]
"""Our call's name and the peer's, the two calls, and the number of pairs in each."""


def _cases(d: int) -> Iterator[Case]:
    n = LENGTHS[d]
    A, B = matrices(n, d, 1), matrices(n, d, 2)
    # Mixed channels, as in EEG, make validation look past the determinant.
    mixing = np.random.default_rng(0).normal(size=(d, d)) + np.eye(d) * np.sqrt(d)
    for name, stacks in [("", (A, B)), (", mixed channels", mixing @ [A, B] @ mixing.T)]:
        calls = partial(spdiv.stein, *stacks), partial(peers.paired_stein, *stacks)
        yield f"`stein(A, B)`{name}", "three batched NumPy Choleskys", *calls, (n, n)
    calls = partial(spdiv.distance, A, B, "riemann"), partial(peers.paired_riemann, A, B)
    yield '`distance(A, B, "riemann")`', "batched Cholesky, inverse, `eigvalsh`", *calls, (n, n)
    few = partial(spdiv.pairwise, A, B[:2]), lambda: spdiv.pairwise(B[:2], A).T
    yield "`pairwise(X, Y)`, two references", "our `pairwise(Y, X)`", *few, (2 * n, 2 * n)
    n = COMPLEX_SIDES[d]
    X, Y = hermitian(n, d, 1), hermitian(n, d, 2)
    loop = peers.with_lapack(X[:2], Y)
    yield (
        "complex `pairwise`",
        "a loop of `zpotrf`",
        partial(spdiv.pairwise, X, Y),
        loop,
        (n * n, 2 * n),
    )


def _measured_on(table: str) -> str:
    return f"{table}\n\nMeasured on {processor()} ({simd_level()})."


def table() -> str:
    rows: dict[tuple[str, str], list[str]] = {}
    for d in LENGTHS:
        for name, peer, ours, theirs, pairs in _cases(d):
            expected = theirs()
            np.testing.assert_allclose(ours()[: len(expected)], expected, rtol=1e-6)
            a, b = race(ours, theirs, seconds=SECONDS) / pairs
            rows.setdefault((name, peer), []).append(f"**{figure(b / a)}** ({duration(a)})")
    header = ["Call", "Against", *(f"d = {d}" for d in LENGTHS)]
    return _measured_on(markdown(header, [[*names, *cells] for names, cells in rows.items()]))


def _slowdown(metric: str, usual: list[Array], other: list[Array]) -> str:
    calls = [partial(spdiv.pairwise, X, Y, metric) for X, Y in (usual, other)]
    a, b = race(*calls, seconds=SECONDS / 3)
    return f"{b / a:.1f}"


def slow_paths() -> str:
    """How many times longer `pairwise` takes if every pair leaves the fast formula."""
    inputs: dict[str, tuple[list[str], Callable[[Array, Array], list[Array]]]] = {
        "Nearly equal": (
            ["stein", "riemann", "kullback", "kullback_sym", "wasserstein"],
            lambda X, Y: [X[0] + 1e-6 * X, X[0] + 1e-6 * Y],
        ),
        "Equal": (["stein", "kullback"], lambda X, Y: [X[0] + 0 * X, X[0] + 0 * Y]),
        "Variances of 1e-100": (["stein"], lambda X, Y: [1e-100 * X, 1e-100 * Y]),
        "X Y⁻¹ with a condition number of 1e10": (["riemann"], lambda X, Y: [X, _graded(Y)]),
    }
    rows = []
    for name, (metrics, change) in inputs.items():
        for metric in metrics:
            cells = []
            for d, n in CLOSE_SIDES.items():
                side = n // 16 * 8 if metric in ("riemann", "wasserstein") else n
                usual = [matrices(side, d, 1), matrices(side, d, 2)]
                cells.append(_slowdown(metric, usual, change(*usual)))
            rows.append([name, metric, *cells])
    return _measured_on(markdown(["Pairs", "Metric", *(f"d = {d}" for d in CLOSE_SIDES)], rows))


def _graded(X: Array) -> Array:
    units = np.geomspace(1, 1e5, X.shape[-1])
    graded: Array = X * np.outer(units, units)
    return graded
