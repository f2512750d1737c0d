"""Classification by sparse coding: a query is rebuilt from the training matrices, the atoms."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Array, Floats, Indices, check_definite
from .._core.parallel import in_threads, serial_blas, slices
from .._core.runtime import progress_bar, thread_count
from ..learning.base import MatrixClassifier, TrainingSet
from ..learning.sampling import stratified_subset
from ._common import check_positive, log_deviations


class SparseCodingClassifier(MatrixClassifier):
    """Subclasses give `_fit_atoms` and `_code`.

    A repeated atom does not change what can be rebuilt, so only weights of zero have any effect.
    """

    _weighted = False
    penalty: float
    _held_out: ClassVar[int]
    """How many training matrices are coded without their own atom, for the calibration."""

    @abstractmethod
    def _fit_atoms(self, matrices: Array) -> None:
        """Store the atoms, in the units of `log_units_`."""

    @abstractmethod
    def _code(self, queries: Array, atoms: Indices) -> tuple[Floats, Floats]:
        """Code valid query i with the k atoms `atoms[i]`, which cover every class.

        Returns the coefficients, (n, k), and the scores, (n, n_classes).
        """

    def _fit(self, training: TrainingSet) -> Floats:
        check_positive(self.penalty, "penalty")
        codes = self.atom_classes_ = training.codes
        self.log_units_ = log_deviations(training.matrices).mean(axis=0)
        self._fit_atoms(training.matrices)

        scores = np.full((len(codes), training.n_classes), np.nan)
        rows = np.flatnonzero(np.bincount(codes)[codes] > 1)
        if len(rows) > 0:
            rows = rows[stratified_subset(codes[rows], self._held_out)]
            parts = self._blocks(training.matrices[rows], left_out=rows)
            scores[rows] = np.concatenate([part for _, part in parts])
        return scores

    def _scores(self, queries: Array) -> Floats:
        parts = [scores for _, scores in self._blocks(queries)]
        return np.concatenate([np.empty((0, len(self.classes_))), *parts])

    def sparse_code(self, X: ArrayLike) -> Floats:
        """The coefficients of each matrix in X (n, d, d), shape (n, n_atoms).

        The atoms are the training matrices of non-zero weight, in the order given to `fit`.
        """
        parts = self._query(X, lambda queries: [code for code, _ in self._blocks(queries)])
        return np.concatenate([np.empty((0, len(self.atom_classes_))), *parts])

    def _blocks(
        self, queries: Array, left_out: Indices | None = None
    ) -> Iterator[tuple[Floats, Floats]]:
        """`_code` of one block of queries after another, query i without atom `left_out[i]`."""
        check_definite(queries, n_threads=self.n_threads)
        k = len(self.atom_classes_)

        def run(block: slice) -> tuple[Floats, Floats]:
            if left_out is None:
                atoms = np.tile(np.arange(k), (block.stop - block.start, 1))
            else:
                atoms = np.arange(k - 1) + (np.arange(k - 1) >= left_out[block, None])
            return self._code(queries[block], atoms)

        blocks = slices(len(queries), k * self.rank_**2)
        name = type(self).__name__
        with serial_blas(), progress_bar(self.progress, len(queries), name, unit="matrix") as bar:
            for code, scores in in_threads(run, blocks, thread_count(self.n_threads)):
                bar.update(len(code))
                yield code, scores
