"""Clustering under the Stein divergence."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._core.arrays import Array, Floats, Indices, as_weights, read_only
from .._core.errors import NotPositiveDefiniteError, NullSpaceError
from .._core.packed import Packed
from .._core.references import References
from .._core.runtime import positive_integer, progress_bar
from ..learning import lloyd_large, state
from ..learning.base import RANGE_STATE, MatrixEstimator
from ..learning.lloyd import EXACT, ROUGH, Clustering, Lloyd
from ..learning.training import positive_weights

# Seedings are compared after this many rounds; only the best runs to the end.
TRIAL_ROUNDS = 15
# On the sample of a large set rounds are cheap, so the seedings are compared nearer their end.
SAMPLE_ROUNDS = 45


@dataclass(eq=False, repr=False)
class KMeans(ClusterMixin, TransformerMixin, MatrixEstimator):
    r"""k-means clustering under the Stein divergence.

    It moves the centres $M_c$ to a local minimum of

    $$\sum_i w_i \min_c J(X_i, M_c)$$

    where $w_i$ is the weight of the matrix $X_i$.

    Parameters
    ----------
    n_clusters : int, default=8
    random_state : int or RandomState, optional
        Seeds k-means++. None stands for 0, so a fit can always be repeated.
    n_init : int, default=3
        The number of seedings, of which the best is kept.
    max_iter : int, default=300
        The most rounds of means and assignments for each seeding.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, rank_, rank_)
        The Stein mean of each cluster. Read-only.
    labels_ : ndarray of shape (n,)
        Each training matrix's nearest centre; -1 for an invalid matrix of weight zero.
    inertia_ : float
        The sum above.
    n_iter_ : int
    channels_, rank_
        As for `AutoClassifier`.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> model = spdiv.KMeans(2).fit([scale * np.eye(2) for scale in (1, 4, 400, 900)])
    >>> np.sort(model.cluster_centers_[:, 0, 0]).round(6).tolist()
    [2.0, 600.0]
    """

    n_clusters: int = 8
    random_state: int | np.random.RandomState | None = None
    _: KW_ONLY
    n_init: int = 3
    max_iter: int = 300

    _stored: ClassVar = {
        **RANGE_STATE,
        "references_": state.references("k rank rank"),
        "labels_": state.indices("n", below="k", least=-1),
        "inertia_": state.number(),
        "n_iter_": state.count(),
    }

    @property
    def cluster_centers_(self) -> Array:
        return read_only(self.references_.matrices)

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster X (n, d, d). A matrix of weight zero moves no centre. y is ignored."""
        with self._fitting():
            stack = self._training_stack(X)
            rows, weights = positive_weights(sample_weight, len(stack))
            best = self._search(self._fit_channels(stack, rows), weights)
            self.references_ = References(best.centres)
            self.inertia_ = float(as_weights(sample_weight, len(stack))[rows] @ best.divergences)
            self.n_iter_ = best.n_iter
            self.labels_ = np.full(len(stack), -1, np.intp)
            self.labels_[rows] = best.labels
            self._label_absent(stack, np.flatnonzero(self.labels_ < 0))
        found = len(np.unique(best.labels))
        if found < len(best.centres):
            message = f"Only {found} of the {len(best.centres)} clusters have any matrix"
            warnings.warn(f"{message}: X may hold duplicates", ConvergenceWarning, stacklevel=2)
        elif not best.converged:
            message = f"Labels were still changing after max_iter={self.max_iter} rounds"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _search(self, matrices: Packed, weights: Floats) -> Clustering:
        k = positive_integer(self.n_clusters, "n_clusters")
        n_init = positive_integer(self.n_init, "n_init")
        max_iter = positive_integer(self.max_iter, "max_iter")
        if k > len(matrices):
            raise ValueError(f"n_clusters={k} is more than X's n_samples={len(matrices)}")
        rng = check_random_state(0 if self.random_state is None else self.random_state)
        with progress_bar(np.inf, "k-means", unit=" rounds") as bar:
            lloyd = Lloyd(matrices, weights, bar.update)
            best, least, large = None, np.inf, lloyd_large.is_large(len(matrices), k)
            for _ in range(n_init):
                run = lloyd.seed(k, rng)
                if large:
                    run = lloyd_large.refine_on_sample(
                        lloyd, run, min(SAMPLE_ROUNDS, max_iter // 2)
                    )
                else:
                    run = lloyd.refine(run, ROUGH, min(TRIAL_ROUNDS, max_iter - 1))
                inertia = float(weights @ run.divergences)
                # The margin keeps rounding from choosing between two numberings of one partition.
                if inertia < least * (1 - 1e-9):
                    best, least = run, inertia
            assert best is not None
            if large:
                best = lloyd_large.approach(lloyd, best, max_iter - 1)
            elif not best.converged:
                best = lloyd.refine(best, ROUGH, max_iter - 1)
            best = lloyd.refine(best, EXACT, max_iter)
        return best

    def _label_absent(self, stack: Array, rows: Indices) -> None:
        """Label those of the zero-weight rows that are valid, finding the rest by halving."""
        try:
            self.labels_[rows] = self.predict(stack[rows])
        except (NotPositiveDefiniteError, NullSpaceError):
            if len(rows) > 1:
                for half in np.array_split(rows, 2):
                    self._label_absent(stack, half)

    def predict(self, X: ArrayLike) -> Indices:
        """The nearest centre of each matrix in X (..., d, d), with the leading axes' shape."""
        return self._one_pass(X, lambda stack: self.references_.kneighbors(stack, 1)[1][:, 0])

    def transform(self, X: ArrayLike) -> Floats:
        """J from each matrix in X (..., d, d) to each centre, shape (..., n_clusters)."""
        return self._one_pass(X, lambda queries: self.references_.pairwise(queries))

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Names for the columns of `transform`: "kmeans0", "kmeans1" and so on."""
        self._check_fitted()
        return np.array([f"kmeans{i}" for i in range(len(self.references_))], dtype=object)

    def fit_predict(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Indices:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Minus the weighted sum of J from each matrix to its nearest centre."""
        values = self._one_pass(X, lambda stack: self.references_.kneighbors(stack, 1)[0]).ravel()
        return -float(as_weights(sample_weight, len(values)) @ values)
