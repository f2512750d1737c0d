"""Tensor sparse coding (Sivalingam, Boley, Morellas and Papanikolopoulos, 2010)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._core.arrays import Array, Floats, Indices
from .._core.packed import Packed
from ..learning import state
from ._coding import SparseCodingClassifier
from ._common import scaled_factors, transposed
from ._maxdet import GAP, solve

# Each whitened atom gains this share of its trace on the diagonal. A query can be far flatter
# than the atoms, and the solver needs six digits left after inverting their sum.
_FLOOR = 1e-10


@dataclass(eq=False, repr=False)
class TensorSparseCoding(SparseCodingClassifier):
    r"""Tensor sparse coding, the RDC paper's "TSC". A reconstruction.

    A query $S$ is rebuilt as a sum $P = \sum_i x_i A_i$ of the training matrices $A_i$. No $x_i$
    may be negative, and $S - P$ must stay positive semidefinite. Within those bounds, $x$ minimises
    $D(P, S) + \lambda \sum_i x_i$, where

    $$D(P, S) = \mathrm{tr}(P S^{-1}) - \log\det(P S^{-1}) - d$$

    Each class scores $-\log(D + 10^{-4})$ for its own part of the sum. Of sample weights, only
    zeros have an effect.

    Each query is a convex problem of its own, solved by an interior-point method to within 1e-4
    of the optimum. That is slow, and leaves unused coefficients tiny rather than zero. Since a
    coefficient can rescale its matrix, classes that differ only in overall scale look alike.

    Parameters
    ----------
    penalty : float
        The weight $\lambda$ of the coefficients' sum, above 0.
    class_weight
        As for `AutoClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    rank_ : int
        The channels kept: fewer than d if the training matrices share a null space.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X = np.array([np.diag([a, 1.0]) for a in (1, 1.2, 8, 9)])
    >>> model = spdiv.baselines.TensorSparseCoding().fit(X, ["round", "round", "long", "long"])
    >>> model.predict(np.diag([7.0, 1.0])).tolist()
    ['long']
    """

    penalty: float = 1e-3

    _stored: ClassVar = {"factors_": state.numbers("n rank rank"), "levels_": state.floats("n")}
    _held_out = 32

    def _fit_atoms(self, matrices: Packed) -> None:
        self.factors_, self.levels_ = scaled_factors(matrices, self.log_units_)

    def _code(self, queries: Packed, atoms: Indices) -> tuple[Floats, Floats]:
        B, log_costs = self._whitened_atoms(queries, atoms)
        x = solve(B).x

        parts = np.zeros((len(queries), len(self.classes_), *B.shape[2:]), B.dtype)
        own = (np.arange(len(queries))[:, None], self.atom_classes_[atoms])
        np.add.at(parts, own, x[..., None, None] * B)
        divergences = np.einsum("nlii->nl", parts).real - np.linalg.slogdet(parts)[1] - self.rank_
        # A class that is left out has a huge D, and no one temperature would fit such long tails.
        return x * np.exp(-log_costs), -np.log(divergences + GAP)

    def _whitened_atoms(self, queries: Packed, atoms: Indices) -> tuple[Array, Floats]:
        """With S = L L', each L^-1 A_i L^-T over its cost, trace + penalty, and the log costs."""
        factors, levels = scaled_factors(queries, self.log_units_)
        # Dividing the rows' lengths out first keeps the inverse accurate when they differ widely.
        lengths = np.linalg.norm(factors, axis=2, keepdims=True)
        P = (np.linalg.inv(factors / lengths) / transposed(lengths))[:, None] @ self.factors_[atoms]
        B = P @ transposed(P)
        traces = np.einsum("nkii->nk", B).real
        log_traces = np.log(traces) + self.levels_[atoms] - levels[:, None]
        log_costs = np.logaddexp(log_traces, np.log(self.penalty))
        # Atoms this far below the penalty are useless anyway; the limit keeps inverses in range.
        shares = np.exp(np.maximum(log_traces - log_costs, -200))
        B = B / traces[..., None, None] + _FLOOR * np.eye(self.rank_)
        return B * shares[..., None, None], log_costs
