"""Queries far from every training matrix."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spdiv
from estimator_cases import CLASSIFIERS, labelled
from spdiv import baselines
from tasks import TASKS

X, y = labelled(n=90, d=4, samples=100)
TRAIN = np.r_[0:45, 45:90:3]
EVERY = CLASSIFIERS | {name: getattr(baselines, name) for name in baselines.__all__}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("make", EVERY.values(), ids=EVERY)
def test_far_queries_get_the_class_proportions(make):
    model, proportions = make().fit(X[TRAIN], y[TRAIN]), np.tile([0.5, 0.25, 0.25], (6, 1))
    for factor in (1e12, 1e-12):
        with pytest.warns(UserWarning, match="units"):
            assert_allclose(model.predict_proba(X[:6] * factor), proportions, atol=1e-4)
        with pytest.warns(UserWarning, match="units"):
            model.predict(X[:6] * factor)
    # No common factor explains these, nor one stray among ordinary queries.
    gains = np.array([1e3, 1e-3, 30, 1 / 30])
    assert_allclose(model.predict_proba(X[:6] * gains * gains[:, None]), proportions, atol=1e-4)
    mixed = model.predict_proba([X[1], X[1] * 1e12, X[2]])
    assert_allclose(mixed[1], proportions[0], atol=1e-4)
    assert min(mixed[0, 1], mixed[2, 2]) > 0.6


@pytest.mark.filterwarnings("ignore:X is far")
@pytest.mark.parametrize("rows", [TRAIN, slice(None)], ids=["unequal", "equal"])
def test_labels_scores_and_probabilities_agree_at_any_distance(rows):
    model = spdiv.SteinRidgeClassifier().fit(X[rows], y[rows])
    queries = X * np.geomspace(0.1, 10, len(X))[:, None, None]
    assert_array_equal(model.predict(queries), model.predict_proba(queries).argmax(axis=1))
    assert_array_equal(model.predict(queries), model.decision_function(queries).argmax(axis=1))


def test_the_gap_between_distant_clusters_is_far_too():
    C = X * np.where(np.arange(len(X)) < 75, 1, 1e12)[:, None, None]
    model = spdiv.KNeighborsClassifier().fit(C, y)
    assert model.predict_proba(C).max(axis=1).min() > 0.9
    with pytest.warns(UserWarning, match="units"):
        assert_allclose(model.predict_proba(X * 1e6), 1 / 3, atol=1e-4)


@pytest.mark.parametrize("task", TASKS)
def test_real_test_sets_are_near_and_other_units_are_far(data, task):
    C, labels, queries, _ = TASKS[task](data)[0]
    model = spdiv.NearestMeanClassifier().fit(C, labels)
    assert (model._trust(queries) == 1).all()
    with pytest.warns(UserWarning, match="units"):
        model.predict(queries * 255**2)
    with warnings.catch_warnings(action="ignore"):
        # Twelve bits stored in sixteen.
        assert np.median(model._trust(queries / 16**2)) < 0.05
