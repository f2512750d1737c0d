"""Three tasks that start from raw EEG trials, and a radar scene."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline

import spdiv
from tasks import new_subject, radar, within_subjects

from .tables import Table, marked


def trial_tables(data: Path) -> dict[str, Table]:
    # Imported here, so that the processes whose memory is measured do not load pyRiemann.
    from pyriemann.classification import MDM, FgMDM
    from pyriemann.estimation import Covariances, ERPCovariances, XdawnCovariances
    from pyriemann.spatialfilters import CSP
    from pyriemann.tangentspace import TangentSpace

    peers = {
        "MDM": MDM(),
        "CSP + LDA": make_pipeline(CSP(6), LinearDiscriminantAnalysis()),
        "FgMDM": FgMDM(),
        "tangent + logistic": make_pipeline(TangentSpace(), LogisticRegression(max_iter=1000)),
    }
    ours = {
        "Stein ridge": spdiv.SteinRidgeClassifier(),
        "Tangent": spdiv.TangentClassifier(),
        "Auto": spdiv.AutoClassifier(),
    }

    def after(step: Any, models: dict[str, Any]) -> dict[str, Any]:
        return {name: make_pipeline(step, model) for name, model in models.items()}

    tasks = {
        "imagery, AUC": (
            within_subjects(data, "imagery"),
            after(Covariances("oas"), peers) | after(spdiv.Covariances(), ours),
        ),
        "imagery, new subject, AUC": (new_subject(data), peers | ours),
        "p300, AUC": (
            within_subjects(data, "p300"),
            after(XdawnCovariances(4, estimator="oas"), peers)
            | after(ERPCovariances(estimator="oas"), {"MDM": MDM()})
            | after(spdiv.XdawnCovariances(4, estimator="oas"), ours),
        ),
        # The other peers take no complex matrices.
        "radar, % right": (radar(data), {"MDM": MDM()} | ours),
    }
    table = [["Task", *peers, *ours]]
    for task, (splits, models) in tasks.items():
        rows = {task: "roc_auc" if task.endswith("AUC") else "accuracy"}
        if task.endswith("AUC"):
            rows[task.replace("AUC", "balanced accuracy")] = "balanced_accuracy"
        runs = []
        for X, y, X_test, y_test in splits:
            fitted = [clone(model).fit(X, y) for model in models.values()]
            runs.append([[get_scorer(s)(m, X_test, y_test) for m in fitted] for s in rows.values()])
        for row, scores in zip(rows, 100 * np.mean(runs, axis=0), strict=True):
            print(f"{row}: {scores.round(2)}", file=sys.stderr)
            cells = dict(zip(models, marked(scores, scores.max(), "{:.1f}".format), strict=True))
            table.append([row, *(cells.get(name, "") for name in peers | ours)])
    return {"trials": table}
