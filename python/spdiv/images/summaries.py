"""Whole pictures to the moments of their features, and to any embedding: one row a picture."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from .._core import native
from .._core.arrays import Array, Floats, Indices, as_numbers
from .._core.parallel import each, for_all
from .._core.runtime import Call, progress_bar
from ..geometry.triangles import from_half_vectors, half_vectorize
from ..learner.tuning import PICTURE_SIDE
from .pixels import Pair, check_image, convert, to_colour, to_floats
from .planes import region_covariances
from .reading import ImageLike, naming, pixels_of
from .region_covariance import MAX_READERS

Embedding: TypeAlias = Callable[[list[Array]], ArrayLike]

# A row holds a height, a width and a level, these views' (blocks, size), and then any embedding.
_LAYOUT = {
    "grey": (1, 37),
    "stripes": (4, 43),
    "colour cells": (1, 37),
    "grey cells": (1, 37),
    "detail": (1, 5),
}
_STARTS = np.cumsum([3, *(n * d * (d + 1) // 2 for n, d in _LAYOUT.values())])
# An embedding gets so many pictures at a time, or as few as hold this many bytes.
_BATCH, _BATCH_BYTES = 32, 1 << 26


class Summaries(np.ndarray):
    """Such rows, which an `ImageClassifier` takes in place of their pictures."""


class WholePictures(NamedTuple):
    """What stands for a `RegionCovariance` where this `ImageClassifier` does its work."""

    classifier: Any
    features: None = None
    size: None = None
    tile: None = None

    def transform_tiles(self, X: Sequence[ImageLike]) -> tuple[Floats, Indices]:
        return summarise(X, rows := np.arange(len(X))).view(Summaries), rows


def view_blocks(view: str, table: Floats) -> Floats:
    """A view's blocks (n, blocks, rows, columns), from rows of summaries."""
    own = np.split(table, _STARTS, axis=1)[[*_LAYOUT, "embedding"].index(view) + 1][:, None]
    if view == "embedding":
        return own[:, None]
    return from_half_vectors(own.reshape(len(own), _LAYOUT[view][0], -1), _LAYOUT[view][1])


def shrunk(shape: Sequence[int], side: int) -> Pair:
    """The size of about side² pixels at most, with no side under 16, at which a picture is seen."""
    scale = min(1, side / (shape[0] * shape[1]) ** 0.5)
    height, width = (min(max(round(old * scale), 16), side**2 // 16) for old in shape[:2])
    return height, width


def _summary(pixels: Array, side: int) -> Floats:
    check_image(pixels)
    pixels, size = np.atleast_3d(pixels), shrunk(pixels.shape, side)
    if pixels.shape[2] == 4:
        pixels = convert(pixels, to_colour, None)
    # The detail is in the green of the middle million pixels.
    top, left = (max(0, old // 2 - 512) for old in pixels.shape[:2])
    green = to_floats(pixels[top : top + 1024, left : left + 1024, pixels.shape[2] // 2])
    own = pixels if pixels.dtype == np.uint8 else convert(pixels, to_floats, size)
    with Call() as call:
        moments = native.summarise(np.require(own, None, ["C", "A"]), size, call)
    detail = half_vectorize(region_covariances([green], "texture")[0, 0])
    return np.concatenate([pixels.shape[:2], moments, detail])


def summarise(
    images: Sequence[ImageLike],
    rows: Indices,
    side: int = PICTURE_SIDE,
    embedding: Embedding | None = None,
) -> Floats:
    """Those of the images at these rows. Each is read once, and its pixels are soon dropped."""
    table, vectors, waiting = np.empty((len(rows), _STARTS[-1])), list[Floats](), list[Array]()

    def read(place: int) -> Any:
        with pixels_of(images[rows[place]], f"image {rows[place]}") as pixels:
            table[place] = _summary(pixels, side)
        bar.update()
        return None if embedding is None else pixels

    # A Pillow image that has not been decoded yet is unsafe to share between threads.
    most = 1 if any(isinstance(images[row], Image.Image) for row in rows) else MAX_READERS
    places, work = range(len(rows)), np.inf if len(rows) > 1 else 0
    with progress_bar(len(rows), "describing", unit="image") as bar:
        if embedding is None:
            for_all(read, places, most, work=work)
            return table
        for count, pixels in enumerate(each(read, places, most, work=work), 1):
            waiting.append(pixels)
            full = len(waiting) == _BATCH or sum(p.nbytes for p in waiting) >= _BATCH_BYTES
            if full or count == len(rows):
                own, waiting = as_numbers(embedding(waiting), "the result of embedding"), []
                if own.ndim != 2 or len(own) != count - len(vectors) or not own.size:
                    raise ValueError(f"embedding must return one vector a picture, not {own.shape}")
                vectors += list(own.copy())
    for row, vector in zip(rows, vectors, strict=False):
        with naming(images[row], f"image {row}"):
            if len(vector) != len(vectors[0]) or not np.all(
                np.isfinite(vector) & np.isreal(vector)
            ):
                raise ValueError(f"its embedding is not {len(vectors[0])} finite real numbers")
    return np.hstack([table, np.real(vectors)]) if vectors else table
