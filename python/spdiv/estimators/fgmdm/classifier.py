"""The nearest class mean, after geodesic filtering."""

import sys
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ..._core.arrays import Array, Floats
from ..._core.blas import serial_blas
from ..._core.errors import NotPositiveDefiniteError
from ..._core.packed import Packed
from ..._core.references import References
from ...geometry.means import mean_of
from ...geometry.tangent import from_tangent_vectors, tangent_vectors
from ...learning import state
from ...learning.calibration import closeness, distance_unit, squared
from ...learning.classifier import MatrixClassifier
from ...learning.namesake import (
    Metrics,
    WeightedNamesakeMixin,
    calibrates,
    gaussian_odds,
    metrics_for,
)
from ...learning.sampling import NEVER, members, stratified_folds
from ...learning.training import HeldOut, TrainingSet
from ..rdc.lda import group_means
from ..tangent_space import query_vectors
from .fisher import fisher_basis

# Each fold costs a discriminant, and this many scores fix a temperature to about a tenth.
ENOUGH_SCORES = 400


@dataclass(eq=False, repr=False)
class FgMDM(
    WeightedNamesakeMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, MatrixClassifier
):
    """`MDM` after a filter that keeps only what tells the classes apart.

    Each matrix becomes a vector $v$ in the tangent space at the training mean. With the directions
    of Fisher's discriminant as the orthonormal rows of $U$, the filter gives $U^T U v$, which is
    turned back into a matrix. The discriminant shrinks each class's covariance by Ledoit and Wolf's
    rule. Sample weights act on the means, and not on the discriminant.

    Parameters
    ----------
    metric : {"riemann", "logeuclid", "euclid", "wasserstein"} or dict, default="riemann"
        A dict has the keys "mean", "map" and "distance".
    tsupdate : bool, default=False
        As for `TangentSpace`.
    calibrate, class_weight
        As for `MDM`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    reference_ : ndarray of shape (rank_, rank_)
        The training mean.
    directions_ : ndarray of shape (n_directions, n_tangent_features)
        Orthonormal rows that span what is kept.
    channels_, rank_
        As for `AutoClassifier`.

    References
    ----------
    The definition follows pyRiemann's `FgMDM`, which credits Barachant, Bonnet, Congedo and Jutten
    (2010).

    Examples
    --------
    Only the first channel tells the classes apart, so the second has no say.

    >>> import numpy as np, spdiv
    >>> X = [np.diag([a, b]) for a in (1, 1.1, 2, 2.2) for b in (1, 30, 900)]
    >>> model = spdiv.FgMDM().fit(X, ["low"] * 6 + ["high"] * 6)
    >>> model.predict([np.diag([1.2, 500]), np.diag([1.9, 2])]).tolist()
    ['low', 'high']
    """

    metric: Metrics = "riemann"
    tsupdate: bool = False
    _: KW_ONLY
    calibrate: bool = False

    _stored: ClassVar = {
        "reference_": state.numbers("rank rank"),
        "directions_": state.floats("k p"),
        "centres_": state.floats("m k"),
        "unit_": state.number(positive=True),
        "references_": state.optional(state.references("m rank rank")),
    }
    references_: References | None = field(init=False)
    """The filtered class means, unless distances to `centres_` along the directions are exact."""

    _merges_copies = False

    def _metrics(self) -> list[str]:
        return metrics_for(self.metric, "mean", "map", "distance")

    @property
    def _n_features_out(self) -> int:
        return len(self.classes_)

    def _fit(self, training: TrainingSet) -> None:
        mean_metric, map_metric, distance_metric = metrics = self._metrics()
        weights = training.weights
        self.reference_ = mean_of(training.matrices, mean_metric, weights)
        vectors = tangent_vectors(training.matrices, self.reference_, map_metric)
        self.directions_ = fisher_basis(vectors.copy(), training.codes, training.n_classes)
        points = vectors @ self.directions_.T
        self.centres_ = group_means(points, training.codes, weights)[0]
        self.references_ = None
        gaps = apart = _lengths(self.centres_[:1], self.centres_)
        # Euclidean space is flat, and so is a single geodesic.
        on_a_line = set(metrics) == {"riemann"} and len(self.directions_) <= 1
        if not on_a_line and set(metrics) != {"euclid"}:
            filtered = self._filtered(points)
            classes = members(training.codes, training.n_classes)
            means = [mean_of(filtered[rows], mean_metric, weights[rows]) for rows in classes]
            self.references_ = References(np.stack(means), distance_metric)
            apart = self.references_.pairwise(means[0])
        self.unit_ = distance_unit(apart)
        if calibrates(self):
            # Held-out distances are taken in the tangent space, and scaled to match the true ones.
            true = np.sqrt(squared(apart / self.unit_, distance_metric).max())
            unit = gaps.max() / true if gaps.any() and true else 1.0
            self._calibrate(training, _held_out(training, vectors, unit))

    def _filtered(self, points: Floats) -> Packed:
        """The matrices at those coordinates along the directions."""
        map_metric = self._metrics()[1]
        matrices = from_tangent_vectors(points @ self.directions_, self.reference_, map_metric)
        try:
            return Packed(matrices)
        except NotPositiveDefiniteError as error:
            raise ValueError(
                f"after filtering under the map {map_metric!r}, a matrix is no longer positive "
                'definite. Use the map "riemann", and the same units as in fit.'
            ) from error

    def _distances(self, queries: Packed) -> Floats:
        vectors = query_vectors(queries, self.reference_, self._metrics(), self.tsupdate)
        with serial_blas():
            points = vectors @ self.directions_.T
            if self.references_ is None:
                return _lengths(points, self.centres_)
            return self.references_.pairwise(self._filtered(points))

    def transform(self, X: ArrayLike) -> Floats:
        """The distance from each filtered matrix to each class's mean: (..., n_classes)."""
        return self._query(X, self._distances)

    def _scores(self, queries: Packed) -> Floats:
        return closeness(squared(self._distances(queries) / self.unit_, self._metrics()[2]))

    def _probabilities(self, queries: Packed) -> Floats:
        if self.class_offsets_ is None:
            return gaussian_odds(self._distances(queries), self._metrics()[2])
        return super()._probabilities(queries)

    # With tsupdate the queries are read as a whole, and a shift that they share does not matter.

    def _rows_at_once(self, width: int = 0) -> int:
        return sys.maxsize if self.tsupdate else super()._rows_at_once(width)

    def _check_call(self, queries: Array | Packed) -> None:
        if not self.tsupdate:
            super()._check_call(queries)


def _lengths(points: Floats, centres: Floats) -> Floats:
    """Euclidean distances, scaled on the way since their squares can pass the range of a float."""
    scale = np.abs(centres).max(initial=0) or 1.0
    lengths: Floats = scale * cdist(points / scale, centres / scale)
    return lengths


def _held_out(training: TrainingSet, vectors: Floats, unit: float) -> HeldOut:
    """Scores from discriminants that lacked a fold, with tangent distances in that unit."""
    folds = stratified_folds(training)
    scored, scores = [np.empty(0, np.intp)], [np.empty((0, training.n_classes))]
    for fold in np.unique(folds[folds != NEVER]):
        held, rest = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        # Centre again: about the whole set's mean, the rest's mean is opposite to the fold's.
        own = vectors[rest]
        own -= own.mean(axis=0)
        points = vectors @ fisher_basis(own, training.codes[rest], training.n_classes).T
        scored.append(held)
        centres = group_means(points[rest], training.codes[rest], training.weights[rest])[0]
        scores.append(closeness((_lengths(points[held], centres) / unit) ** 2))
        if sum(map(len, scored)) >= ENOUGH_SCORES:
            break
    return HeldOut(np.concatenate(scored), np.concatenate(scores))
