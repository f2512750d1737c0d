"""A stack of bands gives what its block-diagonal matrices give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import block_diag

import spdiv
from oracle import cov
from spdiv.learner import tuning
from spdiv.learning import base


def banded(n, blocks, d, complex_=False):
    """Class 1 is louder in the first block's first channel, and class 2 in the last's last."""
    rng, y = np.random.default_rng(0), np.arange(n) % 3
    x = rng.normal(size=(2, n, blocks, d, 40))
    x = x[0] + 1j * x[1] if complex_ else x[0]
    x[y == 1, 0, 0] *= 1.4
    x[y == 2, -1, -1] *= 1.4
    return cov(x * rng.uniform(0.1, 10, (blocks, d, 1))), y


@pytest.mark.parametrize("complex_", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        spdiv.SteinRidgeClassifier,
        lambda: spdiv.SteinRidgeClassifier(n_landmarks=30),
        spdiv.TangentClassifier,
        spdiv.AutoClassifier,
    ],
    ids=["ridge", "landmarks", "tangent", "auto"],
)
def test_scores_are_those_of_the_block_diagonal_matrices(make, complex_, monkeypatch):
    monkeypatch.setattr(tuning, "CHART_TOLERANCE", 1e-10)
    # With more rows than either form has features, their number does not enter the fit.
    X, y = banded(150, 3, 3, complex_)
    whole = np.array([block_diag(*blocks) for blocks in X])
    found, expected = (make().fit(C[:120], y[:120]).decision_function(C[120:]) for C in (X, whole))
    assert_allclose(found, expected, atol=1e-5)
    assert np.mean(found.argmax(axis=1) == y[120:]) > 0.7


def test_the_model_has_the_size_of_the_blocks():
    X, y = banded(90, 5, 4)
    model = spdiv.AutoClassifier().fit(X, y)
    assert model.tangent_.coef_.shape[1:] == (3, 5 * 10)
    assert [block.matrices.shape for block in model.ridge_.references_] == [(90, 4, 4)] * 5
    assert model.patterns_.shape == (5, 4, 4)
    assert model.tangent_.filter_weights_[..., 2].max(axis=1).argmax() == 4


KINDS = [
    "AutoClassifier",
    "TangentClassifier",
    "SteinRidgeClassifier",
    "AutoRegressor",
    "TangentSpace",
]
every_kind = pytest.mark.parametrize("kind", [getattr(spdiv, name) for name in KINDS])


def answer(model, X):
    methods = (getattr(model, name, None) for name in ("predict_proba", "predict", "transform"))
    return next(filter(None, methods))(X)


def referenced(X):
    centring = np.eye(X.shape[-1]) - 1 / X.shape[-1]
    return centring @ X @ centring


@every_kind
@pytest.mark.parametrize(("bands", "complex_"), [(1, False), (3, True)])
def test_the_fitted_shape_says_how_queries_are_read(kind, bands, complex_, tmp_path, monkeypatch):
    X, y = banded(30, bands, 3, complex_)
    model = kind().fit(X, y)
    expected = answer(model, X)
    assert len(expected) == 30
    assert_allclose(answer(model, X[4]), expected[4:5])
    assert answer(model, X[:0]).shape == (0, *expected.shape[1:])
    grid = answer(model, X.reshape(5, 6, bands, 3, 3))
    assert_array_equal(grid, expected.reshape(5, 6, *expected.shape[1:]))
    for wrong in (X[:, 0], X[0, 0], X[:, [0, 0]]):
        with pytest.raises(ValueError, match=rf"stack of bands.*\(\.\.\., {bands}, 3, 3\)"):
            answer(model, wrong)
    spdiv.save(model, tmp_path / "model.npz")
    assert_array_equal(answer(spdiv.load(tmp_path / "model.npz"), X), expected)
    monkeypatch.setattr(base.MatrixEstimator, "_rows_at_once", lambda *_: 7)
    assert_allclose(answer(model, X), expected)
    plain = answer(model.fit(X[:, 0], y), X)
    assert plain.shape[:2] == (30, bands)
    if bands == 1:
        assert_allclose(plain[:, 0], expected)


@every_kind
def test_an_average_reference_in_every_band(kind):
    X, y = banded(45, 3, 4)
    C = referenced(X)
    model = kind().fit(C, y)
    cut = C[..., model.channels_, :][..., model.channels_]
    assert model.rank_ == 3
    assert_allclose(answer(model, C), answer(kind().fit(cut, y), cut))
    C[7, 2] = X[7, 2]
    with pytest.raises(ValueError, match=r"trial 7, band 2\) does not share the null space"):
        answer(model, C)


@every_kind
def test_errors_name_the_trial_and_the_band(kind):
    X, y = banded(30, 3, 3)
    model = kind().fit(X, y)
    X[11, 1] = 1
    with pytest.raises(spdiv.NotPositiveDefiniteError, match=r"trial 11, band 1.*BandCov") as error:
        kind().fit(X, y, sample_weight=np.arange(30) % 2)
    assert error.value.index == (11, 1)
    for queries, trial in ((X, 11), (X[11], 0)):
        with pytest.raises(spdiv.NotPositiveDefiniteError, match=f"trial {trial}, band 1"):
            answer(model, queries)


@pytest.mark.parametrize("kind", [spdiv.AutoClassifier, spdiv.AutoRegressor])
def test_novelty_adds_over_the_bands_and_units_are_checked(kind):
    X, y = banded(60, 3, 3)
    whole = np.array([block_diag(*blocks) for blocks in X])
    model = kind().fit(X[:40], y[:40])
    assert_allclose(model.novelty(X), kind().fit(whole[:40], y[:40]).novelty(whole), atol=1e-9)
    with pytest.warns(UserWarning, match="novelty"):
        model.predict(X * np.array([1, 50, 1])[:, None, None])
    for queries in (X, X[0]):
        with pytest.raises(ValueError, match=r"other units.*e\+0[56]"):
            model.predict(queries * 1e12)


@pytest.mark.parametrize("complex_", [False, True])
@pytest.mark.parametrize("tsupdate", [False, True])
def test_the_tangent_space_joins_those_of_the_bands(tsupdate, complex_):
    X = referenced(banded(30, 3, 4, complex_)[0])
    model = spdiv.TangentSpace(tsupdate=tsupdate)
    vectors = model.fit_transform(X[:20])
    assert_allclose(model.inverse_transform(vectors), X[:20], atol=1e-9)
    assert len(model.get_feature_names_out()) == vectors.shape[1]
    cut = X[..., model.channels_, :][..., model.channels_].swapaxes(0, 1)
    each = [spdiv.TangentSpace(tsupdate=tsupdate).fit(C[:20]).transform(C[20:]) for C in cut]
    assert_allclose(model.transform(X[20:]), np.hstack(each), atol=1e-9)


@pytest.mark.parametrize("name", ["MDM", "RDC", "CSP", "Shrinkage", "Potato"])
def test_other_estimators_say_which_take_bands(name):
    with pytest.raises(ValueError, match=f"{name} is fitted on.*holds bands.*AutoClassifier"):
        getattr(spdiv, name)().fit(*banded(12, 2, 3))
