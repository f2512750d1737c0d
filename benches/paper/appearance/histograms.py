"""Colour histograms, and distances between sets of them."""

from collections.abc import Sequence

import cv2
import numpy as np

from tasks import Array

HSV_BINS = np.array([16, 16, 4])


def to_hsv(rgb: Array) -> Array:
    """Hue, saturation and value in [0, 1], of a picture in [0, 1]."""
    return cv2.cvtColor(rgb.astype(np.float32), cv2.COLOR_RGB2HSV) / np.float32([360, 1, 1])


def equalised(values: Array) -> Array:
    """Each value's rank among all, in (0, 1). Equal values share their mean rank."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((counts.cumsum() - counts / 2) / values.size)[level].reshape(values.shape)


def hsv_histogram(hsv: Array, weights: Array | float = 1.0) -> Array:
    """The weighted counts of hue, of saturation and of value, one after another."""
    bins = np.minimum((hsv * HSV_BINS).astype(int), HSV_BINS - 1) + HSV_BINS.cumsum() - HSV_BINS
    weights = np.broadcast_to(np.expand_dims(weights, -1), bins.shape)
    return np.bincount(bins.ravel(), weights.ravel(), minlength=HSV_BINS.sum())


def entropy(levels: Array) -> float:
    """The sum over the channels of their entropies in bits, for 8-bit pixels of shape (..., 3)."""
    counts = np.bincount((levels + np.array([0, 256, 512])).ravel())
    shares = counts[counts > 0] / (levels.size / 3)
    return float(-shares @ np.log2(shares))


def bhattacharyya(first: Array, second: Array) -> Array:
    """sqrt(1 - sum sqrt(p q)) between the rows of two arrays, each row scaled to sum to 1."""
    p, q = (np.sqrt(rows / rows.sum(axis=1, keepdims=True)) for rows in (first, second))
    return np.sqrt(np.maximum(1 - p @ q.T, 0))


def starts(sets: Sequence[Array]) -> Array:
    """Where each set begins once they are concatenated, for `reduceat`. None may be empty."""
    return np.cumsum([0, *map(len, sets[:-1])])


def nearest(probes: Sequence[Array], gallery: Sequence[Array]) -> Array:
    """For every histogram of every probe, the distance to the nearest in each gallery set."""
    rows = np.concatenate(probes)
    return np.column_stack([bhattacharyya(rows, person).min(axis=1) for person in gallery])


def mean_nearest(probes: Sequence[Array], gallery: Sequence[Array]) -> Array:
    """The mean of `nearest` over each probe's histograms."""
    sizes = np.array([[len(probe)] for probe in probes])
    return np.add.reduceat(nearest(probes, gallery), starts(probes)) / sizes
