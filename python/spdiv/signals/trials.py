"""Trials: the one form that signals take inside, whatever users passed."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from .._core import native
from .._core.arrays import Array, Floats, Indices, as_numbers, median, most_channels, signal_layouts
from .._core.errors import NullSpaceError, SignalError
from .._core.runtime import warn
from .recordings import Recording, Seams, read


@dataclass(slots=True)
class Trials:
    """Trials of the same channels, stacked by length and precision. An array is one stack."""

    stacks: list[Array]
    """Each is (n, channels, samples), in any layout."""
    positions: list[Indices]
    """Where the trials of each stack stood among all."""
    leading: tuple[int, ...]
    """The axes before the channels, as passed."""
    recording: Recording
    seams: dict[int, Seams] = field(default_factory=dict)
    """Those of the trials that have any, by position. Only `apart` and `pooled` heed them."""

    @classmethod
    def of(cls, array: Array, recording: Recording) -> Self:
        """Those of an array (..., channels, samples)."""
        leading, n = array.shape[:-2], math.prod(array.shape[:-2])
        return cls([array.reshape(n, *array.shape[-2:])], [np.arange(n)], leading, recording)

    def __len__(self) -> int:
        return math.prod(self.leading)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape as passed, with the length of the longest trial."""
        return (*self.leading, self.channels, max([stack.shape[2] for stack in self.stacks]))

    @property
    def channels(self) -> int:
        return int(self.stacks[0].shape[1])

    @property
    def usual_length(self) -> int:
        """The median number of samples."""
        lengths, counts = zip(*((stack.shape[2], len(stack)) for stack in self.stacks), strict=True)
        return int(median(np.repeat(lengths, counts)))

    def few(self, count: int) -> Self:
        """That many trials, evenly spread; or all, if there are no more."""
        return self._only(np.linspace(0, len(self) - 1, min(count, len(self))).round())

    def take(self, rows: Indices) -> Self:
        """The trials at those sorted places, numbered anew."""
        if len(rows) == len(self):
            return self
        taken = self._only(rows)
        return replace(
            taken,
            positions=[np.searchsorted(rows, own) for own in taken.positions],
            seams={i: self.seams[row] for i, row in enumerate(rows) if row in self.seams},
        )

    def _only(self, rows: Array) -> Self:
        wanted = np.isin(np.arange(len(self)), rows)
        picks = [wanted[positions] for positions in self.positions]
        return replace(
            self,
            stacks=[s[p] for s, p in zip(self.stacks, picks, strict=True) if p.any()],
            positions=[s[p] for s, p in zip(self.positions, picks, strict=True) if p.any()],
            leading=(len(rows),),
        )

    def stacked(self, needed_by: str) -> Array:
        """One array (n, channels, samples), for a step that needs a common length."""
        length = self.stacks[0].shape[2]
        for stack, positions in zip(self.stacks, self.positions, strict=True):
            if stack.shape[2] != length:
                raise ValueError(
                    f"trial {positions[0]} has {stack.shape[2]} samples and trial 0 has {length}, "
                    f"but {needed_by} needs trials of one length: cut them to the same times"
                )
        return np.asarray(self.map(lambda stack: stack))

    def each(self, function: Callable[[Array], Array]) -> Iterator[Array]:
        """Yield `function(stack)`. Its errors name trials by their place among all."""
        for stack, positions in zip(self.stacks, self.positions, strict=True):
            with located(positions):
                result = function(stack)
            yield result

    def map(self, function: Callable[[Array], Array]) -> Any:
        """`function`'s result for each trial, in order: an array, or a list if shapes differ."""
        if len(self.stacks) == 1:
            with located(self.positions[0]):
                result = function(self.stacks[0])
            return result.reshape(self.leading + result.shape[1:])
        rows = [row for result in self.each(function) for row in result]
        rows = [rows[i] for i in np.argsort(np.concatenate(self.positions))]
        return _gathered(rows)

    def apart(self, *, runs: bool = False, whole: bool = False) -> tuple["Trials", Indices, Floats]:
        """The stretches between seams as trials; whose each is; and its share of that trial.

        With `runs`, only appended recordings are parted. Unless the trials must stay `whole`,
        slivers that are too short to have a covariance are left out.
        """
        if not self.seams:
            return self, np.arange(len(self)), np.ones(len(self))
        found: list[tuple[int, Array]] = []
        for stack, positions in zip(self.stacks, self.positions, strict=True):
            for trial, i in zip(stack, positions.tolist(), strict=True):
                parts = np.split(trial, self.seams[i][runs] if i in self.seams else [], axis=1)
                sliver = min(len(trial), max(part.shape[1] for part in parts) // 2)
                found += [(i, part) for part in parts if whole or part.shape[1] > sliver]
        owners, stretches = zip(*sorted(found, key=lambda pair: pair[0]), strict=True)
        lengths = [stretch.shape[1] for stretch in stretches]
        shares = lengths / np.bincount(owners, lengths).take(owners)
        return _grouped(stretches, self.recording), np.array(owners), shares

    def pooled(
        self, function: Callable[["Trials"], Any], *, runs: bool = False, join: bool = False
    ) -> Any:
        """`function`'s row for each trial: its stretches' rows averaged by length, or joined."""
        if not self.seams:
            return function(self)
        stretches, owners, shares = self.apart(runs=runs, whole=join)
        with located(owners):
            rows = function(stretches)
        starts = np.searchsorted(owners, np.arange(len(self) + 1))
        results = _gathered(
            [
                np.hstack(rows[a:b]) if join else np.average(rows[a:b], 0, shares[a:b])
                for a, b in pairwise(starts)
            ]
        )
        return results if self.leading else results[0]


def _gathered(rows: list[Array]) -> Any:
    return np.array(rows) if len({row.shape for row in rows}) == 1 else rows


@contextmanager
def located(positions: Indices) -> Iterator[None]:
    """Surround work on the trials at `positions`, so that its errors count among all trials."""
    try:
        yield
    except NullSpaceError as error:
        raise replace(error, index=int(positions[error.index])) from None
    except SignalError as error:
        raise replace(error, signal=int(positions[error.signal])) from None


def as_trials(signals: Any, name: str, *, y: Any = None, channels: int | None = None) -> Trials:
    """An array (..., channels, samples), a list of trials of any lengths, or MNE's objects.

    Rows are trials of one channel if y has a label for each, or a fit had so many `channels`.
    """
    samples, recording, seams = read(signals)
    if isinstance(samples, np.ndarray) and samples.dtype == object and samples.ndim == 1:
        samples = list(samples)

    def are_series(n: int) -> bool:
        return recording.names is None and n > 1 and (channels == 1 or np.shape(y)[:1] == (n,))

    listed = isinstance(samples, list | tuple) and samples
    axes = as_numbers(samples[0], "trial 0").ndim if listed else None
    if axes == 1 and are_series(len(samples)):
        trials = _from_list([[series] for series in samples], name, recording)
    elif axes == 1 and len({np.size(series) for series in samples}) > 1:
        raise ValueError(
            f"the rows of {name} differ in length, so they are not the channels of one trial. If "
            f"each is a trial of one channel, pass [[row] for row in {name}]."
        )
    elif axes == 2:
        trials = _from_list(samples, name, recording)
    else:
        array = as_numbers(samples, name)
        if array.ndim == 2 and are_series(len(array)):
            array = array[:, None]
        if array.shape == (0,):
            array = np.empty((0, 1, 2))
        if array.ndim < 2:
            raise ValueError(f"{name} has shape {array.shape}, not (n, channels, samples)")
        trials = Trials.of(array, recording)
    trials.seams = seams
    d, length = trials.shape[-2:]
    if not 1 <= d <= most_channels(trials.stacks[0]):
        raise ValueError(
            f"{_read_as(trials, name)}, but the limit is 1 to {native.MAX_SIZE} channels "
            f"({native.MAX_SIZE // 2} if complex). {other_layouts(trials, name)}"
        )
    # Such a recording is possible, so it is not refused. But it is seldom meant, and after
    # shrinkage its matrices would pass for valid ones. MNE's axes are beyond doubt.
    if d > length and recording.names is None and len(trials):
        warn(f"{_read_as(trials, name)}. {other_layouts(trials, name)}")
    return trials


def check_training_trials(trials: Trials, *, stack: bool) -> None:
    """Refuse to fit to no trials, or, if they must be a `stack`, to other axes than its three."""
    if 0 in trials.shape:
        fault = f"has shape {trials.shape}" if len(trials) else "holds no trials"
        raise ValueError(f"X {fault}, but fit needs at least one trial")
    if not trials.leading and trials.recording.names is None:
        series = "If each row is a trial of one channel, pass np.asarray(X)[:, None]."
        if stack:
            raise ValueError(f"X has shape {trials.shape}, not (n, channels, samples). {series}")
        warn(f"{_read_as(trials, 'X')}, which is a single trial. {series}")
    elif stack and len(trials.leading) != 1:
        mend = f". {other_layouts(trials, 'X')}" if len(trials.leading) == 2 else ""
        raise ValueError(f"X has shape {trials.shape}, not (n, channels, samples){mend}")


def other_layouts(trials: Trials, name: str) -> str:
    """Advice for an array whose axes may not be (n, channels, samples)."""
    # It may have been a list or a table, which lacks an array's methods.
    layouts = signal_layouts(len(trials.shape), f"np.asarray({name})").items()
    return " ".join(f"If {layout}, pass {mend}." for layout, mend in layouts)


def _read_as(trials: Trials, name: str) -> str:
    *_, d, length = trials.shape
    return f"{name} has shape {trials.shape}, read as {d} channels of {length} samples"


def _from_list(items: Any, name: str, recording: Recording) -> Trials:
    arrays = [as_numbers(item, f"trial {i} of {name}") for i, item in enumerate(items)]
    for i, array in enumerate(arrays):
        if array.ndim != 2 or len(array) != len(arrays[0]):
            swap = f" If the samples come first, pass [trial.T for trial in {name}]."
            raise ValueError(
                f"trial {i} of {name} has shape {array.shape} and trial 0 has {arrays[0].shape}, "
                "but each must be (channels, samples), with the same channels."
                + (swap if array.shape[1:] == arrays[0].shape[1:] else "")
            )
        if array.shape[1] < 2:
            raise ValueError(f"trial {i} of {name} needs at least 2 samples, not {array.shape[1]}")
    return _grouped(arrays, recording)


def _grouped(arrays: Sequence[Array], recording: Recording) -> Trials:
    groups: dict[object, list[int]] = {}
    for i, array in enumerate(arrays):
        groups.setdefault((array.shape, array.dtype), []).append(i)
    stacks = [
        np.array([arrays[i] for i in group]) if len(group) > 1 else arrays[group[0]][None]
        for group in groups.values()
    ]
    return Trials(stacks, [np.array(g) for g in groups.values()], (len(arrays),), recording)
