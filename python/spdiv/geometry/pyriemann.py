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


pyriemann_metric = {"distance": _distance, "mean": _mean, "map": "riemann"}
"""Pass this as ``metric=`` to pyRiemann's `MDM`, `KNearestNeighbor`, `Kmeans`, `FgMDM`,
`TSClassifier` or `TangentSpace`.

It stands in for their "logdet", with the square root of J and the Stein mean. For close matrices J
is the affine-invariant metric, whose tangent map it therefore takes. That one is pyRiemann's own,
since a single entry must serve both the map and its inverse.
"""
