"""Partial least squares, after Schwartz and Davis, SIBGRAPI 2009.

Overlapping blocks give features of texture, edges and colour. One model a person finds the few
directions among them that set that person apart from the rest of the gallery.
"""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from skimage.feature import graycomatrix, graycoprops, hog
from sklearn.cross_decomposition import PLSRegression
from sklearn.preprocessing import StandardScaler

from tasks import Array

from .histograms import equalised, starts

BLOCK_SIDES = (16, 32)
LEVELS = 16
FACTORS = 4
_DIRECTIONS = np.arange(4) * np.pi / 4
_HARALICK = (
    *("contrast", "dissimilarity", "homogeneity", "energy"),
    *("correlation", "mean", "variance", "entropy"),
)


def blocks(picture: Array) -> list[Array]:
    """Each channel of each square block. A block overlaps the next by half."""
    height, width, _ = picture.shape
    return [
        picture[top : top + side, left : left + side, channel]
        for side in BLOCK_SIDES
        for top in range(0, height - side + 1, side // 2)
        for left in range(0, width - side + 1, side // 2)
        for channel in range(3)
    ]


def texture(picture: Array) -> Array:
    """Haralick's statistics of co-occurrence, of shape (statistics, blocks, directions)."""
    levels = picture // (256 // LEVELS)
    counts = [graycomatrix(b, [1], _DIRECTIONS, LEVELS, symmetric=True) for b in blocks(levels)]
    # The blocks lie along the axis meant for distances, so that one call serves them all.
    stacked = np.concatenate(counts, axis=2)
    return np.array([graycoprops(stacked, name) for name in _HARALICK])


def edges(picture: Array) -> Array:
    """Histograms of oriented gradients, of shape (blocks, 2 x 2 cells x 9 angles)."""
    histograms = [
        hog(picture, 9, (side // 2, side // 2), (2, 2), channel_axis=-1) for side in BLOCK_SIDES
    ]
    return np.concatenate(histograms).reshape(-1, 36)


def colour(picture: Array) -> Array:
    """Histograms of each channel's ranks, which a change of lighting leaves alone."""
    ranks = np.dstack([equalised(picture[..., channel]) for channel in range(3)])
    levels = (ranks * LEVELS).astype(int)
    return np.array([np.bincount(b.ravel(), minlength=LEVELS) / b.size for b in blocks(levels)])


def describe(picture: Array, mask: Array) -> Array:
    """One row of features. The method takes the whole crop, and so ignores the mask."""
    return np.concatenate([part(picture).ravel() for part in (texture, edges, colour)])[None]


def pool(signatures: Sequence[Array]) -> Array:
    return np.concatenate(signatures)


def distances(probes: Sequence[Array], gallery: Sequence[Array]) -> Array:
    """In each person's latent space, from the probe to the nearest of that person's pictures."""
    known = np.concatenate(gallery)
    owners = np.repeat(np.arange(len(gallery)), [len(person) for person in gallery])
    scaler = StandardScaler()
    known, queries = scaler.fit_transform(known), scaler.transform(np.concatenate(probes))
    # Every PLS direction lies in the span of the gallery, whose dimension is far below the number
    # of features. Working in an orthonormal basis of it changes nothing but the time.
    _, singular, basis = np.linalg.svd(known, full_matrices=False)
    basis = basis[singular > 1e-9 * singular[0]]
    if len(basis) == 0:
        raise ValueError("PLS cannot tell people apart: every training picture is the same")
    known, queries = known @ basis.T, queries @ basis.T

    def to_person(own: Array) -> Array:
        model = PLSRegression(min(FACTORS, len(basis)), scale=False)
        with warnings.catch_warnings():
            # A small gallery may be fitted exactly by fewer factors. The rest are then zero.
            warnings.filterwarnings("ignore", "y residual is constant")
            latent = model.fit(known, np.where(own, 1.0, -1.0)).transform(known)
        # Unit variance on each axis lets one person's distances be compared with another's.
        unit = StandardScaler().fit(latent).scale_
        return cdist(model.transform(queries) / unit, latent[own] / unit).min(axis=1)

    table = np.column_stack([to_person(owners == person) for person in range(len(gallery))])
    return np.minimum.reduceat(table, starts(probes))
