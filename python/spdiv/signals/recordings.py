"""Reads MNE's Epochs, Raw and Evoked: their samples, and what they say about them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, Floats, Indices
from .._core.runtime import warn
from .rounding import without_rounding
from .units import as_units

# Single precision leaves this share of a channel's deviation under offsets of 1,000 deviations. The
# true average of referenced electrodes is never near it.
_AVERAGE_RESIDUE = 1e-4
# Under this share the average is double precision's rounding, which no subtraction removes.
_EXACT_RESIDUE = 1e-14


class Recording(NamedTuple):
    """What is known of the trials besides their samples. Of an array, nothing is."""

    names: Array | None = None
    units: Indices | None = None
    """Equal for channels in one physical unit."""
    rate: float | None = None
    starts: Floats | None = None
    """The times, in seconds after their events, at which trials start."""
    passbands: Floats | None = None
    """Each distinct (highpass, lowpass), in hertz, to which trials were filtered."""

    def units_or(self, given: ArrayLike | None, d: int) -> Indices | None:
        """The units of d channels: those that the user gave, or else these."""
        return self.units if given is None else as_units(given, d)

    def differs_from(self, rate: float | None) -> bool:
        """Whether both rates are known, and differ. One such as 600.615 may be typed as 600."""
        return not (rate is None or self.rate is None or np.isclose(rate, self.rate, rtol=0.005))


NOTHING_KNOWN = Recording()


class Seams(NamedTuple):
    """The samples of a Raw that do not follow on from the one before, once bad ones are cut out."""

    stretches: Indices
    runs: Indices
    """Those of them at which another recording was appended, with offsets of its own."""


def read(signals: Any) -> tuple[Any, Recording, dict[int, Seams]]:
    """The samples of MNE's objects, or of a list of them; anything else as it is.

    The seams are those of each trial that has any, by its position.
    """
    # scikit-learn splits Epochs into a list of Epochs, of one trial each.
    parts = signals if isinstance(signals, list | tuple) else [signals]
    if type(signals) is np.ndarray or not (parts and all(hasattr(p, "ch_names") for p in parts)):
        return signals, NOTHING_KNOWN, {}
    first = parts[0]
    if not hasattr(first, "times") or hasattr(first, "freqs"):
        raise TypeError(
            f"MNE's {type(first).__name__} holds no signals in time; pass Epochs, Raw or Evoked, "
            "or an array of shape (n, channels, samples)"
        )
    if len({(tuple(p.ch_names), frozenset(p.info["bads"]), p.info["sfreq"]) for p in parts}) > 1:
        raise ValueError("the recordings must have the same channels, bad channels and rate")
    picks = _picks(first)
    # FIF's code for the unit, which is negative if there is none.
    codes = np.array([first.info["chs"][i]["unit"] for i in picks], int)
    recording = Recording(
        np.array(first.ch_names)[picks],
        np.unique(codes, return_inverse=True)[1] if (codes >= 0).all() else None,
        float(first.info["sfreq"]),
        None if _is_raw(first) else np.unique([part.times[0] for part in parts]),
        np.unique([_passband(part.info) for part in parts], axis=0),
    )
    trials: list[Array] = []
    seams = {}
    for part in parts:
        samples = _samples(part, picks)
        if _is_raw(part) and (own := _seams(part)).stretches.size:
            seams[len(trials)] = own
        if part is signals:
            return samples, recording, seams
        trials.extend(samples if samples.ndim == 3 else [samples])
    return trials, recording, seams


def _is_raw(part: Any) -> bool:
    return hasattr(part, "first_samp")


def _passband(info: Any) -> tuple[float, float]:
    return float(info["highpass"] or 0), float(info["lowpass"] or info["sfreq"] / 2)


def _seams(raw: Any) -> Seams:
    marks = raw.annotations
    times = np.add([marks.onset - raw.first_time], [0 * marks.duration, marks.duration])
    ends = np.round(times * raw.info["sfreq"]).astype(np.intp).clip(0, raw.n_times).T
    bad, edge = (
        np.array([text.upper().startswith(kind) for text in marks.description], bool)
        for kind in ("BAD", "EDGE")
    )
    good = np.ones(raw.n_times, bool)
    for start, stop in ends[bad]:
        good[start:stop] = False
    kept = np.append(0, good.cumsum())
    return Seams(*(np.setdiff1d(kept[ends[own]], kept[[0, -1]]) for own in (bad | edge, edge)))


def _samples(part: Any, picks: list[int]) -> Array:
    options = {"reject_by_annotation": "omit", "verbose": False} if _is_raw(part) else {}
    # Epochs lend their own array, but only if nothing is picked.
    whole = hasattr(part, "drop_log") and len(picks) == len(part.ch_names)
    samples: Array = part.get_data(copy=False) if whole else part.get_data(picks=picks, **options)
    if samples.dtype != np.float64 or not samples.size:
        return samples
    # A FIF file holds single precision, which MNE reads as double and multiplies by a calibration.
    channels = [part.info["chs"][i] for i in picks]
    factors = np.array([[c["cal"] * (c["range"] if _is_raw(part) else 1)] for c in channels])
    trials = samples.reshape(-1, *samples.shape[-2:])
    with np.errstate(all="ignore"):
        stored = trials[..., :: 1 + trials.shape[2] // 16] / factors
        single = (abs(stored.astype(np.float32) - stored) <= 1e-14 * abs(stored)).all(axis=(1, 2))
    if single.any():
        single &= np.isfinite(trials).all(axis=(1, 2))
        trials = trials.copy()
        trials[single] = without_rounding(trials[single], 1)
    if part.info["custom_ref_applied"] or any(each["active"] for each in part.info["projs"]):
        trials = _rereferenced(trials, np.array(part.get_channel_types(picks)) == "eeg")
    return trials.reshape(samples.shape)


def _rereferenced(trials: Array, eeg: Array) -> Array:
    """The trials with an average reference made exact, where they have it but for rounding.

    A baseline or a filter after reading hides that a file held single precision.
    """
    if not eeg.any():
        return trials
    with np.errstate(all="ignore"):
        average = np.einsum("c,nct->nt", eeg / eeg.sum(), trials)[:, None]
        usual = np.median(trials[..., :: 1 + trials.shape[2] // 64].std(axis=2)[:, eeg], axis=1)
        residues = average[:, 0].std(axis=1) / usual
    rounded = (residues > _EXACT_RESIDUE) & (residues < _AVERAGE_RESIDUE)
    if not rounded.any():
        return trials
    exact: Array = np.subtract(
        trials, average, out=trials.copy(), where=rounded[:, None, None] & eeg[:, None]
    )
    return exact


def _picks(recording: Any) -> list[int]:
    """The good data channels. A stimulus channel would give the labels away."""
    types, bad = recording.get_channel_types(), recording.info["bads"]
    try:
        kinds = set(recording.get_channel_types(only_data_chs=True))
    except ValueError:
        kinds = set()
    # To MNE only the brain's signals are data, and a channel is "misc" unless it is told the type.
    others = set(types) - {"stim"}
    kinds = kinds or others & {"emg"} or others - {"eog", "ecg"} or others
    good = [
        i for i, name in enumerate(recording.ch_names) if name not in bad and types[i] in others
    ]
    picks = [i for i in good if types[i] in kinds]
    if not picks:
        raise ValueError("the recording has no data channel but bad ones and stimulus channels")
    if 2 * len(picks) < len(good):
        warn(
            f"Only {len(picks)} of the recording's {len(good)} good channels are read: those of "
            f"the types {sorted(others - kinds)} are left out. Choose the channels with its "
            "pick(types), or to mix these types, pass its get_data(picks)."
        )
    return picks
