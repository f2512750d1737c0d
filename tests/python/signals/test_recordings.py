"""What MNE says of a recording: where it was cut, its channels' types, and its passband."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import butter, sosfiltfilt

import spdiv
from trial_cases import STEPS, make_trials

mne = pytest.importorskip("mne")
mne.set_log_level("ERROR")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, Y = make_trials()
GOOD = [(0, 300), (400, 900), (1000, 1400), (1550, 2000)]


def raw_of(x, **options):
    return mne.io.RawArray(x, mne.create_info(len(x), 100, "eeg"), **options)


def marked(x, good=GOOD, **options):
    """A Raw that is bad between those stretches, and the stretches."""
    starts, stops = np.transpose(good) / 100
    marks = mne.Annotations(stops[:-1], starts[1:] - stops[:-1], "bad_move")
    marks.append(1, 0.5, "cue")
    return raw_of(x, **options).set_annotations(marks), [x[:, a:b] for a, b in good]


def drifting(seed=0, label=0):
    x = np.random.default_rng(seed).normal(size=(8, 2000))
    x[0] *= 1 + label / 4
    return x + np.linspace(0, 300, 2000) * np.linspace(-1, 1, 8)[:, None]


def appended(seed=0, label=0):
    rng = np.random.default_rng(seed)
    runs = [rng.normal(size=(8, n)) for n in (700, 1300)]
    runs = [
        np.r_[1 + label / 4, [1] * 7][:, None] * x + 500 * rng.normal(size=(8, 1)) for x in runs
    ]
    return mne.concatenate_raws([raw_of(x, first_samp=77) for x in runs]), runs


CUT = {
    "marked": lambda seed=0, label=0: marked(drifting(seed, label)),
    "late start": lambda seed=0, label=0: marked(drifting(seed, label), first_samp=123),
    "appended": appended,
}


def by_length(rows, stretches):
    return np.average(rows, axis=0, weights=[x.shape[1] for x in stretches])


@pytest.mark.parametrize("case", CUT)
def test_no_filter_runs_across_a_seam(case):
    raw, stretches = CUT[case]()
    sos = butter(4, (8, 30), "bandpass", fs=100, output="sos")
    right = np.hstack([sosfiltfilt(sos, x, padtype="even", padlen=99) for x in stretches])
    bank = spdiv.FilterBank([(8, 30)], 100, padlen=99)
    assert_allclose(bank.fit_transform(raw), right, atol=1e-8)
    assert_allclose(bank.transform([raw_of(X[0]), raw])[1], right, atol=1e-8)


@pytest.mark.parametrize("name", ["bands", "delay"])
@pytest.mark.parametrize("case", CUT)
def test_the_matrices_of_stretches_are_pooled(case, name):
    (raw, stretches), step = CUT[case](), STEPS[name]()
    right = by_length([step.transform(x) for x in stretches], stretches)
    assert_allclose(step.fit_transform(raw), right, atol=1e-9)
    found = step.transform([raw_of(X[0]), raw, raw])
    assert_allclose(found, [step.transform(X[0]), right, right], atol=1e-9)


def test_appended_runs_keep_their_own_means():
    raw, runs = appended()
    assert_allclose(spdiv.covariances(raw), by_length([np.cov(x) for x in runs], runs))
    right = by_length([np.cov(x, bias=True) for x in runs], runs)
    assert_allclose(spdiv.Covariances().fit_transform([raw]), [right])


def test_marks_that_overlap_or_touch_the_ends_of_a_cropped_file(tmp_path):
    raw = raw_of(drifting()).set_meas_date(1e9)
    raw.set_annotations(mne.Annotations([0, 5, 5.5, 12, 19], [2, 1, 1.5, 0, 1], "BAD"))
    raw.save(tmp_path / "a_raw.fif", fmt="double")
    read, bank = mne.io.read_raw_fif(tmp_path / "a_raw.fif").crop(1), STEPS["bank"]()
    right = [bank.transform(drifting()[:, a:b]) for a, b in [(200, 500), (700, 1200), (1200, 1900)]]
    assert_allclose(bank.transform(read), np.hstack(right), atol=1e-9)


@pytest.mark.parametrize("sliver", [1, 2, 8])
def test_a_sliver_between_two_marks(sliver):
    raw, stretches = marked(drifting(), [(0, 900), (950, 950 + sliver), (1000, 2000)])
    step, long = spdiv.BandCovariances([(8, 30)], 100, "tyl"), stretches[::2]
    assert_allclose(step.transform(raw), by_length(step.transform(long), long))
    filtered = STEPS["bank"]().transform(raw)
    assert filtered.shape == (16, 1900 + sliver)
    assert abs(filtered).max() < 6


def test_an_error_names_the_recording_and_not_its_stretch():
    x = drifting()
    x[2, 1200] = np.nan
    with pytest.raises(ValueError, match=r"signal 1 has a NaN.*channel 2"):
        STEPS["bank"]().transform([CUT["marked"]()[0], marked(x)[0]])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [spdiv.TrialClassifier, spdiv.TrialRegressor])
@pytest.mark.parametrize("case", ["marked", "appended"])
def test_a_trial_model_takes_the_stretches_apart(case, kind):
    y = np.arange(40) % 2
    raws, stretches = zip(*(CUT[case](seed, label) for seed, label in enumerate(y)), strict=True)
    weights = np.arange(20) > 0
    model = kind(["bands", "delays"]).fit(raws[:20], y[:20], weights)
    answer = getattr(model, "decision_function", model.predict)
    assert np.mean(model.predict(raws[20:]).round() == y[20:]) > 0.9
    assert_allclose(answer(raws[20:]), [by_length(answer(own), own) for own in stretches[20:]])
    assert_allclose(answer(raws[20]), answer(raws[20:])[:1])

    owners = np.repeat(np.arange(20), len(stretches[0]))
    apart = [x for own in stretches[:20] for x in own]
    lengths = weights[owners] * [x.shape[1] for x in apart]
    other = kind(["bands", "delays"]).fit(apart, y[owners], lengths, groups=owners)
    # It was fitted on short trials.
    warnings.filterwarnings("ignore", ".*gets one answer")
    assert_allclose(getattr(other, answer.__name__)(raws[20:]), answer(raws[20:]), atol=1e-6)


def typed(types):
    return mne.EpochsArray(X[:, : len(types)].copy(), mne.create_info(len(types), 100, types))


@pytest.mark.parametrize(
    ("types", "read"),
    [
        (["emg"] * 3 + ["eog", "ecg", "stim"], 3),
        (["emg"] * 3 + ["eog", "ecg", "misc", "stim"], 3),
        (["eeg"] * 3 + ["emg", "stim", "stim", "stim"], 3),
        (["misc"] * 3 + ["eog", "stim"], 3),
        (["ecg"] * 4 + ["stim"], 4),
    ],
)
def test_the_types_that_are_read(types, read):
    assert_array_equal(spdiv.covariances(typed(types)), spdiv.covariances(X[:, :read]))


@pytest.mark.parametrize("call", [spdiv.covariances, spdiv.Covariances().fit_transform])
def test_dropping_most_channels_is_pointed_out(call):
    epochs = typed(["emg"] * 5 + ["eeg"])
    with pytest.warns(UserWarning, match=r"1 of the recording's 6.*'emg'.*pick\(types\)"):
        assert call(epochs).shape == (60, 1, 1)
    assert call(epochs.pick("emg")).shape == (60, 5, 5)


def filtered(low, high):
    return typed(["eeg"] * 8).filter(low, high, method="iir")


@pytest.mark.parametrize("name", [*STEPS, "TrialClassifier", "TrialRegressor"])
def test_another_passband_is_pointed_out(name, tmp_path):
    model = STEPS[name]() if name in STEPS else getattr(spdiv, name)("power")
    spdiv.save(model.fit(filtered(8, 30), Y), tmp_path / "m.npz")
    model = spdiv.load(tmp_path / "m.npz")
    call = model.transform if name in STEPS else model.predict
    assert_array_equal(call(filtered(8, 30)), call(filtered(8, 30).get_data()))
    for other in (filtered(8, 25), filtered(6, 30), [filtered(8, 30), filtered(8, 25)]):
        with pytest.warns(UserWarning, match=r"band (8-25|6-30) Hz.*fitted on 8-30 Hz"):
            call(other)


def test_passbands_that_do_not_matter():
    bank, wanted = spdiv.FilterBank([(8, 30)], 100), (60, 8, 100)
    assert bank.fit(filtered(1, 40)).transform(filtered(2, 45)).shape == wanted
    assert bank.fit(X).transform(filtered(10, 20)).shape == wanted
    assert bank.fit([filtered(1, 20), filtered(9, 40)]).transform(filtered(9, 40)).shape == wanted
