import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

from paper.appearance import epitome, hpe
from pedestrian_pictures import BLUE, GREEN, RED, pedestrian


def test_a_step_of_the_fit_is_the_sum_over_positions():
    rng = np.random.default_rng(0)
    patches, masks = rng.random((6, 3, 2, 3)), rng.random((6, 3, 2)) < 0.8
    before, after = (
        epitome.fit(patches, masks, (5, 4), np.random.default_rng(1), steps) for steps in (1, 2)
    )
    windows = [np.ix_((i + np.arange(3)) % 5, (j + np.arange(2)) % 4) for i, j in np.ndindex(5, 4)]
    # The sums of 1, z and z^2 start with a hundredth of the mean pixel.
    sums = np.zeros((3, 5, 4, 3))
    sums += 0.01 * np.array([(patches[masks] ** k).mean(axis=0) for k in range(3)])[:, None, None]
    usage = np.zeros(20)
    for z, seen in zip(patches, masks, strict=True):
        logs = [norm.logpdf(z, before.mean[w], before.variance[w] ** 0.5) for w in windows]
        posterior = softmax([log[seen].sum() for log in logs])
        usage += posterior / 6
        for window, share in zip(windows, posterior, strict=True):
            for k in range(3):
                sums[k][window] += share * seen[..., None] * z**k
    mean = sums[1] / sums[0]
    np.testing.assert_allclose(after.usage.ravel(), usage, atol=1e-5)
    np.testing.assert_allclose(after.mean, mean, atol=1e-5)
    np.testing.assert_allclose(after.variance, sums[2] / sums[0] - mean**2, atol=1e-5)


def test_the_epitome_of_a_repeating_pattern_is_its_tile():
    tile = np.random.default_rng(0).random((6, 6, 3))
    patches = np.array([np.roll(tile, shift, (0, 1)) for shift in np.ndindex(6, 6)])
    model = epitome.fit(patches, np.ones((36, 6, 6), bool), (6, 6), np.random.default_rng(0))
    assert abs(patches - model.mean).max(axis=(1, 2, 3)).min() < 0.01
    np.testing.assert_allclose(model.usage, 1 / 36, atol=1e-3)


def test_local_patches_are_the_richest_of_the_most_used():
    mean, usage = np.zeros((48, 24, 3)), np.zeros((48, 24))
    mean[40:] = np.random.default_rng(0).random((8, 24, 3))
    # Windows from row 0 are flat. Those from row 6 hold two rich rows, and from row 20 all eight.
    usage[0, :], usage[6, :6], usage[20, :10] = 3, 2, 1
    patches = hpe.local_patches(epitome.Epitome(mean, None, usage))
    assert [patch.any(axis=(1, 2)).sum() for patch in patches] == [8] * 10
    usage[1, :10] = 2
    patches = hpe.local_patches(epitome.Epitome(mean, None, usage))
    assert [patch.any(axis=(1, 2)).sum() for patch in patches] == [2] * 6 + [0] * 4


def test_the_histogram_is_the_mean_over_the_pictures_foregrounds():
    masks = np.zeros((2, 64, 32), dtype=bool)
    masks[0, :10], masks[1, :50] = True, True
    pictures = np.where(masks[..., None], np.uint8([[[RED]], [[BLUE]]]), np.uint8(GREEN))
    hues = hpe.pool(list(map(hpe.describe, pictures, masks))).histogram[:16]
    np.testing.assert_allclose(hues, np.bincount([0, 10], minlength=16) / 2)


def test_a_masked_background_plays_no_role():
    one, other = (hpe.describe(*pedestrian(RED, BLUE, ground=ground)) for ground in (0, GREEN))
    for feature in ("histogram", "global_epitome", "local_epitome"):
        np.testing.assert_array_equal(getattr(one, feature), getattr(other, feature))


def test_the_distance_weighs_three_logarithms():
    def apart(distance):
        """A histogram at this distance from (1, 0)."""
        share = (1 - distance**2) ** 2
        return np.array([share, 1 - share])

    probe = hpe.Signature(None, None, apart(0.5), apart(0.2), np.array([apart(0.1), apart(0.7)]))
    known = hpe.Signature(None, None, apart(0), apart(0), np.array([apart(0)]))
    expected = np.log(0.5) / 33 + np.log(0.2) / 27 + np.log(0.4) / 30
    assert hpe.distances([probe], [known]).item() == pytest.approx(expected)
