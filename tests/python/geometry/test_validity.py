"""`is_spd`, and the count in the error."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import spdiv
from oracle import conditioned, random_stack


def accepted(matrix):
    try:
        spdiv.pairwise(matrix)
    except spdiv.NotPositiveDefiniteError:
        return False
    return True


@pytest.mark.parametrize("dtype", ["f", "d", "F", "D"])
@pytest.mark.parametrize("d", [2, 7, 12])
def test_it_says_exactly_what_the_functions_accept(d, dtype):
    rng = np.random.default_rng(d)
    X = np.array([conditioned(d, 10.0**power, rng) for power in np.arange(0, 18, 0.5)])
    X = (X * 10.0 ** rng.integers(-15, 15, (len(X), 1, 1))).astype(dtype)
    X[1, 0, 1], X[2, 1, 1], X[3], X[4], X[5, 1, 0] = np.nan, np.inf, 0, -X[4], X[5, 0, 0]
    valid = spdiv.is_spd(X)
    assert_array_equal(valid, [accepted(x) for x in X])
    assert_array_equal(valid[[0, 1, 2, 3, 4, 5, 6, -1]], [1, 0, 0, 0, 0, 0, 1, 0])


@pytest.mark.parametrize(("d", "n"), [(14, 3000), (22, 3000), (63, 200), (161, 12)])
@pytest.mark.parametrize("null", ["random", "copy", "average", "complex"])
def test_one_weak_direction_is_found_wherever_it_points(null, d, n):
    rng = np.random.default_rng(d)
    v = {
        "random": rng.normal(size=(n, d)),
        "copy": rng.permuted(np.tile(np.r_[1.0, -1.0, np.zeros(d - 2)], (n, 1)), axis=1),
        "average": np.exp(rng.normal(size=(n, d)) / 4),
        "complex": np.exp(2j * np.pi * rng.random((n, d))),
    }[null]
    v /= np.linalg.norm(v, axis=1, keepdims=True)
    # Half are just too weak to pass, yet all have a Cholesky factor.
    valid = rng.random(n) < 0.5
    least = 1.4e-14 * np.sqrt(d) * np.where(valid, 10 ** rng.uniform(0.7, 12, n), 0.3)
    X = np.eye(d) - (1 - least)[:, None, None] * v[:, :, None] * v[:, None].conj()
    assert_array_equal(spdiv.is_spd(X), valid)
    for x in X[~valid][:5]:
        assert not accepted(x)


def test_shapes():
    assert spdiv.is_spd(np.eye(3)) is True
    assert spdiv.is_spd([[1, 1], [1, 1]]) is False
    assert spdiv.is_spd(np.empty((0, 4, 2, 2))).shape == (0, 4)
    with pytest.raises(ValueError, match="shape"):
        spdiv.is_spd(np.ones((3, 4)))


def test_the_error_counts_the_failures_that_the_mask_drops():
    good = random_stack(30_000, 3).reshape(100, 300, 3, 3)
    scene = good.copy()
    scene[[7, 50, 99], [8, 0, 299]] *= -1
    valid = spdiv.is_spd(scene, n_threads=2)
    assert np.argwhere(~valid).tolist() == [[7, 8], [50, 0], [99, 299]]
    assert np.isfinite(spdiv.stein(scene[valid], np.eye(3))).all()
    for A, B, name in [(scene, np.eye(3), "A"), (good, scene, "B"), (scene, scene[::-1], "A")]:
        with pytest.raises(ValueError, match=r"In all, 3 matrices fail.*is_spd") as caught:
            spdiv.stein(A, B)
        error = pickle.loads(pickle.dumps(caught.value))
        assert (error.name, error.index, error.count) == (name, (7, 8), 3)


def test_a_count_from_one_chunk_says_so():
    da = pytest.importorskip("dask.array")
    X = random_stack(8, 2)
    X[[1, 6]] = 0
    with pytest.raises(ValueError, match="At least 1 matrix fails"):
        spdiv.pairwise(da.from_array(X, chunks=4)).compute()


def test_recenter_counts_the_failures_of_every_group():
    X = random_stack(12, 3).reshape(3, 4, 3, 3)
    X[0, 1], X[1, 0], X[2, 2] = 0, np.nan, 0
    with pytest.raises(ValueError, match=r"matrix \(0, 1\) of X .* In all, 3 matrices fail"):
        spdiv.recenter(X, np.arange(12).reshape(3, 4) % 2)


FULL = random_stack(12, 4)
REFERENCED = (np.eye(4) - 0.25) @ FULL @ (np.eye(4) - 0.25)
LABELS = np.arange(12) % 2


@pytest.mark.parametrize("fault", [np.nan, -1.0, 0.0], ids=["NaN", "negative", "indefinite"])
@pytest.mark.parametrize(
    ("call", "stack", "hinted"),
    [
        (spdiv.logm, FULL, True),
        (lambda X: spdiv.MDM().fit(X, LABELS), FULL, True),
        (lambda X: spdiv.MDM().fit(FULL, LABELS).predict(X), FULL, True),
        (lambda X: spdiv.expm(np.triu(X)), FULL, False),
        (lambda X: spdiv.Shrinkage().fit_transform(X), FULL, False),
        (lambda X: spdiv.Shrinkage().fit(FULL).transform(X[None]), FULL, False),
        (lambda X: spdiv.Whitening().fit(FULL).inverse_transform(np.triu(X)), FULL, False),
        (lambda X: spdiv.MDM().fit(X, LABELS), REFERENCED, False),
        (lambda X: spdiv.MDM().fit(REFERENCED, LABELS).predict(X), REFERENCED, False),
        (lambda X: spdiv.Whitening().fit(REFERENCED).partial_fit(X[3]), REFERENCED, False),
        (lambda X: spdiv.MDM().fit(REFERENCED, LABELS).predict(0 * X), FULL, False),
    ],
)
def test_the_mask_is_offered_only_where_singular_matrices_are_refused(call, stack, hinted, fault):
    X = stack.copy()
    X[3, 1, 1] = fault
    with pytest.raises(spdiv.NotPositiveDefiniteError) as caught:
        call(X)
    assert ("is_spd" in str(pickle.loads(pickle.dumps(caught.value)))) == hinted
