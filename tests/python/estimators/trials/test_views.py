"""The views of a trial against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.fft import dct, next_fast_len
from scipy.linalg import logm

from raw_cases import flicker, noise
from spdiv.signals.scales import usual_scales
from spdiv.signals.trials import as_trials
from spdiv.signals.views import VIEWS, names_of

X = noise(n=20, d=3, samples=97)[0].cumsum(axis=2)
SCALES = usual_scales(as_trials(X, "X"), np.arange(20))
SCALED = (X - SCALES.centres[:, None]) / SCALES.deviations[:, None]


def blocks(name, trials=X, scales=SCALES):
    ((places, chunk),) = scales.chunks(as_trials(trials, "X"))
    return VIEWS[name].blocks(chunk)[np.argsort(places)]


def cosines(x):
    return dct(x, norm="ortho")[..., 1:] / x.shape[-1] ** 0.5


def in_bands(edges, samples):
    """The share of each cosine, which spans k - 1/2 to k + 1/2, in each band."""
    k, cuts = np.arange(1, samples), edges[:, None] * samples
    return np.maximum(np.minimum(cuts[1:], k + 0.5) - np.maximum(cuts[:-1], k - 0.5), 0)


def motif_moments(x, dilation, channels, weights):
    padded = np.pad(x, [(0, 0), (4 * dilation,) * 2])
    taps = np.stack([padded[:, k * dilation :][:, : x.shape[1]] for k in range(9)], axis=1)
    responses = np.einsum("ifk,ifkt->ft", weights, taps[channels])
    responses = responses[:, :: dilation // 2 if dilation > 3 else 1]
    parts = np.maximum(responses, 0) / np.sqrt(np.mean(responses**2, axis=0) + 0.01)
    stacked = np.vstack([parts, np.ones(parts.shape[1])])
    return stacked @ stacked.T / stacked.shape[1]


@pytest.mark.filterwarnings("ignore:X has shape")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("d", "samples"), [(1, 427), (2, 3), (5, 64), (7, 150), (13, 19), (4, 3100)]
)
def test_the_core_agrees_with_numpy(d, samples, dtype):
    trials = (noise(n=5, d=d, samples=samples)[0].cumsum(axis=2) + 50).astype(dtype)
    scales = usual_scales(as_trials(trials, "X"), np.arange(5))
    scaled = (trials - scales.centres[:, None]) / scales.deviations[:, None]
    x = scaled - scaled.mean(axis=2, keepdims=True)
    F, variances = cosines(x), x.var(axis=2)
    slow = np.pad(F, [(0, 0), (0, 0), (0, 128)])
    means = (scaled.mean(axis=2) * scales.mean_gains)[..., None]
    z = np.pad(x / np.sqrt(variances + 0.02)[..., None], [(0, 0), (0, 0), (0, 3 * scales.lag)])
    R = np.stack([np.roll(z, -k * scales.lag, 2) @ z.mT / samples for k in (1, 2, 3)], axis=1)
    width = min(next_fast_len(-(-samples // 6), real=True), samples)
    stretches = np.stack([x[..., k * (samples - width) // 5 :][..., :width] for k in range(6)], 2)
    spectrum = in_bands(scales.edges(scales.spectrogram_bands), width)
    motifs = scales.motifs.dilations, scales.motifs.channels, scales.motifs.weights
    expected = {
        "bands 8": np.einsum("nik,bk,njk->nbij", F, in_bands(scales.edges(8), samples), F),
        "waveform 128": slow[..., :128] / np.sqrt(1 + variances.mean(axis=1) / 4)[:, None, None],
        "level waveform 32": np.concatenate([means, slow[..., :31]], axis=2),
        "leads 3": R - R.mT,
        "spectrogram 6": cosines(stretches) ** 2 @ spectrum.T,
        "motifs": [[motif_moments(own, *m) for m in zip(*motifs, strict=True)] for own in x],
    }
    for name, values in expected.items():
        assert_allclose(
            blocks(name, trials, scales).ravel(), np.ravel(values), 1e-9, 1e-11, err_msg=name
        )


def test_a_loud_channel_leaves_its_neighbours_digits_alone():
    loud = X * np.array([1e20, 1, 0])[:, None]
    found, plain = blocks("bands 8", loud), blocks("bands 8")
    assert_allclose(found[..., 1, 1], plain[..., 1, 1], rtol=1e-10)
    assert not found[..., 2].any()


def test_trials_of_several_lengths_share_a_chunk():
    ragged = [x[:, : 90 + i % 3] for i, x in enumerate(X)]
    for name in VIEWS:
        assert_allclose(blocks(name, ragged), [blocks(name, x[None])[0] for x in ragged])


@pytest.mark.parametrize("name", ["power", "bands 3", "bands 8", "bands 64"])
def test_bands_add_up_to_the_covariance(name):
    assert_allclose(blocks(name).sum(axis=1), [np.cov(x, bias=True) for x in SCALED], atol=1e-12)


def test_a_band_holds_the_same_frequencies_at_any_length():
    scales = usual_scales(as_trials(flicker()[0], "X"), np.arange(60))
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


@pytest.mark.parametrize("name", ["bands 3", "motifs", "spectrogram 6"])
def test_a_chart_gives_whitened_logarithms(name):
    view, raw = VIEWS[name], blocks(name)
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
