"""Weighted linear discriminant analysis of RDC's patterns, and the rules that follow it."""

import numpy as np
from scipy.linalg import helmert

from ..._core.arrays import Floats, Indices
from ...learning.calibration import closeness

# The shrinkage that a singular S_W gets if it was given none.
SINGULAR_SHRINKAGE = 1e-6


def group_means(points: Floats, groups: Indices, weights: Floats) -> tuple[Floats, Indices]:
    """The weighted mean of each group that has a point, and the first point of each."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    sums = np.add.reduceat(points[order] * weights[order, None], starts)
    return sums / np.add.reduceat(weights[order], starts)[:, None], order[starts]


class Scatter:
    """S_W and S_B of patterns (n, m) in m classes, decomposed once for every shrinkage."""

    def __init__(self, patterns: Floats, codes: Indices, weights: Floats) -> None:
        means, _ = group_means(patterns, codes, weights)
        totals = np.bincount(codes, weights)
        residuals = (patterns - means[codes]) * np.sqrt(weights)[:, None]
        self.vanishes = bool(
            np.vdot(residuals, residuals) <= 1e-24 * weights @ (patterns**2).sum(1)
        )
        """Whether S_W is only rounding: no class has two different matrices."""
        if not self.vanishes:
            self.values, self.vectors = np.linalg.eigh(residuals.T @ residuals)
        # S_B is the Gram matrix of these rows.
        self.between = (means - totals @ means / totals.sum()) * np.sqrt(totals)[:, None]

    def directions(self, shrinkage: float) -> Floats:
        """W (m, m - 1), with W' S W = I for S = (1 - shrinkage) S_W + shrinkage tr(S_W) I / m."""
        m = len(self.between)
        if self.vanishes:
            # There is nothing to whiten: take orthonormal contrasts between the classes.
            return np.ascontiguousarray(helmert(m).T)
        values = (1 - shrinkage) * self.values + shrinkage * self.values.mean()
        if values[0] <= m * np.finfo(np.float64).eps * values[-1]:
            values = np.maximum(values, 0) + SINGULAR_SHRINKAGE * values.mean()
        whiten = self.vectors / np.sqrt(values)
        # An SVD keeps the weak directions that forming S_B would round away.
        axes = np.linalg.svd(self.between @ whiten)[2]
        directions: Floats = whiten @ axes[: m - 1].T
        largest = directions[np.abs(directions).argmax(axis=0), np.arange(m - 1)]
        directions *= np.sign(largest)
        return directions


def anchor_table(anchors: Floats, classes: Indices) -> tuple[Floats, Floats, Indices]:
    """What `nearest_scores` needs of the anchors a, the points that represent the classes.

    That is their centre c, the columns [-2 (a - c), |a - c|^2] in class order, and the column at
    which each class starts.
    """
    order = np.argsort(classes, kind="stable")
    centre = anchors.mean(axis=0)
    offsets = (anchors[order] - centre).T
    table = np.vstack([-2 * offsets, (offsets * offsets).sum(axis=0)])
    return centre, table, np.flatnonzero(np.diff(classes[order], prepend=-1))


def nearest_scores(points: Floats, centre: Floats, table: Floats, starts: Indices) -> Floats:
    """Scores by the squared distance from each point to the nearest anchor of each class."""
    offsets = np.ones((len(points), len(table)))
    np.subtract(points, centre, out=offsets[:, :-1])
    squares = offsets @ table
    if len(starts) < table.shape[1]:
        squares = np.minimum.reduceat(squares, starts, axis=1)
    squares += np.einsum("ij,ij->i", offsets[:, :-1], offsets[:, :-1])[:, None]
    return closeness(squares)
