"""Picture files and Pillow images to arrays, as a viewer shows them."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from .._core.arrays import Array
from .._core.parallel import each
from .decoding import Decoder

PathLike: TypeAlias = str | os.PathLike[str]
ImageLike: TypeAlias = ArrayLike | Image.Image | PathLike

# OpenImageIO decodes some of these on opening, before their size can be refused, and does not say
# which had a palette. So Pillow reads their header.
_HEADER_FORMATS = {"PNG", "GIF", "BMP", "WEBP", "JPEG2000"}
# OpenImageIO's wheels have no reader for these, or for DDS one that misreads grey.
_PILLOW_FORMATS = {"AVIF", "DDS", "PCX", "QOI", "SUN"}
# These may hold more bits or bands than a Pillow image can.
_DEEP_FORMATS = ("PNG", "TIFF", "JPEG2000", "PPM")


def read_image(path: PathLike) -> NDArray[Any]:
    """Read an image file as a viewer shows it.

    The EXIF rotation is applied, palettes and CMYK become grey or RGB, and transparent pixels
    are laid over white. A file with several frames gives its first.

    Parameters
    ----------
    path : str or path
        A raster image. Its content decides the format, not its name.

    Returns
    -------
    ndarray of shape (h, w) or (h, w, 3), or (h, w, k) for a file of k other bands
        bool, uint8 or uint16, or the floats that the file holds.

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

    def read(name: str) -> Array:
        with open_named(name) as file:
            return _read(file, name)

    # The decoder ignores Ctrl-C, so a large file is read on a thread while the caller waits.
    (pixels,) = each(read, [os.fsdecode(path)], 1, work=100 * os.path.getsize(path))
    return pixels


def image_size(path: PathLike) -> tuple[int, int]:
    """The (height, width) of what `read_image` would return, from the header."""
    with open_named(path) as file, _opened(file, os.fsdecode(path)) as (header, decoder):
        height, width = decoder.shape if decoder else header.size[::-1]
        orientation = decoder.orientation if decoder else _orientation(header)
        return (width, height) if 5 <= orientation <= 8 else (height, width)


@contextmanager
def pixels_of(image: ImageLike, name: str | None = None) -> Iterator[Array]:
    """The array of any image. A ValueError in the block gets the file's name, or else `name`."""
    pixels = read_image(image) if isinstance(image, str | os.PathLike) else None
    with naming(image, name):
        if np.ma.is_masked(image):
            raise ValueError("the image has masked pixels; fill them, or describe other regions")
        if isinstance(image, Image.Image):
            # Until it is loaded, such an image is only an open file.
            file = getattr(image, "tile", None) and getattr(image, "fp", None)
            deep = image.format in _DEEP_FORMATS and image.tell() == 0
            pixels = _read(file, None) if file and deep else _from_pillow(image)
        yield np.asarray(image) if pixels is None else pixels


@contextmanager
def naming(image: ImageLike, name: str | None) -> Iterator[None]:
    """Say in a ValueError which image it is about."""
    name = os.fspath(image) if isinstance(image, str | os.PathLike) else name
    try:
        yield
    except ValueError as error:
        if name is None:
            raise
        raise ValueError(f"{name}: {error}") from error


def check_pixel_count(height: int, width: int) -> None:
    """Apply Pillow's limit, which by itself only warns until an image is twice as large."""
    limit = Image.MAX_IMAGE_PIXELS
    if limit is not None and height * width > limit:
        excess = f"{height} x {width} pixels is more than the limit of {limit:,}"
        raise ValueError(f"{excess} (PIL.Image.MAX_IMAGE_PIXELS)")


def check_range(pixels: Array) -> None:
    """Refuse integers whose white is unknown."""
    if pixels.dtype.kind == "i" or (pixels.dtype.kind == "u" and pixels.itemsize > 2):
        raise ValueError(
            f"an image of dtype {pixels.dtype} has no evident range; convert it to uint8 or "
            "uint16, which are scaled to [0, 1], or to floats, which are taken as they are"
        )


def has_colour(pixels: Array) -> bool:
    """Whether the channels of what `read_image` returned differ anywhere."""
    return pixels.ndim == 3 and bool((pixels[..., 1:] != pixels[..., :1]).any())


def white(pixels: Array) -> float:
    """The value that stands for full brightness, or for opaque."""
    return 256.0**pixels.itemsize - 1 if pixels.dtype.kind == "u" else 1.0


@contextmanager
def open_named(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file; whatever goes wrong while it is decoded names it."""
    with open(path, "rb") as file:
        try:
            yield file if file.seekable() else io.BytesIO(file.read())
        except (MemoryError, ImportError):
            raise
        except Exception as error:  # Damage surfaces as a dozen types.
            if isinstance(error, ValueError | Image.DecompressionBombError):
                cause = str(error)
            elif isinstance(error, UnidentifiedImageError):  # Its text is the file object's repr.
                cause = "it is truncated, damaged, or no picture"
            else:
                cause = f"it is truncated or damaged ({error})"
            raise ValueError(f"cannot read {os.fsdecode(path)}: {cause}") from error


@contextmanager
def _opened(file: IO[bytes], path: str | None) -> Iterator[tuple[Any, Decoder | None]]:
    """Pillow's view of the header, if needed, and the decoder, if OpenImageIO has one."""
    known = set(Image.registered_extensions().values())
    try:
        header: Any = Image.open(file, formats=sorted(known & (_HEADER_FORMATS | _PILLOW_FORMATS)))
        check_pixel_count(header.height, header.width)
    except UnidentifiedImageError:
        header = None
        file.seek(0)
        if file.read(4) == b"\x89PNG":
            raise ValueError("it is truncated or damaged") from None
    else:
        if header.format in _PILLOW_FORMATS:
            yield header, None
            return
        header.verify()  # libpng would report damage on standard error.
    with ExitStack() as stack:
        # OpenImageIO takes only the UTF-8 name of a regular file.
        if not (path and path.isprintable() and os.path.isfile(path)):
            scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            path = os.path.join(stack.enter_context(scratch), "picture")
            file.seek(0)
            with open(path, "wb") as copy:
                shutil.copyfileobj(file, copy)
        decoder = stack.enter_context(closing(Decoder(path)))
        check_pixel_count(*decoder.largest)
        yield header, decoder


def _read(file: IO[bytes], path: str | None) -> Array:
    with _opened(file, path) as (header, decoder):
        # OpenImageIO takes the black of JPEG 2000's inks for opacity.
        if decoder is None or decoder.needs_pillow or (header and header.mode == "CMYK"):
            image = Image.open(file) if decoder else header
            image.seek(decoder.page if decoder else 0)
            return _from_pillow(image)
        mode = header.mode if header else "1" if decoder.bits == 1 else ""
        # The fourth byte of most BMP files is padding.
        padded = header and header.format == "BMP" and not header.has_transparency_data
        bands, opacity, premultiplied = decoder.read()
        opacity = None if padded else opacity
        return _as_shown(bands, opacity, decoder.orientation, mode, premultiplied)


def _from_pillow(image: Image.Image) -> Array:
    mode, opacity = image.mode, None
    image.load()  # A TIFF turns upright as it loads, and drops its orientation.
    if image.format == "TIFF" and (mapped := getattr(image, "map", None)):
        stored = Image.open(mapped)
        stored.seek(image.tell())
        if _orientation(stored) >= 5 and stored.size != image.size:
            raise ValueError("Pillow scrambled this rotated TIFF as it loaded it; pass its path")
    if mode == "F" or mode.startswith("I"):
        # Pillow widens 16-bit PGM to 32 bits.
        wide = mode.startswith("I;16") or (mode == "I" and image.format == "PPM")
        bands = np.array(image, dtype=np.uint16 if wide else None)
        # Pillow inverts a TIFF whose zero is white only up to 8 bits.
        if wide and getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0:
            bands = ~bands
    elif image.has_transparency_data:
        bands, opacity = np.split(np.array(image.convert("RGBA")), [3], axis=2)
    elif mode == "CMYK" and image.info.get("icc_profile"):
        # Inks have no colour without their profile, and the plain formula is far too vivid.
        inks, screen = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
        bands = np.array(ImageCms.profileToProfile(image, inks, screen, outputMode="RGB"))
    else:
        bands = np.array(image.convert("L" if mode in ("1", "L") else "RGB"))
    return _as_shown(np.atleast_3d(bands), opacity, _orientation(image), mode)


def _orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return orientation if isinstance(orientation, int) else 1


def _as_shown(
    bands: Array, opacity: Array | None, orientation: int, mode: str, premultiplied: bool = False
) -> Array:
    """Stored samples (h, w, k) over white and upright; `mode` is Pillow's name for their kind."""
    check_range(bands)
    if bands.shape[2] == 4:
        raise ValueError(
            "it holds 4 bands, and the fourth would be taken for opacity; read it into an array, "
            "and pass three of them, or all with a callable as features"
        )
    if opacity is not None and (opacity != white(opacity)).any():
        share = opacity / np.float32(white(opacity))
        mixed = (bands if premultiplied else bands * share) + white(bands) * (1 - share)
        if bands.dtype.kind == "u":
            mixed = np.minimum(np.rint(mixed), white(bands))
        bands = mixed.astype(bands.dtype)
    if bands.shape[2] == 1 or (mode in ("1", "L", "LA", "P", "PA") and not has_colour(bands)):
        bands = bands[..., 0] > 0 if mode == "1" else bands[..., 0]
    # EXIF's eight orientations are the combinations of a transposition and two flips.
    if 5 <= orientation <= 8:
        bands = bands.swapaxes(0, 1)
    down, across = (-1 if orientation in codes else 1 for codes in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return np.ascontiguousarray(bands[::down, ::across])
