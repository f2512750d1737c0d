"""The learner's regressions and weights, against scikit-learn and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

from estimator_cases import blocks_of, labelled, training_of
from oracle import stein
from spdiv.learner import kernels, linear, ridge, tuning
from spdiv.learner.folds import Folds
from spdiv.learner.stacking import stacking_weights

X, y = labelled(n=24, gain=1.4)
ROWS, WEIGHTS = np.arange(24), np.random.default_rng(0).uniform(0.2, 3, 24)


@pytest.fixture(params=["rows", "groups", "responses"])
def folds(request):
    groups = np.sqrt(3 * ROWS).astype(int) if request.param == "groups" else ROWS
    if request.param == "responses":
        return Folds.of(training_of(X, 0 * y, WEIGHTS, groups, np.log(X[:, [0, 1], [0, 1]])))
    return Folds.of(training_of(X, y, WEIGHTS, groups))


def refitted(features, folds, size):
    """scikit-learn's predictions of all the rows, without each fold in turn."""
    targets = folds.training.targets(ROWS)
    fits = [Ridge(size).fit(features[k], targets[k], WEIGHTS[k]) for k in ~folds.outside]
    return np.array([fit.predict(features) for fit in fits])


def test_folds_hold_out_whole_groups_once(folds):
    assert (folds.outside.sum(axis=0) == 1).all()
    assert not folds.outside[-1].any()
    assert folds.outside[folds.own, folds.rows].all()
    groups = folds.training.groups
    assert len(set(zip(groups, folds.own, strict=True))) == len(set(groups))


@pytest.mark.parametrize("p", [5, 50])
def test_the_primal_and_the_dual_are_scikit_learns_ridge(folds, p, monkeypatch):
    monkeypatch.setattr(ridge, "_TERMS", 3)
    V, targets = np.random.default_rng(0).normal(size=(24, p)), folds.training.targets(ROWS)
    expected, moments = (
        refitted(V, folds, 0.7),
        ridge.fold_moments(V.__getitem__, p, folds, WEIGHTS),
    )
    for penalty in [(0.7,), (0.2, 0.25, 2 * np.eye(p))]:
        coefficients, intercepts = ridge.primal_fits(moments, *penalty)
        assert_allclose(V @ coefficients.mT + intercepts[:, None], expected, atol=1e-9)
    # The rows of the first fold are left in none.
    own = np.where(folds.own, folds.own, len(expected) - 1)
    gram, fewer = ridge.inner_products(V), folds._replace(numbers=own)
    (coefficients,), intercept, held_out = ridge.dual_fits(gram, 0.7 / WEIGHTS, targets, fewer)
    assert_allclose(gram @ coefficients.T + intercept, expected[-1], atol=1e-9)
    assert_allclose(held_out, expected[own, ROWS], atol=1e-9)
    (weights,) = linear._weights(V, lambda: gram, folds, WEIGHTS, [0.7])
    assert_allclose(np.diff(V @ weights.mT, axis=1), np.diff(expected, axis=1), atol=1e-9)


@pytest.mark.parametrize("n", [7, 64, 201])
def test_the_dual_solves_its_equations_at_any_size(n):
    rng, labels = np.random.default_rng(n), np.arange(n) % 3
    V, targets, slack = rng.normal(size=(n, 9)), rng.normal(size=(n, 11)), rng.uniform(0.01, 1, n)
    folds = Folds.of(training_of(np.ones((n, 1, 1)), labels))
    fits, intercept, held_out = ridge.dual_fits(V @ V.T, slack, targets, folds, every_fold=True)
    for found, kept in zip(fits, ~folds.outside, strict=True):
        fit = Ridge(1.0).fit(V[kept], targets[kept], 1 / slack[kept])
        assert_allclose(found @ V, fit.coef_, atol=1e-8)
        assert_allclose(held_out[~kept], fit.predict(V)[~kept], atol=1e-8)
    assert_allclose(intercept, fit.intercept_, atol=1e-8)
    with pytest.raises(np.linalg.LinAlgError):
        ridge.dual_fits(-V @ V.T, slack, targets, folds)


@pytest.mark.parametrize("columns", [1, 5, 37])
def test_kernel_values_are_numpys(columns):
    A, B = np.split(np.random.default_rng(0).normal(size=(900 + columns, 3)), [900])
    distances, squares = ((A[:, None] - B) ** 2).sum(axis=2), [(Z**2).sum(axis=1) for Z in (A, B)]
    for width in [1e-9, 0.3, 40, 1e300]:
        expected = np.exp(-width * distances)
        assert_allclose(kernels.radial(distances, width), expected, 1e-13, 1e-140)
        assert_allclose(kernels.radial(A @ B.T, width, squares), expected, 1e-11, 1e-140)


@pytest.mark.parametrize("landmarks", [24, 9])
@pytest.mark.parametrize("matrices", [False, True])
def test_a_kernels_held_out_scores_are_those_of_separate_fits(
    folds, landmarks, matrices, monkeypatch
):
    monkeypatch.setattr(kernels, "_KEPT", 100)
    V = np.log(X.diagonal(0, 1, 2))
    found = kernels.Kernels(blocks_of(X) if matrices else V, lambda: V @ V.T, folds, landmarks)
    (learner,) = found.learners([(0.5, 0.1)])
    table = stein(X, X) if matrices else ((V[:, None] - V) ** 2).sum(axis=2)
    kernel = np.exp(-0.5 * table[:, found.chosen] / found.unit)
    # Features whose inner products are the kernel. Landmarks add a little to its diagonal.
    root = np.linalg.cholesky(kernel[found.chosen] + (landmarks < 24) * 5e-5 * np.eye(landmarks))
    expected = refitted(np.linalg.solve(root, kernel.T).T, folds, 0.1)
    assert_allclose(learner.held_out, expected[folds.own, folds.rows], atol=1e-7)
    assert_allclose(kernel @ learner.coefficients + learner.intercept, expected[-1], atol=1e-7)


@pytest.mark.parametrize("landmarks", [200, 150])
def test_an_indefinite_kernel_is_lifted(landmarks):
    C, labels = labelled(n=200, d=2, samples=2, classes=2)
    found = kernels.Kernels(blocks_of(C), None, Folds.of(training_of(C, labels)), landmarks)
    assert np.linalg.eigvalsh(np.exp(-0.1 * stein(C, C) / found.unit))[0] < -1e-3
    (learner,) = found.learners([(0.1, 1e-4)])
    assert np.isfinite(learner.held_out).all()


def test_many_classes_get_plain_discriminant_analysis(monkeypatch):
    monkeypatch.setattr(tuning, "SHRINKAGE", 0.0)
    monkeypatch.setattr(linear, "usual_levels", lambda squares, _: squares)
    C, labels = labelled(n=200, d=5, classes=5)
    V = np.log(C[:, [0, 1, 2], [0, 1, 2]])
    (found,) = linear.linear_learners(V, None, None, Folds.of(training_of(C, labels)), [1e-3, 1])
    expected = LinearDiscriminantAnalysis().fit(V, labels).decision_function(V)
    expected -= expected.mean(axis=1, keepdims=True)
    scaled = expected / expected.var(axis=0).mean() ** 0.5
    assert_allclose(V @ found.coefficients + found.intercept, scaled, atol=1e-9)


@pytest.mark.parametrize("regression", [False, True])
def test_stacking_weights_minimise_their_objective(regression):
    rng, y = np.random.default_rng(0), np.arange(150) % 3
    targets, prior = np.eye(3)[y] - 1 / 3, softmax(rng.normal(size=5))
    tables = targets * rng.uniform(0, 2, (5, 1, 1)) + rng.normal(size=(5, 150, 3))
    training = training_of(np.ones((150, 1, 1)), y, responses=targets if regression else None)

    def objective(logits):
        scores = np.tensordot(w := softmax(logits), tables, 1)
        loss = -log_softmax(scores, axis=1)[np.arange(150), y].mean()
        if regression:
            loss = np.log(np.mean((scores - targets) ** 2, axis=0)).mean() / 2
        return 75 * loss + w @ np.log(w / prior)

    found = stacking_weights(tables, np.log(prior), training, np.arange(150), 75)
    assert_allclose(found, softmax(minimize(objective, np.zeros(5)).x), atol=1e-3)
