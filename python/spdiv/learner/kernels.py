"""The kernel base learners of a view: ridge regressions on exp(-width distance) to landmarks.

The distance of two vectors is their squared difference, and that of two matrices is Stein's J.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .._core.arrays import Floats, Indices
from .._core.results import allocate
from ..learning import blocks
from ..learning.blocks import Blocks
from ..learning.sampling import stratified_subset
from . import tuning
from .folds import BaseLearner, Folds, even_sample
from .ridge import DualRidge, fold_moments, primal_fits

# The least number of squares of the landmarks' size that a fit holds at once.
_SQUARES = 8
# A table of distances is kept up to this size (256 MB). A larger one is computed again as needed.
_KEPT = 1 << 25


def squares_of(vectors: Floats) -> Floats:
    squares: Floats = np.einsum("ij,ij->i", vectors, vectors)
    return squares


def squared_distances(products: Floats, first: Floats, second: Floats) -> Floats:
    """From two sets' inner products, which are overwritten, and the squared lengths in each."""
    products *= -2
    products += first[:, None]
    products += second
    return np.maximum(products, 0, out=products)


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

        def distances(rows: Indices) -> Floats:
            if isinstance(features, Blocks):
                own = features if kept else features[rows]
                return blocks.among(own) if self.exact else blocks.divergences(own, references)
            products = gram().copy() if self.exact else features[rows] @ landmarks.T
            return squared_distances(products, squares_of(features)[rows], squares_of(landmarks))

        whole = distances(np.arange(n)) if kept else np.empty(0)

        def looked_up(rows: Indices) -> Floats:
            return whole if self.exact and rows is self.chosen else whole[rows]

        self.distances = looked_up if kept else distances
        few = folds.even
        table = self.distances(few)
        sample = table[:, few if self.exact else even_sample(training.codes[self.chosen])]
        # Copies, equal up to rounding, say nothing about the spread.
        apart = sample[sample > 1e-9 * sample.max() + 1e-20]
        self.unit = float(np.median(apart)) if len(apart) else 1.0
        others = training.groups[few, None] != training.groups[self.chosen]
        self.nearest = np.median(table.min(axis=1, where=others, initial=np.inf)) / self.unit

    def learners(self, settings: Sequence[tuple[float, float]]) -> list[BaseLearner]:
        """One for each (width, ridge). exp(-width J) can be indefinite, and is then lifted."""
        found = []
        for width in dict.fromkeys(width for width, _ in settings):
            fit = self._fitter(width / self.unit)
            for ridge in (ridge for own, ridge in settings if own == width):
                for lift in 10.0 ** np.arange(16):
                    with suppress(np.linalg.LinAlgError):
                        found.append(BaseLearner(width, ridge, *fit(ridge, lift), 0.0))
                        break
        return found

    def _fitter(self, width: float) -> Callable[[float, float], tuple[Floats, Floats, Floats]]:
        """From a ridge and its lift to the coefficients, the intercept and the held-out scores."""
        training, outside, scored, own, _ = self.folds

        def kernel(rows: Indices) -> Floats:
            values = self.distances(rows) * -width
            return np.exp(values, out=values)

        among, size = kernel(self.chosen), len(self.chosen)

        def exactly(ridge: float, lift: float) -> tuple[Floats, Floats, Floats]:
            fit = DualRidge(among, training.weights, ridge * lift)
            coefficients, intercept = fit.solve(targets := training.targets(self.chosen))
            return coefficients, intercept, fit.held_out(targets, coefficients, outside)[scored]

        if self.exact:
            return exactly
        origin, unseen = among.mean(axis=0), kernel(scored)
        moments = fold_moments(lambda r: kernel(r) - origin, size, self.folds, training.weights)

        def on_landmarks(ridge: float, lift: float) -> tuple[Floats, Floats, Floats]:
            # |f|² is c' K c. The rest of the penalty outweighs the rounding of the moments.
            floor = 1e-4 * ridge * min(width * self.unit, 1) + 1e-13 * np.trace(moments[-1])
            fits, intercepts = primal_fits(moments, ridge * among + lift * floor * np.eye(size))
            intercepts -= origin @ fits
            held_out = intercepts[own]
            for fold, coefficients in enumerate(fits):
                held_out[own == fold] += unseen[own == fold] @ coefficients
            return fits[-1], intercepts[-1], held_out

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
