"""The short cuts of neighbours and k-means on large sets, against their plain forms."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spdiv
from oracle import random_stack
from spdiv.estimators import neighbors
from spdiv.learning import lloyd_large

UNITS = np.outer(*2 * [[1e-40, 1.0, 1e30]])


@pytest.mark.parametrize(
    ("metric", "n", "complex_"),
    [("riemann", 600, False), ("riemann", 600, True), ("stein", 6000, True)],
)
def test_a_pruned_search_is_the_sorted_table(metric, n, complex_):
    X = random_stack(n, 3, complex_=complex_) * UNITS
    X[::20], X[7::100] = X[0], 1e-150 * X[7::100]
    X[1::590] *= UNITS
    table = spdiv.pairwise(X[::59], X, metric=metric)
    order = np.argsort(table, axis=1, kind="stable")[:, :4]
    for threads in (1, 3):
        values, indices = spdiv.kneighbors(X, X, 4, metric, n_threads=threads)
        assert_array_equal(indices[::59], order)
        assert_array_equal(values[::59], np.take_along_axis(table, order, axis=1))


@pytest.mark.parametrize("k", [1, 2, 7])
@pytest.mark.parametrize("metric", ["riemann", "kullback"])
def test_searching_each_class_changes_no_score(monkeypatch, metric, k):
    X, Q = random_stack(300, 2)[np.arange(900) // 3], random_stack(400, 2, seed=1)
    y = np.r_[np.random.default_rng(0).integers(3, size=898), 3, 3]
    model = spdiv.KNeighborsClassifier(k, metric).fit(X, y)
    searched, labels = model.decision_function(Q), model.predict(Q)
    assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(Q), searched)
    assert_array_equal(model.decision_function(Q[:5]), searched[:5])
    monkeypatch.setattr(neighbors, "LARGE_CLASS", len(X))
    assert_array_equal(model.decision_function(Q), searched)
    assert_array_equal(labels, searched.argmax(axis=1))


@pytest.mark.parametrize("k", [1, 4])
@pytest.mark.parametrize("metric", ["riemann", "kullback"])
@pytest.mark.parametrize("n", [300, 900], ids=["all pairs", "each class"])
def test_held_out_scores_are_those_of_a_model_without_the_group(monkeypatch, metric, k, n):
    X, rng = random_stack(n, 2), np.random.default_rng(0)
    y, groups, held = rng.integers(3, size=n), rng.permutation(n) // 3, []
    kind = spdiv.KNeighborsClassifier
    monkeypatch.setattr(kind, "_calibrate", lambda *given: held.append(given[-1]))
    kind(k, metric).fit(X, y, groups=groups)
    rows, scores = held[0]
    for row, found in zip(rows[::60], scores[::60], strict=True):
        others = groups != groups[row]
        assert_allclose(
            found, kind(k, metric).fit(X[others], y[others]).decision_function(X[row])[0]
        )


@pytest.mark.parametrize("n", [150, 900], ids=["all pairs", "each class"])
@pytest.mark.parametrize("metric", ["riemann", "wasserstein"])
def test_copies_with_random_labels_tie_exactly_and_make_no_query_sure(metric, n):
    X, rng = random_stack(n, 3), np.random.default_rng(0)
    model = spdiv.KNeighborsClassifier(1, metric)
    model.fit(X[rng.integers(n // 5, size=n)], rng.integers(2, size=n))
    assert np.median(model.predict_proba(X[n // 5 :]).max(axis=1)) < 0.7


@pytest.mark.parametrize("complex_", [False, True])
def test_kmeans_on_a_large_set_ends_at_as_good_a_fixed_point(monkeypatch, complex_):
    rng = np.random.default_rng(0)
    X = random_stack(3000, 3, complex_=complex_) * np.exp(rng.uniform(0, 5, (3000, 1, 1))) * UNITS
    X[:3] *= 1e100
    weights = rng.uniform(0.1, 3, len(X))
    plain = spdiv.KMeans(4).fit(X, sample_weight=weights)
    monkeypatch.setattr(lloyd_large, "SAMPLE", 150)
    model = spdiv.KMeans(4).fit(X, sample_weight=weights)
    assert model.inertia_ < plain.inertia_ * 1.001
    assert np.bincount(model.labels_).min() == 3
    assert_array_equal(model.labels_, model.predict(X))
    for cluster, centre in enumerate(model.cluster_centers_):
        own = model.labels_ == cluster
        assert_allclose(
            spdiv.stein(centre, spdiv.mean(X[own], "stein", weights[own])), 0, atol=1e-16
        )
