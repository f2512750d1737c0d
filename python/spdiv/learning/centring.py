"""Transformers that start from the mean of the training matrices, in their common range."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._core import native
from .._core.arrays import Array, Floats, as_weights
from .._core.errors import NotPositiveDefiniteError, NullSpaceError
from .._core.packed import Packed
from .._core.positions import part_of, with_axes
from .._core.runtime import warn
from ..geometry.functions import geodesic
from ..geometry.means import mean, mean_of
from .base import RANGE_STATE, MatrixEstimator
from .blocks import Blocks, flat_rows, stored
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
        return matrices, self._mean(matrices, metric, weights[rows])

    def _mean(self, matrices: Packed, metric: str, weights: Floats | None) -> Array:
        means = [mean_of(x, metric, weights) for x in Blocks.of(matrices, self.n_bands_).parts]
        return stored(np.array(means), self.n_bands_)

    def _batch(
        self, stack: Array, metric: str, sample_weight: ArrayLike | None
    ) -> tuple[Packed, Array]:
        """Later matrices in the fitted range, and their mean. Those of weight zero are not read."""
        self._check_size(stack)
        bands, flat = self.n_bands_ or 1, stack.reshape(-1, *stack.shape[-2:])
        rows = weights = None
        if sample_weight is not None:
            rows, weights = positive_weights(sample_weight, len(flat) // bands)
            rows = flat_rows(rows, bands)
            flat = flat if len(rows) == len(flat) else flat[rows]
        try:
            with part_of(rows):
                batch = self._in_range(flat, Packed)
        except (NotPositiveDefiniteError, NullSpaceError) as error:
            raise with_axes(error, stack.shape, banded=True) from None
        if len(batch) == bands:
            return batch, stored(batch.to_array(), self.n_bands_)
        return batch, self._mean(batch, metric, weights)

    def _moved(self, centre: Array, towards: Array, rate: float, metric: str) -> Array:
        """The mean of the two, with weights 1 - rate and rate."""
        if metric in native.GEOMETRIES:
            return geodesic(centre, towards, rate, metric)
        pairs = np.stack([centre, towards], axis=-3).reshape(-1, 2, *centre.shape[-2:])
        return np.reshape([mean(pair, metric, [1 - rate, rate]) for pair in pairs], centre.shape)

    def _warn_if_alone(self, results: Array) -> Array:
        """The results of `fit_transform`, which say nothing if there is only one."""
        if len(results) == 1:
            warn(
                f"X has only one matrix, which is its own mean, so {type(self).__name__} gives the "
                "same result whatever it holds. Fit on many matrices, and then transform this one."
            )
        return results
