"""The time and memory of a fit, as the training set grows."""

import resource
import sys
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import spdiv
from tasks import Array

from .tables import Table, rounded


def synthetic(n: int, d: int, n_classes: int) -> tuple[Array, Array]:
    """Covariances of 4 d samples of noise, whose channels have other gains in each class."""
    rng = np.random.default_rng(0)
    y, gains = np.arange(n) % n_classes, np.exp(0.6 / d * rng.normal(size=(n_classes, d, 1)))
    X = np.empty((n, d, d))
    for rows in np.array_split(np.arange(n), n // 50):
        noise = rng.standard_normal((len(rows), d, 4 * d), np.float32)
        X[rows] = spdiv.covariances(gains[y[rows]] * noise)
    return X, y


def large_fit(model: Any, n: int, d: int) -> tuple[float, float]:
    """Seconds and the process's peak megabytes for a fit to n matrices in 4 classes."""
    X, y = synthetic(n, d, 4)
    with threadpool_limits(1):
        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
    # Linux counts kilobytes, macOS bytes.
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def large_tables(_: Path) -> dict[str, Table]:
    table = [["Model", "d", "n", "Input, MB", "Fit, s", "Peak, MB"]]
    sizes = (5_000, 50_000)
    fits = [(spdiv.RDC(), 5, sizes), (spdiv.RDC(n_prototypes=20), 5, sizes)]
    fits += [(spdiv.SteinRidgeClassifier(), 17, sizes), (spdiv.AutoClassifier(), 17, sizes)]
    # At d = 200, 50,000 matrices would be 16 GB before the fit began.
    fits += [(spdiv.AutoClassifier(), 64, sizes), (spdiv.AutoClassifier(), 200, (1_000, 5_000))]
    # A child's peak starts from its parent's, so each fit is forked from a small, fresh server.
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        for model, d, counts in fits:
            for n in counts:
                seconds, peak = pool.submit(large_fit, model, n, d).result()
                cells = [f"{n:,}", rounded(8e-6 * n * d * d), rounded(seconds), f"{peak:,.0f}"]
                table.append([f"`{model}`", str(d), *cells])
    return {"large": table}


def tuning_tables(_: Path) -> dict[str, Table]:
    """Our self-tuning fits beside pyRiemann's untuned one; and the delay of one prediction."""
    from pyriemann.tangentspace import TangentSpace

    models = {"tangent + logistic": make_pipeline(TangentSpace(), LogisticRegression())}
    for kind in (spdiv.TangentClassifier, spdiv.AutoClassifier, spdiv.SteinRidgeClassifier):
        models[f"`{kind.__name__}()`"] = kind()
    many, (X, y) = synthetic(2000, 16, 2), synthetic(288, 22, 4)
    table = [["Model", "Fit, s", "Times the first", "Predict one trial, µs"]]
    fits = []
    for name, model in models.items():
        fits.append(min(timeit.repeat(partial(model.fit, *many), number=1, repeat=3)))
        one = partial(model.fit(X, y).predict, X[:1])
        each = min(timeit.repeat(one, number=50, repeat=7)) / 50
        table.append([name, *map(rounded, (fits[-1], fits[-1] / fits[0], 1e6 * each))])
    return {"tuning": table}
