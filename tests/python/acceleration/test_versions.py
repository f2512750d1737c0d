"""Other versions of pyRiemann, simulated with the installed one."""

import sys
import warnings

import numpy as np
import pytest

pytest.importorskip("pyriemann")
import pyriemann
from pyriemann.classification import MDM
from pyriemann.geometry import base, covariance, distance, geodesic, mean, tangentspace

import spdiv

x = np.random.default_rng(0).normal(size=(12, 4, 40))
X, y = spdiv.covariances(x), np.arange(12) % 2


@pytest.fixture
def accelerated_0_11(monkeypatch):
    """The layout of 0.11, NumPy's own estimators, and weights that are scaled in place."""
    monkeypatch.setattr(pyriemann, "__version__", "0.11")
    for name in [name for name in sys.modules if name.startswith("pyriemann.geometry")]:
        if name != "pyriemann.geometry":
            monkeypatch.setitem(sys.modules, name.replace("geometry", "utils"), sys.modules[name])
        monkeypatch.delitem(sys.modules, name)
    for name, function in ("cov", np.cov), ("corr", np.corrcoef):
        monkeypatch.delattr(covariance, f"_{name}")
        monkeypatch.setitem(covariance.cov_est_functions, name, function)
    monkeypatch.setattr(mean, "check_weights", lambda w, n: w is None or np.divide(w, w.sum(), w))
    with warnings.catch_warnings(action="error"):
        acceleration = spdiv.accelerate()
    with acceleration:
        yield acceleration


def test_0_11_is_accelerated(accelerated_0_11):
    matrices = covariance.covariances(x, "cov")
    np.testing.assert_allclose(matrices, [np.cov(trial) for trial in x])
    MDM().fit(matrices, y).predict(matrices)
    expected = {"covariances": 1, "mean_riemann": 2, "MDM._predict_distances": 1}
    assert (accelerated_0_11.calls, accelerated_0_11.fallbacks) == (expected, {})


def test_0_11_keeps_its_double_precision(accelerated_0_11):
    single = X.astype("f")
    results = [
        distance.pairwise_distance(single),
        MDM("logeuclid").fit(single, y).transform(single),
        mean.mean_harmonic(single),
        tangentspace.tangent_space(single, single[0]),
        covariance.block_covariances(x.astype("f"), [2, 2]),
    ]
    assert {result.dtype.name for result in results} == {"float64"}
    assert not accelerated_0_11.fallbacks


def test_0_11_still_scales_the_weights_that_later_steps_read(accelerated_0_11):
    weights = np.full(12, 3.0)
    mean.mean_riemann(X, sample_weight=weights)
    np.testing.assert_allclose(weights, 1 / 12)
    assert accelerated_0_11.calls == {"mean_riemann": 1}


@pytest.mark.parametrize(
    "call",
    [
        lambda: distance.distance_riemann(X, X[0]),
        lambda: geodesic.geodesic_riemann(X, X, np.linspace(0, 1, 12)),
        lambda: covariance.covariances(x[0, :1]),
        lambda: covariance.block_covariances(x + 1j * x[::-1], [2, 2]),
    ],
)
def test_0_11_answers_what_it_reads_differently(accelerated_0_11, call):
    call()
    assert not accelerated_0_11.calls
    assert [why.endswith("in pyRiemann 0.11") for _, why in accelerated_0_11.fallbacks] == [True]


@pytest.mark.parametrize("version", ["0.2.7", "0.9", "0.10", "0.11.dev0"])
def test_an_older_one_is_left_alone_and_named(monkeypatch, version):
    monkeypatch.setattr(pyriemann, "__version__", version)
    code = base.logm.__code__
    with pytest.warns(UserWarning, match=f"{version} is too old.*pip install") as caught:
        acceleration = spdiv.accelerate()
    with acceleration:
        assert base.logm.__code__ is code
    assert [str(warning.message) for warning in caught] == acceleration.report().splitlines()[1:]


@pytest.mark.parametrize("version", ["0.12.1", "0.13.dev0", "0.20", "1.0"])
def test_a_later_one_gets_one_warning(monkeypatch, version):
    monkeypatch.setattr(pyriemann, "__version__", version)
    monkeypatch.delattr(base, "expm")
    with pytest.warns(
        UserWarning, match=f"not checked against pyRiemann {version}.*expm"
    ) as caught:
        acceleration = spdiv.accelerate()
    with acceleration:
        base.logm(X)
    assert (len(caught), acceleration.calls) == (1, {"logm": 1})
