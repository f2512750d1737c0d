"""Recurrent high-structured patches. Each is kept as its histogram of local binary patterns."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from skimage.feature import local_binary_pattern

from tasks import Array

from ..histograms import entropy, nearest, starts
from .body import Part

SAMPLES = 30
MIN_ENTROPY = 13
MIN_CORRELATION = 0.4
MIN_CLUSTER = 3
NO_PATCH_DISTANCE = 0.5
# A patch, and the area in which it must recur, as shares of the picture's height.
_PATCH = np.array([13, 11]) / 128
_SURROUNDINGS = np.array([35, 35]) / 128
# The patch itself, then 20 turns about its vertical axis, each a squeeze by the angle's cosine.
_SQUEEZES = np.cos(np.linspace(0, 2 * np.pi, 21))
# The 58 uniform patterns of 8 neighbours, and one bin for the rest.
_PATTERNS = 59
_POSITION_BANDWIDTH = np.array([25, 10])
_PATTERN_BANDWIDTH = 45
_MAX_SHIFTS = 100


def recurrent(picture: Array, mask: Array, part: Part) -> Array:
    """One histogram for each kind of patch that is rich in detail and recurs nearby."""
    height, width = mask.shape
    size, reach = (np.ceil(share * height).astype(int) for share in (_PATCH, _SURROUNDINGS))
    chance = mask[part.rows] * part.weights
    if not chance.any():
        return np.empty((0, _PATTERNS))
    drawn = np.random.default_rng(0).choice(chance.size, SAMPLES, p=chance.ravel() / chance.sum())
    centres = np.column_stack(np.divmod(drawn, width)) + np.array([part.rows.start, 0])

    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    channels = np.moveaxis(picture, -1, 0)
    patterns = np.dstack([local_binary_pattern(c, 8, 1, "nri_uniform") for c in channels])
    kept, histograms = [], []
    for centre in centres:
        patch, around = _window(centre, size, mask.shape), _window(centre, reach, mask.shape)
        if (
            entropy(picture[patch]) > MIN_ENTROPY
            and recurrence(grey[patch], grey[around]) > MIN_CORRELATION
        ):
            # A pixel on the patch's rim has neighbours outside it.
            inner = patterns[patch][1:-1, 1:-1].astype(int)
            histograms.append(np.bincount(inner.ravel(), minlength=_PATTERNS))
            kept.append(centre)
    return representatives(np.array(kept), np.reshape(histograms, (-1, _PATTERNS)))


def _window(centre: Array, size: Array, shape: tuple[int, ...]) -> tuple[slice, ...]:
    """A window about a centre, moved as needed to lie within the picture."""
    corner = np.maximum(np.minimum(centre - size // 2, np.subtract(shape, size)), 0)
    return tuple(map(slice, corner, corner + size))


def recurrence(patch: Array, surroundings: Array) -> float:
    """The peak of the mean map of normalised correlation, over the patch's turned variants."""
    height, width = patch.shape
    total = np.zeros(np.subtract(surroundings.shape, patch.shape) + 1)
    # A negative width stands for a patch seen from behind.
    widths, counts = np.unique((width * _SQUEEZES).round().astype(int), return_counts=True)
    for signed, count in zip(widths.tolist(), counts, strict=True):
        if signed == 0:
            continue
        variant = cv2.resize(patch, (abs(signed), height), interpolation=cv2.INTER_AREA)
        # OpenCV gives a flat template a correlation of 1 with everything.
        if variant.min() < variant.max():
            variant = variant if signed > 0 else cv2.flip(variant, 1)
            correlation = cv2.matchTemplate(surroundings, variant, cv2.TM_CCOEFF_NORMED)
            left = (width - abs(signed)) // 2
            total += count * abs(correlation[:, left : left + total.shape[1]])
    return float(total.max() / len(_SQUEEZES))


def representatives(centres: Array, histograms: Array) -> Array:
    """The most typical histogram of each cluster of patches that lie close and look alike."""
    if len(histograms) < MIN_CLUSTER:
        return histograms[:0]
    points = np.hstack([centres / _POSITION_BANDWIDTH, histograms / _PATTERN_BANDWIDTH])
    # The authors' kernel is a unit ball in position times one in pattern: this ball encloses it.
    distance = cdist(mean_shift(points, radius=np.sqrt(2)), points)
    sizes = np.bincount(distance.argmin(axis=0), minlength=len(distance))
    return histograms[distance[sizes >= MIN_CLUSTER].argmin(axis=1)]


def mean_shift(points: Array, radius: float) -> Array:
    """The modes under a flat kernel. Of two within a radius, the one with more points stands.

    All starts move at once. scikit-learn moves them singly, which took most of SDALF's time.
    """
    modes = points
    for _ in range(_MAX_SHIFTS):
        near = cdist(modes, points) <= radius
        modes, before = near @ points / near.sum(axis=1, keepdims=True), modes
        if np.array_equal(modes, before):
            break
    kept: list[Array] = []
    for mode in modes[np.argsort(-near.sum(axis=1), kind="stable")]:
        if all(np.linalg.norm(mode - other) > radius for other in kept):
            kept.append(mode)
    return np.array(kept)


def distances(probes: Sequence[Array], gallery: Sequence[Array]) -> Array:
    """The least distance between a patch of one side and a patch of the other."""
    result = np.full((len(probes), len(gallery)), NO_PATCH_DISTANCE)
    asking, known = (np.flatnonzero([len(one) for one in side]) for side in (probes, gallery))
    if len(asking) and len(known):
        sets = [probes[i] for i in asking]
        table = nearest(sets, [gallery[j] for j in known])
        result[np.ix_(asking, known)] = np.minimum.reduceat(table, starts(sets))
    return result
