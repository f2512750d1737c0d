"""The kernel base learners of a view: ridge regressions on exp(-width distance) to landmarks.

The distance of two vectors is their squared difference, and that of two matrices is Stein's J.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from .._core import native
from .._core.arrays import Floats, Indices, median
from .._core.parallel import for_all, slices
from .._core.results import allocate
from .._core.runtime import Call
from ..learning import blocks
from ..learning.blocks import Blocks
from ..learning.sampling import stratified_subset
from . import tuning
from .folds import BaseLearner, Folds, even_sample
from .ridge import dual_fits, fold_moments, primal_fits

# The least number of squares of the landmarks' size that a fit holds at once.
_SQUARES = 8
# The settings that are solved side by side. Each holds three such squares.
_SOLVERS = 2
# A table of distances is kept up to this size (256 MB). A larger one is computed again as needed.
_KEPT = 1 << 25


def squares_of(vectors: Floats) -> Floats:
    squares: Floats = np.vecdot(vectors, vectors)
    return squares


def radial(table: Floats, width: float, squares: Sequence[Floats] | None = None) -> Floats:
    """exp(-width distance), from distances; or from two sets' inner products and `squares`."""
    values = np.empty(table.shape)
    with Call() as call:
        native.radial(table, squares, width, values, call)
    return values


class Kernels:
    """The distances from a view's training rows to its landmarks, and the learners on them."""

    def __init__(self, features: Any, gram: Callable[[], Floats], folds: Folds, most: int) -> None:
        self.folds, training, n = folds, folds.training, len(features)
        # A class with no landmark could hardly be predicted.
        self.chosen = stratified_subset(training.codes, max(most, training.n_classes), at_least=1)
        size, self.exact = len(self.chosen), len(self.chosen) == n
        allocate((_SQUARES, size, size), "Use fewer landmarks, or fewer classes.")
        self.landmarks = landmarks = features if self.exact else features[self.chosen]
        references = (
            [] if self.exact or not isinstance(landmarks, Blocks) else landmarks.references()
        )
        kept = self.exact or n * size <= _KEPT

        self.squares = None if isinstance(features, Blocks) else squares_of(features)

        def table_of(rows: Indices | slice) -> Floats:
            """J to the landmarks, or the inner products with them."""
            if isinstance(features, Blocks):
                own = features if kept else features[rows]
                return blocks.among(own) if self.exact else blocks.divergences(own, references)
            return gram() if self.exact else features[rows] @ landmarks.T

        self.table = table_of(slice(None)).__getitem__ if kept else table_of
        table = self.table(few := folds.even)
        if self.squares is not None:
            table = np.maximum(self.squares[few, None] + self.squares[self.chosen] - 2 * table, 0)
        sample = table[:, few if self.exact else even_sample(training.codes[self.chosen])]
        # Copies, equal up to rounding, say nothing about the spread.
        apart = sample[sample > 1e-9 * sample.max() + 1e-20]
        self.unit = median(apart) if len(apart) else 1.0
        others = training.groups[few, None] != training.groups[self.chosen]
        self.nearest = median(table.min(axis=1, where=others, initial=np.inf)) / self.unit

    def learners(self, settings: Sequence[tuple[float, float]]) -> list[BaseLearner]:
        """One for each (width, ridge). exp(-width J) can be indefinite, and is then lifted."""
        fitters = {own: self._fitter(own / self.unit) for own in {width for width, _ in settings}}

        def learner(setting: tuple[float, float]) -> list[BaseLearner]:
            for lift in 10.0 ** np.arange(16):
                with suppress(np.linalg.LinAlgError):
                    return [BaseLearner(*setting, *fitters[setting[0]](setting[1], lift), 0.0)]
            return []

        work = len(settings) * len(self.chosen) ** 3 * self.exact
        return [found for own in for_all(learner, settings, _SOLVERS, work=work) for found in own]

    def means(self, width: float) -> Floats:
        """Each landmark's mean over the training rows, in the kernel of that absolute width."""
        n = len(self.folds.numbers)
        parts = (self._kernel(width, part).sum(axis=0) for part in slices(n, len(self.chosen)))
        return sum(parts, np.zeros(len(self.chosen))) / n

    def _kernel(self, width: float, rows: Indices | slice) -> Floats:
        squares = None if self.squares is None else (self.squares[rows], self.squares[self.chosen])
        return radial(self.table(rows), width, squares)

    def _fitter(self, width: float) -> Callable[[float, float], tuple[Floats, Floats, Floats]]:
        """From a ridge and its lift to the coefficients, the intercept and the held-out scores."""
        folds, kernel, size = self.folds, partial(self._kernel, width), len(self.chosen)
        weights, own = folds.training.weights, folds.own

        def exactly(ridge: float, lift: float) -> tuple[Floats, Floats, Floats]:
            slack, targets = ridge * lift / weights, folds.training.targets(self.chosen)
            (coefficients,), intercept, held_out = dual_fits(
                kernel(np.s_[:]), slack, targets, folds
            )
            return coefficients.T, intercept, held_out[folds.rows]

        if self.exact:
            return exactly
        among, unseen = kernel(self.chosen), kernel(folds.rows)
        origin = among.mean(axis=0)
        moments = fold_moments(lambda rows: kernel(rows) - origin, size, folds, weights)

        def on_landmarks(ridge: float, lift: float) -> tuple[Floats, Floats, Floats]:
            # |f|² is c' K c. The rest of the penalty outweighs the rounding of the moments.
            floor = 1e-4 * ridge * min(width * self.unit, 1) + 1e-13 * np.trace(moments[-1])
            fits, intercepts = primal_fits(moments, lift * floor, ridge, among)
            intercepts = intercepts - fits @ origin
            held_out = intercepts[own]
            for fold, coefficients in enumerate(fits):
                held_out[own == fold] += unseen[own == fold] @ coefficients.T
            return fits[-1].T, intercepts[-1], held_out

        return on_landmarks

    def beyond(self, tried: Sequence[BaseLearner]) -> list[tuple[float, float]]:
        """The next settings, if the best so far clearly leads with an extreme width or ridge.

        Classes of many small clusters need narrow kernels, and targets with little noise need
        small ridges.
        """
        best, settings = min(tried, key=lambda learner: learner.loss), []
        lead = tuning.CLEAR_LEAD / self.folds.training.independent
        for step, rivals in (
            ((4, 1), [own for own in tried if own.width != best.width]),
            ((1, 0.1), [own for own in tried if own.ridge != best.ridge]),
        ):
            width, ridge = best.width * step[0], best.ridge * step[1]
            passed = any(own.width >= width and own.ridge <= ridge * 1.01 for own in tried)
            leads = all(own.loss > best.loss + lead for own in rivals)
            seen = step[0] == 1 or np.exp(-width * self.nearest) > tuning.LEAST_NEIGHBOUR
            if leads and seen and not passed and ridge >= tuning.LEAST_RIDGE and width < 1e6:
                settings.append((width, ridge))
        # Wide kernels cannot lead the way to clusters that they blur, so try the neighbours' scale.
        local = 4.0 ** np.floor(
            np.log2(tuning.LEAST_NEIGHBOUR / np.clip(self.nearest, 1e-6, 1)) / 2
        )
        if local >= 16 * max(own.width for own in tried):
            settings.append((local, tuning.KERNELS[-1][1]))
        return settings
