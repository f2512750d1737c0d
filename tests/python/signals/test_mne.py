import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import spdiv
from trial_cases import STEPS, VOLTS_AND_TESLA, make_trials

mne = pytest.importorskip("mne")
mne.set_log_level("ERROR")

X, Y = make_trials()
X = VOLTS_AND_TESLA * X
NAMES = [f"c{i}" for i in range(8)]


@pytest.fixture
def raw():
    """The trials end to end, then a bad channel, an eye channel and a stimulus channel."""
    extra = np.random.default_rng(0).normal(size=(3, 6000))
    extra[2] = np.repeat(Y + 1, 100) * (np.arange(6000) % 100 == 5)
    kinds = ["eeg"] * 4 + ["mag"] * 4 + ["eeg", "eog", "stim"]
    info = mne.create_info([*NAMES, "loose", "eye", "trigger"], 100, kinds)
    info["bads"] = ["loose"]
    return mne.io.RawArray(np.vstack([np.hstack(X), extra]), info)


def epochs_of(raw, preload):
    return mne.Epochs(raw, mne.find_events(raw), None, -0.05, 0.94, None, preload=preload)


@pytest.mark.parametrize("preload", [True, False])
@pytest.mark.parametrize("name", STEPS)
def test_epochs_are_their_good_data_channels(raw, name, preload):
    found = STEPS[name]().fit_transform(epochs_of(raw, preload), Y)
    assert_array_equal(found, STEPS[name]().fit_transform(X, Y))


def test_raw_and_evoked(raw):
    assert_allclose(spdiv.covariances(raw), np.cov(np.hstack(X)), rtol=1e-9)
    evoked = epochs_of(raw, False).average()
    assert_allclose(spdiv.covariances([evoked, evoked])[1], np.cov(X.mean(axis=0)), rtol=1e-9)
    untyped = mne.EpochsArray(X, mne.create_info(8, 100))
    assert_array_equal(spdiv.covariances(untyped), spdiv.covariances(X))


@pytest.mark.parametrize("preload", [True, False])
def test_cross_validation(raw, preload):
    # MNE knows how many lazy epochs there are only once it has looked for bad ones.
    epochs = epochs_of(raw, preload).drop_bad()
    model = make_pipeline(spdiv.XdawnCovariances(2), spdiv.MDM())
    scores = cross_val_score(model, epochs, Y, cv=2, scoring="neg_log_loss", error_score="raise")
    assert_array_equal(scores, cross_val_score(model, X, Y, cv=2, scoring="neg_log_loss"))


def test_a_saved_model_refuses_other_channels(raw, tmp_path):
    epochs = epochs_of(raw, True)
    spdiv.save(make_pipeline(spdiv.Covariances(), spdiv.MDM()).fit(epochs, Y), tmp_path / "m.npz")
    model = spdiv.load(tmp_path / "m.npz")
    assert model.score(epochs, Y) == model.score(X, Y) == 1
    epochs.info["bads"] = ["c0"]
    with pytest.raises(ValueError, match="same channels, in the same order"):
        model.predict(epochs)


def test_refusals(raw):
    epochs = epochs_of(raw, True)
    with pytest.raises(ValueError, match="sampled at 100 Hz"):
        spdiv.FilterBank([(8, 30)], 250).fit(epochs)
    with pytest.raises(ValueError, match="same channels"):
        spdiv.covariances([epochs, epochs.copy().reorder_channels(raw.ch_names[::-1])])
    for other in (epochs.compute_psd(), mne.make_ad_hoc_cov(raw.info)):
        with pytest.raises(TypeError, match="pass Epochs, Raw or Evoked"):
            spdiv.covariances(other)
