"""Each replaced function against its original, on input that it takes and that it hands back."""

import warnings
from operator import attrgetter

import numpy as np
import pytest

pytest.importorskip("pyriemann")
import pyriemann
from pyriemann.classification import MDM, FgMDM, KNearestNeighbor, TSClassifier
from pyriemann.estimation import Covariances
from pyriemann.geometry import base, covariance, distance, geodesic, kernel, mean, tangentspace
from pyriemann.tangentspace import FGDA
from sklearn.pipeline import make_pipeline

import spdiv
from spdiv.acceleration.replacements import REPLACEMENTS

MODULES = {name: module for module, name in REPLACEMENTS}
LABELS = np.arange(12) % 2


def signals(dtype=float, seed=0):
    parts = np.random.default_rng(seed).normal(size=(2, 12, 4, 40)) + 0.5
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def matrices(dtype=float, seed=0):
    x = signals(np.promote_types(dtype, float), seed)
    return (x @ x.conj().mT / 40).astype(dtype)


def calls(name, dtype):
    """The arguments of calls that spdiv answers. A last dict holds keywords."""
    x, X, Y = signals(dtype), matrices(dtype), matrices(dtype, 1)
    grid, double = X.reshape(3, 4, 4, 4), Y[0].astype(np.promote_types(dtype, float))
    estimators = "corr", "cov", "lwf", "oas", "scm"
    metrics = "riemann", "logeuclid", "wasserstein"
    real = X.dtype.kind == "f"
    if name.startswith("distance_"):
        return [(X[0], Y[0]), (X, Y, True), (X, double), (X[0], Y), (X[:, None], Y[:3]), (X.mT, Y)]
    if name.startswith("mean_"):
        weighted = [(X, {"sample_weight": w}) for w in (np.arange(12), [0.5] * 12)]
        return [(X,), (X[:1],), (grid,), *weighted]
    if name.startswith("geodesic_"):
        return [(X[0], Y[0]), (X, double, 0.3), (X, Y, np.linspace(0, 1.1, 12)), (X, Y, 1)]
    if name in ("expm", "logm", "sqrtm", "invsqrtm"):
        return [(X,), (X[0],), (grid,), (X[::2, 1:, 1:],), (X[:, :1, :1],)]
    if name in ("_corr", "_cov", "_lwf", "_oas"):
        return [(x[0],), (x[0, :1],), (x[0, :, : 3 if name in ("_lwf", "_oas") else 5],)]
    names = "kullback", "kullback_sym", "logdet", "thompson", *metrics
    neighbors = KNearestNeighbor(3).fit(X, np.array(list("abc"))[np.arange(12) % 3])
    return {
        "powm": [(X, 0.3), (X[0], -1), (grid, np.float64(2)), (X, 0)],
        "pairwise_distance": [(X[:3], Y[:2], m) for m in names]
        + [(X[:3], None, m, True) for m in names]
        + [(X, double[None], m) for m in metrics],
        "MDM._predict_distances": [(MDM(m).fit(X, LABELS), Y) for m in metrics],
        "KNearestNeighbor.predict": [(neighbors, Y), (neighbors, X)],
        "tangent_space": [(A, Y[0], {"metric": m}) for A in (X, X[0], grid) for m in metrics]
        * real,
        "untangent_space": [
            (T, Y[0], {"metric": m}) for T in (x[..., :10] / 9, x[0, 0, :10] / 9) for m in metrics
        ]
        * real,
        "kernel_riemann": [(X,), (X, X), (X, Y[:3], {"Cref": Y[0]}), (X, {"reg": 0.5})],
        "_apply_matrix_kernel": [(x[..., :4], x[:3, :, 4:8], False, 1), (X, X, True, 0.5)],
        "covariance_scm": [(x,), (x[0],)],
        "covariances": [(s, e) for s in (x, x[0], x.reshape(3, 4, 4, 40)) for e in estimators],
        "covariances_EP": [(x, signals(float if real else complex, 1)[0, :2], "oas")]
        + [(x, signals(dtype, 1)[0, :2], e) for e in estimators],
        "block_covariances": [(x, [1, 3], e) for e in estimators],
    }[name]


def outcome(call):
    """What a call returns or raises, and its warnings with their places."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call()
        except Exception as error:
            result = type(error), str(error), type(error.__context__)
    return result, [(w.category, str(w.message), w.filename, w.lineno) for w in caught]


def assert_alike(ours, theirs, tolerance):
    assert type(ours) is type(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    if ours.dtype.kind == "U":
        np.testing.assert_array_equal(ours, theirs)
    else:
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * abs(theirs).max())


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128", "complex64"])
@pytest.mark.parametrize("name", [name for name in MODULES if name != "FGDA._fit_lda"])
def test_each_function_gives_pyriemanns_result(name, dtype):
    function = attrgetter(f"{MODULES[name]}.{name}")(pyriemann)
    # The Stein mean's own tolerance is 1e-4.
    tolerance = 1e-7 if np.finfo(dtype).bits == 64 and name != "mean_logdet" else 2e-4
    for args in calls(name, dtype):
        args, keywords = (args[:-1], args[-1]) if isinstance(args[-1], dict) else (args, {})
        inputs = [a for a in (*args, *keywords.values()) if isinstance(a, np.ndarray)]
        copies = [a.copy() for a in inputs]
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            theirs = function(*args, **keywords)
        with warnings.catch_warnings(action="error"), spdiv.accelerate() as acceleration:
            ours = function(*args, **keywords)
        assert (acceleration.calls, acceleration.fallbacks) == ({name: 1}, {})
        assert_alike(ours, theirs, tolerance)
        assert not any(np.shares_memory(ours, a) for a in inputs)
        np.testing.assert_equal(inputs, copies)


@pytest.mark.parametrize("estimator", ["corr", "cov", "lwf", "oas", "scm"])
@pytest.mark.parametrize("kind", ["integers", "two units"])
def test_covariances_have_none_of_spdivs_own_rules(kind, estimator):
    x = {
        "integers": (5000 * signals()).astype(np.int16),
        "two units": signals() * np.array([1, 1, 1e-8, 1e-8])[:, None],
    }[kind]
    theirs = covariance.covariances(x, estimator)
    with spdiv.accelerate() as acceleration:
        ours = covariance.covariances(x, estimator)
    assert acceleration.calls == {"covariances": 1}
    assert ours.dtype == theirs.dtype
    np.testing.assert_allclose(ours, theirs, rtol=1e-4 if ours.itemsize == 4 else 1e-10)


@pytest.mark.parametrize(
    ("classes", "apart", "taken"), [(2, 1, 1), (3, 1, 1), (6, 1, 0), (2, 1e9, 0)]
)
def test_fgda_finds_the_same_filter(classes, apart, taken):
    y = np.arange(12) % classes
    X = spdiv.covariances(np.random.default_rng(0).normal(size=(12, 6, 40)))
    X[y == 1] *= apart
    theirs = FGDA().fit(X, y)
    with spdiv.accelerate() as acceleration:
        ours = FGDA().fit(X, y)
    assert acceleration.calls["FGDA._fit_lda"] == taken
    assert vars(ours).keys() == vars(theirs).keys()
    assert_alike(ours.classes_, theirs.classes_, 0)
    assert_alike(ours.transform(X), theirs.transform(X), 1e-7)


class Subclass(np.ndarray):
    pass


x, X = signals(), matrices()
FLAT = np.concatenate([x, np.full((12, 1, 40), 0.1)], axis=1)
SINGULAR = x[..., :3] @ x[..., :3].mT
REFERENCED = x.astype("f") - x.astype("f").mean(axis=1, keepdims=True)
NEARLY = SINGULAR + 1e-11 * np.eye(4)
HANDED_BACK = {
    "average reference": lambda: covariance.covariances(x - x.mean(axis=1, keepdims=True)),
    "average reference in float32": lambda: covariance.covariances(REFERENCED, "scm"),
    "few samples": lambda: covariance.covariances(x[..., :3], "corr"),
    "nearly singular root": lambda: base.invsqrtm(NEARLY),
    "nearly singular mean": lambda: mean.mean_riemann(NEARLY, maxiter=2),
    "nearly singular pairs": lambda: distance.pairwise_distance(X, NEARLY),
    "nearly singular geodesic": lambda: geodesic.geodesic_riemann(X, NEARLY),
    "nearly singular vectors": lambda: tangentspace.tangent_space(NEARLY, X[0]),
    "nearly singular kernel": lambda: kernel.kernel_riemann(NEARLY),
    "singular logm": lambda: base.logm(SINGULAR),
    "singular mean": lambda: mean.mean_riemann(SINGULAR),
    "singular distance": lambda: distance.distance_riemann(X, SINGULAR),
    "singular of weight 0": lambda: mean.mean_logeuclid(np.array([X[0], -X[1]]), [1, 0]),
    "indefinite": lambda: base.sqrtm(-X),
    "asymmetric": lambda: base.logm(np.tril(X)),
    "NaN": lambda: base.logm(X * np.nan),
    "NaN signal": lambda: covariance.covariances(x * np.nan, "oas"),
    "overflow": lambda: base.expm(1000 * X),
    "overflow of a power": lambda: base.powm(1e10 * X, 40),
    "overflow in float32": lambda: base.expm(100 * X.astype("f")),
    "not square": lambda: base.logm(x),
    "two sizes": lambda: distance.distance_riemann(X, X[:, :3, :3]),
    "no broadcast": lambda: distance.distance_logdet(X, X[:5]),
    "empty": lambda: mean.mean_riemann(X[:0]),
    "list": lambda: base.logm(X.tolist()),
    "integers": lambda: base.logm(np.diag([1, 2])),
    "float16": lambda: base.logm(X.astype("e")),
    "subclass": lambda: base.logm(X.view(Subclass)),
    "masked": lambda: covariance.covariances(np.ma.masked_less(x, -1), "scm"),
    "real with complex": lambda: distance.distance_riemann(X, matrices(complex)),
    "unknown keyword": lambda: base.logm(X, base=2),
    "missing argument": lambda: base.powm(X),
    "negative weight": lambda: mean.mean_riemann(X, sample_weight=np.arange(12) - 1),
    "too few weights": lambda: mean.mean_riemann(X, sample_weight=[1, 2]),
    "times of another shape": lambda: geodesic.geodesic_riemann(X, X, np.ones(1)),
    "vectors of another length": lambda: tangentspace.untangent_space(x[0, :, :16], X[0]),
    "flat channel": lambda: covariance.covariances(FLAT, "corr"),
    "one sample": lambda: covariance.covariances(x[..., :1], "oas"),
    "wrong blocks": lambda: covariance.block_covariances(x, [1, 1]),
}


@pytest.mark.parametrize("case", HANDED_BACK)
def test_other_input_gets_pyriemanns_own_bits_warnings_and_errors(case):
    theirs = outcome(HANDED_BACK[case])
    with spdiv.accelerate() as acceleration:
        ours = outcome(HANDED_BACK[case])
    assert (acceleration.calls.total(), acceleration.fallbacks.total()) == (0, 1)
    assert type(ours[0]) is type(theirs[0])
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("classifier", [MDM, FgMDM, KNearestNeighbor, TSClassifier])
@pytest.mark.parametrize(("dtype", "offset"), [("d", 0), ("f", 0), ("f", 100)])
def test_after_an_average_reference_the_outcome_is_pyriemanns(classifier, dtype, offset):
    model = make_pipeline(Covariances(), classifier())
    for seed in range(4):
        x = (signals(seed=seed) + offset * np.arange(4)[:, None]).astype(dtype)
        x -= x.mean(axis=1, keepdims=True)
        theirs = outcome(lambda x=x: model.fit(x, LABELS).predict_proba(x))
        with spdiv.accelerate():
            ours = outcome(lambda x=x: model.fit(x, LABELS).predict_proba(x))
        np.testing.assert_equal(ours, theirs)


class Farthest(KNearestNeighbor):
    def _predict_distances(self, X):
        return -super()._predict_distances(X)


OPTIONS = {
    "maxiter": lambda: mean.mean_riemann(X, maxiter=2),
    "tol": lambda: mean.mean_logdet(X, tol=0.1),
    "init": lambda: mean.mean_wasserstein(X, init=X[0]),
    "metric chol": lambda: distance.pairwise_distance(X, metric="chol"),
    "callable metric": lambda: (
        MDM({"mean": "euclid", "distance": distance.distance_logdet}).fit(X, LABELS).transform(X)
    ),
    "estimator tyl": lambda: covariance.covariances(x, "tyl"),
    "callable estimator": lambda: covariance.covariances(x, np.cov),
    "assume_centered": lambda: covariance.covariances(x, "oas", assume_centered=True),
    "weights": lambda: covariance.covariance_scm(x, weights=np.arange(40)),
    "complex": lambda: tangentspace.tangent_space(matrices(complex), matrices(complex)[0]),
    "3 axes": lambda: tangentspace.tangent_space(X, X[::-1]),
    "tied neighbours": lambda: KNearestNeighbor(1).fit(X[[0] * 12], LABELS).predict(X),
    "a subclass's distances": lambda: Farthest(3).fit(X, LABELS).predict(X),
}


@pytest.mark.parametrize("reason", OPTIONS)
def test_other_options_keep_their_meaning(reason):
    theirs = outcome(OPTIONS[reason])
    with spdiv.accelerate() as acceleration:
        ours = outcome(OPTIONS[reason])
    assert reason in {why for _, why in acceleration.fallbacks}
    assert_alike(ours[0], theirs[0], 1e-9)
    assert ours[1] == theirs[1]


def test_a_tensor_stays_a_tensor():
    import dask.array

    with spdiv.accelerate() as acceleration:
        result = covariance.covariances(dask.array.from_array(x[0]), "cov")
    assert isinstance(result, dask.array.Array)
    assert acceleration.fallbacks == {("covariances", "type Array"): 1}


def test_an_entry_that_the_program_put_in_a_table_is_used(monkeypatch):
    monkeypatch.setitem(covariance.cov_est_functions, "oas", np.corrcoef)
    with spdiv.accelerate():
        np.testing.assert_array_equal(covariance.covariances(x, "oas")[0], np.corrcoef(x[0]))


@pytest.mark.parametrize("metric", ["euclid", "logeuclid", "riemann"])
def test_every_kernel_is_reached(metric):
    theirs = kernel.kernel(X, metric=metric, Cref=X[0])
    with spdiv.accelerate() as acceleration:
        assert_alike(kernel.kernel(X, metric=metric, Cref=X[0]), theirs, 1e-12)
    assert acceleration.calls


@pytest.mark.parametrize("metric", ["logdet", "wasserstein"])
def test_means_in_volts_converge(metric):
    converged = mean.gmean(X, metric=metric, tol=1e-12, maxiter=500)
    assert abs(1e12 * mean.gmean(1e-12 * X, metric=metric) - converged).max() > 1e-6
    with spdiv.accelerate():
        assert_alike(1e12 * mean.gmean(1e-12 * X, metric=metric), converged, 1e-7)


def test_a_mean_of_scattered_matrices_converges():
    S = np.random.default_rng(0).normal(size=(20, 4, 4))
    scattered = spdiv.expm(1.5 * (S + S.mT))
    with pytest.warns(UserWarning, match="Convergence not reached"):
        mean.mean_logdet(scattered)
    converged = mean.mean_logdet(scattered, tol=1e-11, maxiter=5000)
    with warnings.catch_warnings(action="error"), spdiv.accelerate():
        assert_alike(mean.mean_logdet(scattered), converged, 1e-7)
