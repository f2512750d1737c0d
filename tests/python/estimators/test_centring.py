"""The transformers that start from a mean, and `recenter`: with bands, and with one matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import spdiv
from trial_cases import make_trials, referenced

TRIALS = make_trials(30)[0]
BANDS = spdiv.BandCovariances([(2, 8), (8, 20), (20, 45)], 100)
STACKS = {
    "plain": BANDS.transform(TRIALS),
    "referenced": BANDS.transform(referenced(TRIALS)),
    "complex": BANDS.transform(TRIALS + 1j * TRIALS[::-1]),
    "one band": BANDS.transform(TRIALS)[:, :1],
}
S = STACKS["plain"]


@pytest.mark.parametrize("case", STACKS)
def test_a_new_subject_is_recentred_as_the_known_ones(case):
    X = STACKS[case]
    known = spdiv.recenter(X, np.arange(30) // 10)
    assert_allclose(spdiv.recenter(X[:10], np.zeros(10)), known[:10], atol=1e-9)
    assert_allclose(spdiv.Whitening("riemann").fit_transform(X[:10]), known[:10], atol=1e-8)


@pytest.mark.parametrize("X", [S, S.reshape(2, 15, 3, 8, 8)])
def test_recenter_does_not_guess_whether_an_axis_holds_bands(X):
    with pytest.raises(ValueError, match=r"bands.*\(X\)\[:-3\].*\(X\)\[:-2\]"):
        spdiv.recenter(X)
    each = np.stack([spdiv.recenter(S[:, band]) for band in range(3)], axis=1)
    assert_allclose(spdiv.recenter(X, np.zeros(np.shape(X)[:-3])), each.reshape(X.shape))
    pooled = spdiv.recenter(S.reshape(-1, 8, 8))
    assert_allclose(spdiv.recenter(X, np.zeros(np.shape(X)[:-2])), pooled.reshape(X.shape))


@pytest.mark.parametrize("dim_red", [None, {"n_components": 3}])
@pytest.mark.parametrize("metric", ["riemann", "stein"])
@pytest.mark.parametrize("case", STACKS)
def test_whitening_takes_each_band_by_itself(case, metric, dim_red, tmp_path):
    def fitted(X):
        model = spdiv.Whitening(metric, dim_red).partial_fit(X[:10], sample_weight=np.arange(10))
        model.partial_fit(X[10:20], sample_weight=np.arange(10) % 3)
        return model.partial_fit(X[20], alpha=0.1).partial_fit(X[21:22])

    X = STACKS[case]
    spdiv.save(fitted(X), tmp_path / "m.npz")
    model = spdiv.load(tmp_path / "m.npz")
    found = model.transform(X)
    assert (model.n_bands_, model.n_matrices_seen_) == (X.shape[1], 9 + 6 + 2)
    assert_allclose(model.transform(X.reshape(2, 15, *X.shape[1:]))[1], found[15:], atol=1e-12)
    assert model.transform(X[:0]).shape == (0, *found.shape[1:])
    # An eigenvector has no sign of its own.
    same = abs if dim_red else np.asarray
    for band in range(X.shape[1]):
        alone = fitted(X[:, band])
        right = alone.transform(X[:, band])
        assert_allclose(same(found[:, band]), same(right), atol=1e-8)
        restored = model.inverse_transform(found)[:, band]
        assert_allclose(restored, alone.inverse_transform(right), atol=1e-8)
        for name in ("filters_", "inv_filters_", "mean_"):
            assert_allclose(same(getattr(model, name)[band]), same(getattr(alone, name)), atol=1e-8)


@pytest.mark.parametrize(("dim_red", "kept"), [({"expl_var": 0.9}, 3), ({"max_cond": 10}, 1)])
def test_the_reduction_holds_in_every_band(dim_red, kept):
    X = [[np.diag([100, 2, 1]), np.diag([3, 2, 1])]]
    assert spdiv.Whitening(dim_red=dim_red).fit(X).n_components_ == kept


def test_whitening_keeps_to_the_bands_of_its_fit():
    model, plain = spdiv.Whitening().fit(S), spdiv.Whitening().fit(S[:, 0])
    for call in (model.partial_fit, model.transform, model.inverse_transform):
        for other in (S[:, :2], S[:, 0]):
            with pytest.raises(ValueError, match="bands"):
                call(other)
    with pytest.raises(ValueError, match="bands"):
        plain.partial_fit(S)
    assert (model.n_bands_, plain.n_bands_) == (3, None)
    X = S.copy()
    X[11, 1] = 1
    for call in (model.transform, lambda X: model.partial_fit(X, sample_weight=np.arange(30) % 2)):
        with pytest.raises(spdiv.NotPositiveDefiniteError, match="trial 11, band 1"):
            call(X)


@pytest.mark.parametrize("kind", [spdiv.TangentSpace, spdiv.Whitening])
@pytest.mark.parametrize("X", [S[0, 0], S[:1, 0], S[:1]])
def test_one_matrix_at_its_own_mean_is_pointed_out(kind, X):
    with pytest.warns(UserWarning, match="only one matrix"):
        kind().fit_transform(X)


@pytest.mark.parametrize("between", [[], [spdiv.Whitening()]])
def test_the_names_of_the_tangent_vectors_of_bands(between):
    model = make_pipeline(BANDS, *between, spdiv.TangentSpace()).fit(TRIALS)
    assert model.get_feature_names_out().tolist() == [f"tangentspace{i}" for i in range(3 * 36)]
