"""What the models of raw trials take, what they refuse, and what leaves their answers alone."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import spdiv
from raw_cases import evoked, flicker, louder, noise, spoken
from sklearn_adapter import check_all, to_trials
from spdiv.signals.views import VIEWS

pytestmark = pytest.mark.filterwarnings("ignore:X has shape", "ignore:.* of X is far")
X, y = louder()


def changed(where, value):
    def change(X):
        X = X.copy()
        X[where] = value
        return X

    return change


ORDINARY = {
    "offsets": lambda X: X + 1e6 * noise(samples=1)[0],
    "always flat": changed(np.s_[:, 0], 3.3),
    "often flat": changed(np.s_[np.arange(90) % 3 > 0, 0], 0),
    "flat in queries": changed(np.s_[60:, :2], 0),
    "flat in training": changed(np.s_[:60, 0], 0),
    "zero trials": changed(np.s_[::31], 0),
    "artefacts": lambda X: X * np.where(np.arange(90) % 31 == 0, 1e150, 1)[:, None, None],
    "spikes": changed(np.s_[::31, 1, 7], 1e12),
    "average reference": lambda X: (X - X.mean(axis=1, keepdims=True)).astype(np.float32),
    "bridged": lambda X: X[:, [0, 0, 3, 3]],
    "few samples": lambda X: np.tile(X[..., :40], (1, 11, 1)),
    "extreme units": lambda X: X * np.array([[1e-200], [1e200], [1], [1e-13]]),
    "one channel": lambda X: X[:, 3:],
    "integers": lambda X: (X * 3000).astype(np.int16),
    "ragged": lambda X: [x[:, : 60 + i % 5 * 10] for i, x in enumerate(X)],
}


@pytest.mark.parametrize("name", ORDINARY)
def test_singular_data_is_ordinary(name):
    trials = ORDINARY[name](X)
    model = spdiv.TrialClassifier().fit(trials[:60], y[:60])
    assert model.score(trials[60:], y[60:]) > (0.6 if name == "flat in queries" else 0.85)
    assert np.isfinite(model.predict_proba(np.zeros_like(trials[0]))).all()
    assert all(np.isfinite(patterns).all() for patterns in model.patterns_.values())


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 2), (7, 2, 3), (5, 3, 70)])
@pytest.mark.parametrize("factor", [0, 1])
def test_every_view_takes_tiny_sets(shape, factor):
    trials, labels = noise(*shape, classes=3)
    model = spdiv.TrialClassifier(list(VIEWS)).fit(trials * factor, labels)
    assert_allclose(model.predict_proba(trials).sum(axis=1), 1)
    assert np.isfinite(spdiv.TrialRegressor().fit(trials * factor, labels).predict(trials)).all()


def test_constant_trials_are_told_apart_by_their_level():
    levels = np.repeat(X[..., :1] + 6 * y[:, None, None], 10, axis=2)
    assert spdiv.TrialClassifier().fit(levels[:60], y[:60]).score(levels[60:], y[60:]) == 1


@pytest.mark.parametrize("make", [louder, evoked, flicker, noise])
def test_units_offsets_and_other_rows_change_nothing(make):
    trials, labels = make()
    other = (trials + np.c_[[5, 0, -300, 1]]) * np.c_[[1e-13, 3e-5, 1, 7e8]]
    model = spdiv.TrialClassifier().fit(trials[:60], labels[:60])
    expected = model.predict_proba(trials[60:])
    assert_allclose(np.vstack([model.predict_proba(x) for x in trials[60:]]), expected, atol=1e-10)
    found = spdiv.TrialClassifier().fit(other[:60], labels[:60]).predict_proba(other[60:])
    assert_allclose(found, expected, atol=1e-6)


def test_a_call_in_other_units_is_refused_and_a_strange_trial_is_novel():
    model = spdiv.TrialClassifier().fit(X[:60], y[:60])
    for factor in (1e-6, 1e3):
        with pytest.raises(ValueError, match="other units"):
            model.predict(X[60:] * factor)
    assert model.novelty(X[60:]).max() < 1 < model.novelty(X[60:] * 5).min()


def test_other_lengths_are_taken_unless_timing_matters():
    model = spdiv.TrialClassifier().fit(*flicker())
    for samples in (250, 900):
        assert model.score(*flicker(samples=samples, seed=5)) > 0.9
    with pytest.raises(ValueError, match=r"trial 1 of X has 80 samples.* timing"):
        spdiv.TrialClassifier().fit(*evoked()).predict([X[0], X[1, :, :80]])


def test_epochs_must_match_those_of_the_fit():
    def epochs(names="abcd", rate=100, tmin=0):
        mne = pytest.importorskip("mne")
        info = mne.create_info(list(names), rate, "eeg")
        return mne.EpochsArray(evoked()[0], info, tmin=tmin, verbose=False)

    model = spdiv.TrialClassifier().fit(epochs(), y)
    assert_array_equal(model.predict_proba(epochs()), model.predict_proba(evoked()[0]))
    faults = {"same order": epochs("bacd"), "200 Hz": epochs(rate=200), "tmin": epochs(tmin=-0.2)}
    for words, other in faults.items():
        with pytest.raises(ValueError, match=words):
            model.predict(other)


def test_errors_name_the_trial():
    trials, labels = spoken(n=30)
    model = spdiv.TrialClassifier().fit(trials, labels)
    trials[17][0, 5] = np.nan
    for call in (model.predict, model.novelty, lambda X: model.fit(X, labels, np.arange(30))):
        with pytest.raises(ValueError, match=r"signal 17 has a NaN .* channel 0, at sample 5"):
            call(trials)
    with pytest.raises(ValueError, match="trials of 1 channels"):
        model.predict(X)
    with pytest.raises(ValueError, match="Complex"):
        model.fit(X * 1j, y)
    assert model.predict([]).shape == (0,)
    assert model.predict_proba(X[:6, :1].reshape(2, 3, 1, 100)).shape == (2, 3, 2)


def test_weights_are_repeats_and_zero_is_absence():
    counts = np.arange(90) % 5 % 3
    weighted = spdiv.TrialClassifier().fit(changed(0, np.nan)(X), y, counts)
    repeated = spdiv.TrialClassifier().fit(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-6)


def test_class_weight_moves_the_odds():
    trials, labels = noise(classes=5)
    for class_weight, share in ((None, 0.2), ("balanced", 0.5)):
        model = spdiv.TrialClassifier(class_weight=class_weight).fit(trials, labels == 0)
        assert abs(model.predict_proba(noise(seed=1)[0])[:, 1].mean() - share) < 0.06


def test_threads_change_no_bit():
    trials, labels = louder(n=300, d=8, samples=900)
    first, second = (spdiv.TrialClassifier(n_threads=k).fit(trials, labels) for k in (1, 3))
    assert_array_equal(first.predict_proba(trials), second.predict_proba(trials))


@pytest.mark.parametrize("kind", [spdiv.TrialClassifier, spdiv.TrialRegressor])
@pytest.mark.parametrize("views", [None, ["bands", "waveform", "spectrogram"]])
def test_copies_give_the_same_bits(kind, views, tmp_path):
    model = kind(views).fit(X, y)
    spdiv.save(model, tmp_path / "model")
    for other in (spdiv.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(other._scores(X), model._scores(X))
        assert other.views_ == model.views_
    faults = [("view", "bands 5"), ("view", "bands 64"), ("centre", np.zeros(2))]
    for name, value in [*faults, ("intercept", model.intercept_ * np.nan)]:
        broken = copy.copy(model)
        broken.terms_ = [replace(model.terms_[0], **{name: value}), *model.terms_[1:]]
        with pytest.raises(
            ValueError, match=r"views do not fit|Term\.\w+ (has the wrong|is not finite)"
        ):
            spdiv.save(broken, tmp_path / "broken")


@pytest.mark.parametrize("kind", [spdiv.TrialClassifier, spdiv.TrialRegressor])
def test_scikit_learn_checks(kind):
    reason = "the rows are shuffled, and folds are dealt in their order"
    check_all(kind("power"), {"check_sample_weight_equivalence_on_dense_data": reason}, to_trials)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_another_reference_is_refused_but_an_artefact_is_not(dtype):
    x = np.random.default_rng(0).normal(size=(40, 6, 60)).astype(dtype)
    referenced = x - x.mean(axis=1, keepdims=True)
    model = spdiv.TrialClassifier(views="power").fit(referenced, np.arange(40) % 2)
    referenced[0, 2], referenced[1], referenced[2] = 0, 0, x[2]
    assert model.predict(referenced).shape == (40,)
    with pytest.raises(ValueError, match="trial 1 of X does not share the null space"):
        model.predict([referenced[3], x[3, :, :50], x[4]])
