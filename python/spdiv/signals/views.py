"""The views of a trial. Each makes blocks (n, blocks, rows, columns), and none sees a label."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.fft import dct, next_fast_len

from .._core import native
from .._core.arrays import Floats, Indices
from ..learner import tuning
from ..learner.charts import Chart, linear_chart, moment_chart
from ..learner.views import View
from .scales import Chunk, Scales
from .trials import Trials


def _power(chunk: Chunk, scales: Scales, _: int) -> Floats:
    return chunk.power[:, None]


def _slowest(chunk: Chunk, k: int) -> Floats:
    """The first k cosine coefficients, which are 0 past the trial's length."""
    cosines = chunk.cosines[..., :k]
    padded = np.zeros((*cosines.shape[:2], k))
    padded[..., : cosines.shape[2]] = cosines
    return padded


def _shape(chunk: Chunk, scales: Scales, k: int) -> Floats:
    """The second moments of the trial, less its mean, stacked on the k - 1 slowest cosines."""
    return _stacked(chunk.power, _slowest(chunk, k - 1))


def _level(chunk: Chunk, scales: Scales, k: int) -> Floats:
    """The same with the mean, and with the constant as one more cosine."""
    means = chunk.means[..., None]
    cosines = np.concatenate([means, _slowest(chunk, k - 1)], axis=2)
    return _stacked(chunk.power + means * means.swapaxes(1, 2), cosines)


def _stacked(power: Floats, cosines: Floats) -> Floats:
    n, d, k = cosines.shape
    moments = np.empty((n, 1, d + k, d + k))
    moments[:, 0, :d, :d], moments[:, 0, :d, d:] = power, cosines
    moments[:, 0, d:, :d], moments[:, 0, d:, d:] = cosines.swapaxes(1, 2), np.eye(k)
    return moments


def _waveform(chunk: Chunk, scales: Scales, k: int) -> Floats:
    """The trial itself. One with more than a few times the usual power is turned down to that."""
    loudness = np.einsum("nii->n", chunk.power) / chunk.power.shape[1]
    waves = _slowest(chunk, k)
    waves /= np.sqrt(1 + loudness / scales.loud)[:, None, None]
    return waves[:, None]


@lru_cache(maxsize=16)
def _pieces(edges: bytes, length: int) -> tuple[Indices, Floats, Indices]:
    """Cosine k has the frequencies from k - 1/2 to k + 1/2, and the bands' edges cut some in two.

    Returns each piece's column among the cosines, the root of its width, and each band's first.
    """
    cuts = np.clip(np.frombuffer(edges)[:-1] * length - 0.5, 0, length - 1)
    columns = cuts.astype(np.intp)
    starts = np.insert(np.arange(length, dtype=np.float64), columns + 1, cuts)
    roots = np.sqrt(np.diff(starts, append=length - 1))
    return np.minimum(starts.astype(np.intp), length - 2), roots, columns + 1 + np.arange(len(cuts))


def _in_bands(cosines: Floats, edges: Floats) -> tuple[Floats, Indices]:
    """Coefficients whose products add up to those of a band, from its start to the next one's."""
    if cosines.shape[-1] == 0:
        return np.zeros((*cosines.shape[:-1], len(edges) - 1)), np.arange(len(edges) - 1)
    columns, roots, starts = _pieces(edges.tobytes(), cosines.shape[-1] + 1)
    pieces = cosines.take(columns, axis=-1)
    pieces *= roots
    return pieces, starts


def _bands(chunk: Chunk, scales: Scales, k: int) -> Floats:
    (pieces, starts), (n, d) = _in_bands(chunk.cosines, scales.edges(k)), chunk.means.shape
    if d == 1:
        return np.add.reduceat(pieces**2, starts, axis=2).reshape(n, k, 1, 1)
    blocks = np.empty((n, k, d, d))
    for band, (start, stop) in enumerate(pairwise([*starts.tolist(), None])):
        part = pieces[..., start:stop]
        np.matmul(part, part.swapaxes(1, 2), out=blocks[:, band])
    return blocks


def _delays(chunk: Chunk, scales: Scales, k: int) -> Floats:
    """The covariance of k copies, each `lag` behind the last, with zeros beyond the ends."""
    (n, d, length), step = chunk.centred.shape, scales.lag
    moments = np.empty((n, k, d, k, d))
    for lag in range(k):
        early, late = (
            chunk.centred[..., : max(length - lag * step, 0)],
            chunk.centred[..., lag * step :],
        )
        product = late @ early.swapaxes(1, 2) / length if lag else chunk.power
        for i in range(k - lag):
            moments[:, i, :, i + lag], moments[:, i + lag, :, i] = product, product.swapaxes(1, 2)
    return moments.reshape(n, 1, k * d, k * d)


def _spectrogram(chunk: Chunk, scales: Scales, k: int) -> Floats:
    """Each channel's power in a few bands, in each of k stretches of the trial."""
    n, _, length = chunk.centred.shape
    width = min(next_fast_len(-(-length // k), real=True), length)
    starts = np.arange(k) * (length - width) // (k - 1)
    stretches = np.stack([chunk.centred[..., start : start + width] for start in starts], axis=2)
    cosines = dct(stretches, norm="ortho", overwrite_x=True)[..., 1:]
    pieces, starts = _in_bands(cosines, scales.edges(scales.spectrogram_bands))
    powers: Floats = np.add.reduceat(pieces**2, starts, axis=3) / width
    return powers.reshape(n, -1, 1, 1)


class TrialView(NamedTuple):
    """A way to look at a trial, in one size."""

    kind: str
    size: int
    make: Callable[[Chunk, Scales, int], Floats]
    suits: Callable[[int, int], bool]
    """Whether it is worth trying on trials of (channels, samples)."""
    damped: bool = False
    """Whether it is for trials that each lack other directions, and is otherwise not tried."""

    def blocks(self, chunk: Chunk, scales: Scales) -> Floats:
        return self.make(chunk, scales, self.size)

    @property
    def time_locked(self) -> bool:
        """Whether it tells when in the trial something happened."""
        return self.kind in ("shape", "level", "waveform", "spectrogram") and self.size > 1

    @property
    def sees_offsets(self) -> bool:
        return self.kind == "level"

    def chart(self, blocks: Floats, length: int) -> Chart:
        """The chart amid sample blocks, which are of trials of about that length."""
        if self.kind == "waveform":
            return linear_chart(blocks)
        enough = length >= 1.5 * blocks.shape[2]
        loading = tuning.LIGHT_LOADING.get(self.kind, tuning.LOADING) if enough else tuning.LOADING
        # The diagonal of a level holds the squared means, which must not add to the loading.
        usual = np.ones(blocks.shape[1:3]) if self.kind in ("shape", "level") else None
        return moment_chart(blocks, tuning.HEAVY_LOADING if self.damped else loading, usual)

    def rows(self, d: int) -> int:
        """The rows of one of its blocks."""
        sizes = {"shape": d + self.size - 1, "level": d + self.size, "delays": d * self.size}
        return 1 if self.kind == "spectrogram" else sizes.get(self.kind, d)


# A band needs a few cosines, and half as many as there are channels. So a view never has many more
# entries than the trial has samples.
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
    "shape 6": TrialView("shape", 6, _shape, lambda d, t: True),
    "shape 16": TrialView("shape", 16, _shape, lambda d, t: t >= 12),
    "level 1": TrialView("level", 1, _level, lambda d, t: True),
    "level 6": TrialView("level", 6, _level, lambda d, t: t < 12),
    "level 16": TrialView("level", 16, _level, lambda d, t: t >= 12),
    "waveform 128": TrialView("waveform", 128, _waveform, lambda d, t: t >= 32),
    "spectrogram 6": TrialView("spectrogram", 6, _spectrogram, lambda d, t: t >= 48 and d <= 12),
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


def learner_views(names: Sequence[str], scales: Scales, sample: Trials) -> list[View]:
    """Those views, as the learner takes them. The sample shows whether to damp the power."""
    powers = np.concatenate([chunk.power for _, chunk in scales.chunks(sample)])
    damping, views = len(names) == 1 or _lose_directions(powers), []
    for name in (name for name in names if damping or not VIEWS[name].damped):
        view = VIEWS[name]
        needs = {"offsets": view.sees_offsets, "timing": view.time_locked}
        blocks = partial(view.blocks, scales=scales)
        chart = partial(view.chart, length=sample.usual_length)
        prices = {need: tuning.PRICE for need, has in needs.items() if has}
        # The plain covariance is cheap, and its kernel gains the most from more trials.
        views.append(
            View(name, blocks, chart, prices=prices, family=name if name == "power" else None)
        )
    return views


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
