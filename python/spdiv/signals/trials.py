"""Turns what users pass as signals, MNE's objects included, into arrays."""

import warnings
from typing import Any

import numpy as np

from .._core import native
from .._core.arrays import Array, as_numbers

SWAP_AXES = "If the samples come first, pass {name}.swapaxes(-1, -2)."


def as_signals(signals: Any, name: str) -> Array:
    """An array of shape (..., channels, samples), in any layout."""
    array = as_numbers(_from_mne(signals), name)
    if array.shape == (0,):
        return np.empty((0, 1, 2))
    if array.ndim < 2:
        raise ValueError(f"{name} has shape {array.shape}, not (n, channels, samples)")
    d, samples = array.shape[-2:]
    read_as = f"{name} has shape {array.shape}, read as (n, channels, samples)"
    if not 1 <= d <= native.MAX_SIZE // (2 if array.dtype.kind == "c" else 1):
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


def _is_recording(value: object) -> bool:
    return hasattr(value, "get_data") and hasattr(value, "ch_names")


def _from_mne(signals: Any) -> Any:
    """The samples of MNE's Epochs, Raw or Evoked, or of a list of them; anything else as it is."""
    if _is_recording(signals):
        return _samples(signals)
    if not (isinstance(signals, list | tuple) and signals and all(map(_is_recording, signals))):
        return signals
    if any(part.ch_names != signals[0].ch_names for part in signals):
        raise ValueError("the recordings must all have the same channels, in the same order")
    # scikit-learn splits Epochs into a list of Epochs, of one trial each.
    parts = [_samples(part) for part in signals]
    return [trial for part in parts for trial in (part if part.ndim == 3 else [part])]


def _samples(recording: Any) -> Array:
    """The good data channels, as MNE's own covariances take them.

    A stimulus channel would give the labels away, and a bad one is marked to be left out.
    """
    if not hasattr(recording, "times") or hasattr(recording, "freqs"):
        raise TypeError(
            f"{type(recording).__name__} holds no signals in time; pass Epochs, Raw or Evoked, or "
            "an array of shape (n, channels, samples)"
        )
    try:
        kinds = set(recording.get_channel_types(only_data_chs=True))
    except ValueError:
        kinds = set()
    # MNE calls channels "misc" unless it is told their type.
    kinds = kinds or set(recording.get_channel_types()) - {"stim"}
    channels = zip(recording.ch_names, recording.get_channel_types(), strict=True)
    bad = recording.info["bads"]
    picks = [at for at, (name, kind) in enumerate(channels) if kind in kinds and name not in bad]
    if not picks:
        raise ValueError("the recording has no channel but bad ones and stimulus channels")
    return np.asarray(recording.get_data(picks=picks))
