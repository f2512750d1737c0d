"""Kernel ridge regression of class indicators for many ridges at once, with held-out scores.

Each fit minimises sum_i w_i |y_i - b - f(X_i)|^2 + ridge |f|^2, where the intercept b is free. The
scores are b + f less the class proportions, so that they are 0 where the kernel says nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Floats, Indices
from ...learning.calibration import Calibration, calibrate
from ...learning.selection import widen
from ...learning.training import TrainingSet, indicators

RIDGES = np.array([1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0])


@dataclass(frozen=True)
class Candidate:
    """One fit. Its scores are kernel @ coefficients + intercept."""

    beta: float
    coefficients: Floats
    intercept: Floats
    held_out: Floats
    calibration: Calibration


Path = dict[float, Candidate]
"""The fit for each ridge."""


def least_loss(path: Path) -> float:
    return min(candidate.calibration.loss for candidate in path.values())


def ridge_path(fit: Callable[[float], Candidate], beta: float, lowest: float, n: int) -> Path:
    """The fits for ridges that lift a spectrum whose least eigenvalue is `lowest`; at least one.

    exp(-beta J) can be indefinite. For beta < 1 it varies in proportion to beta, as do the ridges.
    """
    ridges = [float(r) for r in RIDGES * min(beta, 1.0) if r > -2 * lowest] or [-4 * lowest]
    path = {ridge: fit(ridge) for ridge in ridges}
    # Under this floor the rounding of the kernel would show in the scores.
    floor = max(-2 * lowest, 1e-10 * n)
    widen(path, fit, lambda candidate: candidate.calibration.loss, 10.0, n, floor)
    return path


def exact_path(divergences: Floats, beta: float, training: TrainingSet, judges: Indices) -> Path:
    """The fits on the kernel exp(-beta divergences), from one eigen-decomposition.

    Every row gets held-out scores, and those of `judges` give the calibration.

    With G the matrix that maps the targets to the dual coefficients a, leaving out a group g gives
    it the residuals (G_gg)^-1 a_g.
    """
    roots = np.sqrt(training.weights)
    kernel = np.exp(-beta * divergences)
    kernel *= roots
    kernel *= roots[:, None]
    values, vectors = np.linalg.eigh(kernel)
    squares = np.square(vectors, out=kernel)
    targets = indicators(training.codes, training.n_classes) - training.prior
    rotated = vectors.T @ np.column_stack([targets * roots[:, None], roots])
    alone = training.groups_per_class[training.codes] == 1
    blocks = _groups_by_size(training.groups)

    def fit(ridge: float) -> Candidate:
        gains = 1 / (values + ridge)
        solved = vectors @ (gains[:, None] * rotated)
        constant = solved[:, -1] / np.sqrt(roots @ solved[:, -1])
        intercept = roots @ solved[:, :-1] / (roots @ solved[:, -1])
        dual = solved[:, :-1] - np.outer(solved[:, -1], intercept)
        # The only matrix of a class cannot be left out. Judging its fitted score instead favours
        # the ridges under which that class can be predicted at all.
        residuals = dual / np.where(alone, 1 / ridge, squares @ gains - constant**2)[:, None]
        for block in blocks:
            own, shared = vectors[block], constant[block]
            G = (own * gains) @ own.swapaxes(1, 2) - shared[:, :, None] * shared[:, None]
            residuals[block] = np.linalg.solve(G, dual[block])
        held_out = targets - residuals / roots[:, None]
        # Calibration would magnify the rounding that is all that identical matrices leave here.
        held_out[np.abs(held_out) < 1e-9] = 0.0
        calibration = calibrate(held_out[judges], training, judges)
        return Candidate(beta, dual * roots[:, None], intercept, held_out, calibration)

    return ridge_path(fit, beta, values[0], len(roots))


def _groups_by_size(groups: Indices) -> list[Indices]:
    """For each size above 1, a table with the rows of one group in each line."""
    sizes, order = np.bincount(groups)[groups], np.argsort(groups, kind="stable")
    return [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes[sizes > 1])]
