import numpy as np
import pytest
from numpy.testing import assert_allclose

import spdiv
from estimator_cases import labelled
from oracle import cov, stein
from spdiv.learner import ridge, tuning

X, y = labelled(n=24, gain=1.4)


@pytest.mark.parametrize("n_landmarks", [500, 60])
def test_a_curved_response_is_learnt(n_landmarks, monkeypatch):
    for name in ("FEW_LANDMARKS", "MANY_LANDMARKS"):
        monkeypatch.setattr(tuning, name, n_landmarks)
    rng = np.random.default_rng(0)
    levels = rng.uniform(-1, 1, (500, 3))
    C = cov(rng.normal(size=(500, 3, 400)) * np.exp(levels)[:, :, None])
    responses = np.column_stack([np.sin(3 * levels[:, 0]), 3 * levels[:, 1] * levels[:, 2]])
    found = spdiv.AutoRegressor().fit(C[:300], responses[:300]).predict(C[300:])
    assert np.mean((found - responses[300:]) ** 2) < 0.05 * responses.var()


@pytest.mark.parametrize("ratio", [1, 1.3])
def test_scores_follow_the_documented_formula(ratio):
    model = spdiv.SteinRidgeClassifier().fit(X, y)
    assert len(model.betas_) > 1
    model.betas_ *= ratio ** np.arange(len(model.betas_))
    Q, _ = labelled(seed=1)
    table = stein(Q + model.offset_, X + model.offset_)
    terms = [np.exp(-b * table) @ a for b, a in zip(model.betas_, model.dual_coef_, strict=True)]
    assert_allclose(model.decision_function(Q), sum(terms) + model.intercept_, atol=1e-6)


def test_the_grids_grow_for_a_fine_checkerboard():
    places = np.random.default_rng(0).uniform(0, 8, (900, 2))
    C, labels = np.exp(places * 3 / 8)[:, :, None] * np.eye(2), places.astype(int).sum(axis=1) % 2
    assert (
        spdiv.SteinRidgeClassifier().fit(C[:500], labels[:500]).score(C[500:], labels[500:]) > 0.8
    )


def test_smoothing_does_not_let_a_singular_query_pass():
    model = spdiv.SteinRidgeClassifier().fit(X, y)
    model.offset_ = model.offset_ + np.eye(6)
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
    for name, rows in ("FEW_LANDMARKS", 200), ("SCREENING_ROWS", 150), ("SCORED_ROWS", 300):
        monkeypatch.setattr(tuning, name, rows)
    monkeypatch.setattr(ridge, "_TERMS", 64)
    assert min(accuracy(), accuracy(n_landmarks=80)) > full - 0.02
