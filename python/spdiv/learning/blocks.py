"""The geometry of block-diagonal matrices, held as their blocks: (n, blocks, d, d).

J adds over the blocks, means and offsets are taken block by block, and tangent vectors are joined.
A fitted attribute has an axis for the blocks only if the model was fitted on a stack of bands.
"""

from collections.abc import Sequence
from functools import reduce
from operator import iadd
from typing import Self, TypeAlias

import numpy as np

from .._core.arrays import Array, Floats, Indices
from .._core.packed import Packed
from .._core.parallel import slices
from .._core.references import References
from ..geometry.means import harmonic_mean, mean_of
from ..geometry.tangent import log_vectors, vector_length

_NEAR_OVERFLOW = 1e300
# Keeps the harmonic mean valid when a matrix is at the edge of validity.
_MARGIN = 1e-11

ByBand: TypeAlias = References | list[References]
"""References as a model stores them: in a list, if it was fitted on bands."""


class Blocks:
    """Valid block-diagonal matrices, as one packed set a block."""

    def __init__(self, parts: Sequence[Packed]) -> None:
        self.parts = parts
        self.shape = (len(parts[0]), len(parts), *parts[0].shape[1:])

    @classmethod
    def of(cls, X: "Packed | Blocks", n_bands: int | None = None) -> "Blocks":
        """The rows of a flat stack, in which the bands of each follow one another."""
        if isinstance(X, Blocks):
            return X
        step = n_bands or 1
        return cls([X] if step == 1 else [X[band::step] for band in range(step)])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Indices | slice) -> Self:
        return type(self)([part[rows] for part in self.parts])

    def subset(self, rows: Indices) -> Self:
        """Those sorted, distinct rows, with no copy if they are all."""
        return self if len(rows) == len(self) else self[rows]

    def shifted(self, offset: Array) -> "Blocks":
        """Each row plus a semidefinite offset (blocks, d, d)."""
        return Blocks([part.shifted(own) for part, own in zip(self.parts, offset, strict=True)])

    def variances(self) -> Floats:
        return np.stack([part.variances() for part in self.parts], axis=1)

    def references(self) -> list[References]:
        return [References(part) for part in self.parts]

    def to_array(self) -> Array:
        arrays = [part.to_array() for part in self.parts]
        return arrays[0][:, None] if len(arrays) == 1 else np.stack(arrays, axis=1)


def flat_rows(rows: Indices, n_bands: int) -> Indices:
    """Where the bands of those rows are in a flat stack."""
    return (rows[:, None] * n_bands + np.arange(n_bands)).ravel()


def as_blocks(stack: Array) -> Array:
    """A stack with an axis for the blocks, which (n, d, d) lacks."""
    return stack if stack.ndim == 4 else stack[:, None]


def as_list(references: ByBand) -> list[References]:
    return references if isinstance(references, list) else [references]


def stored(array: Array, n_bands: int | None, axis: int = 0) -> Array:
    """The array without its axis of blocks, unless those are bands."""
    return array if n_bands else array.squeeze(axis)


def stored_list(references: list[References], n_bands: int | None) -> ByBand:
    return references if n_bands else references[0]


def has_headroom(X: Blocks) -> bool:
    """Whether a multiple of their own size can be added to these without overflow."""
    return float(X.variances().max()) < _NEAR_OVERFLOW


def stein_mean(X: Blocks, weights: Floats, tol: float) -> Array:
    return np.stack([mean_of(x, "stein", weights, tol) for x in X.parts])


def noise_floor(X: Blocks, weights: Floats) -> Array:
    """The harmonic mean: in each direction, the power of the matrices that are quiet there."""
    return np.stack([harmonic_mean(x, weights, margin=_MARGIN) for x in X.parts])


def divergences(queries: Blocks, references: Sequence[References]) -> Floats:
    """J between each query and each reference."""
    return reduce(iadd, map(References.pairwise, references, queries.parts))


def among(X: Blocks) -> Floats:
    """J between all pairs of rows."""
    return reduce(iadd, map(References.pairwise, X.references()))


def paired(queries: Blocks, references: Sequence[References], step: int = 1) -> Floats:
    """J between query i and reference i * step."""
    return reduce(iadd, [r.paired(x, step) for r, x in zip(references, queries.parts, strict=True)])


def between(X: Blocks, pairs: Indices) -> Floats:
    """J between the rows at each pair of positions (2, n). Only a few are copied at a time."""
    values = np.empty(pairs.shape[1])
    for run in slices(len(values), X.shape[1] * X.shape[2] ** 2):
        values[run] = paired(X[pairs[0, run]], X[pairs[1, run]].references())
    return values


def joined_logs(X: Blocks, whitener: Array, offset: Array) -> Floats:
    """The vectors of log(W (X + offset) W'), block after block. A real W keeps the real parts."""
    length = vector_length(X.shape[-1], np.iscomplexobj(whitener))
    parts = [
        log_vectors(x, W, added)[:, :length]
        for x, W, added in zip(X.parts, whitener, offset, strict=True)
    ]
    return parts[0] if len(parts) == 1 else np.hstack(parts)
