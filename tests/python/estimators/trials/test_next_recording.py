"""Later trials that are unlike the training trials get the right labels, or are flagged."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline

import spdiv
from raw_cases import evoked, louder, noise
from tasks import raw_task

pytestmark = pytest.mark.filterwarnings("error")


def epochs(X, tmin=0):
    mne = pytest.importorskip("mne")
    return mne.EpochsArray(X, mne.create_info(X.shape[1], 100, "eeg"), tmin=tmin, verbose=False)


@pytest.mark.parametrize(("views", "seeds"), [("power", range(200)), (None, range(40, 50))])
def test_noise_gives_log_odds_near_zero(views, seeds):
    for seed in seeds:
        X, y = noise(n=200, d=6, samples=200, seed=seed)
        model = spdiv.TrialClassifier(views).fit(X[:100], y[:100])
        assert np.abs(model.decision_function(X)).max() < 2, seed


@pytest.mark.parametrize("make", [louder, evoked])
def test_offsets_change_nothing_where_the_mean_is_no_cue(make):
    X, y = make(n=200)
    model = spdiv.TrialClassifier().fit(X[:100], y[:100])
    moved = X[100:] + 3 * noise(n=100, samples=1)[0]
    assert_allclose(model.decision_function(moved), model.decision_function(X[100:]), atol=1e-8)


@pytest.mark.parametrize("d", [2, 40])
def test_offsets_are_flagged_where_the_mean_is_the_cue(d):
    X, y = noise(n=200, d=d)
    X[y == 1, 0] += 0.5
    model = spdiv.TrialClassifier().fit(X[:100], y[:100])
    assert model.score(X[100:], y[100:]) > 0.93
    X[:, 1] += 1
    assert (model.novelty(X[100:]) > 1).all()
    with pytest.warns(UserWarning, match="100 of 100.*other offsets"):
        model.predict(X[100:])


def test_real_flashes_are_found_under_offsets(data):
    X, y, queries, truth, _ = raw_task(data, "p300")[0]
    model = spdiv.TrialClassifier().fit(X, y)
    labels = model.predict(queries + X.std(axis=(0, 2))[:, None])
    assert_array_equal(labels, model.predict(queries))
    assert recall_score(truth, labels) > 0.7


@pytest.mark.parametrize("seed", range(10))
def test_a_difference_in_power_is_found_at_any_length_and_time(seed):
    X, y = louder(seed=seed)
    model = spdiv.TrialClassifier().fit(epochs(X), y)
    for samples in (70, 101, 250):
        queries, truth = louder(samples=samples, seed=99)
        assert model.score(epochs(queries, tmin=-0.5), truth) > 0.95


def test_one_evoked_class_of_five_makes_the_timing_matter():
    X, y = noise(n=200, d=5, classes=5)
    X[np.flatnonzero(y > 1), y[y > 1]] *= 1.3
    X[y == 1, 0] += 2 * np.sin(np.arange(100) / 4) * np.hanning(100)
    X[y != 1, 0] += 2 * np.cos(np.arange(100) / 4) * np.hanning(100)
    model = spdiv.TrialClassifier().fit(epochs(X), y)
    with pytest.raises(ValueError, match="tmin"):
        model.predict(epochs(X, tmin=-0.2))
    # Some fits refuse another length, and the others warn.
    with pytest.raises((ValueError, UserWarning), match="timing"):
        model.predict(X[..., :80])


def test_a_length_well_outside_the_training_range_is_flagged():
    X, y = evoked()
    model = spdiv.TrialClassifier().fit([X[0, :, :-1], *X[1:]], y)
    with pytest.warns(UserWarning, match="150 samples.*timing|Most of X") as warned:
        model.predict(np.pad(X, [(0, 0), (0, 0), (0, 50)], "wrap"))
    assert "timing" in str(warned[0].message)
    for fitted in (model, spdiv.TrialClassifier().fit(X, y)):
        assert fitted.score(np.pad(X, [(0, 0), (0, 0), (0, 1)], "edge"), y) > 0.95


MODELS = [spdiv.TrialClassifier(), make_pipeline(spdiv.Covariances("lwf"), spdiv.AutoClassifier())]


@pytest.mark.parametrize("model", MODELS, ids=["trial", "lwf"])
@pytest.mark.parametrize("d", [4, 32])
def test_a_channel_as_the_new_reference_is_no_artefact(model, d):
    X, y = louder(d=d)
    X -= X.mean(axis=1, keepdims=True)
    model.fit(X, y)
    for queries in (X, X[:1]):
        with pytest.raises(ValueError, match="same reference"):
            model.predict(queries - queries[:, :1])


@pytest.mark.parametrize("model", MODELS, ids=["trial", "lwf"])
def test_a_whole_recording_is_flagged_with_the_way_to_cut_it(model):
    X, y = louder()
    model.fit(epochs(X), y)
    raw = pytest.importorskip("mne").io.RawArray(np.hstack(X[:20]), epochs(X).info, verbose=False)
    for recording in (raw, raw.get_data()):
        with pytest.warns(UserWarning, match="one answer.*make_fixed_length_epochs"):
            model.predict(recording)


def test_novelty_sees_what_the_views_in_use_see():
    X, y = evoked(n=200)
    model = spdiv.TrialClassifier("bands").fit(
        X[:100].cumsum(axis=2) * (1 + y[:100, None, None]), y[:100]
    )
    drifting = X[100:].cumsum(axis=2)
    assert np.mean(model.novelty(drifting) > 1) < 0.1
    # The same samples in another order have the same covariance, and another spectrum.
    with pytest.warns(UserWarning, match="the view 'bands"):
        model.predict(drifting[..., np.random.default_rng(0).permutation(100)])


def test_part_of_a_call_in_another_unit_is_counted():
    X, y = louder(n=200)
    model = spdiv.TrialClassifier().fit(X[:100], y[:100])
    X[160:] *= 1e6
    with pytest.warns(UserWarning, match="40 of 100") as warned:
        model.predict(X[100:])
    assert len(warned) == 1


@pytest.mark.parametrize("task", ["gestures", "vowels", "openbci", "imagery", "handwriting"])
def test_ordinary_test_sets_are_quiet(data, task):
    for X, y, queries, _, groups in raw_task(data, task)[:5]:
        assert len(spdiv.TrialClassifier().fit(X, y, groups=groups).predict(queries)) == len(
            queries
        )


@pytest.mark.parametrize("front", [[], [spdiv.Covariances()]], ids=["trials", "matrices"])
@pytest.mark.parametrize("seed", range(3))
def test_a_row_whose_target_explains_its_distance_is_no_artefact(front, seed):
    X, rng = noise(n=800, d=8, seed=seed)[0], np.random.default_rng(seed)
    y = np.where(np.arange(800) % 33 == 0, rng.uniform(1, 10, 800), 0)
    X[:, :3] *= 1 + y[:, None, None]
    model = make_pipeline(*front, spdiv.AutoRegressor() if front else spdiv.TrialRegressor())
    assert model.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9


@pytest.mark.parametrize("d", [8, 16])
def test_trials_that_each_lost_another_direction(d):
    X, rng = noise(n=400, d=d, samples=250)[0], np.random.default_rng(1)
    y, v = rng.uniform(1, 3, 400), rng.normal(size=(400, d, 1))
    X[:, 0] *= y[:, None]
    X -= v @ (v.mT @ X) / (v.mT @ v)
    assert spdiv.TrialRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.8


def test_a_file_names_every_field(tmp_path):
    X, y = evoked()
    model = spdiv.TrialClassifier().fit(X, y)
    spdiv.save(model, tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as file:
        arrays = dict(file)

    def loaded(change):
        manifest = json.loads(arrays["manifest"].tobytes())
        change(manifest["model"]["state"]["scales_"])
        text = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
        np.savez(tmp_path / "changed.npz", **arrays | {"manifest": text})
        return spdiv.load(tmp_path / "changed.npz")

    turned = loaded(lambda scales: scales.update(fields=dict(reversed(scales["fields"].items()))))
    assert_array_equal(turned.predict_proba(X), model.predict_proba(X))
    for name in ("centres", "loud"):
        with pytest.raises(ValueError, match=name):
            loaded(lambda scales, name=name: scales["fields"].pop(name))
