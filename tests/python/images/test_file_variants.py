"""Variants of TIFF, JPEG 2000 and OpenEXR: each is read rightly, or refused for what it is."""

import io
import re
import struct

import numpy as np
import OpenImageIO
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter

import spdiv
from pictures import STORED
from spdiv.images.reading import image_size

rng = np.random.default_rng(0)
COLOUR = gaussian_filter(rng.integers(0, 256, (24, 40, 3), dtype=np.uint8), (2, 2, 0))
OPACITY = np.broadcast_to(np.linspace(0, 255, 40).astype(np.uint8), (24, 40))
RGBA = np.dstack([COLOUR, OPACITY])


def over_white(colour, share):
    return colour * share + 255 * (1 - share)


def retag(path, old, new):
    """Replace the start of an entry of a little-endian TIFF: (tag, type, count, value)."""
    old, new = (struct.pack("<HHIH", *entry) for entry in (old, new))
    assert path.read_bytes().count(old) == 1
    path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize("compression", ["raw", "jpeg", "tiff_lzw", "tiff_deflate", "packbits"])
@pytest.mark.parametrize("mode", ["L", "RGB", "YCbCr", "RGBA", "CMYK", "LAB"])
def test_every_orientation_of_a_tiff(tmp_path, mode, compression):
    path, image = tmp_path / "a.tif", Image.fromarray(RGBA if mode == "RGBA" else COLOUR)
    pixels = np.array(image.convert(mode))
    shown = {"L": pixels, "RGBA": over_white(COLOUR, OPACITY[..., None] / 255)}.get(mode, COLOUR)
    options = {"compression": compression} | ({"quality": 100} if compression == "jpeg" else {})
    for orientation, store in STORED.items():
        stored = store(pixels)
        image = Image.frombytes(mode, stored.shape[1::-1], stored.tobytes())
        image.save(path, tiffinfo={274: orientation}, strip_size=1000, **options)
        assert_allclose(spdiv.read_image(path).astype(int), shown, atol=6, err_msg=str(orientation))
        assert image_size(path) == (24, 40)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_opacity_without_extra_samples_is_not_premultiplied(tmp_path, dtype):
    path, scale = tmp_path / "a.tif", {"u1": 1, "u2": 257, "f4": 1 / 255}[dtype]
    stored = (RGBA * float(scale)).astype(dtype)
    tifffile.imwrite(path, stored, photometric="rgb", extrasamples=[2], byteorder="<")
    stated = spdiv.read_image(path)
    assert_allclose(stated / scale, over_white(COLOUR, OPACITY[..., None] / 255), atol=0.51)
    retag(path, (338, 3, 1, 2), (337, 3, 1, 2))
    assert_array_equal(spdiv.read_image(path), stated)


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("bigtiff", [False, True])
def test_premultiplied_opacity_after_a_thumbnail(tmp_path, byteorder, bigtiff):
    with tifffile.TiffWriter(tmp_path / "a.tif", bigtiff=bigtiff, byteorder=byteorder) as file:
        file.write(COLOUR[::2, ::2], subfiletype=1)
        file.write(np.dstack([COLOUR // 2, 0 * OPACITY + 155]), extrasamples=[1])
    assert_array_equal(spdiv.read_image(tmp_path / "a.tif"), COLOUR // 2 + 100)


def test_a_palette_after_a_thumbnail(tmp_path):
    palette = rng.integers(0, 256, (256, 3), dtype=np.uint8)
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(COLOUR[::2, ::2], subfiletype=1)
        file.write(OPACITY, colormap=palette.T * np.uint16(257))
    assert_array_equal(spdiv.read_image(tmp_path / "a.tif"), palette[OPACITY])


@pytest.mark.parametrize("tile", [None, (16, 16)])
def test_zstd_is_read_where_the_decoder_has_it(tmp_path, tile):
    def frame(pixels):
        """One uncompressed block, as RFC 8878 lays it out."""
        head = struct.pack("<IBI", 0xFD2FB528, 0xA0, pixels.size)
        return head + (pixels.size << 3 | 1).to_bytes(3, "little") + pixels.tobytes()

    path, picture = tmp_path / "a.tif", COLOUR[:16, :16]
    options = {"shape": picture.shape, "dtype": "u1", "byteorder": "<", "compression": "zlib"}
    tifffile.imwrite(path, iter([frame(picture)]), tile=tile, **options)
    retag(path, (259, 3, 1, 8), (259, 3, 1, 50000))
    try:
        assert_array_equal(spdiv.read_image(path), picture)
    except ValueError as error:
        refusal = str(error)
    else:
        return
    assert re.search(r"(?i)a\.tif: its kind is unsupported .*compression", refusal)


@pytest.mark.parametrize("tile", [None, (16, 16)])
@pytest.mark.parametrize("code", [34925, 34887, 50002, 34712])
def test_a_missing_codec_is_no_damage(tmp_path, code, tile):
    # LZMA, LERC, JPEG XL and JPEG 2000.
    tifffile.imwrite(tmp_path / "a.tif", COLOUR, byteorder="<", tile=tile)
    retag(tmp_path / "a.tif", (259, 3, 1, 1), (259, 3, 1, code))
    with pytest.raises(ValueError, match=r"(?i)a\.tif: its kind is unsupported .*compression"):
        spdiv.read_image(tmp_path / "a.tif")


def test_grey_with_opacity(tmp_path):
    Image.fromarray(RGBA[..., 2:]).save(tmp_path / "a.tif", compression="jpeg", quality=100)
    shown = over_white(COLOUR[..., 2], OPACITY / 255)
    assert_allclose(spdiv.read_image(tmp_path / "a.tif"), shown, atol=2)
    Image.fromarray(RGBA[..., 2:]).save(tmp_path / "a.jp2")
    with pytest.raises(ValueError, match=r"its kind is unsupported .*components"):
        spdiv.read_image(tmp_path / "a.jp2")


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("picture", [COLOUR[..., 0], COLOUR], ids=["grey", "colour"])
def test_every_orientation_of_jpeg_tiles(tmp_path, picture, orientation):
    stored, tiles = STORED[orientation](picture), []
    for top, left in np.ndindex(*(-(-side // 16) for side in stored.shape[:2])):
        box, file = (16 * left, 16 * top, 16 * left + 16, 16 * top + 16), io.BytesIO()
        Image.fromarray(stored).crop(box).save(file, "JPEG", quality=100, subsampling=0)
        tiles.append(file.getvalue())
    # Told of a compression that it has, tifffile writes encoded tiles as they are.
    options = {"photometric": "ycbcr", "subsampling": (1, 1)} if picture.ndim == 3 else {}
    options |= {"tile": (16, 16), "compression": "zlib", "extratags": [(274, "H", 1, orientation)]}
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, iter(tiles), shape=stored.shape, dtype="u1", byteorder="<", **options)
    retag(path, (259, 3, 1, 8), (259, 3, 1, 7))
    assert_allclose(spdiv.read_image(path).astype(int), picture, atol=6)


def test_turned_tiles_of_plain_ycbcr_are_refused(tmp_path):
    options = {"photometric": "ycbcr", "subsampling": (1, 1), "extratags": [(274, "H", 1, 6)]}
    tifffile.imwrite(tmp_path / "a.tif", COLOUR, tile=(16, 16), **options)
    with pytest.raises(ValueError, match=r"unsupported .*orientation"):
        spdiv.read_image(tmp_path / "a.tif")


def test_cmyk_jpeg_2000(tmp_path):
    pytest.importorskip("PIL", "11.1", reason="older Pillows cannot write such a file")
    Image.fromarray(COLOUR).convert("CMYK").save(tmp_path / "a.jp2")
    assert_array_equal(spdiv.read_image(tmp_path / "a.jp2"), COLOUR)


@pytest.mark.parametrize("mode", ["L", "P", "I;16", "RGB", "RGBA", "CMYK"])
@pytest.mark.parametrize("width", [24, 40])
def test_a_loaded_tiff_is_upright_or_refused(tmp_path, mode, width):
    grey = COLOUR[:, :width, 0]
    expected = spdiv.describe(Image.fromarray(grey).convert(mode))
    for orientation, store in STORED.items():
        # Windows cannot overwrite a file that Pillow still has mapped.
        path = tmp_path / f"{orientation}.tif"
        Image.fromarray(store(grey)).convert(mode).save(path, tiffinfo={274: orientation})
        with Image.open(path) as image, Image.open(io.BytesIO(path.read_bytes())) as unmapped:
            if np.array_equal(image, unmapped):
                assert_array_equal(spdiv.describe(image), expected)
            else:
                with pytest.raises(ValueError, match=r"scrambled.*pass its path"):
                    spdiv.describe(image)
        assert_array_equal(spdiv.describe(path), expected)


def exr(path, pixels, names, corner=(0, 0), shown=(24, 40)):
    spec = OpenImageIO.ImageSpec(40, 24, len(names), "float")
    spec.channelnames = names
    (spec.y, spec.x), (spec.full_height, spec.full_width) = corner, shown
    file = OpenImageIO.ImageOutput.create(str(path))
    assert file.open(str(path), spec)
    assert file.write_image(np.ascontiguousarray(pixels[..., : len(names)]))
    file.close()
    return path


FLOATS = rng.random((24, 40, 6), dtype=np.float32)


@pytest.mark.parametrize(
    ("names", "shown"),
    [
        ("R G B Z", FLOATS[..., :3]),
        ("R G B depth.Z N.x N.y", FLOATS[..., :3]),
        ("R G B A Z", FLOATS[..., :3] + (1 - FLOATS[..., 3:4])),
        ("Y Z", FLOATS[..., 0]),
        ("Z", FLOATS[..., 0]),
        ("R G", FLOATS[..., :2]),
    ],
)
def test_depth_is_no_colour(tmp_path, names, shown):
    assert_array_equal(spdiv.read_image(exr(tmp_path / "a.exr", FLOATS, names.split())), shown)


@pytest.mark.parametrize("corner", [(-2, -3), (5, 4), (-10, 20), (50, 50)])
def test_the_display_window_is_the_picture(tmp_path, corner):
    path = exr(tmp_path / "a.exr", FLOATS, list("RGB"), corner, (20, 30))
    canvas = np.zeros((120, 120, 3), np.float32)
    canvas[20 + corner[0] :, 20 + corner[1] :][:24, :40] = FLOATS[..., :3]
    assert_array_equal(spdiv.read_image(path), canvas[20:40, 20:50])
    assert image_size(path) == (20, 30)
    exr(path, FLOATS[::-1], list("RGB"), corner, (20, 30))
    canvas[20 + corner[0] :, 20 + corner[1] :][:24, :40] = FLOATS[::-1, :, :3]
    assert_array_equal(spdiv.read_image(path), canvas[20:40, 20:50])
