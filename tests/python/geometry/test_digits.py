"""Accuracy against mpmath, where plain formulas lose it."""

import numpy as np
import pytest
import scipy.linalg

import spdiv
from oracle import AFFINE, DEGREES, METRICS, adjoint, conditioned, exact, nearby, random_stack

RELATIVE = [*AFFINE, *DEGREES]


def values(A, B, metrics):
    return [spdiv.distance(A, B, metric) for metric in metrics]


def test_a_known_value():
    assert spdiv.stein(np.eye(2), 4 * np.eye(2)) == pytest.approx(0.4462871026284195, rel=1e-15)


@pytest.mark.parametrize(("condition", "tolerance"), [(1e2, 1e-9), (1e6, 1e-5), (1e10, 1e-5)])
@pytest.mark.parametrize("d", [2, 5, 8, 13, 14])
def test_relative_error_holds_however_close_the_pair(d, condition, tolerance):
    rng = np.random.default_rng(d)
    for size in [1, 0.3, 0.1, 0.03, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9, 1e-12]:
        A = conditioned(d, condition, rng)
        B = nearby(A, size, rng)
        assert values(A, B, RELATIVE) == pytest.approx(exact(A, B, RELATIVE), rel=tolerance, abs=0)


@pytest.mark.parametrize("scale", [1e-300, 1e-100, 1e-43, 1e-26, 1e57, 1e100, 1e305])
def test_close_pairs_keep_their_digits_at_any_scale(scale):
    rng = np.random.default_rng(0)
    A = conditioned(5, 100, rng)
    for size in [1, 1e-3, 1e-11]:
        a, b = A * scale, nearby(A, size, rng) * scale
        assert values(a, b, RELATIVE) == pytest.approx(exact(a, b, RELATIVE), rel=1e-9, abs=0)


@pytest.mark.parametrize("condition", [1e4, 1e7, 1e10])
def test_unrelated_ill_conditioned_pairs(condition):
    rng = np.random.default_rng(1)
    for d in [3, 8]:
        A, B = conditioned(d, condition, rng), conditioned(d, condition, rng)
        assert values(A, B, METRICS) == pytest.approx(exact(A, B, METRICS), rel=1e-15 * condition)


SPECTRA = {
    "even": lambda d: np.linspace(-1, 1, d),
    "two clusters": lambda d: np.where(np.arange(d) < d // 2, -1.0, 1),
    "one large": lambda d: np.where(np.arange(d) == 0, 1.0, -1),
    "one small": lambda d: np.where(np.arange(d) == 0, -1.0, 1),
}


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("complex_", [False, True])
@pytest.mark.parametrize("d", [5, 32, 33, 70, 170])
def test_riemannian_distances_of_known_spectra_alone_and_together(d, complex_, spectrum):
    """The widths run from close pairs, through near and far ones, to ill-conditioned ones."""
    widths = np.repeat([1e-3, 0.02, 0.04, 0.3, 2, 5, 7, 9, 11], 3)
    centres = np.tile([0, 0.5, -200], 9)
    logs = centres[:, None] + widths[:, None] * SPECTRA[spectrum](d)
    A = random_stack(1, d, complex_=complex_)
    basis = np.linalg.cholesky(A) @ np.linalg.qr(random_stack(1, d, 1, complex_))[0]
    B = basis * np.exp(logs)[:, None] @ adjoint(basis)
    B = (B + adjoint(B)) / 2
    found = spdiv.pairwise(A, B, "riemann")[0]
    # Rounding B moves its least eigenvalue by a rounding of its largest.
    tolerance = 2e-12 + 1e-15 * np.exp(2 * widths)
    np.testing.assert_array_less(abs(found / np.linalg.norm(logs, axis=1) - 1), tolerance)
    for k in range(0, len(B), 4):
        assert spdiv.pairwise(A, B[[k, k, k]], "riemann")[0, 0] == found[k]


UNITS = {
    "falling": np.repeat([1e-5, 1e-13], 4),
    "rising": np.repeat([1e-13, 1e-5], 4),
    "interleaved": np.tile([1e-5, 1e-13], 4),
    "extreme": 10.0 ** np.array([30, -30, 0, 10, -20, 20, -10, 5]),
}


@pytest.mark.parametrize("first", UNITS)
@pytest.mark.parametrize("second", UNITS)
def test_mixed_units_even_when_the_two_disagree(first, second):
    A, B = random_stack(2, 8)
    A, B = (np.outer(UNITS[name], UNITS[name]) * M for name, M in [(first, A), (second, B)])
    assert values(A, B, METRICS) == pytest.approx(exact(A, B, METRICS, digits=200), rel=1e-10)


@pytest.mark.parametrize("power", [150, 300])
def test_far_apart(power):
    A, B, t = 10.0**-power * np.eye(43), 10.0**power * np.eye(43), 2 * power * np.log(10)
    expected = [43 * (t / 2 - np.log(2)), np.sqrt(43) * t, t, np.sqrt(43) * t, 43 * (t - 1) / 2]
    metrics = ["stein", "riemann", "thompson", "logeuclid", "kullback"]
    assert values(A, B, metrics) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("metric", DEGREES)
@pytest.mark.parametrize("units", UNITS)
def test_a_difference_in_the_smallest_channels_alone(metric, units):
    A = random_stack(1, 8)[0] * np.outer(UNITS[units], UNITS[units])
    stretch = np.where(UNITS[units] == UNITS[units].min(), 1.5, 1)
    B = A * np.outer(stretch, stretch)
    assert values(A, B, [metric]) == pytest.approx(exact(A, B, [metric], 300), rel=1e-9, abs=0)


@pytest.mark.parametrize("metric", ["riemann", "thompson"])
def test_variances_that_span_most_of_the_floats(metric):
    A, B = np.diag([1e-250, 1, 1e250, 1]), random_stack(1, 4)[0]
    for pair in [(A, B), (B, A)]:
        assert values(*pair, [metric]) == pytest.approx(exact(*pair, [metric], 1200), rel=1e-9)


def test_a_value_too_large_for_a_float_is_an_error():
    with pytest.raises(ValueError, match="beyond the range"):
        spdiv.distance(1e300 * np.eye(2), 1e-300 * np.eye(2), "kullback")


def test_the_smallest_and_largest_floats():
    for scale in [2.0**-1070, 2.0**1020]:
        A, B = scale * np.array([[2.0, 1], [1, 2]]), scale * np.array([[4.0, 1], [1, 8]])
        assert values(A, B, METRICS) == pytest.approx(exact(A, B, METRICS), rel=1e-12)


def test_close_pairs_among_others_in_one_call():
    rng = np.random.default_rng(2)
    X = random_stack(9, 10)
    Y = np.array([nearby(x, 1e-7, rng) for x in X])
    for metric in RELATIVE:
        each = [[spdiv.distance(x, y, metric) for y in Y] for x in X]
        np.testing.assert_array_equal(spdiv.pairwise(X, Y, metric), each)


@pytest.mark.parametrize("size", [1e-5, 1e-7, 1e-9, 1e-11, 1e-13, 1e-15])
def test_close_well_conditioned_pairs_keep_every_digit(size):
    rng = np.random.default_rng(3)
    A = conditioned(7, 10, rng)
    for B in nearby(A, size, rng), A * (1 + size):
        assert values(A, B, AFFINE) == pytest.approx(exact(A, B, AFFINE), rel=2e-14, abs=0)


@pytest.mark.parametrize("size", [0.1, 1e-2, 1e-4, 1e-8])
@pytest.mark.parametrize("condition", [1e2, 1e6])
def test_close_wasserstein_pairs_keep_every_digit(condition, size):
    rng = np.random.default_rng(4)
    A = conditioned(6, condition, rng)
    B, metrics = nearby(A, size, rng), ["wasserstein"]
    assert values(A, B, metrics) == pytest.approx(exact(A, B, metrics), rel=5e-14, abs=0)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 6, 8, 9])
def test_a_difference_too_small_to_square_in_its_own_units(d):
    A = 1e-40 * np.eye(d + 1)
    B = A.copy()
    B[0, -1] = B[-1, 0] = 1e-170
    assert spdiv.stein(A, B) == pytest.approx(1e-260 / 4, rel=1e-12, abs=0)


def test_many_small_eigenvalues_at_a_large_size():
    """With whole numbers, both matrices are exact, and J follows from the stretches alone."""
    d, rng = 256, np.random.default_rng(1)
    mixing = scipy.linalg.hadamard(d)[:, rng.permutation(d)] + np.eye(d)[rng.permutation(d)]
    for _ in range(3):
        sizes, stretch = rng.permutation(np.repeat([1, 1e10], d // 2)), rng.choice([4, 6], d)
        X, Y = mixing * (5 * sizes) @ mixing.T, mixing * (stretch * sizes) @ mixing.T
        expected = np.log(np.cosh(np.log(stretch / 5) / 2)).sum()
        assert spdiv.stein(X, Y) == pytest.approx(expected, rel=1e-5)
