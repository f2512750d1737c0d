"""Whole pictures to the moments of their features, and to any embedding: one row a picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from .._core import native
from .._core.arrays import Array, Floats, Indices, as_numbers
from .._core.parallel import QUICK_WORK, each
from .._core.runtime import Call, progress_bar
from ..geometry.triangles import from_half_vectors
from ..learning import state
from .pixels import check_image, convert, to_colour
from .reading import ImageLike, naming, pixels_of, white
from .region_covariance import MAX_READERS

Embedding: TypeAlias = Callable[[list[Array]], ArrayLike]

# An embedding gets so many pictures at a time, or as few as hold this many bytes.
_BATCH, _BATCH_BYTES = 32, 1 << 26


class Summaries(np.ndarray):
    """Rows of a picture's level, height, width, blocks and any embedding. They stand in for it."""


@dataclass(frozen=True)
class Recipe(state.Record):
    """The constants of a summary, as the crate's `Recipe` describes them."""

    _stored: ClassVar = {
        "side": state.count(),
        "stripes": state.count(),
        "cells": state.listed(state.listed(state.count())),
        "gains": state.listed(state.number(positive=True)),
    }
    side: int
    stripes: int
    cells: list[list[int]]
    gains: list[float]

    def _layout(self) -> dict[str, tuple[int, int]]:
        """The number and the size of each view's blocks, in the order of a row."""
        cells = dict.fromkeys(("colour cells", "grey cells"), (1, 37))
        return {"grey": (1, 37), "stripes": (self.stripes, 43), **cells}

    @property
    def length(self) -> int:
        """Of a row with no embedding."""
        return 3 + sum(n * d * (d + 1) // 2 for n, d in self._layout().values())

    def blocks(self, view: str, table: Floats) -> Floats:
        """A view's blocks (n, blocks, rows, columns), from rows of summaries."""
        table = np.asarray(table)[:, 3:]
        for name, (n, d) in self._layout().items():
            own, table = np.split(table, [n * d * (d + 1) // 2], axis=1)
            if name == view:
                return from_half_vectors(own.reshape(len(own), n, -1), d)
        return table[:, None, None]

    def row(self, pixels: Array) -> Floats:
        check_image(pixels)
        if pixels.dtype not in (np.uint8, np.uint16, np.float64) or pixels.shape[2:] == (4,):
            pixels = convert(pixels, to_colour, None)
        out, own = np.empty(self.length), (self.side, self.stripes, self.cells, self.gains)
        with Call() as call:
            native.summarise(
                np.require(np.atleast_3d(pixels), None, "CA"), white(pixels), own, out[2:], call
            )
        out[:3] = out[2], *pixels.shape[:2]
        return out


# Colour cells hold the colours and the finest slopes. Grey cells hold the grey level, and the next
# octave's slopes and spots. The gains set what is too faint to count, in a picture of level 1.
RECIPE = Recipe(
    side=112,
    stripes=4,
    cells=[[0, 37, 38, 1, 2, 3, 4], [0, 17, 18, 10, 11, 12, 13]],
    gains=[16.0] * 3 + [32.0] * 4 + [16.0],
)


def summarise(
    images: Sequence[ImageLike],
    rows: Indices,
    recipe: Recipe = RECIPE,
    embedding: Embedding | None = None,
) -> Summaries:
    """Those of the images at these rows. Each is read once, and its pixels are soon dropped."""
    table, vectors, waiting = np.empty((len(rows), recipe.length)), [], []

    def read(place: int) -> Array | None:
        with pixels_of(images[rows[place]], f"image {rows[place]}") as pixels:
            table[place] = recipe.row(pixels)
            return None if embedding is None else pixels

    # A Pillow image that has not been decoded yet is unsafe to share between threads.
    most = 1 if any(isinstance(images[row], Image.Image) for row in rows) else MAX_READERS
    found = each(read, range(len(rows)), most, work=QUICK_WORK * (len(rows) - 1))
    with progress_bar(len(rows), "describing", unit="image") as bar:
        for done, pixels in enumerate(found, 1):
            bar.update()
            if embedding is not None and pixels is not None:
                waiting.append(pixels)
                full = len(waiting) == _BATCH or sum(p.nbytes for p in waiting) >= _BATCH_BYTES
                if full or done == len(rows):
                    vectors += list(_embedded(embedding, waiting))
                    waiting = []
    for row, vector in zip(rows, vectors, strict=False):
        with naming(images[row], f"image {row}"):
            if vector.shape != vectors[0].shape or not np.isfinite(vector).all():
                raise ValueError(f"its embedding is not {len(vectors[0])} finite numbers")
    return (np.hstack([table, vectors]) if vectors else table).view(Summaries)


@dataclass
class WholePictures:
    """What takes the place of a `RegionCovariance` where this `ImageClassifier` does its work."""

    classifier: Any
    features = size = tile = None

    def transform(self, X: Sequence[ImageLike]) -> Summaries:
        return summarise(X, np.arange(len(X)))

    def transform_tiles(self, X: Sequence[ImageLike]) -> tuple[Floats, Indices]:
        return self.transform(X), np.arange(len(X))


def _embedded(embedding: Embedding, pictures: list[Array]) -> Floats:
    n, vectors = len(pictures), as_numbers(embedding(pictures), "the result of embedding")
    if vectors.ndim != 2 or len(vectors) != n or not vectors.size or vectors.dtype.kind == "c":
        raise ValueError(
            f"embedding must return real vectors of shape ({n}, k) for {n} pictures, not "
            f"{vectors.dtype} of shape {vectors.shape}"
        )
    return vectors.astype(np.float64)
