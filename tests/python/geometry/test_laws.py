"""One suite of laws over every metric."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import squareform
from sklearn.metrics import silhouette_score

import oracle
import spdiv
from oracle import AFFINE, DEGREES, METRICS, adjoint, random_stack

stacks = st.builds(
    random_stack, st.integers(3, 11), st.integers(1, 14), st.integers(0, 2**32), st.booleans()
)
quick = settings(max_examples=25)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("metric", METRICS)
@quick
@given(stacks)
def test_agrees_with_scipy(metric, X):
    assert_close(spdiv.pairwise(X[:2], X[2:], metric), oracle.pairwise(X[:2], X[2:], metric))


@pytest.mark.parametrize("metric", METRICS)
@quick
@given(stacks)
def test_zero_exactly_on_equal_matrices(metric, X):
    for Y, zeros in [(None, np.eye(len(X))), (X[::-1], np.eye(len(X))[::-1])]:
        np.testing.assert_array_equal(np.sign(spdiv.pairwise(X, Y, metric)), 1 - zeros)


@pytest.mark.parametrize("metric", [metric for metric in METRICS if metric != "kullback"])
@quick
@given(stacks)
def test_symmetry(metric, X):
    values = spdiv.pairwise(X, metric=metric)
    np.testing.assert_array_equal(values, values.T)
    assert_close(spdiv.pairwise(X, X.copy(), metric), values)
    assert len(squareform(values)) == len(X) * (len(X) - 1) // 2
    # Two clusters that are copies of X: a matrix's row sum is its total distance to either.
    n, twice = len(X), spdiv.pairwise(np.concatenate([X, X]), metric=metric)
    score = silhouette_score(twice, np.arange(2 * n) // n, metric="precomputed")
    assert score == pytest.approx(-1 / n if values.any() else 0)


@pytest.mark.parametrize("metric", METRICS)
@quick
@given(stacks)
def test_invariance_under_congruence(metric, X):
    rng, d = np.random.default_rng(0), X.shape[-1]
    mixing = np.linalg.qr(rng.normal(size=(d, d)))[0]
    if metric in AFFINE:
        mixing = np.geomspace(1e-20, 1e20, d)[:, None] * mixing * rng.uniform(0.3, 3, d)
    moved = mixing @ X @ mixing.T
    assert_close(spdiv.pairwise(moved, metric=metric), spdiv.pairwise(X, metric=metric))


@pytest.mark.parametrize("metric", [*AFFINE, "logeuclid"])
@quick
@given(stacks)
def test_inversion_swaps_the_arguments(metric, X):
    inverses = np.linalg.inv(X)
    inverses = (inverses + adjoint(inverses)) / 2
    assert_close(spdiv.pairwise(inverses, metric=metric), spdiv.pairwise(X, metric=metric).T)


@pytest.mark.parametrize("metric", ["logdet", "riemann", "thompson", "logeuclid", *DEGREES])
@quick
@given(stacks)
def test_triangle_inequality(metric, X):
    values = spdiv.pairwise(X, metric=metric)
    assert (values[:, None] <= values[:, :, None] + values + 1e-12).all()


@quick
@given(stacks, st.floats(0, 30))
def test_stein_and_riemann_bound_each_other(X, spread):
    """Property 1 of the paper, whose "d log d" should read "d log 2"."""
    X = X * np.exp(np.linspace(0, spread, len(X)))[:, None, None]
    J, riemann, thompson = (spdiv.pairwise(X, metric=m) for m in ["stein", "riemann", "thompson"])
    assert (riemann**2 / 8 >= J - 1e-12).all()
    assert (riemann**2 / 8 <= thompson * (J + X.shape[-1] * np.log(2)) / 4 + 1e-12).all()


@pytest.mark.parametrize("metric", METRICS)
def test_repeated_eigenvalues_and_zero_blocks(metric):
    block = np.kron(np.eye(3), [[2, 1], [1, 2]])
    X = np.array([np.eye(6), 3 * np.eye(6), np.diag([1, 1, 2, 2, 5, 1]), block, block + 1])
    assert_close(spdiv.pairwise(X, X.copy(), metric), oracle.pairwise(X, X, metric))
