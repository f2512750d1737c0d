"""Labelling each pixel by a sliding window, block by block."""

from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core import native
from .._core.arrays import Array, Floats
from .._core.runtime import positive_integer, progress_bar, warn, with_options
from ..learning.novelty import FAR_SHARE, unchecked
from .descriptors import Shape, as_pair, as_size, describe, grid_regions, prepare
from .novelty import tile_novelty
from .pixels import Pair, check_image
from .reading import ImageLike, pixels_of
from .region_covariance import RegionCovariance
from .summaries import shrunk
from .voting import ballots, classifier_of, descriptor_of

# A block's descriptors and probabilities hold about this many values (32 MB).
_BLOCK_VALUES = 1 << 22
_BLOCK_SIDE = 1024
# So many windows along each side show whether the image is like the training set.
_PROBES = 8
_PAPER_WINDOW = (32, 32)
# Texture is the same in any part of a picture, and a larger window only blurs the borders.
_LARGEST_TEXTURE_WINDOW = 64


class Segmentation(NamedTuple):
    """The result of `segment`, and the settings that gave it."""

    codes: NDArray[np.uint16]
    """Each pixel's position in the model's `classes_`, with the image's height and width."""
    size: Pair | None
    window: Pair
    stride: int


@with_options
def segment(
    model: Any,
    image: ImageLike,
    window: Shape | None = None,
    stride: int | None = None,
    size: Shape | Literal["auto"] | None = "auto",
    *,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Segmentation:
    """Label each pixel of an image by the vote of the sliding windows around it.

    Parameters
    ----------
    model : ImageClassifier or Pipeline
        Fitted. A pipeline goes from a `RegionCovariance` with named features to a classifier.
    image : array, Pillow image or path
    window : (height, width) or int, optional
        By default, the size of the regions that the model learned from.
    stride : int, optional
        Pixels between windows. By default an eighth of the window: closer ones share so many
        pixels that they add time but no accuracy.
    size : (height, width), int, "auto" or None
        Resize the image first. "auto" scales it as ``spdiv fit`` scaled the training pictures.
    n_threads, progress
        As for `describe`. The classifier keeps its own.

    Returns
    -------
    Segmentation
        A named tuple of `codes`, so that ``model.classes_[codes]`` labels the pixels, and the
        `size`, `window` and `stride` that were used.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> rough, smooth = np.random.default_rng(0).random((2, 64, 64)) * [[[1]], [[0.1]]]
    >>> steps = [("describe", spdiv.RegionCovariance(tile=16)), ("classify", spdiv.RDC())]
    >>> model = spdiv.TilePipeline(steps).fit([rough, smooth], ["rough", "smooth"])
    >>> codes = spdiv.segment(model, np.hstack([smooth, rough])).codes
    >>> model.classes_[codes[32, [10, 118]]].tolist()
    ['smooth', 'rough']
    """
    descriptor = descriptor_of(model)
    features = descriptor.features
    if features is None:
        descriptor = RegionCovariance("octaves", shrunk(model.source_size_, model.side_))
        descriptor.source_size_ = model.source_size_
    elif not isinstance(features, str):
        raise ValueError("segment needs named features: it cannot know how far a callable's reach")
    window = as_pair(window, "window") or _trained_window(descriptor)
    stride = max(1, min(window) // 8) if stride is None else positive_integer(stride, "stride")
    with pixels_of(image) as pixels:
        check_image(pixels)
        height, width = pixels.shape[:2]
        size = as_size(
            _scaled(descriptor, height, width) if isinstance(size, str) and size == "auto" else size
        )
        if size is not None:
            pixels = prepare(pixels, descriptor.features, size)
        _check_windows(model, features, pixels, window)
        codes = label_pixels(pixels, features, classifier_of(model), window, stride)
    if size is not None:
        codes = codes[np.ix_(_nearest(size[0], height), _nearest(size[1], width))]
    return Segmentation(codes, size, window, stride)


def _described(image: Array, features: str | None, boxes: Array) -> Any:
    """What a classifier takes of these windows: their descriptors or, with no features, pixels."""
    if features is None:
        return [image[y : y + h, x : x + w] for y, x, h, w in boxes]
    # The margin holds the pixels beyond a window that its features depend on.
    margin = native.FEATURES[features][1]
    top, left = np.maximum(boxes[:, :2].min(axis=0) - margin, 0)
    bottom, right = (boxes[:, :2] + boxes[:, 2:]).max(axis=0) + margin
    return describe(image[top:bottom, left:right], features, regions=boxes - [top, left, 0, 0])


def _check_windows(model: Any, features: str | None, image: Array, window: Pair) -> None:
    """Check the novelty of windows from all over the image, since one block may be all sky."""
    height, width = image.shape[:2]
    if height < window[0] or width < window[1]:
        raise ValueError(
            f"the picture ({height} x {width} pixels) is smaller than the window "
            f"({window[0]} x {window[1]}); choose a smaller window"
        )
    places = (np.arange(_PROBES) + 0.5) / _PROBES
    tops, lefts = (np.unique(places * room // 1) for room in np.subtract((height, width), window))
    boxes = grid_regions(tops.astype(int), lefts.astype(int), window)
    windows = [_described(image, features, box[None])[0] for box in boxes]
    values = tile_novelty(model, np.array(windows)) if features else model.novelty(windows)
    descriptor = descriptor_of(model)
    median, upper = getattr(descriptor, "novelty_limits_", (1, 1))[:2]
    # The median's limit was measured on tiles, and holds only for windows of their size.
    mostly_far = features and window == _trained_window(descriptor) and np.median(values) > median
    count = np.count_nonzero(values > (median if mostly_far else upper))
    if count > FAR_SHARE * len(values):
        warn(
            f"{count} of {len(values)} windows from all over the picture are far from the training "
            "set, as on a new backdrop, so their part of the map may be wrong"
        )


def _trained_window(descriptor: RegionCovariance) -> Pair:
    tile = as_pair(descriptor.tile, "tile")
    if tile is not None:
        return tile
    height, width = as_size(descriptor.size) or getattr(descriptor, "source_size_", _PAPER_WINDOW)
    if descriptor.features in ("person", "face"):
        return height, width
    return min(height, _LARGEST_TEXTURE_WINDOW), min(width, _LARGEST_TEXTURE_WINDOW)


def _scaled(descriptor: RegionCovariance, height: int, width: int) -> Pair | None:
    """The picture's size at the scale that the model learned, or None if it has that scale."""
    size, source = as_size(descriptor.size), getattr(descriptor, "source_size_", None)
    if size is None or source is None or size == tuple(source):
        return None
    return max(2, round(height * size[0] / source[0])), max(2, round(width * size[1] / source[1]))


def _nearest(old: int, new: int) -> Array:
    return (2 * np.arange(new) + 1) * old // (2 * new)


def label_pixels(
    image: Array, features: str | None, classifier: Any, window: Pair, stride: int
) -> NDArray[np.uint16]:
    """Each pixel's position in ``classifier.classes_``, shape (h, w).

    Each window votes with its ballot, weighted by a tent that peaks at its centre and
    reaches one window's length each way: far enough to outvote the windows that straddle a
    border and resemble neither side. Only the image and the result are ever whole in memory.
    """
    height, width = image.shape[:2]
    if stride > min(window):
        raise ValueError(f"a stride of {stride} leaves pixels that no window covers")
    m, d = len(classifier.classes_), native.FEATURES[features][0] if features else 1
    tops, lefts = _edges(height, window[0], stride), _edges(width, window[1], stride)
    side = int((_BLOCK_VALUES / (d**2 + m)) ** 0.5) * stride
    side = max(min(side, _BLOCK_SIDE), 2 * min(window))
    labels = np.zeros((height, width), dtype=np.uint16)
    corners = list(product(range(0, height, side), range(0, width, side)))

    with unchecked(), progress_bar(len(corners), "segmenting", unit="block") as bar:
        for top, left in corners:
            block = labels[top : top + side, left : left + side]
            ys, down = _voters(tops, window[0], top, block.shape[0])
            xs, across = _voters(lefts, window[1], left, block.shape[1])
            # A small stride under a large window gives more windows than a block should hold.
            pieces = -(-len(ys) * len(xs) * d**2 // (2 * _BLOCK_VALUES))
            votes = np.concatenate(
                [
                    ballots(classifier, _described(image, features, part))
                    for part in np.array_split(grid_regions(ys, xs, window), pieces)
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
