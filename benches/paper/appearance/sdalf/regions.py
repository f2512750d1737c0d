"""Maximally stable colour regions (Forssen, 2007). A region is a row, a column, L, a and b."""

import warnings
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from skimage.color import rgb2lab
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import BayesianGaussianMixture

from tasks import Array

from ..histograms import equalised, starts

ROW_WEIGHT, COLOUR_WEIGHT = 0.4, 0.6
# Forssen takes 200. OpenCV leaves out the square root in his edge weights, which crowds the weak
# edges into the first few steps; past 5,000 steps it finds hardly any more regions.
_THRESHOLDS = 5000
_GREY = 98
_MIN_MOMENT = 0.5625
_OUTLIER_DEVIATIONS = 3.5
# Our guess at how far one region moves between pictures, in pixels and in Lab: the mixture's prior.
_DRIFT = np.array([2, 2, 5, 5, 5])


def detect(picture: Array, mask: Array, parts: Sequence[slice]) -> Array:
    """The regions of each part's foreground, of shape (regions, 5)."""
    picture = _normalised(picture, mask)
    detector = cv2.MSER_create(
        min_area=15,
        max_area=mask.size,
        max_evolution=_THRESHOLDS,
        area_threshold=1.05,
        min_margin=0.003,
        edge_blur_size=3,
    )
    found = []
    for part in parts:
        for points in detector.detectRegions(picture[part])[0]:
            rows, columns = points[:, 1] + part.start, points[:, 0]
            on_person = mask[rows, columns]
            if (
                on_person.mean() > 0.5
                and np.linalg.eigvalsh(np.cov(points.T, bias=True))[0] > _MIN_MOMENT
            ):
                colour = picture[rows, columns][on_person].mean(axis=0) / 255
                found.append([len(points), rows.mean(), columns.mean(), *colour])
    area, centre, colour = np.split(np.reshape(found, (-1, 6)), [1, 3], axis=1)
    ratio = area / area.T
    alike = (cdist(centre, centre) < 10) & (abs(ratio - 1) < 0.4) & (cdist(colour, colour) < 0.1)
    return np.hstack([centre, rgb2lab(colour)])[~np.triu(alike, 1).any(axis=0)]


def _normalised(picture: Array, mask: Array) -> Array:
    """Grey on average, black outside the mask, and with the foreground's value equalised."""
    balanced = np.minimum(picture * (_GREY / np.maximum(picture.mean(axis=(0, 1)), 1)), 255)
    colours = balanced[mask].round()
    value = colours.max(axis=1, keepdims=True)
    # Scaling all three channels changes the value alone. Black has no hue, and becomes grey.
    hues = np.divide(colours, value, out=np.ones_like(colours), where=value > 0)
    result = np.zeros_like(picture)
    result[mask] = (255 * hues * equalised(value)).round()
    return result


def merge(pictures: Sequence[Array]) -> Array:
    """The centres of a mixture that picks its own size, fitted to several pictures' regions."""
    pooled = np.concatenate(pictures)
    # Twice what the richest picture shows leaves room for the person's other side.
    most = min(2 * max(map(len, pictures)), len(np.unique(pooled, axis=0)))
    if most < 2:
        return pooled[:1]
    mixture = BayesianGaussianMixture(
        n_components=most,
        covariance_type="diag",
        degrees_of_freedom_prior=5,
        covariance_prior=5 * _DRIFT**2,
        mean_precision_prior=1e-3,
        init_params="k-means++",
        random_state=0,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        labels = mixture.fit_predict(pooled)
    return np.array([pooled[labels == label].mean(axis=0) for label in np.unique(labels)])


def distances(probes: Sequence[Array], gallery: Sequence[Array]) -> Array:
    """How far regions lie from their matches, in row and in colour.

    Each of the two is divided by its largest value over the gallery. A side with no region is at
    the greatest distance, 1.
    """
    result = np.ones((len(probes), len(gallery)))
    asking, known = (np.flatnonzero([len(one) for one in side]) for side in (probes, gallery))
    if len(asking) and len(known):
        gaps = _gaps([probes[i] for i in asking], [gallery[j] for j in known])
        rows, colours = _share(gaps, gaps.max(axis=-1, keepdims=True))
        result[np.ix_(asking, known)] = ROW_WEIGHT * rows + COLOUR_WEIGHT * colours
    return result


def _gaps(probes: Sequence[Array], gallery: Sequence[Array]) -> Array:
    """Shape (2, probes, gallery). In each pair, the side with fewer regions seeks its matches."""
    gaps = np.stack([_mean_gaps(probes, person) for person in gallery], axis=-1)
    sizes = np.array([len(person) for person in gallery])
    for i, probe in enumerate(probes):
        fewer = np.flatnonzero(sizes <= len(probe))
        if len(fewer):
            gaps[:, i, fewer] = _mean_gaps([gallery[j] for j in fewer], probe)
    return gaps


def _mean_gaps(seekers: Sequence[Array], target: Array) -> Array:
    """Shape (2, seekers): the mean gaps of row and of colour to their matches in the target."""
    regions, first = np.concatenate(seekers), starts(seekers)
    sizes = np.diff(first, append=len(regions))

    def over_seeker(reduction: np.ufunc, values: Array) -> Array:
        """One value a seeker, repeated for each of its regions."""
        return np.repeat(reduction.reduceat(values, first, axis=-1), sizes, axis=-1)

    gaps = np.array([abs(target[:, :1] - regions[:, 0]), cdist(target[:, 2:], regions[:, 2:])])
    least, counts = gaps.min(axis=1), np.repeat(sizes, sizes)
    excess = least - over_seeker(np.add, least) / counts
    deviation = np.sqrt(over_seeker(np.add, excess**2) / np.maximum(counts - 1, 1))
    kept = (excess <= _OUTLIER_DEVIATIONS * deviation).all(axis=0)

    # To choose a match, the two gaps are brought to one scale within each pair of signatures.
    scales = _share(1, over_seeker(np.maximum, gaps.max(axis=1) * kept))
    match = (ROW_WEIGHT * scales[0] * gaps[0] + COLOUR_WEIGHT * scales[1] * gaps[1]).argmin(axis=0)
    matched = gaps[:, match, np.arange(len(regions))]
    return np.add.reduceat(matched * kept, first, axis=-1) / np.add.reduceat(kept, first)


def _share(values: Array | float, largest: Array) -> Array:
    return values / np.where(largest > 0, largest, 1)
