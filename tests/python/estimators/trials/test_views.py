"""The views of a trial against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import logm

from raw_cases import flicker, noise
from spdiv.signals.scales import usual_scales
from spdiv.signals.trials import as_trials
from spdiv.signals.views import VIEWS, names_of

X = noise(n=20, d=3, samples=97)[0].cumsum(axis=2)
SCALES = usual_scales(as_trials(X, "X"))
SCALED = (X - SCALES.centres[:, None]) / SCALES.deviations[:, None]


def blocks(name, trials=X, scales=SCALES):
    ((_, chunk),) = scales.chunks(as_trials(trials, "X"))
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
    chart = view.chart(raw, 97)
    found = chart.as_blocks(chart.vectors(raw) / chart.gains)
    W, loaded = chart.whitener[1], raw[5, 1] + chart.offset[1]
    assert_allclose(found[5, 1], logm(W @ loaded @ W.T), atol=1e-6)


def test_kinds_stand_for_the_sizes_that_suit():
    assert names_of("bands", 22, 100) == ["bands 3", "bands 8"]
    assert names_of(["bands", "shape 16"], 64, 10) == ["bands 3", "shape 16"]
    for bad in ("colour", [], [3], ["power", None]):
        with pytest.raises(ValueError, match="views must be None or some of 'power', 'bands'"):
            names_of(bad, 4, 100)
