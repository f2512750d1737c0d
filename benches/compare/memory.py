"""Time and peak memory as the number of matrices grows tenfold."""

import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import spdiv
from report import markdown

from .timing import duration

D = 17
CALLS = {
    "`pairwise(X[:64], X)`": (lambda X: spdiv.pairwise(X[:64], X), 20_000),
    "`kneighbors(X[:64], X, 5)`": (lambda X: spdiv.kneighbors(X[:64], X, 5)[0], 20_000),
    "`pairwise(X)`": (spdiv.pairwise, 1000),
    "`class_divergences(X, y)`": (
        lambda X: spdiv.class_divergences(X, np.arange(len(X)) % 9),
        2000,
    ),
}


def _status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _measure(name: str, n: int) -> list[str]:
    X, rng = np.empty((n, D, D)), np.random.default_rng(0)
    for start in range(0, n, 20):
        X[start : start + 20] = spdiv.covariances(rng.normal(size=(20, D, 3 * D)))
    call = CALLS[name][0]
    call(X[:100])
    before, began = _status("VmRSS"), time.perf_counter()
    result = call(X)
    seconds = time.perf_counter() - began
    sizes = [X.nbytes, result.nbytes, max(0, _status("VmHWM") - before - result.nbytes)]
    return [name, f"{n:,}", duration(seconds), *(f"{size / 1e6:.1f}" for size in sizes)]


def table() -> str:
    """Each row runs in a new process. It reads /proc, so it needs Linux."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = [(name, n * times) for name, (_, n) in CALLS.items() for times in (1, 10)]
        rows = [pool.submit(_measure, *run).result() for run in runs]
    return markdown(["Call", "n", "Time", "Input, MB", "Result, MB", "Peak beyond both, MB"], rows)
