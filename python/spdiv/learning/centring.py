"""Transformers that start from the mean of the training matrices, in their common range."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._core import native
from .._core.arrays import Array, as_weights
from .._core.packed import Packed
from .._core.positions import part_of
from ..geometry.functions import geodesic
from ..geometry.means import mean, mean_of
from .base import RANGE_STATE, MatrixEstimator
from .blocks import Blocks, stored
from .training import positive_weights


class CentredEstimator(MatrixEstimator):
    """An estimator with a mean, which a fit sets and later matrices can move."""

    _stored: ClassVar = RANGE_STATE

    def _fit_mean(
        self, stack: Array, metric: str, sample_weight: ArrayLike | None
    ) -> tuple[Packed, Array]:
        """Find the range, and return in it the matrices that have a weight, and their mean."""
        weights = as_weights(sample_weight, len(stack))
        rows = np.flatnonzero(weights)
        matrices = self._fit_channels(stack, rows)
        means = [
            mean_of(x, metric, weights[rows]) for x in Blocks.of(matrices, self.n_bands_).parts
        ]
        return matrices, stored(np.array(means), self.n_bands_)

    def _batch(
        self, stack: Array, metric: str, sample_weight: ArrayLike | None
    ) -> tuple[Packed, Array]:
        """Later matrices in the fitted range, and their mean. Those of weight zero are not read."""
        self._check_size(stack)
        rows = weights = None
        if sample_weight is not None:
            rows, weights = positive_weights(sample_weight, len(stack))
            stack = stack if len(rows) == len(stack) else stack[rows]
        with part_of(rows):
            batch = self._in_range(stack, Packed)
        return batch, batch.to_array()[0] if len(batch) == 1 else mean_of(batch, metric, weights)

    def _moved(self, centre: Array, towards: Array, rate: float, metric: str) -> Array:
        """The mean of the two, with weights 1 - rate and rate."""
        if metric in native.GEOMETRIES:
            return geodesic(centre, towards, rate, metric)
        return mean(np.stack([centre, towards]), metric, [1 - rate, rate])
