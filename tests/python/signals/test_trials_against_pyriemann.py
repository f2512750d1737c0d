import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spdiv
from trial_cases import make_trials, with_signs_of

estimation = pytest.importorskip("pyriemann.estimation")
filters = pytest.importorskip("pyriemann.spatialfilters")


@pytest.fixture(scope="module", params=["made", "p300", "imagery", "ssvep"])
def recording(request):
    if request.param == "made":
        return make_trials(classes=3)
    file = np.load(request.getfixturevalue("data") / f"eeg/{request.param}_trials.npz")
    count = 400 if request.param == "p300" else 32
    return file["X"][:count].astype(float), file["y"][:count]


def assert_matrices(found, right, tolerance=1e-9):
    deviations = np.sqrt(np.einsum("nii->ni", right))
    assert_allclose(
        (found - right) / deviations[:, None] / deviations[..., None], 0, atol=tolerance
    )


def assert_rows(found, right):
    sizes = abs(right).max(axis=-1, keepdims=True)
    assert_allclose(with_signs_of(found, right) / sizes, right / sizes, atol=1e-7)


def signs_of(found, right, d):
    """What turns our prototypes, and the rows under them, to pyRiemann's signs."""
    signs = np.sign((found * right).sum(axis=1))
    signs = np.concatenate([signs, signs if d is None else np.ones(d)])
    return np.outer(signs, signs)


@pytest.mark.parametrize("estimator", ["scm", "cov", "corr", "oas", "lwf"])
@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("Covariances", ()),
        ("BlockCovariances", (4,)),
        ("TimeDelayCovariances", (2,)),
        ("TimeDelayCovariances", ([-3],)),
        ("ERPCovariances", (None,)),
    ],
)
def test_matrices(recording, name, first, estimator):
    x, y = recording
    ours, theirs = (getattr(m, name)(*first, estimator).fit(x, y) for m in (spdiv, estimation))
    assert_matrices(ours.transform(x[:3]), theirs.transform(x[:3]))


def test_tyler(recording):
    x = recording[0][:2]
    settled = estimation.Covariances("tyl", tol=1e-11, n_iter_max=2000).transform(x)
    assert_matrices(spdiv.Covariances("tyl").transform(x), settled, 1e-7)


@pytest.mark.parametrize("estimator", ["scm", "oas"])
def test_erp_components(recording, estimator):
    x, y = recording
    ours, theirs = (m.ERPCovariances([y[1]], estimator, 3).fit(x, y) for m in (spdiv, estimation))
    assert_rows(ours.P_, theirs.P_)
    signs = signs_of(ours.P_, theirs.P_, x.shape[1])
    assert_matrices(signs * ours.transform(x[:3]), theirs.transform(x[:3]))


@pytest.mark.parametrize("estimator", ["scm", "corr", "lwf"])
def test_xdawn(recording, estimator):
    x, y = recording
    ours, theirs = (m.Xdawn(3, None, estimator).fit(x, y) for m in (spdiv, filters))
    assert_array_equal(ours.classes_, theirs.classes_)
    for name in ("filters_", "patterns_", "evokeds_"):
        assert_rows(getattr(ours, name), getattr(theirs, name))
    assert_rows(ours.transform(x[:3]), theirs.transform(x[:3]))


@pytest.mark.parametrize("apply", [True, False])
@pytest.mark.parametrize("estimator", ["scm", "oas"])
def test_xdawn_covariances(recording, apply, estimator):
    x, y = recording
    ours, theirs = (
        m.XdawnCovariances(4, apply, None, estimator, estimator).fit(x, y)
        for m in (spdiv, estimation)
    )
    signs = signs_of(ours.P_, theirs.P_, None if apply else x.shape[1])
    assert_matrices(signs * ours.transform(x[:3]), theirs.transform(x[:3]), 1e-7)


@pytest.mark.parametrize("metric", ["euclid", "logeuclid"])
def test_csp(recording, metric):
    x, y = recording
    matrices = spdiv.covariances(x, "oas")
    ours, theirs = (m.CSP(5, metric).fit(matrices, y) for m in (spdiv, filters))
    assert_rows(ours.filters_, theirs.filters_)
    assert_rows(ours.patterns_, theirs.patterns_)
    assert_allclose(ours.transform(matrices), theirs.transform(matrices), atol=1e-7)
    ours.log = theirs.log = False
    assert_matrices(abs(ours.transform(matrices)), abs(theirs.transform(matrices)), 1e-7)
