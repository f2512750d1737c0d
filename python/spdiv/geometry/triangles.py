"""Symmetric or Hermitian matrices as real vectors with the same inner products, and back.

The order is that of the tangent vectors: the upper triangle's real part, row by row, then its
imaginary part off the diagonal if the matrices are complex.
"""

from functools import lru_cache

import numpy as np

from .._core.arrays import Array, Floats, Indices


@lru_cache(maxsize=8)
def _layout(d: int) -> tuple[Indices, Indices, Floats, Indices]:
    """The triangle's rows, columns and factors; and each cell's place in it. Not to be edited."""
    rows, columns = np.triu_indices(d)
    places = np.empty((d, d), np.intp)
    places[columns, rows], places[rows, columns] = (np.arange(len(rows)),) * 2
    return rows, columns, np.where(rows == columns, 1.0, 2**0.5), places


def cells(d: int, length: int) -> tuple[Indices, Indices]:
    """The row and the column of each entry of a vector of that length."""
    rows, columns, *_ = _layout(d)
    listed = np.concatenate([np.arange(len(rows)), np.flatnonzero(rows != columns)])[:length]
    return rows[listed], columns[listed]


def half_vectorize(A: Array) -> Floats:
    """The vector of each matrix (..., d, d)."""
    d = A.shape[-1]
    rows, columns, factors, _ = _layout(d)
    vectors: Array = A.reshape(*A.shape[:-2], d * d).take(rows * d + columns, axis=-1)
    vectors *= factors
    if np.iscomplexobj(A):
        return np.concatenate([vectors.real, vectors.imag[..., rows != columns]], axis=-1)
    return vectors


def from_half_vectors(vectors: Floats, d: int) -> Array:
    """The d x d matrix of each vector."""
    rows, columns, factors, places = _layout(d)
    entries: Array = vectors[..., : len(rows)]
    if vectors.shape[-1] > len(rows):
        entries = entries.astype(np.complex128)
        entries.imag[..., rows != columns] = vectors[..., len(rows) :]
    matrices: Array = (entries / factors).take(places, axis=-1)
    if np.iscomplexobj(matrices):
        matrices.imag *= np.where(np.tri(d), -1, 1)
    return matrices
