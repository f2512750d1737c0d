"""Classification by sparse coding: a query is rebuilt from the training matrices, the atoms."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._core.arrays import Floats, Indices, log_deviations
from .._core.blas import serial_blas
from .._core.packed import Packed
from .._core.parallel import in_threads, slices
from .._core.runtime import progress_bar
from ..learning import state
from ..learning.calibration import calibration_rows
from ..learning.classifier import MatrixClassifier
from ..learning.training import HeldOut, TrainingSet
from ._common import check_positive


class SparseCodingClassifier(MatrixClassifier):
    """The fit, scores and codes of a classifier that gives `_fit_atoms` and `_code`.

    A repeated atom does not change what can be rebuilt, so only weights of zero have any effect.
    """

    _stored: ClassVar = {
        "atom_classes_": state.indices("n", below="m"),
        "log_units_": state.floats("rank"),
    }
    _weighted = False
    penalty: float
    _held_out: ClassVar[int]
    """How many training matrices are coded without their group's atoms, for the calibration."""

    @abstractmethod
    def _fit_atoms(self, matrices: Packed) -> None:
        """Store the atoms, in the units of `log_units_`."""

    @abstractmethod
    def _code(self, queries: Packed, atoms: Indices) -> tuple[Floats, Floats]:
        """Code query i with the k atoms `atoms[i]`, which cover every class.

        Returns the coefficients, (n, k), and the scores, (n, n_classes).
        """

    def _fit(self, training: TrainingSet) -> None:
        check_positive(self.penalty, "penalty")
        self.atom_classes_ = training.codes
        self.log_units_ = log_deviations(training.matrices.to_array()).mean(axis=0)
        self._fit_atoms(training.matrices)

        rows, groups = calibration_rows(training, self._held_out), training.groups
        scores, sizes = np.empty((len(rows), training.n_classes)), np.bincount(groups)[groups[rows]]
        # Queries are coded together only if they have as many atoms.
        for size in np.unique(sizes):
            held = rows[sizes == size]
            atoms = np.nonzero(groups[held, None] != groups)[1].reshape(len(held), -1)
            parts = self._blocks(training.matrices[held], atoms)
            scores[sizes == size] = np.concatenate([part for _, part in parts])
        self._calibrate(training, HeldOut(rows, scores))

    def _scores(self, queries: Packed) -> Floats:
        parts = [scores for _, scores in self._blocks(queries)]
        return np.concatenate([np.empty((0, len(self.classes_))), *parts])

    def sparse_code(self, X: ArrayLike) -> Floats:
        """The coefficients of each matrix in X (n, d, d), shape (n, n_atoms).

        The atoms are the training matrices of non-zero weight, in the order given to `fit`.
        """

        def codes(queries: Packed) -> Floats:
            parts = [code for code, _ in self._blocks(queries)]
            return np.concatenate([np.empty((0, len(self.atom_classes_))), *parts])

        return self._query(X, codes)

    def _blocks(
        self, queries: Packed, atoms: Indices | None = None
    ) -> Iterator[tuple[Floats, Floats]]:
        """`_code` of one block of queries after another; by default, with every atom."""
        k = len(self.atom_classes_)
        allowed = np.broadcast_to(np.arange(k), (len(queries), k)) if atoms is None else atoms

        def run(block: slice) -> tuple[Floats, Floats]:
            return self._code(queries[block], allowed[block])

        blocks = slices(len(queries), k * len(self.log_units_) ** 2)
        name = type(self).__name__
        with serial_blas(), progress_bar(len(queries), name, unit="matrix") as bar:
            for code, scores in in_threads(run, blocks):
                bar.update(len(code))
                yield code, scores
