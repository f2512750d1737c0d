"""The Stein divergence and mean, as pyRiemann's estimators call them."""

from typing import Any

from numpy.typing import ArrayLike

from .._core.arrays import Array
from .divergences import distance
from .means import mean


def _distance(A: ArrayLike, B: ArrayLike, squared: bool = False) -> Any:
    return distance(A, B, "stein" if squared else "logdet")


def _mean(X: ArrayLike, sample_weight: ArrayLike | None = None) -> Array:
    return mean(X, sample_weight=sample_weight)


pyriemann_metric = {"distance": _distance, "mean": _mean}
"""Pass this as ``metric=`` to pyRiemann's `MDM`, `KNearestNeighbor` or `Kmeans`.

It stands in for their "logdet", with the square root of J and the Stein mean.
"""
