"""The eight tasks on ready matrices, and prototypes against landmarks."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import spdiv
from tasks import BRODATZ, TASKS, Array, Split

from .tables import Table, marked, measure, rounded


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
        "Tangent": spdiv.TangentClassifier(),
        "Auto": spdiv.AutoClassifier(),
    }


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
    models["`AutoClassifier()`"] = spdiv.AutoClassifier()
    runs = {name: measure(model, split) for name, model in models.items()}
    full = runs["`RDC()`"][2]
    table = [["Model", "Right, %", "Fit, s", "Predict, µs a matrix", "Predict, times faster"]]
    for name, (right, fit, each) in runs.items():
        table.append([name, f"{right:.1f}", rounded(fit), rounded(each), rounded(full / each)])
    return {"prototypes": table}
