"""Labelling each pixel by a sliding window, block by block."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Array, Floats
from .._core.runtime import progress_bar
from .descriptors import describe, grid_regions
from .pixels import Pair
from .planes import DIMENSIONS

# Pixels beyond a window that its features depend on: a derivative's neighbour, or 3 sigma of
# the widest Gabor filter.
_MARGINS = {"texture": 1, "person": 1, "face": 54}
# A block's descriptors and probabilities hold about this many values (32 MB).
_BLOCK_VALUES = 1 << 22
_BLOCK_SIDE = 1024


def default_stride(window: Pair) -> int:
    """Windows closer than this share so many pixels that they add time but no accuracy."""
    return max(1, min(window) // 8)


def label_pixels(
    image: Array,
    features: str,
    classifier: Any,
    window: Pair,
    stride: int,
    *,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> NDArray[np.uint16]:
    """Each pixel's position in ``classifier.classes_``, shape (h, w).

    Each window votes with its probabilities, weighted by a tent that peaks at its centre and
    reaches one window's length each way: far enough to outvote the windows that straddle a
    border and resemble neither side. Only the image and the result are ever whole in memory.
    """
    height, width = image.shape[:2]
    if height < window[0] or width < window[1]:
        raise ValueError(
            f"the picture ({height} x {width} pixels) is smaller than the window "
            f"({window[0]} x {window[1]}); choose a smaller --window"
        )
    if stride > min(window):
        raise ValueError(f"a stride of {stride} leaves pixels that no window covers")
    m, margin = len(classifier.classes_), _MARGINS[features]
    tops, lefts = _edges(height, window[0], stride), _edges(width, window[1], stride)
    side = int((_BLOCK_VALUES / (DIMENSIONS[features] ** 2 + m)) ** 0.5) * stride
    side = max(min(side, _BLOCK_SIDE), 2 * min(window))
    labels = np.zeros((height, width), dtype=np.uint16)
    corners = list(product(range(0, height, side), range(0, width, side)))

    with progress_bar(progress, len(corners), "segmenting", unit="block") as bar:
        for top, left in corners:
            block = labels[top : top + side, left : left + side]
            ys, down = _voters(tops, window[0], top, block.shape[0])
            xs, across = _voters(lefts, window[1], left, block.shape[1])
            y, x = max(ys[0] - margin, 0), max(xs[0] - margin, 0)
            crop = image[y : ys[-1] + window[0] + margin, x : xs[-1] + window[1] + margin]
            # A small stride under a large window gives more windows than a block should hold.
            pieces = -(-len(ys) * len(xs) * DIMENSIONS[features] ** 2 // (2 * _BLOCK_VALUES))
            votes = np.concatenate(
                [
                    classifier.predict_proba(
                        describe(crop, features, regions=part, n_threads=n_threads, progress=False)
                    )
                    for part in np.array_split(grid_regions(ys - y, xs - x, window), pieces)
                ]
            )
            best = np.full(block.shape, -1.0)
            for code, grid in enumerate(votes.T.reshape(m, len(ys), len(xs))):
                total = down @ np.ascontiguousarray(grid) @ across.T
                block[total > best] = code
                np.maximum(best, total, out=best)
            bar.update()
    return labels


def _edges(length: int, window: int, stride: int) -> Array:
    """Where the windows start along one axis; the last is flush with the far border."""
    return np.append(np.arange(0, length - window, stride), length - window)


def _voters(edges: Array, window: int, start: int, count: int) -> tuple[Array, Floats]:
    """The windows that reach `count` pixels from `start`, and each one's weight at each pixel."""
    centres = edges + window / 2
    near = (centres > start - window) & (centres < start + count + window)
    offsets = np.arange(start, start + count)[:, None] + 0.5 - centres[near]
    return edges[near], np.maximum(window - np.abs(offsets), 0)
