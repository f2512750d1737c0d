"""Finds the channels that share a unit, so that shrinkage treats each unit by itself."""

import numpy as np

from .._core.arrays import Array, Indices

# Shrinking by a usual 1% would add to a channel ten times its own variance, were the others this
# much louder. Magnetometers and gradiometers together span more; channels of one kind far less.
_WIDEST_RATIO = 1000.0
# Another unit also shows as a gap between the variances. An even spread is taken for one unit, as
# scikit-learn takes it, unless it is too wide for any one kind of sensor.
_LEAST_GAP = 30.0
_WIDEST_EVEN_RATIO = 1e6
# Enough for a median that a few artefacts do not move.
_TRIALS_SEEN = 9


def few_trials(trials: Array) -> Array:
    """A view of a few trials, evenly spread."""
    return trials[:: max(1, len(trials) // _TRIALS_SEEN)][:_TRIALS_SEEN]


def channel_units(trials: Array) -> Indices:
    """A label for each channel of (n, channels, samples). Channels of like variance share one."""
    d = trials.shape[1]
    if not trials.size:
        return np.zeros(d, np.intp)
    seen = few_trials(trials)
    # The core reports samples that are not finite, with their place.
    with np.errstate(all="ignore"):
        levels = np.sort(np.log([_scatters(trial) for trial in seen]), axis=0)[len(seen) // 2]
    live = np.flatnonzero(np.isfinite(levels))
    if not live.size:
        return np.zeros(d, np.intp)
    labels = np.zeros(d, np.intp)
    pending, found = [live[np.argsort(levels[live])]], 0
    while pending:
        group = pending.pop()
        gaps = np.diff(levels[group])
        parted = gaps.max(initial=0) > np.log(_LEAST_GAP)
        if gaps.sum() > np.log(_WIDEST_RATIO if parted else _WIDEST_EVEN_RATIO):
            pending += np.split(group, [np.argmax(gaps) + 1])
        else:
            labels[group] = found
            found += 1
    # A flat channel shows no unit. Channels of one kind lie together, so it takes its neighbour's.
    return labels[live[np.maximum(np.searchsorted(live, np.arange(d), side="right") - 1, 0)]]


def _scatters(trial: Array) -> Array:
    # Measured from the first sample, a constant channel is exactly 0.
    moved = np.subtract(trial, trial[:, :1], dtype=np.result_type(trial, np.float64))
    moved -= moved.mean(axis=1, keepdims=True)
    scatters: Array = np.einsum("ct,ct->c", moved, moved.conj()).real
    return scatters
