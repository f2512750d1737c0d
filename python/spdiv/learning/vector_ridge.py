"""Ridge regression on explicit vectors, for a few ridges and with any fold left out."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from .._core.arrays import Array, Floats, Indices
from .._core.parallel import each, slices
from .ridge import Linear, dual, moments, primal
from .training import TrainingSet

# The equations have at most this many unknowns. If both the rows and the features are more, the
# rows are dealt into parts whose solutions are averaged, in time linear in their number.
MOST_UNKNOWNS = 2500
# Terms in one partial sum of a Gram matrix: enough that adding them costs little.
_TERMS = 1024


def scatter(vectors: Floats, weights: Floats) -> float:
    """The weighted sum of their squared lengths, or 1 if that is 0: the unit of a ridge."""
    return float(np.einsum("ij,ij->i", vectors, vectors) @ weights) or 1.0


class VectorRidge:
    """The fits to centred vectors for each ridge, from whichever of the primal and dual is smaller.

    Each line of `outside` (folds, n) marks the rows that one fit leaves out. No two overlap.
    """

    def __init__(
        self,
        vectors: Floats,
        training: TrainingSet,
        weights: Floats,
        outside: Array,
        ridges: Sequence[float],
        targets: slice = slice(None),
    ) -> None:
        self.vectors, self.training, self.weights = vectors, training, weights
        self.ridges, self.targets, (n, p) = ridges, targets, vectors.shape
        self.quick, self.is_primal = n * p * min(n, p) < 1e9, p <= min(n, MOST_UNKNOWNS)
        if self.is_primal:
            left_out = [self._moments(np.flatnonzero(line)) for line in outside]
            whole = sum(left_out, self._moments(np.flatnonzero(~outside.any(axis=0))))
            self.folds = [primal(whole - left_out.pop(0)) for _ in outside]
            return
        k, count = len(range(training.n_targets)[targets]), -(-n // MOST_UNKNOWNS)
        self.duals = np.zeros((len(ridges), len(outside), k, n))
        self.intercepts = np.zeros(self.duals.shape[:3])
        # Dealt in order of their targets, every part has its share of each.
        for rows in (np.argsort(training.outcomes, kind="stable")[i::count] for i in range(count)):
            chunks = (vectors[rows, columns] for columns in slices(p, 1, _TERMS))
            terms = each(lambda chunk: chunk @ chunk.T, chunks, quick=self.quick)
            add = partial(self._add_part, rows, sum(terms, np.zeros((len(rows), len(rows)))))
            list(each(add, enumerate(~outside), quick=len(rows) ** 3 < 1e7))

    def _moments(self, rows: Indices) -> Floats:
        def term(chunk: Indices) -> Floats:
            return moments(self.vectors[chunk], self.training.targets(chunk), self.weights[chunk])

        p, chunks = self.vectors.shape[1], [rows[own] for own in slices(len(rows), 1, _TERMS)]
        empty = np.zeros((p + 1 + self.training.n_targets, p + 1))
        return sum(each(term, chunks, quick=self.quick), empty)

    def _add_part(self, part: Indices, gram: Floats, fold: tuple[int, Array]) -> None:
        """Fit the part's rows that are inside the fold's fit, with their share of each ridge."""
        number, inside = fold
        kept = np.flatnonzero(inside[part])
        if len(kept) == 0:
            return
        rows = part[kept]
        weights, wanted = self.weights[rows], self.training.targets(rows)[:, self.targets]
        equations = dual(gram.take(kept, 0).take(kept, 1), wanted, weights)
        of_all, of_fit = weights.sum() / self.weights.sum(), weights.sum() / (self.weights @ inside)
        for i, ridge in enumerate(self.ridges):
            coefficients, intercept = equations.solve(ridge * of_all)
            self.duals[i, number][:, rows] = of_fit * coefficients.T
            self.intercepts[i, number] += of_fit * intercept

    def solve(self, i: int) -> Linear:
        """The fits for `ridges[i]`. The coefficients have the shape (folds, features, targets)."""
        if self.is_primal:
            fits = [fold.solve(self.ridges[i]) for fold in self.folds]
            return Linear(*(np.stack(part)[..., self.targets] for part in zip(*fits, strict=True)))
        n_folds, k, n = self.duals[i].shape
        coefficients = (self.duals[i].reshape(-1, n) @ self.vectors).reshape(n_folds, k, -1)
        return Linear(coefficients.swapaxes(1, 2), self.intercepts[i])
