"""A fit or a prediction validates each matrix of its input once."""

import pickle
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spdiv
from estimator_cases import MODELS, output, signals
from oracle import cov, stein
from spdiv import baselines
from spdiv._core import native
from spdiv._core.packed import Packed
from spdiv._core.references import References
from spdiv.learning import base

ESTIMATORS = MODELS | {
    "mdm": lambda: spdiv.MDM(calibrate=True),
    "fgmdm": lambda: spdiv.FgMDM(calibrate=True),
    "tsupdate": lambda: spdiv.FgMDM(tsupdate=True),
    "potato": spdiv.Potato,
    "csp": spdiv.CSP,
    "tangent space": spdiv.TangentSpace,
    "updated space": lambda: spdiv.TangentSpace(tsupdate=True),
    "whitening": spdiv.Whitening,
    **{name: getattr(baselines, name) for name in baselines.__all__},
}
every_estimator = pytest.mark.parametrize("make", ESTIMATORS.values(), ids=ESTIMATORS)


@pytest.fixture
def passes(monkeypatch):
    """Counts how often each matrix reaches the core unpacked, where it is always validated."""
    seen = Counter()

    def watched(function):
        def call(*values, **keywords):
            for value in values:
                if isinstance(value, np.ndarray) and value.ndim == 3:
                    seen.update(matrix.tobytes() for matrix in value)
            return function(*values, **keywords)

        return call

    for name in dir(native):
        if callable(function := getattr(native, name)):
            monkeypatch.setattr(native, name, watched(function))

    def of(call, X, *more):
        seen.clear()
        call(X, *more)
        return np.array([seen[matrix.tobytes()] for matrix in X])

    return of


def data(complex_=False, n=150):
    x, y = signals(n)
    X = cov(x + 1j * signals(n, seed=1)[0] if complex_ else x)
    return X, np.minimum(y, 1)


@every_estimator
@pytest.mark.parametrize("complex_", [False, True])
def test_each_matrix_is_validated_once(make, complex_, passes):
    (X, y), model = data(complex_), make()
    labels = None if isinstance(model, spdiv.Potato) else y[:120]
    assert_array_equal(passes(model.fit, X[:120], labels), 1)
    for name in ("predict", "predict_proba", "decision_function", "novelty", "transform"):
        if hasattr(model, name):
            assert_array_equal(passes(getattr(model, name), X[120:]), 1)


@pytest.mark.parametrize("make", [spdiv.CSP, spdiv.Whitening])
@pytest.mark.parametrize("complex_", [False, True])
def test_fit_transform_filters_the_matrices_that_it_has_validated(make, complex_, passes):
    X, y = data(complex_)
    assert_array_equal(passes(make().fit_transform, X, y), 1)
    reference = np.eye(6) - 1 / 6
    for own in X, reference @ X @ reference:
        assert_allclose(make().fit_transform(own, y), make().fit(own, y).transform(own), atol=1e-12)


@pytest.mark.parametrize("kind", [spdiv.CSP, spdiv.Whitening])
def test_fit_transform_follows_a_subclass(kind):
    class Doubled(kind):
        def transform(self, X):
            return 2 * super().transform(X)

    assert_allclose(Doubled().fit_transform(*data()), 2 * kind().fit_transform(*data()), atol=1e-12)


def test_whitening_gives_back_the_matrices_of_weight_zero_too():
    X, weights = data()[0], np.arange(150) % 3
    expected = spdiv.Whitening().fit(X, sample_weight=weights).transform(X)
    assert_allclose(spdiv.Whitening().fit_transform(X, None, weights), expected, atol=1e-12)


@every_estimator
def test_a_large_call_gives_the_answers_and_errors_of_a_small_one(make, monkeypatch):
    X, y = data(n=90)
    model = make().fit(X[:45], y[:45])
    expected = output(model, X)
    monkeypatch.setattr(base, "_VALUES_AT_ONCE", 1)
    monkeypatch.setattr(base, "_LEAST_ROWS", 16)
    assert_allclose(output(model, X), expected, atol=1e-9)
    X[[37, 80], 2, 2] = -1
    with pytest.raises(spdiv.NotPositiveDefiniteError) as caught:
        output(model, X.reshape(9, 10, 6, 6))
    assert (caught.value.index, caught.value.channels, caught.value.count) == ((3, 7), (2,), 2)


@every_estimator
def test_a_model_keeps_no_view_of_its_input(make):
    X, y = data(n=45)
    queries, model = X.copy(), make().fit(X, y)
    expected = output(model, queries)
    X[:] = np.nan
    assert_array_equal(output(pickle.loads(pickle.dumps(model)), queries), expected)


@pytest.mark.parametrize("complex_offset", [False, True])
@pytest.mark.parametrize("complex_", [False, True])
def test_subsets_and_offsets_compose(complex_, complex_offset):
    X, offset = data(complex_, 20)[0], data(complex_offset, 3)[0][2]
    found = Packed(X)[3:].shifted(offset)[[9, 0, 9]].shifted(offset)
    expected = X[[12, 3, 12]] + 2 * offset
    assert_allclose(found.to_array(), expected, atol=1e-14)
    assert_allclose(References(X).pairwise(found), stein(expected, X), rtol=1e-9)
