"""Measure the classifiers beside their peers, and write the tables of docs/accuracy.md."""

import argparse
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import spdiv
from report import markdown, processor, replace_block
from spdiv._core.runtime import simd_level
from tasks import BRODATZ, TASKS, Array, Split

PAGE = Path(__file__).parent.parent / "docs" / "accuracy.md"
Table = list[list[str]]


class TunedSVM(BaseEstimator):
    """An RBF support vector machine whose width and C are chosen by three-fold validation."""

    def fit(self, X: Array, y: Array) -> "TunedSVM":
        widths = np.array([0.03, 0.1, 0.3, 1, 3]) / X.var(axis=0).sum()
        self.search_ = GridSearchCV(SVC(), {"gamma": widths, "C": [1, 10, 100]}, cv=3).fit(X, y)
        return self

    def predict(self, X: Array) -> Any:
        return self.search_.predict(X)


def methods() -> dict[str, Any]:
    # Imported here, so that the processes whose memory is measured do not load pyRiemann.
    from pyriemann.classification import MDM
    from pyriemann.tangentspace import TangentSpace

    return {
        "pyRiemann MDM": MDM(),
        "tangent + logistic": make_pipeline(TangentSpace(), LogisticRegression(max_iter=1000)),
        "tangent + tuned SVM": make_pipeline(TangentSpace(), TunedSVM()),
        "nearest mean": spdiv.NearestMeanClassifier(),
        "nearest neighbour": spdiv.KNeighborsClassifier(),
        "RDC as published": spdiv.RDC(shrinkage=0, rule="neighbor"),
        "RDC": spdiv.RDC(),
        "Stein ridge": spdiv.SteinRidgeClassifier(),
    }


def measure(model: Any, split: Split) -> tuple[float, float, float]:
    """Percent right, seconds to fit, and microseconds to predict one of the test matrices."""
    X, y, X_test, y_test = split
    start = time.perf_counter()
    model.fit(X, y)
    fitted = time.perf_counter()
    predicted = model.predict(X_test)
    each = (time.perf_counter() - fitted) / len(X_test)
    return 100 * float(np.mean(predicted == y_test)), fitted - start, 1e6 * each


def rounded(value: float) -> str:
    """Two significant digits, without an exponent."""
    return f"{float(f'{value:.2g}'):,g}"


def marked(values: Array, best: float, show: Callable[[float], str]) -> list[str]:
    return [f"**{show(value)}**" if show(value) == show(best) else show(value) for value in values]


def task_tables(data: Path) -> dict[str, Table]:
    models = methods()
    rows = {}
    for task, load in TASKS.items():
        splits = load(data)
        runs = np.array([[measure(clone(model), s) for s in splits] for model in models.values()])
        rows[task] = np.column_stack([runs[..., 0].mean(axis=1), np.median(runs[..., 1:], axis=1)])
        print(f"{task}: {rows[task][:, 0].round(1)}", file=sys.stderr)
    right = {task: row[:, 0] for task, row in rows.items()}
    right["mean"] = np.mean(list(right.values()), axis=0)
    head = [["Task", *models]]

    def times(column: int, factor: float) -> Table:
        values = {task: row[:, column] * factor for task, row in rows.items()}
        return head + [[task, *marked(v, v.min(), rounded)] for task, v in values.items()]

    return {
        "accuracy": head + [[t, *marked(v, v.max(), "{:.1f}".format)] for t, v in right.items()],
        "fit": times(1, 1e3),
        "predict": times(2, 1),
    }


def many_tiles(data: Path) -> Split:
    """16x16 tiles of the full-size textures of test 16c; rows of tiles train and test in turn."""
    images = [spdiv.read_image(data / "brodatz" / f"D{number}.gif") for number in BRODATZ["16c"]]
    X = np.stack([spdiv.describe(image, tile=16) for image in images]).reshape(16, 40, 40, 5, 5)
    y = np.repeat(np.arange(16), 800)
    return X[:, ::2].reshape(-1, 5, 5), y, X[:, 1::2].reshape(-1, 5, 5), y


def prototype_tables(data: Path) -> dict[str, Table]:
    split = many_tiles(data)
    models = {"`RDC()`": spdiv.RDC()}
    models |= {f"`RDC(n_prototypes={k})`": spdiv.RDC(n_prototypes=k) for k in (100, 50, 20, 5, 1)}
    models |= {
        f"`SteinRidgeClassifier(n_landmarks={k})`": spdiv.SteinRidgeClassifier(n_landmarks=k)
        for k in (2000, 500)
    }
    runs = {name: measure(model, split) for name, model in models.items()}
    full = runs["`RDC()`"][2]
    table = [["Model", "Right, %", "Fit, s", "Predict, µs a matrix", "Predict, times faster"]]
    for name, (right, fit, each) in runs.items():
        table.append([name, f"{right:.1f}", rounded(fit), rounded(each), rounded(full / each)])
    return {"prototypes": table}


def large_fit(model: Any, n: int, d: int) -> tuple[float, float]:
    """Seconds and the process's peak megabytes for a fit to n matrices in 20 classes."""
    rng = np.random.default_rng(0)
    y, gains = np.arange(n) % 20, np.exp(0.15 * rng.normal(size=(20, d, 1)))
    X = np.concatenate(
        [
            spdiv.covariances(gains[labels] * rng.normal(size=(len(labels), d, 4 * d)))
            for labels in np.array_split(y, 50)
        ]
    )
    with threadpool_limits(1):
        start = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
    # Linux counts kilobytes, macOS bytes.
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def large_tables(_: Path) -> dict[str, Table]:
    table = [["Model", "d", "n", "Fit, s", "Peak, MB"]]
    models = (spdiv.RDC(), 5), (spdiv.RDC(n_prototypes=20), 5), (spdiv.SteinRidgeClassifier(), 17)
    # A child's peak starts from its parent's, so each fit is forked from a small, fresh server.
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        for model, d in models:
            for n in (5_000, 50_000):
                seconds, peak = pool.submit(large_fit, model, n, d).result()
                table.append([f"`{model}`", str(d), f"{n:,}", rounded(seconds), f"{peak:.0f}"])
    return {"large": table}


def machine() -> str:

    peers = f"pyRiemann {version('pyriemann')} and scikit-learn {version('scikit-learn')}"
    return f"Measured on one thread of {processor()} ({simd_level()}), with {peers}."


def main() -> None:
    parts = {"tasks": task_tables, "prototypes": prototype_tables, "large": large_tables}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="only these tables")
    chosen = parser.parse_args().part
    if not os.environ.get("SPDIV_DATA"):
        parser.error("set SPDIV_DATA to the folder that docs/data.md describes")
    with threadpool_limits(1):
        for part in [chosen] if chosen else parts:
            for name, table in parts[part](Path(os.environ["SPDIV_DATA"])).items():
                text = markdown(table[0], table[1:])
                print(text, end="\n\n")
                replace_block(PAGE, name, text)
    replace_block(PAGE, "machine", machine())


if __name__ == "__main__":
    main()
