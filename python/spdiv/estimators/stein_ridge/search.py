"""Chooses the smoothing, widths and ridges of the Stein kernel, for any targets."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array, Floats, Indices
from ..._core.parallel import each, interruptible, slices
from ..._core.results import allocate
from ..._core.runtime import progress_bar
from ...learning import blocks
from ...learning.artefacts import artefact_limits
from ...learning.sampling import members, stratified_subset
from ...learning.selection import blend, first_best, widen
from ...learning.training import HeldOut, TrainingSet
from . import tuning
from .path import Path, exact_path, landmark_path

# The matrices that are smoothed at a time have this many entries (32 MB).
_COPIED_ENTRIES = 1 << 22
# The least number of squares of the landmarks' size that a fit holds at once.
_SQUARES = 8


class Smoothed(NamedTuple):
    """Some training matrices with an offset added: `smoothing` times their harmonic mean."""

    smoothing: float
    offset: Array
    divergences: Floats
    """J among them, in units of `median`."""
    median: float


class KernelFit(NamedTuple):
    """The scores are intercept + sum_i exp(-betas[i] J) @ coefficients[i]."""

    smoothing: float
    offset: Array
    landmarks: blocks.Blocks
    """The rows to which J is taken, with the offset added."""
    betas: Floats
    coefficients: Floats
    intercept: Floats
    held_out: HeldOut


def fit_kernel(training: TrainingSet, n_landmarks: int) -> KernelFit:
    """Search on a sample, fit all the rows, and average the settings that tie."""
    n = len(training.codes)
    allocate((_SQUARES, *[min(n, n_landmarks)] * 2), "Use fewer landmarks, or fewer classes.")
    # A search on more rows than landmarks would pick a kernel too narrow for them.
    size = min(tuning.SEARCH_ROWS, max(n_landmarks, tuning.SEARCH_ROWS // 5))
    sample = training.subset(stratified_subset(training.codes, size, at_least=2))
    choices, usual = _smoothings(sample, blocks.has_headroom(training.blocks))
    smoothed, paths = _search(choices, sample, usual)
    if n <= min(size, n_landmarks):
        return _blended(smoothed, training.blocks.shifted(smoothed.offset), paths, training)

    beta = min(paths, key=lambda beta: paths[beta].least_loss())
    choices, paths = [], {}  # Frees their tables.
    rows, offset = stratified_subset(training.codes, n_landmarks, at_least=1), smoothed.offset
    landmarks = training.blocks[rows].shifted(offset)
    among = blocks.among(landmarks) / smoothed.median
    references = landmarks.references() if n > n_landmarks else []

    def divergences(rows: Indices) -> Floats:
        table = np.empty((len(rows), len(among)))
        for chunk in slices(len(rows), offset.size, _COPIED_ENTRIES):
            queries = training.blocks[rows[chunk]].shifted(offset)
            table[chunk] = blocks.divergences(queries, references)
        table /= smoothed.median
        return table

    if n <= n_landmarks:
        path = interruptible(lambda: exact_path(among, beta, training, rows), n)
    else:
        path = landmark_path(among, divergences, beta, training)
    return _blended(smoothed, landmarks, {beta: path}, training)


def _smoothings(sample: TrainingSet, has_headroom: bool) -> tuple[list[Smoothed], Indices]:
    """The sample under each smoothing that suits it, and its rows that are no artefacts."""
    # Each class counts the same, or one that is large and tight would set the scale for all.
    size = -(-len(sample.codes) // sample.n_classes)
    even = np.concatenate([np.resize(r, size) for r in members(sample.codes, sample.n_classes)])

    def smoothed(smoothing: float, offset: Array) -> Smoothed:
        divergences = (
            blocks.among(sample.blocks.shifted(offset)) if smoothing else sample.divergences
        )
        table = divergences[even][:, even]
        # Copies of one matrix, equal up to rounding, say nothing about the spread.
        apart = table[np.triu(table > 1e-20)]
        median = float(np.median(apart)) if len(apart) > 0 else 1.0
        return Smoothed(smoothing, offset, divergences / median, median)

    plain = smoothed(0.0, np.zeros(sample.blocks.shape[1:]))
    remoteness = np.median(plain.divergences[:, :: 1 + len(sample.codes) // 100], axis=1)
    usual = np.flatnonzero(remoteness <= artefact_limits(remoteness, sample))
    harmonic = blocks.noise_floor(sample.blocks.subset(usual), sample.weights[usual])
    return [plain] + [
        smoothed(smoothing, smoothing * harmonic)
        for smoothing in tuning.SMOOTHINGS
        if plain.median > tuning.QUADRATIC * (1 + smoothing) ** 2 and has_headroom
    ], usual


def _search(
    choices: list[Smoothed], sample: TrainingSet, usual: Indices
) -> tuple[Smoothed, dict[float, Path]]:
    """The best smoothing, and its fits for each beta."""
    n, (pilot, *others) = len(sample.codes), tuning.BETAS
    quick = n * max(n, sample.n_targets) <= 200**2
    with progress_bar(len(choices) + len(others), "search", unit="fit") as bar:

        def fit_all(settings: list[tuple[Smoothed, float]]) -> list[Path]:
            def fit(setting: tuple[Smoothed, float]) -> Path:
                return exact_path(setting[0].divergences, setting[1], sample, usual)

            paths = []
            for path in each(fit, settings, quick=quick):
                paths.append(path)
                bar.update()
            return paths

        pilots = fit_all([(choice, pilot) for choice in choices])
        index = first_best([path.least_loss() for path in pilots])
        best, pilots = choices[index], [pilots[index]]
        found = pilots + fit_all([(best, beta) for beta in others])
        paths = dict(zip(tuning.BETAS, found, strict=True))
        widen(paths, lambda beta: fit_all([(best, beta)])[0], Path.least_loss, 4.0, n)
    return best, paths


def _blended(
    smoothed: Smoothed, landmarks: blocks.Blocks, paths: dict[float, Path], training: TrainingSet
) -> KernelFit:
    """The mean of the calibrated scores of the settings that held-out rows cannot tell apart."""
    rows = next(iter(paths.values())).rows
    settings = [(beta, *item) for beta, path in paths.items() for item in path.candidates.items()]
    losses = [candidate.calibration.loss for *_, candidate in settings]
    shares = blend(losses, len(np.unique(training.groups[rows])))
    betas = sorted({settings[i][0] for i in np.flatnonzero(shares)})
    held_out = np.zeros_like(settings[0][2].held_out)
    intercept = np.zeros(held_out.shape[1])
    coefficients = np.zeros((len(betas), len(landmarks), len(intercept)))
    for i in np.flatnonzero(shares):
        beta, ridge, (scores, (temperature, offsets, _)) = settings[i]
        fit = paths[beta].solve(ridge)
        coefficients[betas.index(beta)] += shares[i] / temperature * fit.coefficients
        intercept += shares[i] * (fit.intercept / temperature + offsets)
        held_out += shares[i] * (scores / temperature + offsets)
    widths = np.array(betas) / smoothed.median
    return KernelFit(
        *smoothed[:2], landmarks, widths, coefficients, intercept, HeldOut(rows, held_out)
    )
