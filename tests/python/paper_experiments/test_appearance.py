"""What PLS, SDALF and HPE share."""

import colorsys

import numpy as np
import pytest
from scipy.stats import rankdata

from paper.appearance import MATCHERS, histograms
from pedestrian_pictures import OUTFITS, pedestrian


def test_hsv_is_the_standard_librarys():
    rgb = np.random.default_rng(0).random((1, 50, 3))
    expected = [colorsys.rgb_to_hsv(*pixel) for pixel in rgb[0]]
    np.testing.assert_allclose(histograms.to_hsv(rgb)[0], expected, atol=1e-5)


def test_a_histogram_is_numpys_of_each_channel():
    rng = np.random.default_rng(0)
    hsv, weights = rng.random((9, 7, 3)), rng.random((9, 7))
    hsv[0, :2] = [[0], [1]]
    expected = [
        np.histogram(hsv[..., channel], bins, (0, 1), weights=weights)[0]
        for channel, bins in enumerate([16, 16, 4])
    ]
    np.testing.assert_allclose(histograms.hsv_histogram(hsv, weights), np.concatenate(expected))


def test_equalised_values_are_mean_ranks():
    values = np.random.default_rng(0).integers(5, size=(4, 6))
    np.testing.assert_allclose(histograms.equalised(values).ravel(), (rankdata(values) - 0.5) / 24)


def test_entropy_adds_the_channels_bits():
    i = np.arange(16)
    assert histograms.entropy(np.column_stack([i, i % 2, i * 0]).astype(np.uint8)) == 4 + 1 + 0


def test_bhattacharyya_distances():
    counts = np.array([[4.0, 0], [0, 1], [3, 3]])
    half = np.sqrt(1 - np.sqrt(0.5))
    np.testing.assert_allclose(histograms.bhattacharyya(counts[:1], counts), [[0, 1, half]])
    table = histograms.mean_nearest([counts[:2], counts[:1]], [counts[:1], counts[1:]])
    np.testing.assert_allclose(table, [[1 / 2, half / 2], [0, half]])


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize("method", MATCHERS)
def test_people_are_told_apart_by_one_picture_or_several(method, masked):
    matcher = MATCHERS[method]

    def signature(outfit, seed):
        picture, mask = pedestrian(*outfit, seed, axis=15 + seed % 2)
        return matcher.describe(picture, mask | (not masked))

    shots = [[signature(outfit, seed) for seed in range(4)] for outfit in OUTFITS[:3]]
    for n_probes, n_known in [(1, 1), (1, 2), (2, 2)]:
        probes = [matcher.pool(person[2 : 2 + n_probes]) for person in shots[::-1]]
        gallery = [matcher.pool(person[:n_known]) for person in shots]
        assert matcher.distances(probes, gallery).argmin(axis=1).tolist() == [2, 1, 0]


@pytest.mark.parametrize("method", MATCHERS)
def test_blank_pictures_match_themselves(method):
    matcher, mask = MATCHERS[method], np.ones((64, 32), dtype=bool)
    blanks = [matcher.describe(np.full((64, 32, 3), v, np.uint8), mask) for v in (0, 255)]
    signatures = [*blanks, matcher.describe(*pedestrian(*OUTFITS[0]))]
    table = matcher.distances(signatures, [matcher.pool([one, one]) for one in signatures])
    assert np.isfinite(table).all()
    np.testing.assert_array_equal(table.diagonal(), table.min(axis=1))
