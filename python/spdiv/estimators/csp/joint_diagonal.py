"""Pham's approximate joint diagonalisation of positive definite matrices (SIMAX 22, 2001).

It lowers the sum of ``log det diag(B C B') - log det(B C B')`` over the matrices C, by mixing two
rows of B at a time. Units play no part in it.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..._core.arrays import Array, Indices

# It ends when a sweep gains less than this, for each entry off the diagonal.
_TOLERANCE = 1e-6
_MOST_SWEEPS = 500
# Two rows whose powers keep one ratio in every matrix can be mixed freely: their step is damped.
_LEAST_CURVATURE = 1e-9


def joint_diagonaliser(matrices: Array) -> Array:
    """The B that makes ``B C B'`` as nearly diagonal as can be, for every C of (m, d, d)."""
    d = matrices.shape[1]
    deviations = np.sqrt(matrices[0].diagonal().real)
    matrices = matrices / deviations / deviations[:, None]
    rows: Array = np.diag(1 / deviations).astype(matrices.dtype)
    # Pairs (i, j) with equal i + j share no row, so they can all be updated at once.
    fronts = [np.arange(max(0, total - d + 1), (total + 1) // 2) for total in range(1, 2 * d - 2)]
    for _ in range(_MOST_SWEEPS):
        gain = sum(_mix(matrices, rows, total - j, j) for total, j in enumerate(fronts, 1))
        if gain <= _TOLERANCE * d * (d - 1):
            return rows
    message = f"the joint diagonalisation had not settled after {_MOST_SWEEPS} sweeps"
    warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return rows


def _mix(matrices: Array, rows: Array, i: Indices, j: Indices) -> float:
    """Take from each row i some of row j, and the reverse. Returns the expected gain."""
    power_i, power_j, cross = matrices[:, i, i].real, matrices[:, j, j].real, matrices[:, i, j]
    g_i, g_j = (cross / power_i).mean(axis=0), (cross / power_j).mean(axis=0)
    w_i, w_j = (power_j / power_i).mean(axis=0), (power_i / power_j).mean(axis=0)
    # Newton's step solves [[w_i, 1], [1, w_j]] [a, conj(b)] = [g_i, g_j]. Scaled to the diagonal
    # w, that matrix has the eigenvalues w + 1 and w - 1.
    w, ratio = np.sqrt(w_i * w_j), np.sqrt(w_j / w_i)
    along = (ratio * g_i + g_j) / (w + 1) / 2
    across = (ratio * g_i - g_j) / np.maximum(w - 1, _LEAST_CURVATURE) / 2
    a, b = along + across, ((along - across) / ratio).conj()
    # This length minimises an upper bound on the sum, so that no step raises it.
    lead = 1 + a * b - (a * b).conj()
    length = 2 / (lead + np.sqrt(lead**2 - 4 * a * b))
    step_i, step_j = (length * a)[:, None], (length * b)[:, None]
    for part, conjugate in ((rows, False), (matrices, False), (matrices.swapaxes(1, 2), True)):
        s, t = (step_i.conj(), step_j.conj()) if conjugate else (step_i, step_j)
        old_i, old_j = part[..., i, :], part[..., j, :]
        part[..., i, :], part[..., j, :] = old_i - s * old_j, old_j - t * old_i
    return float(len(matrices) * (g_i * a.conj() + g_j * b).real.sum())
