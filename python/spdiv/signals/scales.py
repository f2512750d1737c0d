"""Trials freed of their channels' units and offsets, in time and as cosine coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.fft import dct

from .._core.arrays import Array, Floats, Indices
from .._core.parallel import slices
from ..learner import tuning
from ..learner.charts import typical
from ..learning import state
from .trials import Trials

# Past this many usual deviations all samples are alike, and their squares stay in range.
_LOUDEST = 1e30
# Means that vary by more deviations than this are scaled down to it, as with electrodes' offsets.
_WIDEST_MEANS = 10
# The frequencies at which the usual spectrum is kept, as shares of half the rate.
_GRID = np.linspace(0, 1, 2049)
# The samples that are worked on at a time (2 MB), which stay in cache from one view to the next.
_CHUNK = 1 << 18


class Chunk:
    """Trials (n, d, samples) of one length, in their channels' usual deviations."""

    def __init__(self, centred: Floats, means: Floats) -> None:
        self.centred, self.means = centred, means

    @cached_property
    def cosines(self) -> Floats:
        """F, the orthonormal DCT over sqrt(samples), less its first column: F F' is `power`."""
        coefficients: Floats = dct(self.centred, norm="ortho")
        coefficients /= self.centred.shape[2] ** 0.5
        return coefficients[..., 1:]

    @cached_property
    def power(self) -> Floats:
        products: Floats = self.centred @ self.centred.swapaxes(1, 2)
        products /= self.centred.shape[2]
        return products


@dataclass(frozen=True)
class Scales(state.Record):
    """What is usual in the training trials, and the views' constants. No label has a say."""

    _stored: ClassVar = {
        **dict.fromkeys(("deviations", "centres", "mean_gains"), state.floats("d")),
        "spectrum": state.floats("frequencies"),
        **dict.fromkeys(("lag", "spectrogram_bands"), state.count()),
        **dict.fromkeys(("loudest", "loud", "outline_loading"), state.number(positive=True)),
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
    loudest: float = _LOUDEST
    loud: float = 4.0
    """A waveform with over this many times the usual power is turned down."""
    outline_loading: float = tuning.LOADING
    """The share of each variance that is added to the covariance that `novelty` compares."""

    def chunks(self, trials: Trials) -> Iterator[tuple[Indices, Chunk]]:
        units = np.where(self.deviations > 0, self.deviations, np.inf)
        for stack, positions in zip(trials.stacks, trials.positions, strict=True):
            for rows in slices(len(stack), stack.shape[1] * stack.shape[2], _CHUNK):
                centred, means = _centred(stack[rows], units, self.loudest)
                with np.errstate(over="ignore"):
                    means += (stack[rows, :, 0] - self.centres) / units
                means = means.clip(-self.loudest, self.loudest) * self.mean_gains
                yield positions[rows], Chunk(centred, means)

    def edges(self, n_bands: int) -> Floats:
        """Those of bands with equal shares of the amplitude, as shares of half the rate."""
        grid = np.arange(len(self.spectrum)) / (len(self.spectrum) - 1)
        return np.interp(np.arange(n_bands + 1) / n_bands, self.spectrum, grid)


def _centred(stack: Array, units: Floats, loudest: float = _LOUDEST) -> tuple[Floats, Floats]:
    """The trials less their means, and the means less the first sample. Flat becomes exactly 0."""
    centred = stack.astype(np.float64, order="C")
    with np.errstate(over="ignore"):
        centred -= stack[..., :1]
        centred /= units[..., None]
    centred.clip(-loudest, loudest, out=centred)
    means = centred.sum(axis=2) / centred.shape[2]
    centred -= means[..., None]
    return centred, means


def usual_scales(trials: Trials) -> Scales:
    """The scales of a sample of the training trials."""
    deviations, means = [], []
    for stack in trials.stacks:
        # Squares are taken in units of each channel's peak, so that none leaves the float's range.
        peaks = np.abs(stack).max(axis=2).astype(np.float64)
        centred, rise = _centred(stack, np.where(peaks > 0, peaks, 1))
        deviations.append(peaks * np.sqrt(np.mean(centred**2, axis=2)))
        means.append(stack[..., 0] + peaks * rise)
    levels = np.concatenate(means)
    centres = np.median(levels, axis=0)
    within, between = typical(np.concatenate(deviations)), typical(np.abs(levels - centres))
    units = np.where(within > 0, within, between)
    gains = 1 / np.maximum(1, between / np.where(units > 0, units, 1) / _WIDEST_MEANS)
    scales = Scales(units, centres, gains, _GRID)
    # A trace of every frequency keeps the sum rising, so that it can be inverted.
    total = 1e-6 * scales.spectrum
    for _, chunk in scales.chunks(trials):
        if (length := chunk.centred.shape[2]) > 1:
            amplitudes = np.sqrt(np.mean(chunk.cosines**2, axis=1))
            amplitudes /= np.maximum(amplitudes.sum(axis=1, keepdims=True), 1e-300)
            below = np.append(0, np.cumsum(amplitudes.sum(axis=0)))
            total += np.interp(scales.spectrum, (np.arange(length) + 0.5) / length, below)
    scales = replace(scales, spectrum=total / total[-1])
    return replace(scales, lag=max(1, round(0.25 / scales.edges(2)[1])))
