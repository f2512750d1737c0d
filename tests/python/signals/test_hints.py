"""Each hint is followed, as it is printed, and must then work."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import spdiv
from trial_cases import STEPS, make_trials, referenced

X, Y = make_trials(20)
BANDS = np.stack([X, X[..., ::-1], np.roll(X, 5, axis=2)], axis=-1)
MAPS = np.random.default_rng(0).normal(size=(20, 24, 16, 8))
LAYOUTS = {
    "samples come first": (X.mT, X),
    "MOABB": (BANDS, np.hstack([BANDS[..., band] for band in range(3)])),
    "feature maps": (MAPS, MAPS.reshape(20, 24, 128)),
}


def followed(message, case, **names):
    """The value of the code that the message gives for that case."""
    code = re.search(rf"{case}.*?, pass (.*?)\.( If|$)", str(message))[1]
    return eval(code, {"np": np, "spdiv": spdiv, **names})


def refusal(call, *arguments):
    with pytest.raises(ValueError, match="X") as caught:
        call(*arguments)
    return str(caught.value)


@pytest.mark.parametrize("case", LAYOUTS)
def test_another_layout_of_signals(case):
    given, meant = LAYOUTS[case]
    for call in (lambda x: spdiv.covariances(x, "oas"), STEPS["oas"]().fit, STEPS["bank"]().fit):
        with pytest.warns(UserWarning, match="swapaxes") as caught:
            call(given)
        assert_array_equal(followed(caught[0].message, case, X=given, signals=given), meant)
    for model in (spdiv.MDM(), spdiv.Shrinkage()):
        matrices = followed(refusal(model.fit, given, Y), case, X=given)
        assert_array_equal(matrices, spdiv.covariances(meant))
        model.fit(matrices, Y)


def test_square_feature_maps():
    maps = MAPS[:, :, :8]
    matrices = followed(refusal(spdiv.MDM().fit, maps, Y), "feature maps", X=maps)
    assert spdiv.MDM().fit(matrices, Y).rank_ == 24


def test_one_channel_more_than_samples_is_pointed_out():
    with pytest.warns(UserWarning, match="swapaxes"):
        spdiv.covariances(X[..., :7], "oas")


def test_unequal_trials_whose_samples_come_first():
    trials = [trial.T[: 100 - i] for i, trial in enumerate(X)]
    mended = followed(refusal(spdiv.Covariances().fit, trials), "samples come first", X=trials)
    assert_allclose(spdiv.covariances(mended)[3], np.cov(X[3, :, :97]))


def test_where_shrinkage_goes():
    x = X.copy()
    x[3, 2] = 0
    message = refusal(make_pipeline(spdiv.Covariances(), spdiv.MDM()).fit, x, Y)
    assert "put spdiv.Shrinkage() after the step that makes them" in message
    model = make_pipeline(spdiv.Covariances(), spdiv.Shrinkage(), spdiv.MDM())
    assert model.fit(x, Y).score(x, Y) == 1
    assert "pass spdiv.Shrinkage().fit_transform(matrices)" in message
    assert spdiv.is_spd(spdiv.Shrinkage().fit_transform(spdiv.covariances(x))).all()


def test_real_trials_whose_weakest_direction_is_near_their_rounding(data):
    x, y = np.load(data / "trials/float32_eeg.npz")["X"], np.arange(24) % 2
    model = make_pipeline(spdiv.Covariances(), spdiv.MDM())
    assert re.search(r"float32.*astype\(float\)", refusal(model.fit, x, y))
    assert model.fit(x.astype(float), y)[-1].rank_ == 19


@pytest.mark.parametrize("failing", [1, 10, 11, 20])
@pytest.mark.parametrize("call", [spdiv.pairwise, spdiv.logm, spdiv.mean])
def test_the_mask_is_offered_only_where_it_leaves_most(call, failing):
    matrices = spdiv.covariances(np.concatenate([referenced(X[:failing]), X[failing:]]))
    assert ("is_spd" in refusal(call, matrices)) == (failing <= 10)
    if failing <= 10:
        assert np.isfinite(call(matrices[spdiv.is_spd(matrices)])).all()


SERIES = {
    "array": X[:, 4],
    "list": list(X[:, 4]),
    "unequal": [trial[4, i:] for i, trial in enumerate(X)],
    "short": X[:, 4, :15],
}


@pytest.mark.filterwarnings("error::UserWarning", "ignore:.*far from the training set")
@pytest.mark.parametrize("case", SERIES)
@pytest.mark.parametrize(
    "make",
    [
        spdiv.TrialClassifier,
        spdiv.TrialRegressor,
        lambda: make_pipeline(spdiv.TimeDelayCovariances(2), spdiv.MDM()),
        lambda: make_pipeline(STEPS["bank"](), spdiv.Covariances(), spdiv.MDM()),
    ],
)
def test_a_label_for_each_row_shows_trials_of_one_channel(make, case):
    series = SERIES[case]
    trials = [row[None] for row in series]
    model, right = make().fit(series, Y), make().fit(trials, Y).predict(trials)
    assert_array_equal(model.predict(series), right)
    assert_allclose(model.predict(series[:1]), right[:1])


@pytest.mark.parametrize("case", ["array", "list"])
def test_series_that_no_labels_explain(case):
    series = SERIES[case]
    with pytest.warns(UserWarning, match="single trial") as caught:
        spdiv.Covariances().fit_transform(series)
    for message in (caught[0].message, refusal(spdiv.TrialClassifier().fit, series, Y[1:])):
        assert_array_equal(followed(message, "one channel", X=series), X[:, 4:5])
    matrices = followed(refusal(spdiv.MDM().fit, series, Y), "one channel", X=series)
    assert_array_equal(matrices, spdiv.covariances(X[:, 4:5]))


def test_unequal_series_that_no_labels_explain():
    series = SERIES["unequal"]
    right = [row.var(ddof=1) for row in series]
    trials = followed(refusal(spdiv.Covariances().fit, series), "one channel", X=series)
    assert_allclose(spdiv.covariances(trials).ravel(), right)
    assert_allclose(followed(refusal(spdiv.MDM().fit, series, Y), "unequal", X=series).flat, right)


def test_a_list_of_tables():
    tables = [pytest.importorskip("pandas").DataFrame(trial.T) for trial in X]
    for call in (spdiv.Covariances().fit, spdiv.covariances):
        with pytest.warns(UserWarning, match="samples come first") as caught:
            call(tables)
        mended = followed(caught[0].message, "samples come first", X=tables, signals=tables)
        assert_array_equal(mended, X)
    for given in (tables, [table[i:] for i, table in enumerate(tables)]):
        matrices = followed(refusal(spdiv.MDM().fit, given, Y), "If the", X=given)
        assert_allclose(matrices, [table.cov() for table in given])


@pytest.mark.parametrize("call", [spdiv.pairwise, spdiv.logm, spdiv.TangentSpace().fit])
def test_correlations_with_a_zeroed_diagonal(call):
    # NumPy's are symmetric only to within rounding.
    for matrices in (spdiv.covariances(X, "corr"), np.array([np.corrcoef(trial) for trial in X])):
        hollow = matrices * (1 - np.eye(8))
        assert "its diagonal is all zeros" in refusal(call, hollow)
        call(hollow + np.eye(8))
