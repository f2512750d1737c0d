"""Which channels an estimator keeps, and which queries it then takes."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import spdiv
from estimator_cases import every_classifier, every_model, output, signals
from oracle import cov

s, y = signals(n=120, d=8, samples=200, classes=2)
rng = np.random.default_rng(1)
COMMON, GAINS = rng.normal(size=(120, 1, 200)), rng.uniform(0.5, 1.5, (8, 1))
UNITS = np.array([1e-5, 1e-13] * 4)[:, None]


def referenced(x):
    return x - x.mean(axis=1, keepdims=True)


def without(direction, x):
    return x - np.outer(direction, direction) @ x / (direction @ direction)


@every_classifier
@pytest.mark.parametrize("level", [2e3, 1e5])
def test_a_jammer_costs_no_channel(make, level):
    C = cov(s + level * COMMON)
    model = make().fit(C[:60], y[:60])
    assert model.rank_ == 8
    assert model.score(C[60:], y[60:]) == 1


@every_classifier
def test_a_jammer_under_an_average_reference_costs_one(make):
    x = s + 2000 * GAINS * COMMON
    model = make().fit(cov(referenced(x[:60])), y[:60])
    assert model.rank_ == 7
    assert model.score(cov(referenced(x[60:])), y[60:]) == 1
    with pytest.raises(ValueError, match="null space"):
        model.predict(cov(x[60:]))


def test_one_singular_trial_does_not_make_weak_signals_null():
    x = s + 2000 * COMMON
    x[3, 2] = x[3, 1]
    with pytest.raises(spdiv.NotPositiveDefiniteError, match="matrix 3 "):
        spdiv.NearestMeanClassifier().fit(cov(x), y)


@pytest.mark.parametrize("n", [12, 120])
def test_single_precision_products_give_themselves_away_after_a_cast(n):
    C = cov(without(GAINS[:, 0] - GAINS.mean(), referenced(s)).astype(np.float32)).astype(float)
    model = spdiv.NearestMeanClassifier().fit(C[:n], y[:n])
    assert model.rank_ == 6
    assert model.score(C, y) > 0.95


@every_model
@pytest.mark.parametrize("units", [1, UNITS, UNITS * np.exp(1j * GAINS)], ids=["one", "mixed", "i"])
def test_a_query_must_share_the_null_space(make, units):
    first, second = np.random.default_rng(2).normal(size=(2, 8))
    good = cov(units * without(first, s))
    model = make().fit(good[:60], y[:60])
    single = good.astype(np.complex64 if np.iscomplexobj(good) else np.float32)
    assert_allclose(output(model, single), output(model, good), atol=1e-3)
    for x in (s, without(second, s)):
        queries = good.copy()
        queries[17] = cov(units * x[17])
        with pytest.raises(ValueError, match=r"matrix 17 .*null space.*reference") as caught:
            model.predict(queries)
    assert pickle.loads(pickle.dumps(caught.value)).index == 17
    with pytest.raises(ValueError, match=r"matrix \(1, 5\) .*null space"):
        model.predict(queries.reshape(10, 12, 8, 8))


def test_an_indefinite_query_that_has_the_null_space_is_refused():
    good = cov(referenced(s))
    model, queries = spdiv.MDM().fit(good, y), good.copy()
    direction = referenced(GAINS.T)
    queries[[17, 40]] -= 0.9 * good[0].diagonal().min() * 8 * direction.T @ direction
    assert (queries.diagonal(0, 1, 2) > 0).all()
    with pytest.raises(spdiv.NotPositiveDefiniteError, match=r"matrix 17 .*indefinite.*2 matrices"):
        model.predict(queries)


@every_model
def test_a_channel_that_was_flat_may_come_alive(make):
    x = np.concatenate([0 * COMMON, referenced(s)], axis=1)
    model = make().fit(cov(x[:60]), y[:60])
    expected = output(model, cov(x[60:]))
    x[:, :1] = COMMON
    assert_allclose(output(model, cov(x[60:])), expected, atol=1e-12)


def test_real_recordings_with_another_reference(data):
    with np.load(data / "eeg" / "erp_covariances.npz") as file:
        C, labels = file["X"], file["y"]
    centring = np.eye(32) - 1 / 32
    model = spdiv.SteinRidgeClassifier().fit(centring @ C[::2] @ centring, labels[::2])
    assert model.score(centring @ C[1::2] @ centring, labels[1::2]) > 0.85
    with pytest.raises(ValueError, match="null space"):
        model.predict(C[1])
