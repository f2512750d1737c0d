"""Classification by a vote of the nearest training matrices."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from .._core.arrays import Floats, Indices
from .._core.packed import Packed
from .._core.parallel import by_blocks
from .._core.references import References
from .._core.runtime import positive_integer
from ..learning import state
from ..learning.calibration import calibration_rows, closeness
from ..learning.classifier import MatrixClassifier
from ..learning.training import HeldOut, TrainingSet

# Rows left out in turn to fit the temperature. A fixed number keeps the fit linear in n.
CALIBRATION_ROWS = 500
# From this many matrices a class, and this many queries, packing and searching each class beats one
# walk over them all (`make compare ARGS="--only search"`).
LARGE_CLASS = 200
MANY_QUERIES = 64


@dataclass(eq=False, repr=False)
class KNeighborsClassifier(MatrixClassifier):
    r"""Give each matrix the commonest class among its nearest training matrices.

    In a tie, the class that collected its votes first wins. Of `sample_weight`, only the zeros
    matter.

    The scores are finer than a count of votes, and rank the winner first. If the winner has $v$
    votes, let $D_c$ be the distance to the $v$-th nearest member of class $c$. That class scores
    $\min(D) / D_c$, or $-D_c$ if there are only two.

    Parameters
    ----------
    n_neighbors : int, default=1
    metric : str, default="stein"
        Any metric of `spdiv.pairwise`.
    class_weight
        As for `AutoClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    channels_, rank_
        As for `AutoClassifier`.
    temperature_ : float

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X = [scale * np.eye(2) for scale in (1, 4, 25, 100)]
    >>> model = spdiv.KNeighborsClassifier(3).fit(X, ["low", "low", "high", "high"])
    >>> model.predict(50 * np.eye(2)).tolist()
    ['high']
    """

    n_neighbors: int = 1
    metric: str = "stein"

    _stored: ClassVar = {
        "n_neighbors_": state.count(),
        "references_": state.references("n rank rank"),
        "reference_classes_": state.runs("n", of="m"),
    }
    _weighted = False

    def _fit(self, training: TrainingSet) -> None:
        n = len(training.codes)
        k = self.n_neighbors_ = positive_integer(self.n_neighbors, "n_neighbors")
        if k > n:
            raise ValueError(f"n_neighbors={k} is more than the training set's n_samples={n}")
        # Sorted by class, each class is one run of columns.
        order = np.argsort(training.codes, kind="stable")
        self.references_ = References(training.matrices[order], self.metric)
        self.reference_classes_ = training.codes[order]
        self._calibrate(training, self._held_out(training, order))

    def _held_out(self, training: TrainingSet, order: Indices) -> HeldOut:
        """The scores of some rows, without their own groups. The references are in that `order`."""
        matrices, groups, n = training.matrices, training.groups, len(order)
        rows, largest = calibration_rows(training, CALIBRATION_ROWS), int(np.bincount(groups).max())
        k, starts = max(1, min(self.n_neighbors_, n - largest)), self._edges()[:-1]

        def scores(rows: Indices, values: Floats, columns: Indices, starts: Indices) -> Floats:
            values[groups[rows, None] == groups[columns]] = np.inf
            return self._score_values(values, starts, k)

        def walked(rows: Indices) -> Floats:
            return scores(rows, self.references_.pairwise(matrices[rows]), order, starts)

        if self._searches_each_class(len(rows), k + largest):
            values, places, runs = self._nearest_by_class(matrices[rows], k + largest)
            return HeldOut(rows, scores(rows, values, order[places], runs))
        return HeldOut(rows, by_blocks(walked, rows, n * max(1, self.rank_**3 // 3_000)))

    def _edges(self) -> Indices:
        """Where each class starts among the references, and where the last one ends."""
        return np.searchsorted(self.reference_classes_, np.arange(len(self.classes_) + 1))

    def _score_values(self, values: Floats, starts: Indices, k: int) -> Floats:
        """Scores from the distances to at least the k nearest of each class, a run a class."""
        if k == 1:
            needed = np.minimum.reduceat(values, starts, axis=1)
        else:
            last = np.partition(values, k - 1, axis=1)[:, k - 1 : k]
            nearer, level = values < last, values == last
            # Equally near references vote in their order, as `kneighbors` lists them.
            room = k - np.count_nonzero(nearer, axis=1)
            voters = nearer | (level & (level.cumsum(axis=1) <= room[:, None]))
            votes = np.add.reduceat(voters, starts, axis=1, dtype=np.intp).max(axis=1)
            needed = np.full((len(values), len(starts)), np.inf)
            for code, run in enumerate(np.split(values, starts[1:], axis=1)):
                rows = np.flatnonzero(votes <= run.shape[1])
                needed[rows, code] = np.sort(run, axis=1)[rows, votes[rows] - 1]
        short = np.isinf(needed)
        if short.any():
            # A class with fewer members than the winner has votes comes last.
            farthest = np.max(needed, axis=1, where=~short, initial=1e-300, keepdims=True)
            needed = np.where(short, 2 * farthest, needed)
        return closeness(needed)

    def _searches_each_class(self, n_queries: int, k: int) -> bool:
        least = max(LARGE_CLASS, 20 * k) * len(self.classes_)
        return n_queries >= MANY_QUERIES and len(self.references_) >= least

    def _nearest_by_class(self, queries: Packed, k: int) -> tuple[Floats, Indices, Indices]:
        """The values and places of each class's k nearest, a run a class; and the runs' starts.

        Each class is packed and indexed anew, so that only one is held at a time.
        """
        matrices, metric, edges = self.references_.matrices, self.references_.metric, self._edges()
        rows, counts = References(queries, metric, only_queries=True), np.minimum(np.diff(edges), k)
        found = [
            References(matrices[start:end], metric).kneighbors(rows, count)
            for (start, end), count in zip(pairwise(edges), counts, strict=True)
        ]
        values, places = map(np.hstack, zip(*found, strict=True))
        return values, places + np.repeat(edges[:-1], counts), counts.cumsum() - counts

    def _scores(self, queries: Packed) -> Floats:
        references, k = self.references_, self.n_neighbors_
        if self._searches_each_class(len(queries), k):
            values, _, starts = self._nearest_by_class(queries, k)
            return self._score_values(values, starts, k)
        return by_blocks(
            lambda block: self._score_values(references.pairwise(block), self._edges()[:-1], k),
            queries,
            len(references),
        )

    def _winners(self, queries: Packed) -> Indices:
        if self.class_weighted_:
            return super()._winners(queries)
        _, nearest = self.references_.kneighbors(queries, self.n_neighbors_)
        return _first_to_most(self.reference_classes_[nearest])

    def _rows_at_once(self, width: int = 0) -> int:
        kept = min(self.n_neighbors_ * len(self.classes_), len(self.references_))
        return super()._rows_at_once(width + kept)

    def _check_loaded(self) -> None:
        if not 1 <= self.n_neighbors_ <= len(self.references_):
            raise ValueError("its number of neighbours does not fit its references")
        super()._check_loaded()


def _first_to_most(votes: Indices) -> Indices:
    """The commonest code of each row; in a tie, the one that reaches its count first."""
    if votes.shape[1] == 1:
        return votes[:, 0]
    order, places = np.argsort(votes, axis=1, kind="stable"), np.arange(votes.shape[1])
    ranked = np.take_along_axis(votes, order, axis=1)
    starts = np.where(np.diff(ranked, axis=1, prepend=-1) != 0, places, 0)
    earlier = np.empty_like(order)
    np.put_along_axis(earlier, order, places - np.maximum.accumulate(starts, axis=1), axis=1)
    winners: Indices = votes[np.arange(len(votes)), earlier.argmax(axis=1)]
    return winners
