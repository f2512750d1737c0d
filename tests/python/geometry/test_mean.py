import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import precise
import spdiv
from oracle import MEANS, adjoint, conditioned, logm, nearest_factor, random_stack
from spdiv._core.packed import Packed
from spdiv.geometry.means import harmonic_mean


def residual(M, X, weights, metric):
    """How far M is from the equation that defines the mean."""
    whiten = np.linalg.inv(np.linalg.cholesky(M))
    white, identity = whiten @ X @ adjoint(whiten), np.eye(len(M))
    terms = {
        "stein": lambda: 2 * np.linalg.inv(white + identity) - identity,
        "riemann": lambda: logm(white),
        "logeuclid": lambda: logm(X) - logm(M),
        "euclid": lambda: white - identity,
        "wasserstein": lambda: whiten @ nearest_factor(X, np.linalg.cholesky(M)) - identity,
    }[metric]()
    return np.linalg.norm(np.average(terms, axis=0, weights=weights))


@pytest.mark.parametrize("metric", MEANS)
@pytest.mark.parametrize("complex_", [False, True])
@pytest.mark.parametrize(("n", "d"), [(1, 3), (2, 1), (7, 4), (300, 9), (10, 31)])
def test_the_mean_solves_its_equation(metric, complex_, n, d):
    X, weights = random_stack(n, d, complex_=complex_), np.arange(1, n + 1)
    M = spdiv.mean(X, metric, weights)
    assert M.dtype == X.dtype
    assert_array_equal(M, adjoint(M))
    assert residual(M, X, weights, metric) < 2e-10


def test_a_set_too_large_to_keep_its_logarithms_has_the_same_riemannian_mean():
    X = random_stack(50, 12)
    repeated = spdiv.mean(np.tile(X, (150, 1, 1)), "riemann")
    assert residual(repeated, X, None, "riemann") < 2e-10
    assert spdiv.distance(repeated, spdiv.mean(X, "riemann"), "riemann") < 3e-10


@pytest.mark.parametrize("spread", [1e-6, 0.1, 1, 3])
@pytest.mark.parametrize("metric", ["riemann", "wasserstein"])
def test_a_mean_that_stops_unconfirmed_is_within_its_tolerance(metric, spread):
    rng = np.random.default_rng(0)
    for n, d in rng.integers(2, 12, (20, 2)):
        logs = rng.normal(0, spread / (2 * d**0.5), (n, d, d))
        X = scipy.linalg.expm(logs + adjoint(logs))
        for tol in 1e-4, 1e-7, 1e-10:
            assert residual(spdiv.mean(X, metric, tol=tol), X, None, metric) < 10 * d * tol


@pytest.mark.parametrize("metric", MEANS)
def test_widely_spread_matrices(metric):
    rng = np.random.default_rng(0)
    for n in [2, 3, 30]:
        X = np.array([conditioned(6, 1e5, rng) * 10 ** rng.uniform(-6, 6) for _ in range(n)])
        assert residual(spdiv.mean(X, metric), X, None, metric) < 1e-7


@pytest.mark.parametrize("metric", ["stein", "logdet", "riemann"])
def test_two_matrices_give_their_geometric_mean(metric):
    A, B = random_stack(2, 5)
    expected = A @ scipy.linalg.sqrtm(np.linalg.solve(A, B))
    assert_allclose(spdiv.mean([A, B], metric), expected, atol=1e-9)
    assert_allclose(spdiv.mean([A * 1e-3, B * 1e3], metric), expected, atol=1e-7)
    assert_allclose(spdiv.mean([1e-150 * A, 1e150 * A], metric), A, atol=1e-9)


@pytest.mark.parametrize("units", [1, np.outer(*[[1e-5, 1e-13, 1e-20] * 2] * 2)])
def test_the_wasserstein_mean_of_two_is_on_their_geodesic(units):
    A, B = random_stack(2, 6) * units
    expected = precise.geodesic(A, B, 0.25, "wasserstein")
    assert precise.scaled_error(spdiv.mean([A, B], "wasserstein", [3, 1]), expected) < 1e-9


def test_the_stein_mean_crosses_a_flat_stretch_to_the_majority():
    assert spdiv.mean([[[1e100]], [[1e100]], [[1e-100]]])[0, 0] == pytest.approx(1e100 / 3)


@pytest.mark.parametrize("metric", MEANS)
@pytest.mark.parametrize("scale", [1e-26, 1e-290, 1e290, 5e307])
def test_the_mean_scales_along(metric, scale):
    X = random_stack(20, 6)
    assert_allclose(spdiv.mean(X * scale, metric) / scale, spdiv.mean(X, metric), atol=1e-9)


@pytest.mark.parametrize("metric", ["stein", "riemann"])
def test_the_mean_follows_an_ill_conditioned_mixing(metric):
    X, mixing = random_stack(20, 6), conditioned(6, 1e5, np.random.default_rng(0))
    found = spdiv.mean(mixing @ X @ mixing.T, metric)
    assert spdiv.distance(found, mixing @ spdiv.mean(X, metric) @ mixing.T, "riemann") < 1e-4


@pytest.mark.parametrize("units", [[1e-5, 1e-13] * 3, [1e-15] * 3 + [1] * 3, [1e30, 1, 1e-30] * 2])
@pytest.mark.parametrize("complex_", [False, True])
def test_the_log_euclidean_mean_keeps_correlations_in_mixed_units(units, complex_):
    A, B = random_stack(2, 6, complex_=complex_) * np.outer(units, units)
    expected = precise.geodesic(A, B, 0.25, "logeuclid")
    assert precise.scaled_error(spdiv.mean([A, B], "logeuclid", [3, 1]), expected) < 1e-12


@pytest.mark.parametrize("scale", [1, 1e-300, np.outer(*[[1e-5, 1e-13] * 2] * 2)])
@pytest.mark.parametrize("complex_", [False, True])
def test_the_harmonic_mean(scale, complex_):
    X, weights = random_stack(11, 4, complex_=complex_), np.arange(11.0)
    expected = np.linalg.inv(np.average(np.linalg.inv(X), axis=0, weights=weights))
    assert_allclose(harmonic_mean(Packed(X * scale), weights) / scale, expected, atol=1e-13)


@pytest.mark.parametrize("metric", MEANS)
def test_weights_act_as_repeats_and_zero_as_absence(metric):
    X = random_stack(4, 3)
    X[1] = np.nan
    expected = spdiv.mean(X[[0, 0, 2, 3, 3, 3]], metric)
    assert_allclose(spdiv.mean(X, metric, [2, 0, 1, 3]), expected, atol=1e-9)
    with pytest.raises(spdiv.NotPositiveDefiniteError, match="matrix 1 "):
        spdiv.mean(X, metric, [0, 1, 1, 1])


@pytest.mark.parametrize("weights", [[0, 0], [1, -1], [1, np.nan], [1], [1j, 1]])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        spdiv.mean(random_stack(2, 2), sample_weight=weights)


def test_a_metric_without_a_mean():
    with pytest.raises(ValueError, match="no mean for thompson"):
        spdiv.mean(np.eye(2), "thompson")


def test_the_log_euclidean_mean_keeps_small_eigenvalues():
    for seed in range(5):
        A = conditioned(2, 1e10, np.random.default_rng(seed))
        assert spdiv.distance(spdiv.mean([A, 4 * A], "logeuclid"), 2 * A, "riemann") < 1e-5


def test_a_mean_that_is_singular_in_floats_is_an_error():
    def matrix(variances, correlation):
        return np.where(np.eye(4), 1, correlation) * np.outer(*[np.sqrt(variances)] * 2)

    with pytest.raises(ValueError, match=r"beyond the range|nearly singular"):
        spdiv.mean([matrix([1, 1e96, 1, 1], 0), matrix([1, 1, 1, 1e143], 0.625)], "riemann")


@pytest.mark.parametrize("condition", [1e3, 1e5, 1e7, 1e9])
def test_the_wasserstein_mean_of_strongly_mixed_channels(condition):
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.normal(size=(8, 8)))[0] * np.geomspace(1, condition**-0.5, 8)
    A, B = spdiv.covariances(mixing @ rng.normal(size=(2, 8, 40)))
    expected = precise.geodesic(A, B, 0.25, "wasserstein")
    found = spdiv.mean([A, B], "wasserstein", [3, 1])
    assert spdiv.distance(found, expected, "riemann") < 1e-9 + 1e-15 * condition
