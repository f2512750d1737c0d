"""Which channels share a unit, so that shrinkage treats each unit by itself."""

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Floats, Indices, encode_labels

# Volts and tesla are 1e12 or more apart in variance. Working sensors of one kind never are.
LEAST_GAP = 1e9


def least_channels(d: int) -> int:
    """How many of d channels must lie under the gap. Fewer may be dead ones."""
    return max(2, -(-d // 5))


def as_units(units: ArrayLike, d: int) -> Indices:
    """The user's labels as numbers from 0."""
    if np.shape(units) != (d,):
        raise ValueError(f"units must hold one label for each of the {d} channels, not {units!r}")
    return encode_labels(units, d, "units")[1]


def evident_units(variances: Floats) -> Indices:
    """A label for each channel: the same for all, unless the variances leave no doubt."""
    live = variances > 0
    # One channel above the gap may be a glitch, so it takes two there.
    levels = np.sort(variances[live])[least_channels(len(variances)) - 1 : -1]
    tops = levels[:-1][levels[:-1] <= levels[1:] / LEAST_GAP]
    return beside_live(np.searchsorted(tops, variances), live)


def beside_live(units: Indices, live: np.ndarray) -> Indices:
    """The units, after each channel that is not live has taken that of a neighbour that is."""
    kept = np.flatnonzero(live)
    if not kept.size:
        return np.zeros_like(units)
    return units[kept[np.maximum(np.searchsorted(kept, np.arange(len(units)), "right") - 1, 0)]]
