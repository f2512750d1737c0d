"""How far out a training row may lie before it counts as an artefact."""

import numpy as np
from scipy.ndimage import median_filter

from .._core.arrays import Floats, Indices
from ..learning.training import TrainingSet, renumbered


def class_medians(values: Floats, codes: Indices) -> Floats:
    """For each row, the lower median of its class's values."""
    sizes = np.bincount(codes)
    middles = np.cumsum(sizes) - sizes // 2 - 1
    medians: Floats = values[np.lexsort((values, codes))][middles[codes]]
    return medians


def usual_levels(values: Floats, training: TrainingSet) -> Floats:
    """For each row, the value that is usual for its target: the median of its class.

    With responses it is the median of all rows, or of the five with the nearest response if that
    is more. So a row whose target explains its distance is no artefact.
    """
    levels = class_medians(values, training.codes)
    for response in () if training.responses is None else training.responses.T:
        order, ties = np.argsort(response), class_medians(values, renumbered(response))
        levels[order] = np.maximum(levels[order], median_filter(ties[order], 5, mode="mirror"))
    return levels


def farthest_usual(values: Floats, training: TrainingSet) -> float:
    """What 19 in 20 rows stay under, or more if that is usual for some target."""
    most = np.sort(values)[int(0.95 * (len(values) - 1))]
    return float(max(most, usual_levels(values, training).max()))
