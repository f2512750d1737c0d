"""Region covariance descriptors of one image."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core.arrays import Array, Floats
from .._core.runtime import with_options
from .pixels import Pair, convert, to_colour, to_floats, to_grey
from .planes import DIMENSIONS, region_covariances
from .reading import ImageLike, check_pixel_count, pixels_of

Features: TypeAlias = str | Callable[[Floats], ArrayLike]
Shape: TypeAlias = int | Pair


@with_options
def describe(
    image: ImageLike,
    features: Features = "texture",
    size: Shape | None = None,
    tile: Shape | None = None,
    regions: ArrayLike | None = None,
    *,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Floats:
    r"""The covariance of per-pixel features, over an image or over parts of it.

    A region of $N$ pixels, whose feature vectors $f_i$ have the mean $m$, gives

    $$C = \frac{1}{N - 1} \sum_i (f_i - m) (f_i - m)^T$$

    A tiny floor on the diagonal makes it positive definite, even for a flat patch. Features are
    computed on the whole image before it is cut.

    Parameters
    ----------
    image : array of shape (h, w), (h, w, 3) or (h, w, 4), Pillow image, or path
        bool, uint8 and uint16 are scaled to [0, 1]. Floats are taken as they are.
    features : {"texture", "person", "face", "octaves", "grey-octaves"} or callable
        With x the column and y the row:

        - ``"texture"``, d = 5: I, |Ix|, |Iy|, |Ixx|, |Iyy| of the grey image.
        - ``"person"``, d = 17: x, y, RGB, |RGB x|, |RGB y|, |RGB xx|, |RGB yy|.
        - ``"face"``, d = 43: I, x, y, and Gabor magnitudes at 5 scales of 8 angles.
        - ``"octaves"``, d = 43: colour, and the roots of the sizes of its differences at 4 scales.
        - ``"grey-octaves"``, d = 37: those of them that do not see colour.
        - A callable gets the scaled and resized float64 image, with all its channels, and
          returns planes of shape (d, h, w).
    size : (height, width) or int, optional
        Resize the image first, with Pillow's bilinear filter.
    tile : (height, width) or int, optional
        Describe each whole tile, row by row.
    regions : array of shape (k, 4), optional
        Describe these rows of (top, left, height, width), in pixels of the resized image.

    Returns
    -------
    ndarray of shape (d, d), or (k, d, d) with `tile` or `regions`

    References
    ----------
    O. Tuzel, F. Porikli and P. Meer, "Region covariance: a fast descriptor for detection and
    classification", ECCV, 2006. The first three sets of features are those of the paper on `RDC`.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> image = np.random.default_rng(0).random((70, 100))
    >>> spdiv.describe(image).shape
    (5, 5)
    >>> spdiv.describe(image, tile=32).shape
    (6, 5, 5)
    >>> spdiv.describe(image, "face", size=(64, 64), regions=[(0, 0, 32, 64)]).shape
    (1, 43, 43)
    """
    kind = feature_kind(features)
    size, tile = as_size(size), as_pair(tile, "tile")
    if tile is not None and regions is not None:
        raise ValueError("give tile or regions, not both")
    boxes = None if regions is None else _as_regions(regions)
    with pixels_of(image) as pixels:
        prepared = prepare(pixels, features, size)
        if tile is not None:
            boxes = tile_regions(extent(prepared, kind), tile)
        result = region_covariances([prepared], kind, boxes)
    matrices: Floats = result[0, 0] if boxes is None else result[0]
    return matrices


def feature_kind(features: object) -> str:
    """The core's name for a `features` argument."""
    if isinstance(features, str) and features in DIMENSIONS:
        return features
    if callable(features):
        return "planes"
    raise ValueError(
        f"features must be 'texture', 'person', 'face', 'octaves', 'grey-octaves' or a "
        f"callable, not {features!r}"
    )


def as_pair(value: Any, name: str) -> Pair | None:
    """(height, width) from a pair or from the side of a square."""
    if value is None:
        return None
    sides = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(sides, tuple | list):
        sides = (sides, sides)
    if len(sides) != 2 or not all(
        isinstance(side, int | np.integer) and side > 0 for side in sides
    ):
        raise ValueError(f"{name} must be a positive integer or (height, width), not {value!r}")
    height, width = int(sides[0]), int(sides[1])
    if height * width < 2:
        raise ValueError(f"{name} must cover at least 2 pixels to give a covariance")
    return height, width


def as_size(value: object) -> Pair | None:
    """A `size` argument, held to the limit on images."""
    size = as_pair(value, "size")
    if size is not None:
        check_pixel_count(*size)
    return size


def prepare(pixels: Array, features: Features, size: Pair | None) -> Floats:
    """What the core takes: a grey image, a colour image or a callable's planes."""
    if isinstance(features, str):
        return convert(pixels, to_grey if features in ("texture", "face") else to_colour, size)
    image = convert(pixels, to_floats, size)
    # The callable may work in place, and the caller's array must not change.
    planes = np.asarray(features(image.copy() if np.may_share_memory(image, pixels) else image))
    if planes.ndim != 3 or planes.shape[1:] != image.shape[:2] or len(planes) == 0:
        raise ValueError(
            f"features must return planes of shape (d, {image.shape[0]}, {image.shape[1]}), "
            f"not {planes.shape}"
        )
    if planes.dtype.kind not in "biuf":
        raise ValueError(
            f"features must return real planes, not dtype {planes.dtype}; "
            "give a complex response as its magnitude, or as two planes"
        )
    return np.ascontiguousarray(planes, dtype=np.float64)


def extent(prepared: Floats, kind: str) -> Pair:
    """The (height, width) of what `prepare` returned."""
    height, width = prepared.shape[1:] if kind == "planes" else prepared.shape[:2]
    return height, width


def tile_regions(shape: Pair, tile: Pair) -> NDArray[np.int64]:
    """The whole tiles of an image, row by row."""
    if shape[0] < tile[0] or shape[1] < tile[1]:
        raise ValueError(
            f"the image ({shape[0]} x {shape[1]} pixels) is smaller than one tile "
            f"({tile[0]} x {tile[1]})"
        )
    return grid_regions(
        np.arange(0, shape[0] - tile[0] + 1, tile[0]),
        np.arange(0, shape[1] - tile[1] + 1, tile[1]),
        tile,
    )


def grid_regions(tops: Array, lefts: Array, window: Pair) -> NDArray[np.int64]:
    """A window at each pair of a top and a left edge, row by row."""
    boxes = np.empty((len(tops), len(lefts), 4), dtype=np.int64)
    boxes[..., 0] = tops[:, None]
    boxes[..., 1] = lefts
    boxes[..., 2:] = window
    return boxes.reshape(-1, 4)


def _as_regions(regions: ArrayLike) -> NDArray[np.int64]:
    given = np.asarray(regions)
    if given.shape in ((0,), (4,)):
        given = given.reshape(-1, 4)
    if given.ndim != 2 or given.shape[1] != 4:
        raise ValueError(
            f"regions must be rows of (top, left, height, width), not shape {given.shape}"
        )
    if given.dtype.kind not in "iu" and not (
        given.dtype.kind == "f" and ((np.abs(given) < 2**53) & (given == np.rint(given))).all()
    ):
        raise ValueError("regions must hold whole numbers of pixels")
    return np.ascontiguousarray(given, dtype=np.int64)
