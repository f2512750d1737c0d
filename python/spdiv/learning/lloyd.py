"""Lloyd's k-means under the Stein divergence."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array, Floats, Indices, hermitian_part
from .._core.packed import Packed
from .._core.references import References
from ..geometry.means import mean_of
from .sampling import members

# Tolerances of the means: while many labels still change, and at the end.
ROUGH = 1e-2
EXACT = 1e-10
# J between a matrix and the mean of its own copies is rounding, and below this.
SAME = 1e-18


@dataclass
class Clustering:
    centres: Array
    labels: Indices
    divergences: Floats
    """From each matrix to its centre."""
    n_iter: int = 0
    converged: bool = False


@dataclass
class Lloyd:
    """The steps of k-means on one weighted set."""

    points: Packed
    weights: Floats
    tick: Callable[[], object] = lambda: None

    def seed(self, k: int, rng: np.random.RandomState) -> Clustering:
        """Greedy k-means++: draw a few candidates in proportion to J, and keep the best."""
        chosen: list[int] = []
        nearest = np.full(len(self.points), np.inf)
        odds = self.weights
        for _ in range(k):
            trials = 2 + int(np.log(k)) if chosen else 1
            candidates = rng.choice(len(self.points), trials, p=odds / odds.sum())
            values = References(self.points[candidates]).pairwise(self.points).T.copy()
            np.minimum(values, nearest, out=values)
            best = np.argmin(values @ self.weights)
            chosen.append(candidates[best])
            nearest = values[best]
            odds = self.weights * nearest if nearest.any() else self.weights
        centres = self.points[chosen]
        return Clustering(hermitian_part(centres.to_array()), *self.assign(centres))

    def assign(self, centres: Array | Packed) -> tuple[Indices, Floats]:
        """Each matrix's nearest centre, and J to it."""
        values, labels = References(centres).kneighbors(self.points, 1)
        return labels[:, 0].astype(np.intp), values[:, 0]

    def refine(self, start: Clustering, tol: float, max_iter: int) -> Clustering:
        """Alternate means and assignments until no label changes, or round `max_iter`."""
        k = len(start.centres)
        centres, labels, divergences = list(start.centres), start.labels, start.divergences
        stale = np.ones(k, bool)
        n_iter = start.n_iter
        while n_iter < max_iter and stale.any():
            n_iter += 1
            labels = _refill(labels, divergences, stale)
            for cluster, rows in enumerate(members(labels, k)):
                if stale[cluster] and len(rows) > 0:
                    centres[cluster] = mean_of(self.points[rows], "stein", self.weights[rows], tol)
            self.tick()
            before = labels
            labels, divergences = self.assign(np.stack(centres))
            moved = labels != before
            stale[:] = False
            stale[labels[moved]] = stale[before[moved]] = True
        return Clustering(np.stack(centres), labels, divergences, n_iter, not stale.any())


def _refill(labels: Indices, divergences: Floats, stale: Array) -> Indices:
    """Give each empty cluster the worst-fitted matrix, and mark the clusters that change."""
    sizes = np.bincount(labels, minlength=len(stale))
    labels = labels.copy()
    for cluster in np.flatnonzero(sizes == 0):
        spare = np.where(sizes[labels] > 1, divergences, 0.0)
        worst = spare.argmax()
        if spare[worst] <= SAME:
            break
        sizes[labels[worst]] -= 1
        stale[[labels[worst], cluster]] = True
        labels[worst] = cluster
    return labels
