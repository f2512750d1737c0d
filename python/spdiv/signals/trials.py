"""Turns what users pass as signals, MNE's objects included, into arrays."""

import warnings
from typing import Any

import numpy as np

from .._core import native
from .._core.arrays import Array, as_numbers, most_channels
from .._core.parallel import slices

SWAP_AXES = "If the samples come first, pass {name}.swapaxes(-1, -2)."


def as_signals(signals: Any, name: str) -> Array:
    """An array of shape (..., channels, samples), in any layout."""
    array = as_numbers(_samples(signals), name)
    if array.shape == (0,):
        return np.empty((0, 1, 2))
    if array.ndim < 2:
        raise ValueError(f"{name} has shape {array.shape}, not (n, channels, samples)")
    d, samples = array.shape[-2:]
    read_as = f"{name} has shape {array.shape}, read as (n, channels, samples)"
    if not 1 <= d <= most_channels(array):
        raise ValueError(
            f"{read_as}, but the limit is 1 to {native.MAX_SIZE} channels "
            f"({native.MAX_SIZE // 2} if complex). {SWAP_AXES.format(name=name)}"
        )
    # Such a recording is possible, so it is not refused. But it is seldom meant, and after
    # shrinkage its matrices would pass for valid ones.
    if d >= 100 and d > 4 * samples:
        warnings.warn(
            f"{read_as}: {d} channels of only {samples} samples. {SWAP_AXES.format(name=name)}",
            stacklevel=3,
        )
    return array


def check_finite(trials: Array) -> None:
    """Raise, in the core's words, if a sample of (n, channels, samples) is NaN or infinite."""
    for block in slices(len(trials), trials.shape[1] * trials.shape[2]):
        finite = np.isfinite(trials[block])
        if not finite.all():
            index, channel, sample = np.unravel_index(np.argmin(finite), finite.shape)
            raise ValueError(
                f"signal {block.start + index} has a NaN or infinite value in channel {channel}, "
                f"at sample {sample}"
            )


def channel_names(signals: Any) -> Array | None:
    """The names of the channels that `as_signals` takes from MNE's objects."""
    parts = _recordings(signals)
    return np.array(parts[0].ch_names)[_picks(parts[0])] if parts else None


def sampling_rate(signals: Any) -> float | None:
    """The samples a second of MNE's objects."""
    parts = _recordings(signals)
    return float(parts[0].info["sfreq"]) if parts else None


def _recordings(signals: Any) -> list[Any]:
    """MNE's objects. scikit-learn splits Epochs into a list of Epochs, of one trial each."""
    parts = signals if isinstance(signals, list | tuple) else [signals]
    return list(parts) if all(hasattr(part, "ch_names") for part in parts) else []


def _samples(signals: Any) -> Any:
    """The samples of MNE's Epochs, Raw or Evoked, or of a list of them; anything else as it is."""
    parts = _recordings(signals)
    if not parts:
        return signals
    first = parts[0]
    if not hasattr(first, "times") or hasattr(first, "freqs"):
        raise TypeError(
            f"MNE's {type(first).__name__} holds no signals in time; pass Epochs, Raw or Evoked, "
            "or an array of shape (n, channels, samples)"
        )
    if len({(tuple(p.ch_names), frozenset(p.info["bads"]), p.info["sfreq"]) for p in parts}) > 1:
        raise ValueError("the recordings must have the same channels, bad channels and rate")
    picks = _picks(first)
    arrays = [part.get_data(picks=picks) for part in parts]
    if first is signals:
        return arrays[0]
    return [trial for array in arrays for trial in (array if array.ndim == 3 else [array])]


def _picks(recording: Any) -> list[int]:
    """The good data channels. A stimulus channel would give the labels away."""
    types, bad = recording.get_channel_types(), recording.info["bads"]
    try:
        kinds = set(recording.get_channel_types(only_data_chs=True))
    except ValueError:
        kinds = set()
    # MNE calls channels "misc" unless it is told their type.
    kinds = kinds or set(types) - {"stim"}
    picks = [
        i for i, name in enumerate(recording.ch_names) if types[i] in kinds and name not in bad
    ]
    if not picks:
        raise ValueError("the recording has no channel but bad ones and stimulus channels")
    return picks
