"""The determinant-maximisation problem behind tensor sparse coding.

With ``M(x) = sum_i x_i B_i`` for positive definite ``B_i``, real or complex::

    minimise  sum_i x_i - log det M(x)    subject to  x >= 0  and  M(x) <= I

A primal-dual interior-point method solves it, with multipliers s for ``x >= 0`` and Z for the
upper bound. It follows the central path, on which ``x_i s_i = mu`` and ``(I - M) Z = mu I``.
NumPy's overhead dwarfs the arithmetic of a small problem, so a batch of them advances together.
"""

from typing import NamedTuple

import numpy as np

from .._core.arrays import Array, Floats
from ..geometry.triangles import half_vectorize
from ._common import transposed

# The duality gap to reach. Much below it, rounding spoils the Newton steps.
GAP = 1e-4
# Real descriptors take 25 to 80 steps.
_MAX_STEPS = 500
# A step covers at most this share of the way to a constraint.
_REACH = 0.9
# The shares of the longest such step that the line search tries.
_TRIALS = np.array([1, 0.8, 0.5, 0.2])
# mu shrinks by this factor once a step's decrement is under _CENTRED. Shrinking sooner or faster
# pushes M against its bound, along which the steps then crawl.
_SHRINK = 0.25
_CENTRED = 4.0
_SETTLED = 1e-4


class Point(NamedTuple):
    """For each problem of a batch: coefficients (k,), and the multipliers (k,) and (d, d)."""

    x: Floats
    s: Floats
    Z: Array


def solve(B: Array) -> Point:
    """Solve each problem of the batch B, (batch, k, d, d), to a certified gap under `GAP`.

    Each ends near the central path at the same mu. So the small coefficients, which rank the
    unused classes, depend on the problem and hardly on the steps that led there.
    """
    batch, k, d, _ = B.shape
    final_mu = GAP / (2 * (k + d))
    start = np.minimum(0.5 / np.linalg.eigvalsh(B.sum(axis=1))[:, -1:], d / k)
    x = np.repeat(start, k, axis=1)
    point = Point(x, d / k / x, np.tile(d / k * np.eye(d, dtype=B.dtype), (batch, 1, 1)))
    result = Point(*(part.copy() for part in point))
    active = np.arange(batch)
    mu = np.full(batch, d / k)
    for _ in range(_MAX_STEPS):
        point, decrement = _step(B, point, mu)
        settled = (mu == final_mu) & (decrement < _SETTLED)
        mu = np.where(decrement < _CENTRED, np.maximum(_SHRINK * mu, final_mu), mu)
        if not settled.any():
            continue
        done = settled & (_gap(B, point) < GAP)
        for whole, part in zip(result, point, strict=True):
            whole[active[done]] = part[done]
        if done.all():
            return result
        active, B, mu = active[~done], B[~done], mu[~done]
        point = Point(*(part[~done] for part in point))
    raise ValueError(
        "tensor sparse coding did not converge: a query is too ill-conditioned against the "
        "training matrices; put spdiv.Shrinkage before the classifier"
    )


def _gap(B: Array, point: Point) -> Floats:
    """A bound on the distance from the optimum, by weak duality.

    Y = a M^-1 is dual feasible if trace(Y B_i) <= 1 + trace(Z B_i) for all i, and then the
    optimum is at least log det Y + d - trace Z.
    """
    x, _, Z = point
    d = B.shape[-1]
    a = ((1 + _traces(B, Z)) / _traces(B, np.linalg.inv(_combine(x, B)))).min(axis=1)
    gap: Floats = x.sum(axis=1) + np.einsum("nii->n", Z).real - d * (1 + np.log(a))
    return gap


def _step(B: Array, point: Point, mu: Floats) -> tuple[Point, Floats]:
    """One damped Newton step: the new point, and the squared Newton decrement over mu."""
    x, s, Z = point
    d = B.shape[-1]
    M = _combine(x, B)
    L, C = np.linalg.cholesky(M), np.linalg.cholesky(np.eye(d) - M)
    L_inverse, C_inverse = np.linalg.inv(L), np.linalg.inv(C)
    z, V = np.linalg.eigh(transposed(C) @ Z @ C)

    # Q is the Nesterov-Todd scaling, Q (I - M) Q = Z. The Hessian maps dM to
    # M^-1 dM M^-1 + Q dM Q, which is diagonal in the frame T: M^-1 = T T', Q = T diag(q) T'.
    F = transposed(C_inverse) @ V
    central_Z = mu[:, None, None] * F @ transposed(F)
    Q = (F * np.sqrt(z)[:, None]) @ transposed(F)
    q, R = np.linalg.eigh(transposed(L) @ Q @ L)
    T = transposed(L_inverse) @ R
    curvature = 1 + np.abs(q[:, :, None] * q[:, None])
    gradient = 1 - mu[:, None] / x + _traces(B, central_Z - T @ transposed(T))

    root = np.sqrt(x / s)
    G = half_vectorize(_congruent(B, T) * np.sqrt(curvature)[:, None])
    G *= root[..., None]
    dx = root * _solve_shifted_gram(G, -root * gradient)
    dM = _combine(dx, B)
    ds = (mu[:, None] - s * dx) / x - s
    dZ = central_Z - Z + Q @ dM @ Q

    t = _line_search(dx, dx / x, _eigenvalues(L_inverse, dM), _eigenvalues(C_inverse, -dM), mu)
    Z_whitener = transposed(C @ V / np.sqrt(z)[:, None])
    falls = np.hstack([-ds / s, _eigenvalues(Z_whitener, -dZ)])
    u = _REACH / np.maximum(falls.max(axis=1), _REACH)
    dZ = (dZ + transposed(dZ)) / 2
    moved = Point(x + t[:, None] * dx, s + u[:, None] * ds, Z + u[:, None, None] * dZ)
    return moved, np.abs((gradient * dx).sum(axis=1)) / mu


def _line_search(dx: Floats, of_x: Floats, of_M: Floats, of_slack: Floats, mu: Floats) -> Floats:
    """The step, of a few tried, with the least barrier function.

    `of_x`, `of_M` and `of_slack` are the relative changes of x, M and I - M in a full step.
    """
    of_bounds = np.hstack([of_x, of_slack])
    fall = -np.minimum(of_bounds.min(axis=1), of_M.min(axis=1))
    t = (_REACH / np.maximum(fall, _REACH))[:, None] * _TRIALS
    values = t * dx.sum(axis=1, keepdims=True) - np.log1p(t[..., None] * of_M[:, None]).sum(axis=2)
    values -= mu[:, None] * np.log1p(t[..., None] * of_bounds[:, None]).sum(axis=2)
    best: Floats = t[np.arange(len(t)), values.argmin(axis=1)]
    return best


def _solve_shifted_gram(G: Floats, r: Floats) -> Floats:
    """(I + G G')^-1 r, in the smaller of G's two dimensions."""
    _, k, p = G.shape
    r = r[..., None]
    if k <= p:
        direct: Array = np.linalg.solve(G @ transposed(G) + np.eye(k), r)
        return direct[..., 0]
    # Woodbury's formula would square G's condition number, which reaches 1e8 near the optimum.
    Q, R = np.linalg.qr(G)
    inside = transposed(Q) @ r
    outside = r - Q @ inside
    outside -= Q @ (transposed(Q) @ outside)
    step: Array = outside + Q @ np.linalg.solve(R @ transposed(R) + np.eye(p), inside)
    return step[..., 0]


def _combine(x: Floats, B: Array) -> Array:
    """M(x) for each problem."""
    batch, k, d, _ = B.shape
    return (x[:, None] @ B.reshape(batch, k, -1)).reshape(batch, d, d)


def _traces(B: Array, Y: Array) -> Floats:
    """trace(B_i Y) for each atom of each problem."""
    batch, k = B.shape[:2]
    return (B.reshape(batch, k, -1) @ Y.conj().reshape(batch, -1, 1))[..., 0].real


def _congruent(B: Array, T: Array) -> Array:
    """T' B_i T, as two tall products a problem instead of 2 k small ones."""
    batch, k, d, _ = B.shape
    BT = (B.reshape(batch, k * d, d) @ T).reshape(B.shape)
    return (transposed(BT).reshape(batch, k * d, d) @ T).reshape(B.shape)


def _eigenvalues(W: Array, A: Array) -> Floats:
    """Those of each W A W'."""
    return np.linalg.eigvalsh(W @ A @ transposed(W))
