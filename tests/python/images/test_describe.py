import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter

import spdiv
from slow_descriptors import PLANES, assert_same, covariances, grey, texture
from spdiv.images.pixels import convert, to_floats

NAMED = ["texture", "person", "face"]


def own_planes(image):
    return np.array([image[..., 0], image[..., 1] ** 2, np.sin(7 * image[..., 2])])


def random_image(*shape, seed=0):
    return np.random.default_rng(seed).random(shape)


def assert_valid(matrices):
    stack = matrices.reshape(-1, *matrices.shape[-2:])
    assert (np.diagonal(stack, axis1=1, axis2=2) > 0).all()
    assert np.isfinite(spdiv.pairwise(stack, stack[:1])).all()


@pytest.fixture(scope="module", params=[*PLANES, own_planes])
def case(request):
    image = gaussian_filter(random_image(29, 37, 3), (0.7, 1.2, 0))
    return request.param, image, PLANES.get(request.param, own_planes)(image)


class TestFormula:
    def test_whole_image(self, case):
        features, image, planes = case
        assert_same(spdiv.describe(image, features), covariances(planes, [(0, 0, 29, 37)])[0])

    @pytest.mark.parametrize(("tile", "h", "w"), [(8, 8, 8), ((9, 5), 9, 5), (29, 29, 29)])
    def test_whole_tiles_row_by_row(self, case, tile, h, w):
        features, image, planes = case
        boxes = [(i * h, j * w, h, w) for i in range(29 // h) for j in range(37 // w)]
        assert_same(spdiv.describe(image, features, tile=tile), covariances(planes, boxes))

    def test_few_regions(self, case):
        features, image, planes = case
        boxes = [(20, 30, 9, 7), (0, 0, 29, 37), (3, 4, 2, 2), (0, 35, 29, 2), (20, 30, 9, 7)]
        assert_same(spdiv.describe(image, features, regions=boxes), covariances(planes, boxes))

    def test_many_overlapping_regions(self, case):
        features, image, planes = case
        rng = np.random.default_rng(1)
        sizes = rng.integers(4, [30, 38], size=(1500, 2))
        boxes = np.hstack([rng.integers(0, [30, 38] - sizes), sizes])
        result = spdiv.describe(image, features, regions=boxes, n_threads=1)
        assert_same(result, covariances(planes, boxes))
        assert np.array_equal(result, spdiv.describe(image, features, regions=boxes, n_threads=3))

    @pytest.mark.parametrize("features", PLANES)
    @pytest.mark.parametrize("shape", [(3, 4), (4, 131), (131, 3), (17, 16)])
    def test_thin_images_and_images_longer_than_the_filters(self, features, shape):
        image = random_image(*shape, 3)
        expected = covariances(PLANES[features](image), [(0, 0, *shape)])[0]
        assert_same(spdiv.describe(image, features), expected)

    @pytest.mark.parametrize("features", ["texture", "person", "octaves"])
    def test_large_image(self, features):
        image = np.random.default_rng(0).integers(0, 256, (610, 530, 3), dtype=np.uint8)
        planes = PLANES[features](image / 255)
        assert_same(spdiv.describe(image, features), covariances(planes, [(0, 0, 610, 530)])[0])
        boxes = [(y, x, 48, 40) for y in range(0, 563, 6) for x in range(0, 491, 7)]
        result = spdiv.describe(image, features, regions=boxes)
        assert_same(result[::41], covariances(planes, boxes[::41]))


class TestPixels:
    def test_integer_types_are_scaled_and_floats_are_not(self):
        small = np.random.default_rng(0).integers(0, 256, (20, 24), dtype=np.uint8)
        expected = spdiv.describe(small / 255)
        wide = small.astype(np.uint16) * 257
        for same in (small, wide, wide.astype(">u2"), (small / 255).tolist(), small[..., None]):
            assert np.array_equal(spdiv.describe(same), expected)
        assert_same(spdiv.describe(small.astype(np.float32)), expected * 255**2)
        assert np.array_equal(spdiv.describe(small > 99), spdiv.describe((small > 99) * 1.0))

    @pytest.mark.parametrize("features", NAMED)
    @pytest.mark.parametrize("size", [None, (9, 30)])
    def test_grey_stored_as_colour(self, features, size):
        plain = np.random.default_rng(0).integers(0, 256, (20, 24), dtype=np.uint8)
        expected = spdiv.describe(plain, features, size)
        assert_valid(expected)
        for channels in ([plain] * 3, [plain] * 3 + [np.full_like(plain, 255)]):
            assert_same(spdiv.describe(np.dstack(channels), features, size), expected, 1e-12)

    def test_grey_has_pillows_weights(self):
        image = np.random.default_rng(0).integers(0, 256, (40, 40, 3), dtype=np.uint8)
        pillows = np.asarray(Image.fromarray(image).convert("F"), dtype=float) / 255
        assert_same(spdiv.describe(image), spdiv.describe(pillows), 1e-6)

    def test_transparent_pixels_are_white(self):
        image = random_image(12, 12, 4)
        shown = image[..., :3] * image[..., 3:] + 1 - image[..., 3:]
        assert_same(spdiv.describe(image, "person"), spdiv.describe(shown, "person"), 1e-12)

    @pytest.mark.parametrize("features", [*NAMED, own_planes])
    @pytest.mark.parametrize("size", [None, (7, 9), (30, 9)])
    def test_any_layout_and_never_written_to(self, features, size):
        image = random_image(14, 18, 3)
        expected = spdiv.describe(image, features, size)
        for same in (np.asfortranarray(image), image[::-1, ::-1].copy()[::-1, ::-1], image.copy()):
            same.flags.writeable = False
            assert np.array_equal(spdiv.describe(same, features, size), expected)

    def test_a_callable_may_work_in_place(self):
        def squared(image):
            image **= 2
            return image[None]

        image = random_image(8, 8)
        assert_same(spdiv.describe(image, squared), np.cov(image.ravel() ** 2).reshape(1, 1))
        assert np.array_equal(image, random_image(8, 8))

    def test_a_callable_gets_every_channel_scaled_and_resized(self):
        bands = np.random.default_rng(0).integers(0, 65536, (8, 10, 6), dtype=np.uint16)
        result = spdiv.describe(bands, lambda image: image.transpose(2, 0, 1), size=(16, 5))
        planes = np.array([convert(bands[..., c], to_floats, (16, 5)) for c in range(6)])
        assert_same(result, covariances(planes, [(0, 0, 16, 5)])[0])


class TestResize:
    @given(st.tuples(*[st.integers(1, 70)] * 4))
    def test_matches_pillow(self, sides):
        image = random_image(*sides[:2]).astype(np.float32)
        pillows = Image.fromarray(image).resize(sides[:1:-1], Image.Resampling.BILINEAR)
        np.testing.assert_allclose(convert(image, to_floats, sides[2:]), pillows, atol=3e-7)

    def test_floats_then_grey_then_resize(self):
        image = np.random.default_rng(0).integers(0, 256, (700, 900, 3), dtype=np.uint8)
        plain = Image.fromarray(grey(image / 255).astype(np.float32))
        small = np.asarray(plain.resize((200, 300), Image.Resampling.BILINEAR), dtype=float)
        expected = covariances(texture(small), [(0, 0, 300, 200)])[0]
        assert_same(spdiv.describe(image, size=(300, 200)), expected, 1e-5)

    def test_needs_no_float_copy_of_a_large_photograph(self):
        image = np.zeros((2000, 2000, 3), dtype=np.uint8)
        tracemalloc.start()
        spdiv.describe(image, "person", size=64)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < image.size * 8 / 4


class TestFlatPatches:
    @pytest.mark.parametrize("features", NAMED)
    @pytest.mark.parametrize("level", [0, 77, 255])
    def test_flat_image(self, features, level):
        image = np.full((40, 36, 3), level, dtype=np.uint8)
        assert_valid(spdiv.describe(image, features))
        assert_valid(spdiv.describe(image, features, tile=4))

    @pytest.mark.parametrize("size", [(23, 19), (77, 91)])
    def test_resizing_keeps_it_flat(self, size):
        resized = spdiv.describe(np.full((40, 36), 0.7), size=size)
        assert np.array_equal(resized, spdiv.describe(np.full(size, 0.7)))

    @pytest.mark.parametrize("features", NAMED)
    def test_saturated_patch_among_many_windows(self, features):
        image = random_image(60, 60, 3)
        image[20:, 20:] = 1
        boxes = [(y, x, 16, 16) for y in range(45) for x in range(45)]
        result = spdiv.describe(image, features, regions=boxes)
        assert_valid(result)
        assert_same(result[-1:], spdiv.describe(image, features, regions=boxes[-1:]), 1e-6)

    @pytest.mark.parametrize("features", ["texture", "person"])
    @pytest.mark.parametrize("size", [None, (41, 37)])
    def test_noise_of_1_on_a_level_of_60000(self, features, size):
        noise = np.random.default_rng(0).integers(0, 2, (64, 64, 3), dtype=np.uint16)
        windows = [(y, x, 16, 16) for y in range(24) for x in range(20)]
        for regions in (None, windows[:2], windows):
            result = spdiv.describe(noise + 60000, features, size, regions=regions)
            assert_valid(result)
            assert_same(result, spdiv.describe(noise, features, size, regions=regions))

    def test_faint_noise_beside_a_strong_edge_among_many_windows(self):
        image = np.random.default_rng(0).integers(0, 2, (64, 96), dtype=np.uint16)
        image[:, 40:] += 60000
        boxes = [(y, x, 16, 16) for y in range(49) for x in range(81)]
        result = spdiv.describe(image, regions=boxes)
        assert_same(result[::7], covariances(texture(image / 65535), boxes[::7]), 1e-6)


def test_no_regions_give_an_empty_stack():
    assert spdiv.describe(random_image(8, 8), regions=[]).shape == (0, 5, 5)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.ones((8, 8), np.int64), {}, "int64 has no evident range"),
        (np.ones((8, 8), np.int16), {}, "int16 has no evident range"),
        (np.ones((8, 8), np.uint32), {}, "uint32 has no evident range"),
        (np.ones((8, 8), complex), {}, "real numbers"),
        (None, {}, "real numbers"),
        (np.ones(8), {}, r"not \(8,\)"),
        (np.ones((3, 8, 8)), {}, "channels last"),
        (np.ones((2, 8, 8, 3)), {}, "RegionCovariance"),
        (np.ones((0, 8)), {"size": 4}, "empty"),
        (np.ones((1, 1)), {}, "2 pixels"),
        (np.full((8, 8, 4), 255.0), {}, "opacity"),
        (np.broadcast_to(1.0, (10**5, 10**5)), {}, "limit"),
        (np.ones((8, 8)), {"size": 10**6}, "limit"),
        (np.ones((8, 8)), {"size": (0, 4)}, "size must be"),
        (np.ones((8, 8)), {"size": 0.5}, "size must be"),
        (np.ones((8, 8)), {"tile": -2}, "tile must be"),
        (np.ones((8, 8)), {"tile": 1}, "at least 2 pixels"),
        (np.ones((8, 40)), {"tile": 9}, "smaller than one tile"),
        (np.ones((40, 40)), {"tile": 9, "size": (40, 8)}, "smaller than one tile"),
        (np.ones((8, 8)), {"tile": 4, "regions": [(0, 0, 4, 4)]}, "not both"),
        (np.ones((8, 8)), {"regions": [(0, 0, 4)]}, "top, left, height, width"),
        (np.ones((8, 8)), {"regions": [(0, 0, 4.5, 4)]}, "whole numbers"),
        (np.ones((8, 8)), {"regions": [(0, 0, np.nan, 4)]}, "whole numbers"),
        (np.ones((8, 8)), {"regions": [(0, 0, 4, 4), (5, 0, 4, 4)]}, "region 1"),
        (np.ones((8, 8)), {"regions": [(-1, 0, 4, 4)]}, "region 0"),
        (np.ones((8, 8)), {"regions": [(2**62, 0, 2**62, 4)]}, "region 0"),
        (np.ones((8, 8)), {"regions": [(0, 0, 1, 1)]}, "region 0"),
        (np.ones((8, 8)), {"features": "gabor"}, "'texture', 'person', 'face'"),
        (np.ones((8, 9)), {"features": lambda a: np.dstack([a, a])}, r"\(d, 8, 9\)"),
        (np.ones((8, 8)), {"features": lambda a: a[None] * 1j}, "real planes"),
        (np.ones((8, 8)), {"features": lambda a: a[None] * np.nan}, "finite"),
        (random_image(8, 8) * 1e200, {}, "range of float64"),
    ],
)
def test_refusals(image, options, message):
    with pytest.raises(ValueError, match=message):
        spdiv.describe(image, **options)


@pytest.mark.parametrize("features", NAMED)
@pytest.mark.parametrize("size", [None, 5, 20])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_pixel(features, size, value):
    image = random_image(12, 12, 3)
    image[7, 3, 1] = value
    with pytest.raises(ValueError, match="finite"):
        spdiv.describe(image, features, size)


def test_extreme_and_masked_pixels():
    np.testing.assert_array_equal(spdiv.describe(np.full((9, 9), 1e200)), 1e-12 * np.eye(5))
    for image, message in [
        (random_image(9, 9) * 1e-170, "beyond the range"),
        (random_image(9, 9) * 1e170, "beyond the range"),
        (np.ma.masked_less(random_image(9, 9), 0.1), "masked"),
    ]:
        with pytest.raises(ValueError, match=message):
            spdiv.describe(image)
