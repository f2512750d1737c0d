"""Trials freed of their channels' units and offsets, and what is usual in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from .._core import native
from .._core.arrays import Array, Floats, Indices, contiguous
from .._core.parallel import for_all, slices
from .._core.runtime import Call
from ..learner import tuning
from ..learner.charts import typical
from ..learner.views import gather
from ..learning import state
from .trials import Trials

# Means that vary by more deviations than this are scaled down to it, as with electrodes' offsets.
_WIDEST_MEANS = 10
# The frequencies at which the usual spectrum is kept, as shares of half the rate.
_GRID = np.linspace(0, 1, 2049)
# The samples that are worked on at a time (1 MB), which stay in cache from one view to the next.
_CHUNK = 1 << 17
# About the operations that a view spends on a sample.
WORK = 100


class Chunk:
    """Some trials, as (stack, rows) for each length. The core scales them on first use."""

    def __init__(self, parts: list[tuple[Array, Indices | slice]], scales: "Scales") -> None:
        self.parts, self.scales = parts, scales
        self._cores: list[native.Trials] = []

    def __len__(self) -> int:
        return sum(len(stack[rows, :0]) for stack, rows in self.parts)

    def view(self, kind: str, counts: Sequence[int] = (), numbers: Floats = _GRID[:0]) -> Floats:
        """The blocks of one of the core's views."""
        with Call() as call:
            self._cores = self._cores or [
                native.Trials(contiguous(stack[rows]), self.scales.table, self.scales.loudest, call)
                for stack, rows in self.parts
            ]
            blocks = [core.view(kind, counts, numbers, call) for core in self._cores]
        return np.concatenate(blocks) if len(blocks) > 1 else blocks[0]

    def power(self) -> Floats:
        return self.view("power")[:, 0]

    def means(self) -> Floats:
        return self.view("waveform", (1, True), np.array([np.inf]))[:, 0, :, 0]

    def deviations(self) -> Floats:
        return self.power().diagonal(0, 1, 2) ** 0.5

    def peaks(self) -> Floats:
        return np.concatenate([np.abs(x[own]).max(axis=2) for x, own in self.parts], dtype=float)

    def spectrum(self) -> Floats:
        """The sum of the shares of amplitude below each of `_GRID`, for trials of one length."""
        if (samples := self.parts[0][0].shape[2]) == 1:
            return 0 * _GRID
        cosines = self.view("waveform", (samples - 1, False), np.array([np.inf]))[:, 0]
        amplitudes = np.sqrt(np.einsum("nck,nck->nk", cosines, cosines))
        amplitudes /= np.maximum(amplitudes.sum(axis=1, keepdims=True), 1e-300)
        below = np.append(0, np.cumsum(amplitudes.sum(axis=0)))
        return np.asarray(np.interp(_GRID, (np.arange(samples) + 0.5) / samples, below))


@dataclass(frozen=True)
class Motifs(state.Record):
    """Fixed random filters of no mean: 12 for each dilation, each of 9 taps on a few channels."""

    _stored: ClassVar = {
        "dilations": state.counts("dilations"),
        "weights": state.floats("dilations inputs 12 9"),
        "channels": state.indices("dilations inputs 12", below="d"),
        "floor": state.number(positive=True),
    }
    dilations: Indices
    weights: Floats
    channels: Indices
    floor: float

    @classmethod
    def drawn(cls, scales: "Scales", length: int) -> "Motifs":
        """Scaled to unit variance under the usual spectrum, for trials of about that length."""
        spans = np.geomspace(1, max(1, length / 12), tuning.DILATIONS).round().astype(np.intp)
        dilations = np.where(spans > 3, spans - spans % 2, spans)
        live, rng = np.flatnonzero(scales.deviations), np.random.default_rng(tuning.SEED)
        shape = len(dilations), min(max(len(live), 1), 2), 12
        weights = rng.normal(size=(*shape, 9))
        weights -= weights.mean(axis=-1, keepdims=True)
        correlations = np.fft.irfft(np.diff(scales.spectrum) ** 2)[: len(scales.spectrum) - 1]
        lags = dilations[:, None, None] * np.abs(np.subtract.outer(range(9), range(9)))
        among = np.interp(lags, range(len(correlations)), correlations / correlations[0], right=0)
        variances = np.einsum("bifk,bkl,bifl->bf", weights, among, weights)
        weights /= np.sqrt(np.maximum(variances, 1e-12))[:, None, :, None]
        # Every channel gets its turn. Neighbouring filters on one channel share its loads.
        turns = np.resize(rng.permutation(live if len(live) else 1), (shape[0], 12, shape[1]))
        channels = np.array([own[np.lexsort(own.T)].T for own in turns])
        return cls(dilations, weights, channels, tuning.MOTIF_FLOOR)

    @cached_property
    def settings(self) -> tuple[list[int], Floats]:
        counts = [len(self.dilations), *self.dilations.tolist(), *self.channels.ravel().tolist()]
        return counts, np.append(self.floor, self.weights)


@dataclass(frozen=True)
class Scales(state.Record):
    """What is usual in the training trials, and the views' constants. No label has a say."""

    _stored: ClassVar = {
        **dict.fromkeys(("deviations", "centres", "mean_gains"), state.floats("d")),
        "spectrum": state.floats("frequencies"),
        **dict.fromkeys(("lag", "spectrogram_bands"), state.count()),
        **dict.fromkeys(("loudest", "loud", "loading"), state.number(positive=True)),
        "motifs": state.optional(state.record(Motifs)),
    }
    deviations: Floats
    """Each channel's, within a trial. A channel that never changed has 0, and is ignored."""
    centres: Floats
    mean_gains: Floats
    """What a trial's mean, in deviations from the centre, is multiplied by."""
    spectrum: Floats
    """The share of the amplitude below each of evenly spaced frequencies, up to half the rate."""
    lag: int = 1
    """The samples between delayed copies: an eighth of a cycle of the median frequency."""
    spectrogram_bands: int = 8
    loudest: float = 1e30
    """Past this many deviations all samples are alike, and their squares stay in range."""
    loud: float = 4.0
    """A waveform with over this many times the usual power is turned down."""
    loading: float = tuning.LOADING
    """The share that is added to variances in the leads, and in what `novelty` compares."""
    motifs: Motifs | None = None

    @cached_property
    def table(self) -> Floats:
        return np.array([self.deviations, self.centres, self.mean_gains], np.float64)

    def chunks(
        self, trials: Trials, rows: Indices | None = None, *, mixed: bool = True
    ) -> Iterator[tuple[Indices, Chunk]]:
        """All the trials, or those sorted rows, with their places among those.

        If they may be `mixed`, the few trials of each length share chunks.
        """
        found: list[Indices] = []
        parts: list[tuple[Array, Indices | slice]] = []
        size, rows = 0, None if rows is None or len(rows) == len(trials) else rows
        for stack, positions in zip(trials.stacks, trials.positions, strict=True):
            own, places = None, positions
            if rows is not None:
                own = np.flatnonzero(np.isin(positions, rows))
                places = np.searchsorted(rows, positions[own])
            # The core takes eight blocks at a time.
            room = _CHUNK / stack[0].size
            for part in slices(len(places), 1, max(round(room / 8) * 8, min(int(8 * room), 8))):
                size += stack[0].size * len(places[part])
                if parts and (size > _CHUNK or not mixed):
                    yield np.concatenate(found), Chunk(parts, self)
                    found, parts, size = [], [], stack[0].size * len(places[part])
                found.append(places[part])
                parts.append((stack, part if own is None else own[part]))
        yield np.concatenate(found), Chunk(parts, self)

    def edges(self, n_bands: int) -> Floats:
        """Those of bands with equal shares of the amplitude, as shares of half the rate."""
        grid = np.arange(len(self.spectrum)) / (len(self.spectrum) - 1)
        return np.interp(np.arange(n_bands + 1) / n_bands, self.spectrum, grid)


def usual_scales(trials: Trials, rows: Indices) -> Scales:
    """The scales of those rows of the training trials."""
    d, length = trials.channels, trials.usual_length
    rough = Scales(np.ones(d), np.zeros(d), np.ones(d), _GRID)
    # Squares are first taken in units of each channel's usual peak, so that they stay in range.
    n, work = len(rows), WORK * len(rows) * d * length
    (peaks,) = gather(rough.chunks(trials, rows), n, [Chunk.peaks], work)
    rough = replace(rough, deviations=typical(peaks))
    found = gather(rough.chunks(trials, rows), n, [Chunk.deviations, Chunk.means], work)
    deviations, levels = (own * rough.deviations for own in found)
    centres = np.median(levels, axis=0)
    within, between = typical(deviations), typical(np.abs(levels - centres))
    units = np.where(within > 0, within, between)
    gains = 1 / np.maximum(1, between / np.where(units > 0, units, 1) / _WIDEST_MEANS)
    scales = Scales(units, centres, gains, _GRID)
    # A trace of every frequency keeps the sum rising, so that it can be inverted.
    parts = for_all(
        lambda own: own[1].spectrum(), scales.chunks(trials, rows, mixed=False), work=work
    )
    total = sum(parts, 1e-6 * _GRID)
    scales = replace(scales, spectrum=total / total[-1])
    # With many channels or few samples, the spectrogram has fewer bands.
    bands = int(np.clip(min(tuning.SPECTROGRAM_ROWS // d, length // 6), 1, 8))
    lag, motifs = max(1, round(0.25 / scales.edges(2)[1])), Motifs.drawn(scales, length)
    return replace(scales, lag=lag, spectrogram_bands=bands, motifs=motifs)
