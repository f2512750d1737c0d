"""Symmetry-Driven Accumulation of Local Features, after Farenzena et al., CVPR 2010.

The constants are the authors'. Where their program (github.com/lorisbaz/SDALF) departs from their
paper we follow the program, since it made the published curves.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_fill_holes

from tasks import Array

from ..histograms import equalised, hsv_histogram, mean_nearest, to_hsv
from . import patches, regions
from .body import Part, body_parts


class Feature(NamedTuple):
    name: str
    weight: float
    distances: Callable[[Sequence[Array], Sequence[Array]], Array]


# In the order of a Signature's fields.
FEATURES = (
    Feature("weighted histograms", 0.4, mean_nearest),
    Feature("colour regions", 0.4, regions.distances),
    Feature("recurrent patches", 0.2, patches.distances),
)


class Signature(NamedTuple):
    histograms: Array
    """One row a picture."""
    regions: Array
    patches: Array


def describe(picture: Array, mask: Array) -> Signature:
    mask = binary_fill_holes(mask)
    hsv = to_hsv(picture / 255)
    head, torso, legs = body_parts(hsv, mask)
    return Signature(
        weighted_histogram(hsv, [torso, legs])[None],
        regions.detect(picture, mask, [head, torso.rows, legs.rows]),
        patches.recurrent(picture, mask, torso),
    )


def weighted_histogram(hsv: Array, parts: Sequence[Part]) -> Array:
    """Each part's histogram, in which pixels near its axis count most. The mask plays no role."""
    hsv = np.dstack([hsv[..., :2], equalised(hsv[..., 2])])
    return np.concatenate([hsv_histogram(hsv[part.rows], part.weights) for part in parts])


def pool(signatures: Sequence[Signature]) -> Signature:
    """Every histogram and patch is kept, and regions that recur are merged."""
    if len(signatures) == 1:
        return signatures[0]
    histograms, found, textures = zip(*signatures, strict=True)
    return Signature(np.concatenate(histograms), regions.merge(found), np.concatenate(textures))


def distances(probes: Sequence[Signature], gallery: Sequence[Signature]) -> Array:
    """The weighted sum of the three features' distances."""
    terms = [
        feature.weight * feature.distances([one[i] for one in probes], [one[i] for one in gallery])
        for i, feature in enumerate(FEATURES)
    ]
    return np.sum(terms, axis=0)
