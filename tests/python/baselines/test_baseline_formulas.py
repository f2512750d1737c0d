"""Each comparator against a direct evaluation of its definition."""

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.linear_model import LassoLars

from spdiv.baselines import RLPP, LogEuclideanSRC, TensorSparseCoding, _maxdet, _rlpp
from spdiv.baselines._lasso import lasso


def matrices(n, d, seed=0, dtype=float):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, d, 4 * d)).astype(dtype)
    if dtype is complex:
        x += 1j * rng.normal(size=x.shape)
    y = np.arange(n) % 3
    x[np.arange(n), y % d] *= 2
    return x @ x.conj().swapaxes(1, 2) / (4 * d), y


def burg(P, S):
    values = scipy.linalg.eigvalsh(P, S)
    return (values - np.log(values) - 1).sum()


@pytest.mark.parametrize(("k", "d"), [(1, 1), (1, 4), (9, 1), (25, 5), (400, 5), (30, 20)])
@pytest.mark.parametrize("size", [1, 1e-6])
def test_maxdet_solution_has_a_duality_certificate(k, d, size):
    atoms = size * matrices(3 * k, d)[0].reshape(3, k, d, d) / d
    for B, x, _, Z in zip(atoms, *_maxdet.solve(atoms), strict=True):
        M = np.tensordot(x, B, 1)
        assert x.min() > 0
        assert np.linalg.eigvalsh(M).max() < 1
        assert np.linalg.eigvalsh(Z).min() > 0
        # Any Y > 0 and Z >= 0 with trace((Y - Z) B_i) <= 1 bound the optimum from below.
        inverse = np.linalg.inv(M)
        Y = inverse * min((1 + np.trace(Z @ b)) / np.trace(inverse @ b) for b in B)
        lower = np.linalg.slogdet(Y)[1] + d - np.trace(Z)
        assert 0 <= x.sum() - np.linalg.slogdet(M)[1] - lower < 1e-4


@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("penalty", [1e-3, 0.3])
def test_tensor_code_matches_a_general_optimiser(dtype, penalty):
    X, y = matrices(13, 3, dtype=dtype)
    A, S = X[:12], X[12]
    model = TensorSparseCoding(penalty).fit(A, y[:12])
    (x,) = model.sparse_code(S)

    def objective(x):
        return burg(np.tensordot(x, A, 1), S) + penalty * x.sum()

    def slack(x):
        return 1 - scipy.linalg.eigvalsh(np.tensordot(x, A, 1), S)

    best = scipy.optimize.minimize(
        objective,
        np.full(12, 0.01),
        method="SLSQP",
        bounds=[(1e-12, None)] * 12,
        constraints={"type": "ineq", "fun": slack},
        options={"ftol": 1e-10, "maxiter": 500},
    )
    assert slack(x).min() > 0
    assert slack(best.x).min() == pytest.approx(0, abs=1e-5), "the bound should be active"
    assert objective(x) == pytest.approx(best.fun, abs=1e-4)
    expected = [burg(np.tensordot(x * (y[:12] == label), A, 1), S) for label in range(3)]
    np.testing.assert_allclose(np.exp(-model.decision_function(S)[0]) - 1e-4, expected, atol=1e-6)


@pytest.mark.parametrize(("k", "p"), [(5, 40), (300, 8), (200, 90)])
@pytest.mark.parametrize("penalty", [1e-4, 0.03, 0.9999])
def test_lasso_meets_its_optimality_conditions(k, p, penalty):
    vectors = 1 + 0.1 * np.random.default_rng(0).normal(size=(k + 1, p))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    query, atoms = vectors[0], np.vstack([vectors[1:], vectors[1:], -vectors[1:3], vectors[:1]])
    x = lasso(atoms, query, penalty, np.arange(len(atoms) - 1))
    assert x[-1] == 0
    pull = (atoms @ (query - x @ atoms))[:-1]
    assert np.abs(pull).max() <= penalty + 1e-9
    np.testing.assert_allclose(pull[x[:-1] != 0], penalty * np.sign(x[x != 0]), atol=1e-9)


@pytest.mark.parametrize("query_type", [float, complex])
@pytest.mark.parametrize("atom_type", [float, complex])
def test_log_euclidean_code_matches_scikit_learn(atom_type, query_type):
    A, y = matrices(30, 4, dtype=atom_type)
    Q, _ = matrices(4, 4, seed=1, dtype=query_type)
    units = np.exp(np.log(np.einsum("nii->ni", A).real).mean(axis=0) / 2)
    logs = np.array([scipy.linalg.logm(C / np.outer(units, units)) for C in [*A, *Q]])
    V = np.hstack([logs.real, logs.imag]).reshape(34, -1)
    V -= V[:30].mean(axis=0)
    V = np.column_stack([V, np.full(34, np.median(np.linalg.norm(V[:30], axis=1)))])
    V /= np.linalg.norm(V, axis=1, keepdims=True)
    codes = LassoLars(0.03 / V.shape[1], fit_intercept=False).fit(V[:30].T, V[30:].T).coef_
    scores = [-((V[30:] - (codes * (y == label)) @ V[:30]) ** 2).sum(axis=1) for label in range(3)]

    model = LogEuclideanSRC().fit(A, y)
    np.testing.assert_allclose(model.sparse_code(Q), codes, atol=1e-7)
    np.testing.assert_allclose(model.decision_function(Q), np.transpose(scores), atol=2e-6)


def test_classes_outside_the_code_are_ranked_by_their_nearest_atom():
    X = np.array([np.diag([a, 1.0]) for a in (1, 64, 16, 4)])
    model = LogEuclideanSRC().fit(X, range(4))
    assert np.count_nonzero(model.sparse_code(X[0])) == 1
    assert np.argsort(-model.decision_function(X[0])[0]).tolist() == [0, 3, 2, 1]


@pytest.mark.parametrize("n_neighbors", [None, 1, 3, 100])
@pytest.mark.parametrize("weighted", [False, True])
def test_rlpp_matches_the_generalised_eigenproblem(n_neighbors, weighted):
    X, y = matrices(40, 3)
    y, n = np.append(y[:29], 3), 30
    w = np.random.default_rng(0).uniform(0.5, 2, n) if weighted else np.ones(n)
    squared = np.array(
        [[(np.log(scipy.linalg.eigvalsh(a, b)) ** 2).sum() for b in X[:n]] for a in X]
    )
    same = y[:, None] == y
    kernel = np.exp(-squared / np.median(squared[:n][~same]))
    if n_neighbors is None:
        G = same * np.outer(w, w) / (same @ w)
    else:
        ranks = np.where(same, squared[:n], np.inf).argsort(axis=1).argsort(axis=1)
        near = same & (ranks >= 1) & (ranks <= n_neighbors)
        near[-1, -1] = True
        G = (near | near.T) * np.outer(w, w)
    K = kernel[:n]
    KDK = K @ np.diag(G.sum(axis=1)) @ K
    _, A = scipy.linalg.eigh(K @ G @ K, KDK + 1e-4 * np.trace(KDK) / n * np.eye(n))
    points = kernel @ A[:, -connected_components(G)[0] :] * np.sqrt(G.sum())
    distances = cdist(points[n:], points[:n], "sqeuclidean")
    expected = np.transpose([-distances[:, y == label].min(axis=1) for label in range(4)])

    model = RLPP(n_neighbors).fit(X[:n], y, sample_weight=w)
    np.testing.assert_allclose(model.decision_function(X[n:]), expected, rtol=1e-6)


@pytest.mark.parametrize("n_neighbors", [None, 5])
def test_rlpp_samples_its_references_in_a_large_set(monkeypatch, n_neighbors):
    X, y = matrices(600, 5)
    whole = RLPP(n_neighbors).fit(X[:300], y[:300])
    monkeypatch.setattr(_rlpp, "MAX_REFERENCES", 60)
    sampled = RLPP(n_neighbors).fit(X[:300], y[:300])
    assert len(sampled.projection_) == 60
    assert sampled.score(X[300:], y[300:]) > whole.score(X[300:], y[300:]) - 0.05 > 0.8
