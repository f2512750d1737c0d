"""The nearest class mean, with pyRiemann's name and defaults."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._core.arrays import Array, Floats, read_only
from .._core.packed import Packed
from ..learning.classifier import MatrixClassifier
from ..learning.namesake import (
    Metrics,
    WeightedNamesakeMixin,
    calibrates,
    gaussian_odds,
    metrics_for,
)
from ..learning.training import TrainingSet
from .nearest_mean import NearestMeanClassifier, class_means, held_out, mean_scores


@dataclass(eq=False, repr=False)
class MDM(
    WeightedNamesakeMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, MatrixClassifier
):
    r"""Minimum distance to mean: give each matrix the class whose mean is nearest.

    This is `NearestMeanClassifier` under the Riemannian metric, with pyRiemann's probabilities.
    `transform` gives the distance $\delta_c$ to the mean of each class $c$, whose probability is

    $$\frac{\exp(-\delta_c^2)}{\sum_k \exp(-\delta_k^2)}$$

    Parameters
    ----------
    metric : str or dict, default="riemann"
        Any metric of `mean`; or a dict with the keys "mean" and "distance".
    calibrate : bool, default=False
        By default the probabilities are pyRiemann's: the softmax of minus the squared distances.
        True fits their scale on held-out matrices, and includes the class proportions.
    class_weight : dict or "balanced", optional
        As in scikit-learn: a factor for the weight of each class's matrices. Unequal factors
        imply `calibrate`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    covmeans_ : ndarray of shape (n_classes, rank_, rank_)
        Read-only.
    channels_, rank_
        As for `AutoClassifier`.

    References
    ----------
    The definition follows pyRiemann's `MDM`, which credits Barachant, Bonnet, Congedo and Jutten
    (2012).

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X = np.exp([0, 2, 4, 6]).reshape(4, 1, 1)
    >>> spdiv.MDM().fit(X, ["low", "low", "high", "high"]).transform(X[1]).round(9)
    array([[3., 1.]])
    """

    metric: Metrics = "riemann"
    _: KW_ONLY
    calibrate: bool = False

    _stored: ClassVar = NearestMeanClassifier._stored

    @property
    def covmeans_(self) -> Array:
        return read_only(self.references_.matrices)

    @property
    def _n_features_out(self) -> int:
        return len(self.classes_)

    def _centres(self) -> Array:
        return self.references_.matrices

    def _fit(self, training: TrainingSet) -> None:
        metric, distance = metrics_for(self.metric, "mean", "distance")
        self.references_, self.unit_ = class_means(training, metric, distance)
        if calibrates(self):
            self._calibrate(training, held_out(training, self.references_, self.unit_, metric))

    def _scores(self, queries: Packed) -> Floats:
        return mean_scores(queries, self.references_, self.unit_)

    def _probabilities(self, queries: Packed) -> Floats:
        if self.class_offsets_ is None:
            return gaussian_odds(self.references_.pairwise(queries), self.references_.metric)
        return super()._probabilities(queries)

    def transform(self, X: ArrayLike) -> Floats:
        """The distance from each matrix of X (..., d, d) to each mean: (..., n_classes)."""
        return self._one_pass(X, lambda queries: self.references_.pairwise(queries))
