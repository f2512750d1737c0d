"""The spatial filters and patterns behind a linear rule in the tangent space."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array, Floats
from ..._core.parallel import interruptible
from ...geometry.triangles import from_half_vectors


class Sources(NamedTuple):
    """One source a row, the most telling first."""

    filters: Array
    patterns: Array
    weights: Floats
    """What the source's log power adds to each class's score."""


def sources(
    whitener: Array, whiteners: Array, coefficients: Floats, covariances: Floats, distinct: slice
) -> Sources:
    """The sources of one block, from each chart's whitener and `coefficients` (n_classes, entries).

    `covariances` (n_classes, entries) are those of each class's score with the vectors that have
    this `whitener` and no offset. The sources are their eigenvectors. The weights' own would be
    tilted by entries that only cancel noise. Only the `distinct` scores give sources.
    """
    d = len(whitener)
    # The columns' sizes follow the channels' units, which must not choose the pivots.
    units = np.abs(whitener).max(axis=0)
    colouring = np.linalg.inv(whitener / units) / units[:, None]
    # Each score's gradient at the mean, where that is the identity.
    gradients = np.zeros((len(covariances), d, d), whitener.dtype)
    for own, vectors in zip(whiteners, coefficients, strict=True):
        change = own @ colouring
        gradients += change.conj().T @ from_half_vectors(vectors, d) @ change
    forward = from_half_vectors(covariances[distinct], d)
    values, vectors = interruptible(lambda: np.linalg.eigh(forward), d * len(forward))
    # Weight times covariance is a source's share of the score's variance.
    shares = values * np.einsum("cij,cij->cj", vectors.conj(), gradients[distinct] @ vectors).real
    axes = vectors.swapaxes(1, 2).reshape(-1, d)[np.argsort(-shares.ravel(), kind="stable")[:d]]
    # An eigenvector has no sign of its own: make each pattern's strongest channel positive.
    patterns = axes @ colouring.T
    peaks = patterns[np.arange(d), np.abs(patterns * units).argmax(axis=1)]
    axes *= (np.abs(peaks) / peaks)[:, None]
    weights = np.einsum("cfj,fj->fc", axes.conj() @ gradients, axes).real
    return Sources(axes.conj() @ whitener, axes @ colouring.T, weights)
