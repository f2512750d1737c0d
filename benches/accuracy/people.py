"""A model of other people on a new person: as it is, and after `adapt`."""

from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score

import spdiv
from tasks import PEOPLE_SETS, new_people

from .tables import Table, marked


def people_tables(data: Path) -> dict[str, Table]:
    rows = {}
    for name in PEOPLE_SETS:
        scores = []
        for known, people in new_people(data, name):
            model = spdiv.TrialClassifier(class_weight="balanced")
            model.fit(known.X, known.y, groups=known.groups)
            for X, y, X_test, y_test, _ in people:
                models = model, model.adapt(X), clone(model).fit(X, y), model.adapt(X, y)
                scores.append([balanced_accuracy_score(y_test, m.predict(X_test)) for m in models])
        rows[name] = 100 * np.mean(scores, axis=0)
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    head = ["Set", "as it is", "`adapt(X)`", "the calibration alone", "`adapt(X, y)`"]
    return {"people": [head, *([k, *marked(v, v.max(), "{:.1f}".format)] for k, v in rows.items())]}
