"""The models of raw trials find what tells the targets apart, say so, and are not too sure."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer

import spdiv
from raw_cases import evoked, flicker, leading, louder, noise, spoken
from spdiv.learner import tuning
from tasks import raw_task


@pytest.mark.parametrize(
    ("make", "kinds"),
    [
        (evoked, ("shape", "waveform")),
        (flicker, ("bands", "motifs")),
        (leading, "delays"),
        (spoken, "spectrogram"),
    ],
)
def test_each_kind_of_difference_is_found(make, kinds):
    X, y = make(n=160)
    model = spdiv.TrialClassifier().fit(X[:80], y[:80])
    assert model.score(X[80:], y[80:]) > 0.93
    assert sum(share for name, share in model.views_.items() if name.startswith(kinds)) > 0.6
    assert_allclose(sum(model.views_.values()), 1)
    assert spdiv.TrialClassifier("power").fit(X[:80], y[:80]).score(X[80:], y[80:]) < 0.7


@pytest.mark.parametrize("view", ["power", "bands 3", "delays 4", "shape 6", "waveform 128"])
def test_patterns_are_the_sources_mixing_column(view):
    X, y = (evoked if view.startswith(("shape", "wave")) else louder)(n=200)
    mixing = (np.eye(4) + 0.3 * noise(n=1, samples=4)[0][0]) * [[1], [10], [0.1], [1]]
    model = spdiv.TrialClassifier([view]).fit(mixing @ X, y)
    assert list(model.views_) == [view]
    found = model.patterns_[view].reshape(-1, 4, 4)[0, 0] / [1, 10, 0.1, 1]
    true = mixing[:, 1 if view.startswith(("shape", "wave")) else 3] / [1, 10, 0.1, 1]
    assert abs(found @ true) > 0.98 * np.linalg.norm(found) * np.linalg.norm(true)


@pytest.mark.parametrize("view", ["power", "bands 3", "delays 4", "shape 6", "waveform 128"])
@pytest.mark.parametrize("stronger", [0, 1])
def test_patterns_say_in_which_class_a_source_is_stronger(view, stronger):
    X, y = noise(n=200)
    if view.startswith(("shape", "wave")):
        X[y == stronger, 2] += np.cos(np.arange(100) / 12)
    else:
        X[y == stronger, 2] *= 2
    for model in (spdiv.TrialClassifier(view), spdiv.TrialRegressor(view)):
        first = model.fit(X, y).patterns_[view].reshape(-1, 4)[0]
        assert np.abs(first).argmax() == 2
        assert (first[2] > 0) == stronger


def test_contrasts_are_each_classs_log_power():
    X, y = noise(n=300, samples=1000, classes=3)
    X[:, 1] *= np.array([1, 1.3, 0.8])[y, None]
    expected = 2 * np.log([1, 1.3, 0.8])
    found = spdiv.TrialClassifier("power").fit(X, y).contrasts_["power"][0]
    assert_allclose(found, expected - expected.mean(), atol=0.02)


@pytest.mark.parametrize("d", [12, 13, 40, 100])
def test_early_against_late_power_is_learnt_at_any_number_of_channels(d):
    X, y = noise(n=160, d=d, samples=128)
    X[y == 1, 0, :64] *= 2
    X[y == 0, 0, 64:] *= 2
    assert spdiv.TrialClassifier().fit(X[:80], y[:80]).score(X[80:], y[80:]) > 0.93


@pytest.mark.parametrize("d", [12, 13, 40])
@pytest.mark.parametrize("lag", [2, 3])
def test_a_lead_is_learnt_at_any_number_of_channels(d, lag):
    X, y = noise(n=200, d=d, samples=128)
    X[:, 1] += 0.4 * np.where(y[:, None], np.roll(X[:, 0], lag, 1), np.roll(X[:, 0], -lag, 1))
    assert spdiv.TrialClassifier().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.93


def test_local_shapes_with_one_spectrum_are_told_apart():
    # A sawtooth and its mirror image, at any phase.
    X, y = noise(n=120, d=1, samples=300)
    phases = np.random.default_rng(1).uniform(0, 25, (120, 1, 1))
    X = 0.2 * X + (np.where(y, 1, -1)[:, None, None] * np.arange(300) + phases) % 25 / 12
    model = spdiv.TrialClassifier().fit(X[:60], y[:60])
    assert model.score(X[60:], y[60:]) > 0.95
    assert next(iter(model.views_)) == "motifs"


def test_the_strongest_pattern_is_in_a_band_of_the_flicker():
    model = spdiv.TrialClassifier("bands 24").fit(*flicker())
    band = np.abs(model.patterns_["bands 24"][:, 0]).max(axis=1).argmax()
    low, high = model.bands_["bands 24"][band : band + 2]
    assert low < 0.10 < high or low < 0.12 < high


@pytest.mark.parametrize("seed", range(3))
def test_noise_gives_unsure_answers(seed):
    X, y = noise(n=300, d=32, seed=seed)
    model = spdiv.TrialClassifier().fit(X[:200], y[:200])
    assert model.predict_proba(X[200:]).max(axis=1).mean() < 0.6


def test_groups_keep_windows_of_one_recording_from_vouching_for_each_other():
    def windows(seed):
        X, rng = noise(n=120, seed=seed)[0], np.random.default_rng(seed)
        return np.repeat(np.eye(4) + 0.3 * rng.normal(size=(20, 4, 4)), 6, axis=0) @ X

    groups = np.arange(120) // 6
    sureness = [
        spdiv.TrialClassifier().fit(windows(0), groups % 2, groups=g).predict_proba(windows(1))
        for g in (None, groups)
    ]
    assert sureness[1].max(axis=1).mean() < 0.65 < sureness[0].max(axis=1).mean()


def test_a_regressor_finds_a_view_for_each_target_in_its_own_unit():
    X, rng = noise(n=300)[0], np.random.default_rng(1)
    gain, height = rng.uniform(0, 1.5, (2, 300))
    X[:, 0] *= np.exp(gain)[:, None]
    X[:, 1] += 2 * np.outer(height - 0.75, np.sin(np.arange(100) / 8))
    y = np.column_stack([1e6 * gain + 1e9, 1e-6 * height, np.full(300, 7.0)])
    found = spdiv.TrialRegressor().fit(X[:200], y[:200]).predict(X[200:])
    assert (np.mean((found - y[200:]) ** 2, axis=0)[:2] < 0.15 * y.var(axis=0)[:2]).all()
    assert (found[:, 2] == 7).all()


def test_a_regressor_predicts_about_the_mean_from_noise():
    X, y = noise(n=300)[0], np.random.default_rng(1).normal(size=200)
    assert spdiv.TrialRegressor().fit(X[:200], y).predict(X[200:]).std() < 0.15


def test_classes_of_many_small_clusters_get_a_narrow_kernel():
    rng, cluster = np.random.default_rng(1), np.arange(900) % 150
    X = np.exp(rng.uniform(-2, 2, (150, 3, 1)))[cluster] * noise(n=900, d=3, samples=300)[0]
    model = spdiv.TrialClassifier("power").fit(X[:600], cluster[:600] % 2)
    assert model.score(X[600:], cluster[600:] % 2) > 0.9


def test_a_large_set_is_screened_on_a_sample_and_fitted_on_landmarks(monkeypatch):
    monkeypatch.setattr(tuning, "SCREENING_ROWS", 150)
    for name in ("MANY_LANDMARKS", "FEW_LANDMARKS"):
        monkeypatch.setattr(tuning, name, 160)
    X = noise(n=700, d=2, samples=60)[0]
    loud = np.random.default_rng(1).integers(2, size=(700, 2))
    X, y = X * (1 + loud[..., None]), loud[:, 0] ^ loud[:, 1]
    model = spdiv.TrialClassifier().fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.95
    assert max(len(term.landmarks) for term in model.terms_) == 160


@pytest.mark.parametrize(
    ("task", "scorer", "least"),
    [
        ("gestures", "accuracy", 0.946),
        ("vowels", "accuracy", 0.977),
        ("openbci", "accuracy", 0.793),
        ("effort", "r2", 0.84),
        ("leaves", "accuracy", 0.95),
        ("handwriting", "accuracy", 0.57),
        ("air", "r2", 0.86),
    ],
)
def test_real_tasks(data, task, scorer, least):
    model = spdiv.TrialRegressor() if scorer == "r2" else spdiv.TrialClassifier()
    scores = [get_scorer(scorer)(model.fit(X, y), Q, z) for X, y, Q, z, _ in raw_task(data, task)]
    assert np.mean(scores) > least
