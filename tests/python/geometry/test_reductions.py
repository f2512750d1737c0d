"""Broadcasting, class patterns, neighbours and the kernel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVC

import oracle
import spdiv
import tasks
from oracle import METRICS, random_stack


@pytest.mark.parametrize("metric", ["stein", "kullback", "riemann", "logeuclid"])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((), ()),
        ((6,), ()),
        ((), (6,)),
        ((6,), (6,)),
        ((1,), (1,)),
        ((3, 1), (5,)),
        ((5,), (3, 1)),
        ((2, 3), (3,)),
        ((2, 1, 3), (4, 1)),
        ((0,), ()),
        ((0, 1), (3,)),
        ((0, 3), (3,)),
    ],
)
def test_leading_axes_broadcast(a, b, metric):
    X, Y = random_stack(6, 3, seed=1), random_stack(6, 3, seed=2)
    i, j = (np.arange(np.prod(shape), dtype=int).reshape(shape) for shape in (a, b))
    found = spdiv.distance(X[i], Y[j], metric)
    assert np.shape(found) == np.broadcast_shapes(a, b)
    assert_allclose(found, oracle.pairwise(X, Y, metric)[i, j], rtol=1e-10)


def test_two_matrices_give_a_float():
    assert type(spdiv.stein(np.eye(2), np.eye(2))) is float
    assert type(spdiv.stein([[1]], [[2]])) is float


def test_axes_that_do_not_broadcast_point_to_pairwise():
    with pytest.raises(ValueError, match=r"\(3, 2, 2\).*\(4, 2, 2\).*pairwise"):
        spdiv.stein(random_stack(3, 2), random_stack(4, 2))


@pytest.mark.parametrize(("n", "d"), [(1100, 3), (150, 20)])
def test_many_blocks(n, d):
    X, queries = random_stack(n, d), random_stack(37, d, seed=1)
    y = np.random.default_rng(0).choice(["b", "a", "c"], n)
    assert_allclose(spdiv.pairwise(X), oracle.stein(X, X), atol=1e-12)
    assert_allclose(spdiv.class_divergences(X, y), oracle.patterns(X, y), rtol=1e-12)
    found = spdiv.class_divergences(X, y, queries)
    assert_allclose(found, oracle.patterns(X, y, queries), rtol=1e-12)


def test_a_matrix_leaves_itself_out_by_position_not_by_value():
    A, B = np.eye(2), 4 * np.eye(2)
    J = spdiv.stein(A, B)
    assert_allclose(spdiv.class_divergences([A, A, B], [0, 0, 0])[:, 0], [J / 2, J / 2, J])


def test_a_class_of_one_gets_the_typical_own_entry():
    X = random_stack(5, 3)
    found = spdiv.class_divergences(X, [0, 0, 1, 1, 2])
    assert found[4, 2] == pytest.approx(found[range(4), [0, 0, 1, 1]].mean())
    assert_array_equal(spdiv.class_divergences(X, range(5)), spdiv.pairwise(X))


@pytest.mark.parametrize(
    "y", [[0, 1], [0, 1, np.nan], ["a", None, "b"], ["a", np.nan, "b"], ["a", 1, "b"], None]
)
def test_bad_labels(y):
    with pytest.raises(ValueError, match="label"):
        spdiv.class_divergences(random_stack(3, 2), y)


def test_real_data_agrees_with_numpy(data):
    for X, y in [tasks.randen(data, "16c"), tasks.brodatz(data, "10")] + [
        (np.load(file)["X"], np.load(file)["y"]) for file in data.glob("eeg/*_covariances.npz")
    ]:
        X, y = X[:: len(X) // 100].astype(float), y[:: len(y) // 100]
        assert_allclose(spdiv.pairwise(X), oracle.stein(X, X), rtol=0, atol=1e-8)
        assert_allclose(spdiv.class_divergences(X, y), oracle.patterns(X, y), rtol=0, atol=1e-8)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("k", [1, 7, 1200])
def test_neighbours_are_exact_and_ties_go_to_the_lower_index(metric, k):
    references = np.tile(random_stack(600, 3), (2, 1, 1))
    queries = np.concatenate([random_stack(20, 3, seed=1), references[5:6]])
    full = spdiv.pairwise(queries, references, metric)
    values, indices = spdiv.kneighbors(queries, references, k, metric)
    assert_array_equal(indices, np.argsort(full, axis=1, kind="stable")[:, :k])
    assert_array_equal(values, np.sort(full, axis=1)[:, :k])


@pytest.mark.parametrize("k", [0, -1, 4, 1.5, None, True])
def test_bad_k(k):
    with pytest.raises(ValueError, match=r"^k "):
        spdiv.kneighbors(np.eye(2), random_stack(3, 2), k)


@pytest.mark.parametrize(("complex_", "beta"), [(False, 0.5), (True, 1)])
def test_the_default_kernel_is_positive_definite(complex_, beta):
    X = random_stack(120, 2, complex_=complex_)
    assert_allclose(spdiv.kernel(X), np.exp(-beta * oracle.stein(X, X)))
    assert np.linalg.eigvalsh(spdiv.kernel(X)).min() > -1e-12
    assert_allclose(spdiv.kernel(X[:3], X, beta=3), np.exp(-3 * oracle.stein(X[:3], X)))


@pytest.mark.parametrize("beta", [0, -1, np.nan, np.inf, "1"])
def test_bad_beta(beta):
    with pytest.raises(ValueError, match="beta"):
        spdiv.kernel(np.eye(2), beta=beta)


def test_the_kernel_fits_an_svm():
    x, y = oracle.signals(), np.arange(40) % 2
    x[y == 1, 0] *= 2
    C = oracle.cov(x)
    assert SVC(kernel=spdiv.kernel).fit(C[:20], y[:20]).score(C[20:], y[20:]) == 1


def test_out_is_filled_and_returned(tmp_path):
    X = random_stack(50, 4)
    out = np.lib.format.open_memmap(tmp_path / "J.npy", "w+", float, (50, 50))
    out[:] = np.nan
    assert spdiv.pairwise(X, out=out) is out
    assert_array_equal(np.load(tmp_path / "J.npy"), spdiv.pairwise(X))


def test_an_unusable_out_is_refused_and_left_alone():
    X = random_stack(4, 2)
    before = X.copy()
    frozen = np.broadcast_to(0.0, (4, 4))
    for out in [np.zeros((4, 3)), np.zeros((4, 4), "f"), np.zeros((4, 4)).T, frozen]:
        with pytest.raises(ValueError, match="out must be"):
            spdiv.pairwise(X, out=out)
    with pytest.raises(ValueError, match="overlaps"):
        spdiv.pairwise(X, out=X.reshape(4, 4))
    assert_array_equal(X, before)
