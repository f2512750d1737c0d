"""TangentClassifier and AutoClassifier."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import spdiv
from estimator_cases import labelled
from oracle import adjoint, cov, logm, random_stack
from spdiv.geometry.triangles import from_half_vectors, half_vectorize
from spdiv.learner import tuning


def mixed_sources(n, d, gain, samples=150, classes=2, complex_=False):
    """Trials whose class c > 0 has source c louder, and the mixing matrix."""
    rng, y = np.random.default_rng(0), np.arange(n) % classes
    sources, mixing = rng.normal(size=(2, n, d, samples)), rng.normal(size=(2, d, d))
    sources, mixing = (a[0] + 1j * a[1] if complex_ else a[0] for a in (sources, mixing))
    sources[y > 0, y[y > 0]] *= gain
    return mixing @ sources, y, mixing


def two_switches(n, curved):
    """Two channels, each loud or not. The class is the first's state, or whether they differ."""
    rng = np.random.default_rng(0)
    x, loud = rng.normal(size=(n, 3, 100)), rng.integers(2, size=(n, 2))
    x[:, :2] *= 1 + loud[:, :, None]
    return cov(x), loud[:, 0] ^ loud[:, 1] * curved


def cosine(a, b):
    return abs(np.vdot(a, b)) / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("complex_", [False, True])
def test_vectors_keep_inner_products_and_come_back(complex_):
    A = random_stack(3, 4, complex_=complex_)
    vectors = half_vectorize(A)
    assert_allclose(vectors @ vectors.T, np.einsum("aij,bji->ab", A, A).real)
    assert_allclose(from_half_vectors(vectors, 4), A, atol=1e-15)


@pytest.mark.parametrize("complex_", [False, True])
def test_scores_follow_the_documented_formula(complex_):
    x, y, _ = mixed_sources(60, 4, 1.3, classes=3, complex_=complex_)
    X = cov(x)
    model = spdiv.TangentClassifier().fit(X[:45], y[:45])
    expected = model.intercept_ + sum(
        np.einsum("cij,nji->nc", from_half_vectors(W, 4), logm(F @ (X + S) @ adjoint(F))).real
        for S, F, W in zip(model.offsets_, model.whiteners_, model.coef_, strict=True)
    )
    assert_allclose(model.decision_function(X), expected, atol=1e-8)


@pytest.mark.parametrize("form", ["plain", "complex", "referenced", "mixed units"])
@pytest.mark.parametrize("make", [spdiv.TangentClassifier, spdiv.AutoClassifier])
def test_the_leading_pattern_is_the_sources_mixing_vector(make, form):
    x, y, mixing = mixed_sources(80, 10, 1.5, complex_=form == "complex")
    units = np.array([1e-5, 1e-13] * 5 if form == "mixed units" else [1] * 10)
    if form == "referenced":
        x, mixing = x - x.mean(axis=1, keepdims=True), mixing - mixing.mean(axis=0)
    model = make().fit(cov(units[:, None] * x), y)
    assert model.patterns_.shape == model.filters_.shape == (model.rank_, 10)
    assert cosine(model.patterns_[0] / units, mixing[:, 1]) > 0.98
    assert_allclose(model.filters_ @ model.patterns_.T, np.eye(model.rank_), atol=1e-8)
    assert roc_auc_score(y, (model.filters_[0] * units @ x).var(axis=1)) > 0.95


def test_each_class_shows_its_own_source():
    x, y, mixing = mixed_sources(120, 8, 1.6, classes=3)
    model = spdiv.TangentClassifier().fit(cov(x), y)
    for code in (1, 2):
        best = model.filter_weights_[:, code].argmax()
        assert cosine(model.patterns_[best], mixing[:, code]) > 0.97


def test_sharpening_wins_with_many_channels_and_few_trials(monkeypatch):
    x, y, _ = mixed_sources(236, 32, 1.25)
    X = cov(x)

    def accuracy(make):
        return make().fit(X[:36], y[:36]).score(X[36:], y[36:])

    sharp, both = accuracy(spdiv.TangentClassifier), accuracy(spdiv.AutoClassifier)
    monkeypatch.setattr(tuning, "MANY_CLASSES", 1)
    assert min(sharp, both) > accuracy(spdiv.TangentClassifier) + 0.1


def test_parts_lose_little_to_one_regression(monkeypatch):
    x, y, _ = mixed_sources(600, 16, 1.2)
    X = cov(x)
    whole = spdiv.TangentClassifier().fit(X[:300], y[:300]).score(X[300:], y[300:])
    monkeypatch.setattr(tuning, "MOST_UNKNOWNS", 100)
    assert spdiv.TangentClassifier().fit(X[:300], y[:300]).score(X[300:], y[300:]) > whole - 0.03


def test_an_artefact_does_not_bend_the_regression():
    X, y = labelled(n=440, classes=2, gain=1.4)
    spoilt = X[:40] * np.r_[1e8, np.ones(39)][:, None, None]
    found, clean = (spdiv.TangentClassifier().fit(C, y[:40]) for C in (spoilt, X[:40]))
    assert found.score(X[40:], y[40:]) > clean.score(X[40:], y[40:]) - 0.03


@pytest.mark.parametrize("curved", [False, True])
def test_the_kernel_gets_the_weight_and_the_landmarks_where_classes_are_curved(curved, monkeypatch):
    monkeypatch.setattr(tuning, "FEW_LANDMARKS", 50)
    X, y = two_switches(400, curved)
    model = spdiv.AutoClassifier().fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.98
    assert len(model.ridge_.references_) == (200 if curved else 50)
    assert (model.coef_[1] > 4 * model.coef_[0]) == curved
    parts = [part.decision_function(X) for part in (model.tangent_, model.ridge_)]
    assert_allclose(model.decision_function(X), model.coef_ @ parts + np.diff(model.intercept_))
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize("curved", [False, True])
def test_many_channels_keep_one_chart_and_the_kernel_only_if_it_helps(curved, monkeypatch):
    monkeypatch.setattr(tuning, "COSTLY_SIZE", 2)
    X, y = two_switches(800, curved)
    model = spdiv.AutoClassifier().fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.98
    assert len(model.tangent_.whiteners_) == 1
    assert (model.coef_[1] > 0) == (len(model.ridge_.references_) > 100) == curved
    assert curved or np.abs(model.patterns_[0]).argmax() == 0


def test_many_classes_need_only_one_ridge(monkeypatch):
    x, y, _ = mixed_sources(200, 10, 2, classes=10)
    monkeypatch.setattr(tuning, "MANY_CLASSES", 5)
    X = cov(x)
    assert spdiv.TangentClassifier().fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.95


@pytest.mark.parametrize("gain", [3, 30])
def test_a_rare_class_far_away_is_no_artefact(gain):
    x, y = np.random.default_rng(0).normal(size=(2, 310, 4, 100)), np.arange(310) >= 300
    x[:, y, 0] *= gain
    assert_array_equal(spdiv.TangentClassifier().fit(cov(x[0]), y).predict(cov(x[1])), y)


@pytest.mark.parametrize("d", [1, 2, 6])
def test_a_class_of_one_beside_one_other(d):
    x, y = np.random.default_rng(0).normal(size=(9, d, 100)), np.arange(9) == 0
    x[0, 0] *= 3
    assert_array_equal(spdiv.TangentClassifier().fit(cov(x), y).predict(cov(x)), y)


def test_very_many_classes_do_without_the_kernel(monkeypatch, tmp_path):
    monkeypatch.setattr(tuning, "MOST_KERNEL_CLASSES", 2)
    X, y = labelled()
    spdiv.save(spdiv.AutoClassifier().fit(X, y), tmp_path / "model")
    model = spdiv.load(tmp_path / "model")
    assert model.ridge_ is None
    assert_array_equal(model.predict_proba(X), spdiv.TangentClassifier().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("costly", [2, 40])
def test_both_parts_know_the_classes_that_the_screening_sample_lacks(costly, monkeypatch):
    for name, value in ("FEW_LANDMARKS", 30), ("SCREENING_ROWS", 24), ("COSTLY_SIZE", costly):
        monkeypatch.setattr(tuning, name, value)
    x, y, _ = mixed_sources(120, 12, 3, classes=12)
    model = spdiv.AutoClassifier().fit(cov(x), y)
    assert min(part.score(cov(x), y) for part in (model, model.tangent_, model.ridge_)) > 0.9
    assert model.tangent_.filter_weights_.shape == (12, 12)
