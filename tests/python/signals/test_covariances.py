import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spdiv
from oracle import adjoint


def expected(x):
    return np.array([np.atleast_2d(np.cov(signal)) for signal in x])


@pytest.mark.parametrize("d", [1, 2, 3, 7, 8, 22])
@pytest.mark.parametrize("samples", [2, 3, 17, 512, 513, 1030, 70_001])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "c16", "c8"])
def test_agrees_with_numpy(d, samples, dtype):
    parts = np.random.default_rng(d).normal(20, 100, size=(2, 2, d, samples))
    x = (parts[0] + 1j * parts[1] if dtype[0] == "c" else parts[0]).astype(dtype)
    found = spdiv.covariances(x)
    assert found.dtype == (complex if dtype[0] == "c" else float)
    assert_array_equal(found, adjoint(found))
    assert_allclose(found, expected(x), rtol=1e-12, atol=1e-9)


@pytest.mark.parametrize("samples", [200, 1001, 70_001])
def test_an_offset_costs_no_digits_and_a_constant_has_no_variance(samples):
    x = np.random.default_rng(0).integers(-5, 5, size=(2, 4, samples)).astype(float)
    shifted = x + 1e12
    shifted[:, 2], x[:, 2] = 1.98, 0
    assert_allclose(spdiv.covariances(shifted), expected(x), rtol=1e-11, atol=0)


def test_layouts_and_leading_axes():
    x = np.random.default_rng(0).normal(size=(6, 3, 50))
    found = spdiv.covariances(x)
    assert_array_equal(spdiv.covariances(np.asfortranarray(x)), found)
    assert_array_equal(spdiv.covariances(x.tolist()), found)
    assert_array_equal(spdiv.covariances(x[4]), found[4])
    assert_array_equal(spdiv.covariances(x.reshape(2, 3, 3, 50)), found.reshape(2, 3, 3, 3))
    assert spdiv.covariances(x[:0]).shape == (0, 3, 3)


@pytest.mark.parametrize("value", [np.nan, np.inf, complex(0, np.nan)])
def test_a_bad_sample_is_located(value):
    x = np.ones((5, 3, 700), dtype=type(value))
    x[3, 1, 600] = value
    with pytest.raises(ValueError, match=r"signal 3 .* channel 1, at sample 600"):
        spdiv.covariances(x)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ones(5), "shape"),
        (np.ones((2, 3, 1)), "at least 2 samples"),
        (np.ones((2, 0, 5)), "limit"),
        (np.ones((1, 5000, 8)), "samples come first"),
        ([[[1e200, -1e200]]], "beyond the range"),
        ([[[1e-200, -1e-200]]], "beyond the range"),
    ],
)
def test_refusals(x, message):
    with pytest.raises(ValueError, match=message):
        spdiv.covariances(x)
