"""Image files and Pillow images to arrays."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

PathLike: TypeAlias = str | os.PathLike[str]
ImageLike: TypeAlias = ArrayLike | Image.Image | PathLike


def read_image(path: PathLike) -> NDArray[Any]:
    """Read an image file as a viewer shows it.

    The EXIF rotation is applied, palettes and CMYK become grey or RGB, and transparent pixels
    are laid over white. A file with several frames gives its first.

    Parameters
    ----------
    path : str or path
        A raster image in a format that Pillow reads.

    Returns
    -------
    ndarray of shape (h, w) or (h, w, 3)
        bool, uint8 or uint16, or the float32 values that the file holds.

    Raises
    ------
    ValueError
        If the file is no image, is damaged, or has more than ``PIL.Image.MAX_IMAGE_PIXELS``
        pixels. The message names the file.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> import pathlib, tempfile, PIL.Image, spdiv
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "red.png")
    ...     PIL.Image.new("RGB", (6, 4), "red").save(path)
    ...     spdiv.read_image(path).shape
    (4, 6, 3)
    """
    with open_image(path) as image:
        return _as_shown(image)


def image_size(path: PathLike) -> tuple[int, int]:
    """The (height, width) of what `read_image` would return, from the header where possible."""
    with open_image(path) as image:
        # Pillow's TIFF reader reports the rotated size by itself.
        orientation = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation)
        return image.size if orientation in (5, 6, 7, 8) else (image.height, image.width)


def as_pixels(image: ImageLike) -> NDArray[Any]:
    """The array of a path, a Pillow image or an array-like."""
    if type(image) is np.ndarray:
        return image
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if isinstance(image, Image.Image):
        return _as_shown(image)
    if np.ma.is_masked(image):
        raise ValueError("the image has masked pixels; fill them, or describe other regions")
    return np.asarray(image)


def check_pixel_count(height: int, width: int) -> None:
    """Apply Pillow's limit, which by itself only warns until an image is twice as large."""
    limit = Image.MAX_IMAGE_PIXELS
    if limit is not None and height * width > limit:
        raise ValueError(
            f"{height} x {width} pixels is more than the limit of {limit:,} "
            "(PIL.Image.MAX_IMAGE_PIXELS)"
        )


@contextmanager
def open_image(path: PathLike) -> Iterator[Image.Image]:
    """Open an image; whatever goes wrong while it is decoded names the file."""
    name = os.fspath(path)
    with open(name, "rb") as file:
        try:
            with Image.open(file) as image:
                if image.format == "EPS":
                    raise ValueError("PostScript is a program, not a raster image")
                if image.format == "TIFF":
                    _check_tiff(image)
                check_pixel_count(image.height, image.width)
                yield image
        except UnidentifiedImageError:
            raise ValueError(
                f"cannot read {name}: it is damaged, or in no image format that Pillow knows"
            ) from None
        except MemoryError:
            raise
        except Exception as error:  # Pillow's decoders raise a dozen types on damaged files.
            raise ValueError(f"cannot read {name}: {error}") from error


def _check_tiff(image: Any) -> None:
    """Refuse the layouts that Pillow decodes to wrong values without complaint."""
    tags, names = image.tag_v2, ExifTags.Base
    kinds, bits = tags.get(names.SampleFormat, (1,)), tags.get(names.BitsPerSample, (1,))
    raw = tags.get(names.Compression, 1) == 1
    if 2 in kinds:
        raise ValueError("signed pixels have no evident range; convert them to unsigned or floats")
    separate = raw and tags.get(names.PlanarConfiguration) == 2 and len(bits) > 1 and bits[0] > 8
    if separate or (3 in kinds and not raw and tags.prefix == b"MM"):
        layout = "16-bit colour in separate planes" if separate else "compressed big-endian floats"
        raise ValueError(f"Pillow misreads {layout}; read it with tifffile, and pass the array")


def _as_shown(original: Image.Image) -> NDArray[Any]:
    image = ImageOps.exif_transpose(original)
    assert image is not None
    if image.mode == "F":
        return np.array(image)
    # Pillow widens 16-bit PGM to 32 bits.
    if image.mode.startswith("I;16") or (image.mode == "I" and original.format == "PPM"):
        pixels = np.array(image, dtype=np.uint16)
        # Pillow inverts a TIFF whose zero is white only up to 8 bits.
        tags = getattr(original, "tag_v2", {})
        return ~pixels if tags.get(ExifTags.Base.PhotometricInterpretation) == 0 else pixels
    if image.mode == "I":
        raise ValueError(
            "signed and 32-bit integer pixels have no evident range; "
            "convert them to unsigned 16-bit or to floats"
        )

    mode = image.mode
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    if mode == "CMYK" and image.info.get("icc_profile"):
        image = _through_profile(image)
    if mode == "1":
        return np.asarray(image.convert("L")) > 0
    if mode in ("L", "LA"):
        return np.array(image.convert("L"))
    pixels = np.array(image.convert("RGB"))
    if mode in ("P", "PA") and not has_colour(pixels):
        return pixels[..., 0].copy()
    return pixels


def has_colour(pixels: NDArray[Any]) -> bool:
    """Whether the channels of what `read_image` returned differ anywhere."""
    return pixels.ndim == 3 and bool((pixels[..., 1:] != pixels[..., :1]).any())


def _through_profile(image: Image.Image) -> Image.Image:
    """Inks have no colour without their profile, and the plain formula is far too vivid."""
    from PIL import ImageCms

    inks = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
    shown = ImageCms.profileToProfile(image, inks, ImageCms.createProfile("sRGB"), outputMode="RGB")
    assert shown is not None
    return shown
