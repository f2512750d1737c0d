import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import spdiv
from oracle import adjoint
from sklearn_adapter import check_all
from trial_cases import VOLTS_AND_TESLA, cleaned, make_trials, referenced


@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize("imaginary", [0, 1j])
def test_it_unmixes_sources_whose_powers_differ(classes, imaginary):
    rng = np.random.default_rng(classes)
    mixing = rng.normal(size=(6, 6)) + imaginary * rng.normal(size=(6, 6))
    X = (mixing * rng.uniform(0.2, 5, size=(classes, 1, 6))) @ adjoint(mixing)
    model = spdiv.CSP(9, log=False).fit(X, np.arange(classes))
    gains = np.sort(abs(model.filters_ @ mixing), axis=1)
    assert_allclose(gains[:, -2] / gains[:, -1], 0, atol=1e-4)
    assert_allclose(model.filters_ @ model.patterns_.T, np.eye(6), atol=1e-10)
    assert_allclose(model.transform(X), model.filters_ @ X @ adjoint(model.filters_), atol=1e-10)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("metric", ["euclid", "riemann"])
def test_units_change_nothing(classes, metric):
    x, y = make_trials(classes=classes)
    plain, mixed = spdiv.covariances(x), spdiv.covariances(VOLTS_AND_TESLA * x)
    right, found = spdiv.CSP(3, metric).fit(plain, y), spdiv.CSP(3, metric).fit(mixed, y)
    assert_allclose(found.transform(mixed), right.transform(plain), atol=1e-8)
    assert_allclose(abs(found.patterns_ / VOLTS_AND_TESLA.T), abs(right.patterns_), atol=1e-7)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("change", "rank"), [(referenced, 7), (cleaned, 6)])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_null_space_costs_a_channel_and_must_be_shared(classes, change, rank, dtype):
    x, y = make_trials(classes=classes)
    X = spdiv.covariances(change(x.astype(dtype)))
    model = spdiv.CSP(8).fit(X, y)
    cut = X[:, model.channels_][:, :, model.channels_]
    assert model.filters_.shape == (rank, 8)
    assert_allclose(model.transform(X), spdiv.CSP(8).fit_transform(cut, y), atol=1e-9)
    assert_allclose(change(model.patterns_[..., None])[..., 0], model.patterns_, atol=1e-5)
    with pytest.raises(ValueError, match="does not share the null space"):
        model.transform(spdiv.covariances(x))


@pytest.mark.parametrize("log", [True, False])
def test_scikit_learns_checks(log):
    check_all(spdiv.CSP(2, log=log))


def test_tables_and_files(tmp_path):
    x, y = make_trials()
    powers = make_pipeline(spdiv.Covariances(), spdiv.CSP(2)).set_output(transform="pandas")
    assert list(powers.fit_transform(x, y).columns) == ["csp0", "csp1"]
    model = make_pipeline(spdiv.Covariances(), spdiv.CSP(2, log=False), spdiv.TangentSpace())
    table = model.set_output(transform="pandas").fit_transform(x, y)
    spdiv.save(model, tmp_path / "csp.npz")
    with sklearn.config_context(transform_output="pandas"):
        assert_array_equal(spdiv.load(tmp_path / "csp.npz").transform(x), table)


def test_refusals():
    x, y = make_trials()
    X = spdiv.covariances(x)
    with pytest.raises(ValueError, match="one class"):
        spdiv.CSP().fit(X, 0 * y)
    with pytest.raises(TypeError, match="nfilter, metric, log"):
        spdiv.CSP(ajd_method="uwedge")
    with pytest.raises(ValueError, match="the metrics are"):
        spdiv.CSP(metric="ale").fit(X, y)
    with pytest.raises(spdiv.NotPositiveDefiniteError, match="matrix 0"):
        spdiv.CSP().fit(X, y).transform(X - 3 * np.eye(8)[::-1])
