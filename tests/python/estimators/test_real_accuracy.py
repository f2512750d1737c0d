"""The classifiers on real recordings and photographs."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline

import spdiv
from estimator_cases import CLASSIFIERS, every_model, one_dropped, output, plain_patterns
from tasks import TASKS, new_subject, radar, within_subjects

# Percent right from independent NumPy versions, in the order of TASKS.
PUBLISHED = np.array([94.1, 78.9, 98.6, 96.2, 83.5, 63.0, 91.0, 58.1])
TUNED = np.array([95.4, 87.0, 98.8, 96.8, 86.4, 83.6, 94.4, 65.4])
TEXTURES_AND_EEG = [0, 1, 2, 3, 6, 7]


@cache
def accuracies(name, data):
    def score(X, y, X_test, y_test):
        return 100 * CLASSIFIERS[name]().fit(X, y).score(X_test, y_test)

    return np.array([np.mean([score(*split) for split in load(data)]) for load in TASKS.values()])


def test_published_rdc(data):
    assert_allclose(accuracies("published", data), PUBLISHED, atol=1.0)


def test_tuned_rdc(data):
    found = accuracies("rdc", data)
    assert found[TEXTURES_AND_EEG].mean() > TUNED[TEXTURES_AND_EEG].mean() - 1
    assert found.mean() >= 88


def test_ridge(data):
    assert accuracies("ridge", data).mean() >= 93.4


def test_auto(data):
    found = accuracies("auto", data)
    assert found.mean() >= 93.7
    assert (found >= accuracies("ridge", data) - 0.5).all()


@pytest.mark.parametrize(
    ("load", "front", "scoring", "least"),
    [
        (lambda data: within_subjects(data, "imagery"), spdiv.Covariances(), "roc_auc", 0.70),
        (new_subject, "passthrough", "roc_auc", 0.74),
        (
            lambda data: within_subjects(data, "p300"),
            spdiv.XdawnCovariances(4, estimator="oas"),
            "roc_auc",
            0.947,
        ),
        (radar, "passthrough", "accuracy", 0.90),
    ],
    ids=["imagery", "new subject", "p300", "radar"],
)
def test_auto_from_raw_trials_and_on_radar(data, load, front, scoring, least):
    model, scorer = make_pipeline(front, spdiv.AutoClassifier()), get_scorer(scoring)
    assert np.mean([scorer(model.fit(*split[:2]), *split[2:]) for split in load(data)]) >= least


@pytest.mark.parametrize("task", TASKS)
def test_patterns_agree_with_numpy(data, task):
    X, y, queries, _ = TASKS[task](data)[0]
    X, y, queries = X[:90], y[:90], queries[:20]
    keep = np.isin(y, [label for label in y if np.sum(y == label) > 1])
    X, y = X[keep], y[keep]
    model = spdiv.RDC(0.01, "mean")
    points = model.fit_transform(X, y)
    for found, patterns in (
        (points, plain_patterns(X, y)),
        (model.transform(queries), plain_patterns(X, y, queries)),
    ):
        # The bound that an error of 1e-8 in each pattern would reach.
        bound = 1e-8 * np.abs(model.scalings_).sum(axis=0)
        assert (np.abs(found - patterns @ model.scalings_) <= bound).all()


@every_model
def test_average_reference_in_single_precision(data, make):
    with np.load(data / "eeg" / "ssvep_trials.npz") as file:
        trials, y = file["X"], file["y"]
    C = spdiv.covariances(trials - trials.mean(axis=1, keepdims=True))
    model = make().fit(C[::2], y[::2])
    assert model.rank_ == 7
    kept = one_dropped(model, C)
    expected = output(make().fit(kept[::2], y[::2]), kept[1::2])
    assert_allclose(output(model, C[1::2]), expected, atol=1e-3)
