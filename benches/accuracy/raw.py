"""TrialClassifier and TrialRegressor beside their peers, on raw trials with no front end given."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import balanced_accuracy_score, get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import has_fit_parameter

import spdiv
from tasks import MORE_RAW_TASKS, RAW_TASKS, REGRESSIONS, Array, raw_task

from .tables import Table, marked, rounded

OURS, HYDRA = "Trial", "MultiRocket-Hydra"
MODELS = (OURS, "covariances + Auto", "MiniRocket", HYDRA, "delays", "xDAWN")


def _model(name: str, regression: bool, longest: int) -> Any:
    # Imported here, so that the processes whose memory is measured load neither package.
    from pyriemann.estimation import TimeDelayCovariances, XdawnCovariances
    from pyriemann.tangentspace import TangentSpace

    def each(step: Any) -> FunctionTransformer:
        """The step, one trial at a time, since their lengths may differ."""
        return FunctionTransformer(lambda X: np.vstack([step.transform(1.0 * x[None]) for x in X]))

    def pad(X: Any) -> Array:
        return np.array([np.pad(x, [(0, 0), (0, longest - x.shape[1])]) for x in X], float)

    if name == OURS:
        return spdiv.TrialRegressor() if regression else spdiv.TrialClassifier()
    if name == "covariances + Auto":
        auto = spdiv.AutoRegressor() if regression else spdiv.AutoClassifier()
        return make_pipeline(spdiv.Covariances(), spdiv.Shrinkage(1e-3), auto)
    if name == "MiniRocket":
        from aeon.transformations.collection.convolution_based import MiniRocket
        from sklearn.linear_model import RidgeClassifierCV
        from sklearn.preprocessing import StandardScaler

        ridge = (RidgeCV if regression else RidgeClassifierCV)(alphas=np.logspace(-3, 5, 13))
        steps = FunctionTransformer(pad), MiniRocket(random_state=0), StandardScaler(), ridge
        return make_pipeline(*steps)
    if name == HYDRA:
        from aeon.classification.convolution_based import MultiRocketHydraClassifier
        from aeon.regression.convolution_based import MultiRocketHydraRegressor

        kind = MultiRocketHydraRegressor if regression else MultiRocketHydraClassifier
        return make_pipeline(FunctionTransformer(pad), kind(random_state=0))
    front = {
        "delays": [each(TimeDelayCovariances(3, "oas"))],
        "xDAWN": [FunctionTransformer(pad), XdawnCovariances(4, estimator="oas")],
    }[name]
    linear = RidgeCV(np.logspace(-3, 3, 13)) if regression else LogisticRegression(max_iter=1000)
    tangent = TangentSpace({"mean": "logeuclid", "map": "riemann"})
    return make_pipeline(*front, tangent, linear)


def measure(data: Path, task: str, name: str) -> tuple[float, ...]:
    """The mean score and balanced accuracy; the median ms of CPU to fit and to predict a trial."""
    splits, regression, results = raw_task(data, task), task in REGRESSIONS, []
    if regression and name == "xDAWN":
        return (np.nan,) * 4
    X, y, X_test, *_ = splits[0]
    model = _model(name, regression, max(x.shape[1] for x in [*X, *X_test]))
    scorer = get_scorer("r2" if regression else "roc_auc" if len(set(y)) == 2 else "accuracy")
    if "Rocket" in name:
        clone(model).fit(X[::10], y[::10])  # Compiles it.
    for X, y, X_test, y_test, groups in splits:
        start = time.process_time()
        model.fit(X, y, **({"groups": groups} if has_fit_parameter(model, "groups") else {}))
        times = [time.process_time()]
        for i in range(5):
            model.predict(X_test[i : i + 1])
            times.append(time.process_time())
        right = np.nan if regression else balanced_accuracy_score(y_test, model.predict(X_test))
        score = scorer(model, X_test, y_test)
        results.append((score, right, times[0] - start, np.median(np.diff(times))))
    scores, balanced, fits, predictions = np.transpose(results)
    print(f"{task}, {name}: {100 * scores.mean():.2f}", file=sys.stderr)
    return 100 * scores.mean(), 100 * balanced.mean(), *(1e3 * np.median([fits, predictions], 1))


def _table(scores: dict[str, Array]) -> Table:
    table = [["Task", *MODELS]]
    for task, row in scores.items():
        table.append([task, *marked(row, np.nanmax(row), lambda v: f"{v:.1f}".replace("nan", ""))])
    return table


def raw_tables(data: Path) -> dict[str, Table]:
    tasks = [*RAW_TASKS, "effort", *MORE_RAW_TASKS]
    results = {task: np.array([measure(data, task, name) for name in MODELS]) for task in tasks}

    def column(i: int, names: Sequence[str]) -> dict[str, Array]:
        rows = {task + ", R²" * (task in REGRESSIONS): results[task][:, i] for task in names}
        return rows | {"mean of these": np.mean(list(rows.values()), axis=0)}

    timed = [MODELS.index(name) for name in (OURS, "MiniRocket", HYDRA)]
    times = [
        ["Task", "fit", "MiniRocket's", f"{HYDRA}'s", "one trial", "MiniRocket's", f"{HYDRA}'s"]
    ]
    times += [[task, *map(rounded, results[task][timed, 2:].T.ravel())] for task in tasks]
    return {
        "raw": _table(column(0, RAW_TASKS) | {"effort, R²": results["effort"][:, 0]}),
        "raw-more": _table(column(0, MORE_RAW_TASKS)),
        "raw-balanced": _table(column(1, RAW_TASKS)),
        "raw-times": times,
    }
