"""Maps of class numbers as files: 0 is no class, and a palette shows the others in colour."""

import colorsys

import numpy as np
from PIL import Image

from .._core.arrays import Array
from .._core.files import replacing
from .pixels import Pair
from .reading import PathLike, check_pixel_count, open_named

_PALETTE_CLASSES = 255


def read_map(path: PathLike, shape: Pair, meanings: list[int]) -> Array:
    """The class number of each pixel, where the file's values 1, 2, ... stand for `meanings`."""
    # Not read_image: the palette indices of a map are its labels.
    with open_named(path) as file:
        image = Image.open(file)
        check_pixel_count(image.height, image.width)
        values = np.array(image)
    if values.shape != shape:
        raise ValueError(
            f"{path} must have one class number for each of {shape[0]} x {shape[1]} pixels, "
            f"but its shape is {values.shape}"
        )
    if values.dtype.kind not in "iu" or values.min() < 0 or not 1 <= values.max() <= len(meanings):
        raise ValueError(
            f"{path} must hold class numbers from 1 to {len(meanings)} (0: not labelled), "
            f"but runs from {values.min()} to {values.max()}"
        )
    numbers: Array = np.array([0, *meanings], dtype=np.uint16)[values]
    return numbers


def write_map(path: PathLike, numbers: Array, n_classes: int) -> list[str] | list[None]:
    """Save a PNG, and return the colour of each class, if a palette can hold them."""
    # Hue i is i times the golden angle (0.382 of a turn), so any number of hues lie far apart.
    shades = ((0.75, 0.95), (0.9, 0.6), (0.35, 0.9))
    colours = [
        bytes(round(255 * c) for c in colorsys.hsv_to_rgb(0.382 * i % 1, *shades[i // 5 % 3]))
        for i in range(n_classes if n_classes <= _PALETTE_CLASSES else 0)
    ]
    image = Image.fromarray(numbers.astype(np.uint8) if colours else numbers)
    if colours:
        image.putpalette(bytes(3) + b"".join(colours))
    with replacing(path) as file:
        image.save(file, "PNG")
    return ["#" + colour.hex() for colour in colours] or [None] * n_classes


def class_shares(numbers: Array, n_classes: int) -> list[float]:
    """The share of the map that each class has."""
    # Row by row, since bincount would widen the whole map to 64 bits.
    counts = sum(np.bincount(row, minlength=n_classes + 1) for row in numbers)
    return [float(count / numbers.size) for count in np.asarray(counts)[1:]]


def error_rate(numbers: Array, truth: Array) -> float:
    """The share of the labelled pixels that are wrong."""
    return float(np.count_nonzero((truth != numbers) & (truth > 0)) / np.count_nonzero(truth))
