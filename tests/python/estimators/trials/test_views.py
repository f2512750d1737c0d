"""The views of a trial, and the algebra that mixes them, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import logm
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import Ridge

from estimator_cases import training_of
from raw_cases import flicker, noise
from spdiv.estimators.trials.charts import chart_of
from spdiv.estimators.trials.scales import usual_scales
from spdiv.estimators.trials.stacking import stacked_shares
from spdiv.estimators.trials.views import VIEWS, names_of
from spdiv.learning.ridge import without_each_fold
from spdiv.signals.trials import as_trials

X = noise(n=20, d=3, samples=97)[0].cumsum(axis=2)
SCALES = usual_scales(as_trials(X, "X"))
SCALED = (X - SCALES.centres[:, None]) / SCALES.deviations[:, None]


def blocks(name, trials=X, scales=SCALES):
    (chunk,) = scales.chunks(as_trials(trials, "X"))
    return VIEWS[name].blocks(chunk, scales)


@pytest.mark.parametrize("name", ["power", "bands 3", "bands 8", "bands 64"])
def test_bands_add_up_to_the_covariance(name):
    assert_allclose(blocks(name).sum(axis=1), [np.cov(x, bias=True) for x in SCALED], atol=1e-12)


def test_a_band_holds_the_same_frequencies_at_any_length():
    scales = usual_scales(as_trials(flicker()[0], "X"))
    edges = scales.edges(8) / 2
    for length in (150, 400, 1111):
        tones = np.sin(np.pi * np.outer(edges[1:] + edges[:-1], np.arange(length)))
        found = blocks("bands 8", np.repeat(tones[:, None], 4, axis=1), scales)
        assert found[..., 0, 0].argmax(axis=1).tolist() == list(range(8))


@pytest.mark.parametrize("kind", ["shape", "level"])
def test_shape_and_level_are_the_trial_stacked_on_cosines(kind):
    waves = 2**0.5 * np.cos(np.pi * np.outer(np.arange(6), np.arange(97) + 0.5) / 97)
    waves[0] = 1
    trials = SCALED
    if kind == "shape":
        trials, waves = SCALED - SCALED.mean(axis=2, keepdims=True), waves[1:]
    stacked = np.concatenate([trials, np.tile(waves, (20, 1, 1))], axis=1)
    assert_allclose(blocks(f"{kind} 6")[:, 0], stacked @ stacked.swapaxes(1, 2) / 97, atol=1e-12)


def test_delays_are_padded_copies():
    step, centred = round(0.25 / SCALES.edges(2)[1]), SCALED - SCALED.mean(axis=2, keepdims=True)
    assert step > 1
    pads = [((0, 0), (0, 0), (k * step, (3 - k) * step)) for k in range(4)]
    stacked = np.concatenate([np.pad(centred, pad) for pad in pads], axis=1)
    assert_allclose(blocks("delays 4")[:, 0], stacked @ stacked.swapaxes(1, 2) / 97, atol=1e-12)


def test_a_spectrogram_adds_up_to_each_stretchs_variance():
    found = blocks("spectrogram 6", X[..., :96]).reshape(20, 3, 6, -1).sum(axis=3)
    assert_allclose(found, SCALED[..., :96].reshape(20, 3, 6, 16).var(axis=3))


def test_a_chart_gives_whitened_logarithms():
    view, raw = VIEWS["bands 3"], blocks("bands 3")
    chart = chart_of(view, raw.copy(), 97)
    found = chart.as_blocks(chart.vectors(raw.copy()) / chart.gains)
    W, loaded = chart.whitener[1], raw[5, 1] + np.diag(chart.loading * chart.usual[1])
    assert_allclose(found[5, 1], logm(W @ loaded @ W.T), atol=1e-6)


def test_kinds_stand_for_the_sizes_that_suit():
    assert names_of("bands", 22, 100) == ["bands 3", "bands 8"]
    assert names_of(["bands", "shape 16"], 64, 10) == ["bands 3", "shape 16"]
    for bad in ("colour", [], [3], ["power", None]):
        with pytest.raises(ValueError, match="views must be None or some of 'power', 'bands'"):
            names_of(bad, 4, 100)


def test_folds_from_one_inverse_are_separate_fits():
    rng = np.random.default_rng(0)
    V, Y, w = rng.normal(size=(20, 30)), rng.normal(size=(20, 2)), rng.uniform(0.1, 3, 20)
    folds = [np.arange(0, 20, 3), np.array([4]), np.arange(0)]
    for rows, duals, b in zip(folds, *without_each_fold(V @ V.T, Y, w, 0.7, folds), strict=True):
        kept = np.setdiff1d(np.arange(20), rows)
        expected = Ridge(0.7).fit(V[kept], Y[kept], w[kept]).predict(V)
        assert_allclose(V @ V.T @ duals + b, expected, atol=1e-10)


@pytest.mark.parametrize("regression", [False, True])
def test_shares_minimise_their_objective(regression):
    rng, y = np.random.default_rng(0), np.arange(150) % 3
    targets, prior = np.eye(3)[y] - 1 / 3, softmax(rng.normal(size=5))
    tables = targets * rng.uniform(0, 2, (5, 1, 1)) + rng.normal(size=(5, 150, 3))
    training = training_of(np.ones((150, 1, 1)), y, responses=targets if regression else None)

    def objective(logits):
        scores = np.tensordot(w := softmax(logits), tables, 1)
        loss = -log_softmax(scores, axis=1)[np.arange(150), y].mean()
        if regression:
            loss = np.log(np.mean((scores - targets) ** 2, axis=0)).mean() / 2
        return 75 * loss + w @ np.log(w / prior)

    found = stacked_shares(tables, np.log(prior), training, np.arange(150))
    assert_allclose(found, softmax(minimize(objective, np.zeros(5)).x), atol=1e-3)
