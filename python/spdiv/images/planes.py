"""Region covariances of images that are already float64 arrays."""

from collections.abc import Sequence

import numpy as np

from .._core import native
from .._core.arrays import Array, Floats, contiguous
from .._core.results import allocate
from .._core.runtime import Call

DIMENSIONS = {name: size for name, (size, _) in native.FEATURES.items()}


def region_covariances(
    images: Sequence[Floats], features: str, regions: Array | None = None
) -> Floats:
    """The descriptors of each image's regions, in an array of shape (len(images), k, d, d).

    An image is (h, w) for "texture" and "face", (d, h, w) for "planes", and otherwise (h, w, 3).
    `regions` has k rows of (top, left, height, width); None means each whole image.
    """
    d = len(images[0]) if features == "planes" else DIMENSIONS[features]
    if not 1 <= d <= native.MAX_SIZE:
        raise ValueError(f"there must be 1 to {native.MAX_SIZE} feature planes, not {d}")
    if regions is not None:
        for index in np.nonzero(regions < 0)[0]:
            raise ValueError(
                f"region {index}, {regions[index].tolist()}, is not inside the image: (top, left, "
                "height, width) cannot be negative"
            )
        regions = np.ascontiguousarray(regions, dtype=np.uintp)
    k = 1 if regions is None else len(regions)
    out = allocate((len(images), k, d, d), "Describe fewer regions at a time.")
    with Call() as call:
        native.describe([contiguous(image) for image in images], features, regions, out, call)
    return out
