"""Sparse representation of matrix logarithms (Guo, Ishwar and Konrad, 2010)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._core.arrays import Floats, Indices
from .._core.packed import Packed
from ..geometry.tangent import log_vectors
from ..learning import state
from ._coding import SparseCodingClassifier
from ._lasso import lasso

# All the classes that a code leaves out have the same residual. This much of the cosine with
# their nearest atom ranks them.
_TIE_BREAK = 1e-6


@dataclass(eq=False, repr=False)
class LogEuclideanSRC(SparseCodingClassifier):
    r"""Log-Euclidean sparse representation, the RDC paper's "logE-SR". A reconstruction.

    Each matrix becomes a unit vector made from its logarithm. With the training vectors as the
    columns of $V$, the code of a query $q$ is the $x$ that minimises the lasso's objective

    $$\frac{1}{2} \| q - V x \|^2 + \lambda \| x \|_1$$

    Class $c$ scores $-\| q - V x_c \|^2$, where $x_c$ keeps the coefficients of that class alone.
    Of sample weights, only zeros have an effect.

    The logarithm depends on units, so each channel is first divided by the geometric mean of its
    standard deviations in the training set. The vectors are then centred, and gain a constant entry
    equal to their median length. So scaling them to unit length loses nothing, and no class is the
    negative of another.

    Parameters
    ----------
    penalty : float
        The weight $\lambda$ of the L1 norm, between 0 and 1. Larger gives sparser codes.
    class_weight
        As for `AutoClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    rank_ : int
        The channels kept: fewer than d if the training matrices share a null space.
    atoms_ : ndarray of shape (n, n_entries)
        The training vectors.

    Examples
    --------
    >>> import numpy as np, spdiv
    >>> X = np.array([np.diag([a, 1.0]) for a in (1, 1.2, 8, 9)])
    >>> model = spdiv.baselines.LogEuclideanSRC().fit(X, ["round", "round", "long", "long"])
    >>> model.predict(np.diag([7.0, 1.0])).tolist()
    ['long']
    """

    penalty: float = 0.03

    _stored: ClassVar = {
        "center_": state.floats("entries"),
        "radius_": state.number(positive=True),
        "atoms_": state.floats("n entries+1"),
    }
    _held_out = 128

    def _fit_atoms(self, matrices: Packed) -> None:
        if self.penalty >= 1:
            raise ValueError(f"penalty must be below 1, or every code is zero; got {self.penalty}")
        vectors = _log_vectors(matrices, self.log_units_)
        self.center_ = vectors.mean(axis=0)
        # Matrices closer than the floor differ by rounding alone.
        self.radius_ = max(float(np.median(np.linalg.norm(vectors - self.center_, axis=1))), 1e-10)
        self.atoms_ = self._directions(vectors)

    def _directions(self, vectors: Floats) -> Floats:
        """Unit vectors, cut to the atoms' entries: real atoms cannot rebuild an imaginary part."""
        p = len(self.center_)
        full = np.zeros((len(vectors), 1 + max(p, vectors.shape[1])))
        full[:, 0] = self.radius_
        full[:, 1 : 1 + vectors.shape[1]] = vectors
        full[:, 1 : 1 + p] -= self.center_
        full /= np.linalg.norm(full, axis=1, keepdims=True)
        return full[:, : 1 + p]

    def _code(self, queries: Packed, atoms: Indices) -> tuple[Floats, Floats]:
        directions = self._directions(_log_vectors(queries, self.log_units_))
        codes = np.empty(atoms.shape)
        scores = np.empty((len(queries), len(self.classes_)))
        for i, (query, allowed) in enumerate(zip(directions, atoms, strict=True)):
            x = lasso(self.atoms_, query, self.penalty, allowed)
            codes[i], scores[i] = x[allowed], self._class_scores(query, x, allowed)
        return codes, scores

    def _class_scores(self, query: Floats, x: Floats, allowed: Indices) -> Floats:
        used = np.flatnonzero(x)
        members = self.atom_classes_[used] == np.arange(len(self.classes_))[:, None]
        fits = (members * x[used]) @ self.atoms_[used]
        nearest = np.full(len(self.classes_), -1.0)
        np.maximum.at(nearest, self.atom_classes_[allowed], (self.atoms_ @ query)[allowed])
        scores: Floats = 2 * fits @ query - (fits**2).sum(axis=1) - 1 + _TIE_BREAK * nearest
        return scores


def _log_vectors(X: Packed, log_units: Floats) -> Floats:
    """Each log X as a vector, with channel c measured in units of exp(log_units[c])."""
    return log_vectors(X, np.diag(np.exp(-log_units)))
