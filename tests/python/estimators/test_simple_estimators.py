"""NearestMeanClassifier, KNeighborsClassifier, KMeans and Shrinkage."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import spdiv
from estimator_cases import labelled, signals
from oracle import cov, stein

X, y = labelled(gain=1.3)
Q, _ = labelled(n=90, gain=1.3, seed=1)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(X))


@pytest.mark.parametrize("metric", ["stein", "logdet", "riemann", "logeuclid"])
def test_nearest_mean_is_pyriemanns_mdm(metric):
    model = spdiv.NearestMeanClassifier(metric).fit(X, y, WEIGHTS)
    peer = (
        pytest.importorskip("pyriemann.classification")
        .MDM("logdet" if metric == "stein" else metric)
        .fit(X, y, WEIGHTS)
    )
    assert_allclose(model.means_, peer.covmeans_, atol=1e-3)
    squares = peer.transform(Q) ** 2
    assert_allclose(model.decision_function(Q), squares.min(axis=1)[:, None] / squares, atol=1e-3)


@pytest.mark.parametrize("metric", ["stein", "riemann", "logeuclid", "thompson", "kullback"])
@pytest.mark.parametrize("k", [1, 2, 5, 20, 45])
def test_neighbours_elect_a_commonest_class(metric, k):
    peer = neighbors.KNeighborsClassifier(k, metric="precomputed")
    votes = peer.fit(np.zeros((45, 45)), y).predict_proba(spdiv.pairwise(Q, X, metric))
    found = spdiv.KNeighborsClassifier(k, metric).fit(X, y).predict(Q)
    assert_array_equal(votes[np.arange(len(Q)), found], votes.max(axis=1))


def test_a_tied_vote_goes_to_the_nearer_class():
    found = spdiv.KNeighborsClassifier(2).fit(X, y).predict(Q)
    assert_array_equal(found, y[stein(Q, X).argmin(axis=1)])


def test_neighbours_ignore_the_size_of_weights():
    model = spdiv.KNeighborsClassifier(3)
    expected = model.fit(X, y).predict_proba(Q)
    assert_array_equal(model.fit(X, y, WEIGHTS).predict_proba(Q), expected)


def test_kmeans_ends_at_a_fixed_point():
    model = spdiv.KMeans(4, 1).fit(X, sample_weight=WEIGHTS)
    table = stein(X, model.cluster_centers_)
    assert_allclose(model.transform(X), table, atol=1e-12)
    assert_array_equal(model.labels_, table.argmin(axis=1))
    assert_allclose([model.inertia_, -model.score(X, None, WEIGHTS)], WEIGHTS @ table.min(axis=1))
    for cluster, centre in enumerate(model.cluster_centers_):
        rows = model.labels_ == cluster
        pull = np.average(np.linalg.inv((centre + X[rows]) / 2), axis=0, weights=WEIGHTS[rows])
        assert_allclose(centre @ pull, np.eye(6), atol=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_kmeans_finds_separate_groups(seed):
    C, groups = labelled(n=90, classes=6, gain=3)
    assert adjusted_rand_score(groups, spdiv.KMeans(6, seed).fit_predict(C)) == 1


def test_kmeans_with_fewer_distinct_matrices_than_clusters():
    with pytest.warns(ConvergenceWarning, match="Only 2 of the 4"):
        model = spdiv.KMeans(4).fit(np.repeat(X[:2], 5, axis=0))
    assert model.inertia_ < 1e-18
    assert model.n_iter_ < 5


def test_kmeans_labels_the_zero_weight_rows_that_it_can():
    spoilt = X.copy()
    spoilt[3] = np.nan
    model = spdiv.KMeans(3).fit(spoilt, sample_weight=np.arange(45) > 5)
    assert_array_equal(model.labels_, np.where(np.arange(45) == 3, -1, model.predict(X)))


def test_shrinkage_formula_with_flat_channels():
    x, _ = signals(samples=3)
    x[:, 1], x[3, 2] = 0, 0
    C = cov(x)
    counts = 1 + np.arange(len(C)) % 4
    variances = np.einsum("nii->in", C.repeat(counts, axis=0))
    target = [np.median(v[v > 0]) if v.any() else 1 for v in variances]
    shrunk = spdiv.Shrinkage(0.2).fit(C, sample_weight=counts).transform(C)
    assert_allclose(shrunk, 0.8 * C + 0.2 * np.diag(target))
    assert np.isfinite(spdiv.pairwise(shrunk)).all()
    assert_array_equal(C, cov(x))


@pytest.mark.parametrize(
    "units", [[1e-5, 1e-13] * 3, [1e-145] * 6, [1e153] * 6, np.exp(1j * np.arange(6))]
)
def test_shrinkage_commutes_with_units(units):
    change, C = np.outer(units, np.conj(units)), labelled(samples=3)[0]
    expected = spdiv.Shrinkage().fit_transform(C) * change
    assert_allclose(spdiv.Shrinkage().fit_transform(C * change), expected, rtol=1e-12)


def test_shrinkage_output_is_valid_in_double_precision():
    C = labelled(samples=3)[0].astype(np.float32)
    C[:, 0, 1] = np.nextafter(C[:, 0, 1], np.float32(9))
    shrunk = spdiv.Shrinkage().fit_transform(C)
    assert shrunk.dtype == np.float64
    assert_array_equal(shrunk, shrunk.swapaxes(1, 2))


@pytest.mark.parametrize("value", [np.nan, np.inf, 50.0])
def test_shrinkage_refuses_what_is_no_covariance(value):
    spoilt = X.copy()
    spoilt[4, 0, 1] = spoilt[4, 1, 0] = value
    with pytest.raises(spdiv.NotPositiveDefiniteError) as caught:
        spdiv.Shrinkage().fit_transform(spoilt)
    assert caught.value.index == 4
