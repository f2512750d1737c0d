"""The speed of the Stein divergence."""

import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import spdiv
from report import markdown

from . import peers
from .timing import Rows, duration, figure, laps, matrices, race

SIZES = {5: 1200, 17: 600, 22: 500, 43: 280, 64: 200, 128: 96}
Times = dict[int, dict[str, float]]
"""Seconds a pair, by matrix size and implementation."""


def peak_rate() -> float:
    """One core's peak in GFLOP/s."""
    command = ["cargo", "run", "--quiet", "--release", "--example", "peak"]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def measure(d: int, n: int, names: list[str], seconds: float) -> dict[str, float]:
    """A peer's time for a pair does not depend on the number of rows, so it gets only a few."""
    X, Y, y = matrices(n, d, 1), matrices(n, d, 2), np.arange(n) % 10
    shapes = {name: (1, min(n, 100)) if name == "pyRiemann" else (-(-n // 48), n) for name in names}
    calls = {name: peers.STEIN[name](X[:i], Y[:j]) for name, (i, j) in shapes.items()}
    calls["spdiv"] = partial(spdiv.pairwise, X, Y, n_threads=1, progress=False)
    if len(names) > 1:
        calls["classes"] = partial(spdiv.class_divergences, Y, y, X, n_threads=1, progress=False)
    ours = calls["spdiv"]()
    for name, (i, j) in shapes.items():
        np.testing.assert_allclose(calls[name](), ours[:i, :j], rtol=1e-8, atol=1e-10)
    best = race(*calls.values(), seconds=seconds)
    return {
        name: t / np.prod(shapes.get(name, (n, n))) for name, t in zip(calls, best, strict=True)
    }


def beside_peers() -> Times:
    return {d: measure(d, n, list(peers.STEIN), 3.0) for d, n in SIZES.items()}


def sweep() -> Times:
    """Every size from 2 to 128, on stacks about two thirds as long as the table's."""
    logs = np.log([list(SIZES), list(SIZES.values())])
    # Whole batches, so that idle lanes do not count as a size out of line.
    lengths = {d: 8 * round(np.exp(np.interp(np.log(d), *logs)) / 12) for d in range(2, 129)}
    return {d: measure(d, n, ["NumPy"], 0.2) for d, n in lengths.items()}


def table(times: Times, peak: float) -> str:
    def row(label: str, values: list[float], unit: str = "") -> list[str]:
        return [label, *(figure(value) + unit for value in values)]

    ours = [times[d]["spdiv"] for d in times]
    rows: Rows = [["len(X) = len(Y)", *(str(SIZES[d]) for d in times)]]
    labels = {"spdiv": "**spdiv** `pairwise`", "classes": "spdiv `class_divergences`"}
    for name in ["spdiv", "classes", *peers.STEIN]:
        rows.append(row(labels.get(name, name), [1e9 * times[d][name] for d in times]))
    fastest = [min(t[name] for name in peers.STEIN) / t["spdiv"] for t in times.values()]
    rows.append(row("**times the fastest peer**", fastest))
    rows.append(row("times NumPy", [t["NumPy"] / t["spdiv"] for t in times.values()]))
    shares = [d**3 / 3 / t / peak / 1e7 for d, t in zip(times, ours, strict=True)]
    rows.append(["share of peak", *(f"{share:.0f}%" for share in shares)])
    return markdown(["ns a pair, d =", *map(str, times)], rows)


def sweep_summary(times: Times) -> str:
    ratios = {d: t["NumPy"] / t["spdiv"] for d, t in times.items()}
    ours = {d: t["spdiv"] for d, t in times.items()}
    bumps = {d: ours[d] / np.sqrt(ours[d - 1] * ours[d + 1]) - 1 for d in list(ours)[1:-1]}
    slowest, worst = min(ratios, key=ratios.__getitem__), max(bumps, key=bumps.__getitem__)
    return (
        f"Over every d from 2 to 128, the least lead over NumPy is {ratios[slowest]:.1f} times "
        f"(d = {slowest}). The size furthest out of line takes {bumps[worst]:.0%} longer than the "
        f"geometric mean of its two neighbours (d = {worst})."
    )


def _side_by_side(call: Callable[[], object]) -> None:
    with ThreadPoolExecutor(1) as pool:
        pool.submit(call)
        call()


def threads() -> str:
    """Medians, since a best time would need both cores to be undisturbed at once."""
    rows = []
    cases = [(5, 4000, 4000), (17, 1200, 1200), (43, 280, 280), (128, 96, 96)]
    for d, n, m in [*cases, (5, 8, 400_000), (17, 4, 40_000), (43, 4, 8000)]:
        call = partial(spdiv.pairwise, matrices(n, d, 1), matrices(m, d, 2), progress=False)
        alone = partial(call, n_threads=1)
        calls = alone, partial(call, n_threads=2), partial(_side_by_side, alone)
        one, two, both = np.median(laps(*calls, seconds=2.5), axis=0)
        ratios = f"{one / two:.2f}", f"{2 * one / both:.2f}"
        rows.append([str(d), f"{n:,} x {m:,}", duration(one), duration(two), *ratios])
    return markdown(["d", "Pairs", "One thread", "Two", "Gain", "Two separate calls gain"], rows)
