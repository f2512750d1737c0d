import numpy as np
import pytest
from skimage.color import lab2rgb
from sklearn.cluster import MeanShift

from paper import viper
from paper.appearance import sdalf
from paper.appearance.histograms import to_hsv
from paper.appearance.sdalf import patches, regions
from paper.appearance.sdalf.body import Part, body_parts
from pedestrian_pictures import BLUE, NECK, RED, noisy, pedestrian

# Unlike in all of hue, saturation and value: a fainter waist yields to the balance of areas.
CREAM, NAVY = (250, 230, 200), (5, 5, 60)
EVERYTHING = np.ones((64, 32), dtype=bool)


@pytest.mark.parametrize(("axis", "waist"), [(16, 36), (12, 34), (19, 38)])
def test_the_axes_are_found(axis, waist):
    picture, mask = pedestrian(CREAM, NAVY, axis=axis, waist=waist)
    head, torso, legs = body_parts(to_hsv(picture / 255), mask)
    assert (head, torso.rows, legs.rows) == (slice(0, NECK), slice(NECK, waist), slice(waist, 64))
    assert torso.axis == legs.axis == axis - 0.5


def test_without_a_mask_colour_finds_each_parts_axis():
    palette = np.random.default_rng(0).random((32, 3))
    axes = np.repeat([13.5, 17.5], 32)
    hsv = palette[abs(np.arange(32) - axes[:, None]).astype(int)]
    _, torso, legs = body_parts(hsv, EVERYTHING)
    assert (legs.rows.start, torso.axis, legs.axis) == (32, 13.5, 17.5)


def test_a_pixel_counts_by_its_distance_from_the_axis():
    hsv = np.zeros((4, 10, 3))
    hsv[1:, 3, 0], hsv[1:, 5, 0] = 0.3, 0.6
    upper, lower = sdalf.weighted_histogram(
        hsv, [Part(slice(0, 2), 3, 10), Part(slice(2, 4), 5, 10)]
    ).reshape(2, 36)
    # The two columns are one deviation, a fifth of the width, apart.
    np.testing.assert_allclose(upper[[4, 9]], [1, np.exp(-0.5)])
    np.testing.assert_allclose(lower[[4, 9]], [2 * np.exp(-0.5), 2])


def test_regions_lie_on_the_blobs_within_the_mask():
    colours = np.full((64, 32, 3), 120.0)
    colours[10:20, 4:14], colours[40:50, 16:26] = RED, BLUE
    picture, halves = noisy(colours, 0), [slice(0, 32), slice(32, 64)]

    def strongest_channels(mask, centre):
        found = regions.detect(picture, mask, halves)
        near = found[np.hypot(*(found[:, :2] - centre).T) < 2]
        return set(lab2rgb(near[:, 2:]).argmax(axis=1))

    assert strongest_channels(EVERYTHING, (14.5, 8.5)) == {0}
    assert strongest_channels(EVERYTHING, (44.5, 20.5)) == {2}
    upper = EVERYTHING & (np.arange(64) < 36)[:, None]
    assert strongest_channels(upper, (44.5, 20.5)) == set()


def test_recurring_regions_are_merged():
    truth = np.array([[10, 8, 50, 60, 40], [30, 16, 80, 0, 0], [50, 20, 30, 20, -60]])
    pictures = truth + np.random.default_rng(0).normal(size=(10, 3, 5))
    merged = regions.merge(list(pictures))
    np.testing.assert_allclose(merged[merged[:, 0].argsort()], pictures.mean(axis=0))


def mean_gaps(probe, known):
    """The rule of matching, for one pair."""
    few, many = (probe, known) if len(probe) < len(known) else (known, probe)
    rows = abs(few[:, None, 0] - many[:, 0])
    colours = np.linalg.norm(few[:, None, 2:] - many[:, 2:], axis=2)
    kept = np.ones(len(few), dtype=bool)
    for least in (rows.min(axis=1), colours.min(axis=1)):
        kept &= least <= least.mean() + 3.5 * least.std(ddof=1)
    rows, colours = rows[kept], colours[kept]
    match = (
        np.arange(kept.sum()),
        (0.4 * rows / rows.max() + 0.6 * colours / colours.max()).argmin(1),
    )
    return rows[match].mean(), colours[match].mean()


def test_regions_are_matched_pair_by_pair():
    rng = np.random.default_rng(0)
    probes, gallery = ([60 * rng.random((n, 5)) for n in ns] for ns in ([2, 20, 9], [9, 30, 4]))
    probes[1][0, 2] = 1000  # An outlier.
    gaps = np.array([[mean_gaps(probe, known) for known in gallery] for probe in probes])
    nothing = np.empty((0, 5))
    table = regions.distances([nothing, *probes], [*gallery, nothing])
    np.testing.assert_allclose(table[1:, :-1], gaps / gaps.max(axis=1, keepdims=True) @ [0.4, 0.6])
    assert {*table[0], *table[:, -1]} == {1}


def test_horizontal_stripes_survive_a_turn_and_noise_does_not():
    stripes = np.tile(np.uint8([[0], [90], [250]]), (12, 35))
    noise = np.random.default_rng(0).integers(256, size=(35, 35), dtype=np.uint8)
    # Two of the 21 variants are seen edge on.
    assert patches.recurrence(stripes[:13, :11], stripes) == pytest.approx(19 / 21, abs=1e-4)
    assert patches.recurrence(noise[:13, :11], noise) < patches.MIN_CORRELATION


def test_only_rich_and_recurrent_patches_are_kept():
    def count(colours, noise):
        picture, mask = noisy(colours, 0, noise), np.ones((128, 48), dtype=bool)
        return len(patches.recurrent(picture, mask, Part(slice(20, 60), 23.5, 48)))

    stripes = np.broadcast_to(128 + 80 * np.sin(np.arange(128))[:, None, None], (128, 48, 3))
    assert count(stripes, noise=10) > 0
    assert count(stripes, noise=0) == 0
    assert count(np.full((128, 48, 3), 128), noise=50) == 0


def test_mean_shift_is_scikit_learns():
    centres = np.repeat([[0, 0], [5, 0], [0, 6]], [12, 8, 4], axis=0)
    points = np.random.default_rng(0).normal(centres, 0.6)
    expected = MeanShift(bandwidth=2).fit(points).cluster_centers_
    np.testing.assert_allclose(patches.mean_shift(points, 2), expected)


def test_each_cluster_of_three_or_more_gives_its_central_patch():
    histograms = np.array([[0, 300], [10, 290], [20, 280], [300, 0], [290, 10]], dtype=float)
    assert patches.representatives(np.zeros((5, 2)), histograms).tolist() == [[10, 290]]


def test_the_distance_has_the_authors_weights():
    def signature(histogram, row, textures):
        region = np.array([[row, 0, 50, 0, 0]])
        return sdalf.Signature(np.array([histogram]), region, np.reshape(textures, (-1, 2)))

    probe = signature([1, 0], 10, [[1, 0], [1, 1]])
    gallery = [
        signature([0, 1], 10, [1, 0]),
        signature([1, 0], 30, [1, 1]),
        signature([1, 0], 20, []),
    ]
    expected = [0.4, 0.4 * 0.4, 0.4 * 0.4 / 2 + 0.2 * 0.5]
    np.testing.assert_allclose(sdalf.distances([probe], gallery), [expected], atol=1e-7)


def test_viper_gives_the_published_curve(data):
    pictures, masks, splits = viper.load(data / "viper")
    cameras = [list(map(sdalf.describe, *camera)) for camera in zip(pictures, masks, strict=True)]
    curve = viper.matched(sdalf.distances, cameras, splits)
    np.testing.assert_allclose(curve, viper.PUBLISHED, atol=3)
