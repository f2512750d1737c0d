"""Ridge regression of class indicators on vectors, for several ridges and for any fold left out."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..._core.arrays import Array, Floats, Indices
from ..._core.parallel import each, slices
from ...learning.training import indicators

# As shares of the vectors' total scatter; chosen on the tasks of benches/accuracy. With few rows
# most of them nearly interpolate, which suits: held-out rows are then too few to choose by.
RIDGES = (3e-6, 1e-3, 1e-2, 1e-1)
# The normal equations have at most this many unknowns. If both the rows and the features are more,
# the rows are dealt into parts whose solutions are averaged, in time linear in their number.
MOST_UNKNOWNS = 2500
# Rows in one term of a Gram matrix: enough that the sum costs little beside the products.
_GRAM_ROWS = 1024


class Regression:
    """Centred vectors with their Gram matrix, in whichever of the primal and dual is smaller."""

    def __init__(
        self, vectors: Floats, codes: Indices, weights: Floats, n_threads: int | None
    ) -> None:
        self.vectors, self.codes, self.weights = vectors, codes, weights
        n, p = vectors.shape
        self.scatter = float(np.einsum("ij,ij->i", vectors, vectors) @ weights)
        self.parts: list[tuple[Indices, Floats]] = []
        quick = n * p * min(n, p) < 1e9
        if p <= min(n, MOST_UNKNOWNS):
            blocks = [np.arange(n)[block] for block in slices(n, 1, _GRAM_ROWS)]
            self.gram = sum(each(self._gram, blocks, n_threads, quick=quick), np.zeros((p, p)))
            return
        count = -(-n // MOST_UNKNOWNS)
        # Dealt in class order, every part has its share of each class.
        for rows in (np.argsort(codes, kind="stable")[part::count] for part in range(count)):

            def products(columns: slice, rows: Indices = rows) -> Floats:
                block = vectors[rows, columns]
                return block @ block.T

            terms = each(products, slices(p, 1, _GRAM_ROWS), n_threads, quick=quick)
            self.parts.append((rows, sum(terms, np.zeros((len(rows), len(rows))))))

    def _gram(self, rows: Indices) -> Floats:
        block = self.vectors[rows] * np.sqrt(self.weights[rows])[:, None]
        return block.T @ block

    def solve(self, inside: Array, n_classes: int) -> Floats:
        """The coefficients (ridges, n_classes, features) from the rows `inside`."""
        weights = self.weights * inside
        targets = indicators(self.codes, n_classes)
        if self.parts:
            duals = np.zeros((len(RIDGES), n_classes, len(weights)))
            for rows, gram in self.parts:
                kept = np.flatnonzero(inside[rows])
                if len(kept) > 0:
                    rows = rows[kept]
                    duals[..., rows] = self._duals(
                        gram[kept][:, kept], targets[rows], weights[rows]
                    )
            flat: Floats = duals.reshape(-1, len(weights)) @ self.vectors
            return flat.reshape(*duals.shape[:2], -1)
        total, outside = weights.sum(), np.flatnonzero(~inside)
        centre = weights @ self.vectors / total
        gram = self.gram - total * np.outer(centre, centre)
        for block in slices(len(outside), 1, _GRAM_ROWS):
            gram -= self._gram(outside[block])
        targets -= weights @ targets / total
        return self._solutions(gram, ((targets.T * weights) @ self.vectors).T, self.scatter)

    def _duals(self, gram: Floats, targets: Floats, weights: Floats) -> Floats:
        """Each row's factor in the coefficients, times its part's share of the weight."""
        shares, roots = weights / weights.sum(), np.sqrt(weights)[:, None]
        gram -= shares @ gram
        gram -= (gram @ shares)[:, None]
        gram *= roots * roots.T
        share = weights.sum() / self.weights.sum()
        solved = self._solutions(gram, roots * (targets - shares @ targets), share * self.scatter)
        duals: Floats = solved * roots.T * share
        return duals

    def _solutions(self, gram: Floats, right: Floats, scatter: float) -> Floats:
        solutions = np.empty((len(RIDGES), *right.T.shape))
        for ridge, solution in zip(RIDGES, solutions, strict=True):
            lifted = gram.copy()
            lifted.flat[:: len(gram) + 1] += ridge * scatter if scatter > 0 else 1.0
            factor = cho_factor(lifted.T, overwrite_a=True, check_finite=False)
            solution[:] = cho_solve(factor, right, check_finite=False).T
        return solutions
