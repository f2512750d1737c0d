import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import spdiv
from estimator_cases import labelled
from oracle import stein
from spdiv.estimators.stein_ridge import classifier as _ridge
from spdiv.estimators.stein_ridge.landmarks import Landmarks
from spdiv.estimators.stein_ridge.path import RIDGES, exact_path
from spdiv.learning.training import TrainingSet

X, y = labelled(n=24, gain=1.4)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(X))
TABLE, TARGETS, ROWS = stein(X, X), np.eye(3)[y], np.arange(len(X))


def refitted(ridge, features, inside):
    """Every row's scores from scikit-learn's ridge on explicit features, fitted to some rows."""
    return Ridge(ridge).fit(features[inside], TARGETS[inside], WEIGHTS[inside]).predict(features)


def proportions(rows):
    return np.average(TARGETS[rows], axis=0, weights=WEIGHTS[rows])


def assert_matches_refitting(path, kernel, features, groups):
    for ridge, candidate in path.items():
        scores = kernel @ candidate.coefficients + candidate.intercept
        assert_allclose(scores + proportions(ROWS), refitted(ridge, features, ROWS), atol=1e-7)
        for group in groups[::5]:
            out = groups == group
            expected = refitted(ridge, features, ~out)[out]
            assert_allclose(candidate.held_out[out] + proportions(ROWS), expected, atol=1e-7)


@pytest.mark.parametrize("groups", [ROWS, np.sqrt(2 * ROWS).astype(int)], ids=["rows", "groups"])
def test_closed_form_leave_one_out(groups):
    kernel = np.exp(-0.5 * TABLE)
    path = exact_path(TABLE, 0.5, TrainingSet(X, y, WEIGHTS, 3, groups), ROWS)
    assert len(path) >= len(RIDGES)
    assert_matches_refitting(path, kernel, np.linalg.cholesky(kernel), groups)


def test_landmark_sums_in_blocks():
    kernel = np.exp(-TABLE[:, :9])
    features = np.linalg.solve(np.linalg.cholesky(kernel[:9] + RIDGES[0] * np.eye(9)), kernel.T).T
    landmarks = Landmarks(TABLE[:9, :9], 1.0, TrainingSet(X, y, WEIGHTS, 3, ROWS))
    sums = landmarks.sums(TABLE[:10, :9].copy(), ROWS[:10])
    early = landmarks.path(sums, TABLE[10:, :9].copy(), ROWS[10:], among_them=False)
    sums += landmarks.sums(TABLE[10:, :9].copy(), ROWS[10:])
    path = landmarks.path(sums, TABLE[:, :9].copy(), ROWS, among_them=True)
    assert_matches_refitting(path, kernel, features, ROWS)
    for ridge, candidate in landmarks.refitted(early, sums).items():
        expected = refitted(ridge, features, ROWS[:10])[10:] - proportions(ROWS[:10])
        assert_allclose(candidate.held_out, expected, atol=1e-7)
        scores = kernel @ candidate.coefficients + candidate.intercept
        assert_allclose(scores + proportions(ROWS), refitted(ridge, features, ROWS), atol=1e-7)


def test_ridges_must_lift_an_indefinite_kernel():
    C, labels = labelled(n=200, d=2, samples=2, classes=2)
    table = stein(C, C)
    lowest = np.linalg.eigvalsh(np.exp(-0.1 * table))[0]
    assert lowest < -1e-3
    training = TrainingSet(C, labels, np.ones(200), 2, np.arange(200))
    assert min(exact_path(table, 0.1, training, training.groups)) > -lowest


@pytest.mark.parametrize("ratio", [1, 1.3])
def test_scores_follow_the_documented_formula(ratio):
    model = spdiv.SteinRidgeClassifier().fit(X, y)
    assert len(model.betas_) > 1
    model.betas_ *= ratio ** np.arange(len(model.betas_))
    Q, _ = labelled(seed=1)
    table = stein(Q + model.offset_, X + model.offset_)
    terms = [np.exp(-b * table) @ a for b, a in zip(model.betas_, model.dual_coef_, strict=True)]
    assert_allclose(model.decision_function(Q), sum(terms) + model.intercept_, atol=1e-6)


def test_smoothing_does_not_let_a_singular_query_pass(monkeypatch):
    monkeypatch.setattr(_ridge, "first_best", lambda losses: 1)
    model = spdiv.SteinRidgeClassifier().fit(X, y)
    assert model.smoothing_ == 2
    with pytest.raises(spdiv.NotPositiveDefiniteError) as caught:
        model.predict([X[0], np.ones((6, 6))])
    assert caught.value.index == 1


def test_matrices_at_the_top_of_the_range_are_not_smoothed_past_it():
    C = X / X.max() * 1.7e308
    assert spdiv.SteinRidgeClassifier().fit(C, y).score(C, y) > 0.8


def test_weights_and_class_sizes_shift_the_decision():
    C, labels = labelled(n=500, classes=2, gain=1.15)
    shares = [
        spdiv.SteinRidgeClassifier().fit(C[:100], labels[:100], weights).predict(C[100:]).mean()
        for weights in (1 + 5 * (1 - labels[:100]), None, 1 + 5 * labels[:100])
    ]
    assert shares[0] + 0.1 < shares[1] < shares[2] - 0.1


def test_large_sets_lose_little_to_the_search_subset_and_to_landmarks(monkeypatch):
    C, labels = labelled(n=1500, gain=1.25)

    def accuracy(**options):
        model = spdiv.SteinRidgeClassifier(**options).fit(C[:400], labels[:400])
        assert len(model.references_) == options.get("n_landmarks", 400)
        return model.score(C[400:], labels[400:])

    full = accuracy()
    monkeypatch.setattr(_ridge, "SEARCH_ROWS", 150)
    monkeypatch.setattr(_ridge, "LANDMARK_BLOCK", 64)
    monkeypatch.setattr(_ridge, "VALIDATION_ROWS", 300)
    assert min(accuracy(), accuracy(n_landmarks=80)) > full - 0.02
