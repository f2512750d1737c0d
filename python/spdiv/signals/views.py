"""The views of a trial. Each makes blocks (n, blocks, rows, columns), in the core."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._core import native
from .._core.arrays import Floats
from ..learner import tuning
from ..learner.charts import Chart, linear_chart, moment_chart
from ..learner.views import View
from .scales import Chunk


def _power(chunk: Chunk, _: int) -> Floats:
    return chunk.view("power")


def _bands(chunk: Chunk, k: int) -> Floats:
    return chunk.view("bands", (), chunk.scales.edges(k))


def _delays(chunk: Chunk, k: int) -> Floats:
    return chunk.view("delays", (k, chunk.scales.lag))


def _leads(chunk: Chunk, k: int) -> Floats:
    return chunk.view("leads", (k, chunk.scales.lag), np.array([chunk.scales.loading]))


def _motifs(chunk: Chunk, _: int) -> Floats:
    motifs = chunk.scales.motifs
    return chunk.view("motifs", *(motifs.settings if motifs else ()))


def _shape(chunk: Chunk, k: int) -> Floats:
    return chunk.view("shape", (k - 1, False))


def _level(chunk: Chunk, k: int) -> Floats:
    return chunk.view("shape", (k, True))


def _waveform(chunk: Chunk, k: int) -> Floats:
    return chunk.view("waveform", (k, False), np.array([chunk.scales.loud]))


def _level_waveform(chunk: Chunk, k: int) -> Floats:
    return chunk.view("waveform", (k, True), np.array([np.inf]))


def _spectrogram(chunk: Chunk, k: int) -> Floats:
    return chunk.view("spectrogram", (k,), chunk.scales.edges(chunk.scales.spectrogram_bands))


class TrialView(NamedTuple):
    """A way to look at a trial, in one size."""

    kind: str
    size: int
    make: Callable[[Chunk, int], Floats]
    suits: Callable[[int, int], bool]
    """Whether it is worth trying on trials of (channels, samples)."""
    damped: bool = False
    """Whether it is for trials that each lack other directions, and is otherwise not tried."""

    def blocks(self, chunk: Chunk) -> Floats:
        return self.make(chunk, self.size)

    @property
    def time_locked(self) -> bool:
        """Whether it tells when in the trial something happened."""
        return self.kind in ("shape", "level", "waveform", "spectrogram") and self.size > 1

    @property
    def sees_offsets(self) -> bool:
        return self.kind == "level"

    @property
    def has_sources(self) -> bool:
        """Whether the first rows of its blocks are the channels."""
        return self.kind not in ("spectrogram", "motifs")

    def chart(self, blocks: Floats, length: int) -> Chart:
        """The chart amid sample blocks, which are of trials of about that length."""
        if self.make in (_waveform, _level_waveform, _leads):
            return linear_chart(blocks)
        enough = length >= 1.5 * blocks.shape[2]
        loading = tuning.LIGHT_LOADING.get(self.kind, tuning.LOADING) if enough else tuning.LOADING
        # The diagonal of a level holds the squared means, which must not add to the loading.
        usual = np.ones(blocks.shape[1:3]) if self.kind in ("shape", "level") else None
        return moment_chart(blocks, tuning.HEAVY_LOADING if self.damped else loading, usual)

    def rows(self, d: int) -> int:
        """At least the rows of one of its blocks."""
        return (
            d * self.size
            if self.make is _delays
            else d + self.size * (self.make in (_shape, _level))
        )


# A band needs a few cosines, and half as many as there are channels. So a view never has many more
# entries than the trial has samples. The leads take over where more delays would cost too much.
VIEWS = {
    "power": TrialView("power", 1, _power, lambda d, t: True),
    "damped power": TrialView("power", 1, _power, lambda d, t: t > d, damped=True),
    "bands 3": TrialView("bands", 3, _bands, lambda d, t: t >= 3 * max(d / 2, 3)),
    "bands 8": TrialView("bands", 8, _bands, lambda d, t: t >= 8 * max(d / 2, 3)),
    "bands 24": TrialView("bands", 24, _bands, lambda d, t: t >= 24 * max(d / 2, 4)),
    "bands 64": TrialView("bands", 64, _bands, lambda d, t: t >= 64 * max(d, 8) and d <= 12),
    "delays 2": TrialView("delays", 2, _delays, lambda d, t: 12 < d <= 32 and t >= 8),
    "delays 4": TrialView("delays", 4, _delays, lambda d, t: d <= 12 and t >= 16),
    "delays 16": TrialView("delays", 16, _delays, lambda d, t: d <= 2 and t >= 64),
    "leads 3": TrialView("delays", 3, _leads, lambda d, t: d > 12 and t >= max(d, 16)),
    "motifs": TrialView("motifs", 1, _motifs, lambda d, t: t >= 12),
    "shape 6": TrialView("shape", 6, _shape, lambda d, t: True),
    "shape 16": TrialView("shape", 16, _shape, lambda d, t: t >= 12),
    "level 1": TrialView("level", 1, _level, lambda d, t: True),
    "level 6": TrialView("level", 6, _level, lambda d, t: t < 12),
    "level 16": TrialView("level", 16, _level, lambda d, t: t >= 12),
    "level waveform 32": TrialView("level", 32, _level_waveform, lambda d, t: True),
    "waveform 128": TrialView("waveform", 128, _waveform, lambda d, t: t >= 32),
    "spectrogram 6": TrialView("spectrogram", 6, _spectrogram, lambda d, t: t >= 18),
}


def names_of(views: str | Sequence[str] | None, d: int, length: int) -> list[str]:
    """The views to try. A kind stands for its sizes that suit the trials, or else its least."""
    kinds = list(dict.fromkeys(view.kind for view in VIEWS.values()))
    asked = np.asarray(kinds if views is None else views, object).ravel().tolist()
    if not asked or not all(isinstance(name, str) and name in [*kinds, *VIEWS] for name in asked):
        raise ValueError(
            f"views must be None or some of {', '.join(map(repr, kinds))}, not {views!r}"
        )
    found = set()
    for word in asked:
        sizes = [name for name, view in VIEWS.items() if word in (name, view.kind)]
        suited = [name for name in sizes if VIEWS[name].suits(d, length)]
        found.update(suited if suited or views is None else sizes[:1])
    names = [name for name in VIEWS if name in found and VIEWS[name].rows(d) <= native.MAX_SIZE]
    if not names:
        raise ValueError(f"views={views!r} would need matrices of over {native.MAX_SIZE} rows")
    return names


def learner_view(name: str, length: int) -> View:
    """That view as the learner takes it, for trials of about that length."""
    view = VIEWS[name]
    needs = {"offsets": view.sees_offsets, "timing": view.time_locked}
    prices = {need: tuning.PRICE for need, has in needs.items() if has}
    # The plain covariance is cheap, and its kernel gains the most from more trials.
    family = name if name == "power" else None
    own = View(name, view.blocks, partial(view.chart, length=length), prices=prices, family=family)
    return replace(own, luck=tuning.LUCK, least_weight=tuning.LEAST_TRIAL_WEIGHT)


def worth_trying(names: list[str], powers: Floats, means: Floats) -> list[str]:
    """Those views, less any that would only repeat another on trials of these powers and means."""
    damped = len(names) == 1 or _lose_directions(powers)
    # Trials whose means were taken out have a level that is just their shape.
    level = np.ptp(means, axis=0).max() > tuning.NULL**0.5 or "shape 6" not in names
    return [
        k for k in names if (damped or not VIEWS[k].damped) and (level or VIEWS[k].make != _level)
    ]


def _lose_directions(powers: Floats) -> bool:
    """Whether over a tenth of these covariances have null directions that they do not all share.

    So it is after an ICA for each person. The logarithms would then show little else.
    """
    sizes = np.einsum("nii->n", powers) / powers.shape[1]
    scaled = powers[sizes > 0] / sizes[sizes > 0, None, None]
    spectra = np.linalg.eigvalsh(np.concatenate([scaled, scaled.sum(0)[None] / len(powers)]))
    # The gap keeps weak directions that lie about the threshold from counting.
    lost = (spectra[:-1] < tuning.NULL).sum(axis=1) > (spectra[-1] < 1000 * tuning.NULL).sum()
    return bool(lost.sum() > len(powers) / 10)
