"""Kernel ridge regression of class indicators for many ridges at once, with leave-one-out scores.

Each fit minimises sum_i w_i |y_i - b - f(X_i)|^2 + ridge |f|^2, where the intercept b is free.
"""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Floats, Indices
from ...learning.calibration import Calibration, calibrate

RIDGES = np.array([1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0])


@dataclass(frozen=True)
class Candidate:
    """One fit. Its scores are kernel @ coefficients + intercept."""

    beta: float
    ridge: float
    coefficients: Floats
    intercept: Floats
    held_out: Floats
    """Leave-one-out scores."""
    calibration: Calibration


def indicators(codes: Indices, n_classes: int) -> Floats:
    """One row a label, with a 1 in its class's column."""
    return np.equal.outer(codes, np.arange(n_classes)).astype(np.float64)


def _ridges(beta: float, lowest: float) -> list[float]:
    """The ridges that lift a spectrum whose least eigenvalue is `lowest`; at least one.

    exp(-beta J) can be indefinite. For beta < 1 it varies in proportion to beta, as do the ridges.
    """
    ridges = RIDGES * min(beta, 1.0)
    return [float(ridge) for ridge in ridges if ridge > -2 * lowest] or [-4 * lowest]


def exact_path(
    divergences: Floats, beta: float, codes: Indices, weights: Floats, n_classes: int
) -> list[Candidate]:
    """The fits on the kernel exp(-beta divergences), from one eigen-decomposition."""
    roots = np.sqrt(weights)
    kernel = np.exp(-beta * divergences)
    kernel *= roots
    kernel *= roots[:, None]
    values, vectors = np.linalg.eigh(kernel)
    squares = np.square(vectors, out=kernel)
    targets = indicators(codes, n_classes)
    rotated = vectors.T @ np.column_stack([targets * roots[:, None], roots])
    alone = np.bincount(codes)[codes] == 1
    candidates = []
    for ridge in _ridges(beta, values[0]):
        gains = 1 / (values + ridge)
        solved = vectors @ (gains[:, None] * rotated)
        constant = solved[:, -1]
        intercept = roots @ solved[:, :-1] / (roots @ constant)
        dual = solved[:, :-1] - np.outer(constant, intercept)
        diagonal = squares @ gains - constant**2 / (roots @ constant)
        # The only matrix of a class cannot be left out. Judging its fitted score instead favours
        # the ridges under which that class can be predicted at all.
        diagonal[alone] = 1 / ridge
        held_out = targets - dual / (diagonal * roots)[:, None]
        calibration = calibrate(held_out, codes, weights)
        candidates.append(
            Candidate(beta, ridge, dual * roots[:, None], intercept, held_out, calibration)
        )
    return candidates


class LandmarkSums:
    """Running sums over all training rows, for a fit on the kernels to a few landmarks."""

    def __init__(self, divergences: Floats, beta: float, n_classes: int) -> None:
        self.beta = beta
        self.kernel = np.exp(-beta * divergences)
        # Taken off every row before it is squared, so that the constant part costs no digits.
        self.origin = self.kernel.mean(axis=0)
        size = len(self.kernel)
        self.gram = np.zeros((size, size))
        self.cross = np.zeros((size, n_classes))
        self.totals = np.zeros(n_classes)

    def features(self, divergences: Floats) -> Floats:
        """The centred kernel values, written over the divergences to the landmarks."""
        divergences *= -self.beta
        np.exp(divergences, out=divergences)
        divergences -= self.origin
        return divergences

    def terms(
        self, divergences: Floats, codes: Indices, weights: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """What some rows contribute to `add`. Safe to call from several threads."""
        roots = np.sqrt(weights)[:, None]
        features = self.features(divergences)
        features *= roots
        targets = indicators(codes, len(self.totals)) * roots
        return features.T @ features, features.T @ targets, (targets * roots).sum(axis=0)

    def add(self, gram: Floats, cross: Floats, totals: Floats) -> None:
        self.gram += gram
        self.cross += cross
        self.totals += totals

    def path(
        self, divergences: Floats, codes: Indices, weights: Floats, alone: Indices
    ) -> list[Candidate]:
        """The fits, judged on some of the rows; those at `alone` are their classes' only ones."""
        total = self.totals.sum()
        prior, centre = self.totals / total, self.cross.sum(axis=1) / total
        # In this basis the penalty is the identity. The least ridge is added to the kernel's
        # spectrum, or its smallest eigenvalues would magnify the rounding in the sums.
        values, basis = np.linalg.eigh(self.kernel)
        basis /= np.sqrt(np.abs(values) + RIDGES[0] * min(self.beta, 1.0))
        gram = basis.T @ (self.gram - total * np.outer(centre, centre)) @ basis
        values, vectors = np.linalg.eigh(gram)
        basis = basis @ vectors
        rotated = basis.T @ (self.cross - np.outer(centre, self.totals))
        points = (self.features(divergences) - centre) @ basis
        squares = points * points
        targets = indicators(codes, len(prior))
        candidates = []
        for ridge in _ridges(self.beta, values[0]):
            gains = 1 / (values + ridge)
            solved = gains[:, None] * rotated
            leverage = np.minimum(weights * (squares @ gains + 1 / total), 1 - 1e-9)
            leverage[alone] = 0.0
            held_out = targets - (targets - prior - points @ solved) / (1 - leverage)[:, None]
            coefficients = basis @ solved
            intercept = prior - (self.origin + centre) @ coefficients
            calibration = calibrate(held_out, codes, weights)
            candidates.append(
                Candidate(self.beta, ridge, coefficients, intercept, held_out, calibration)
            )
        return candidates


def blend(candidates: list[Candidate]) -> list[tuple[Candidate, float]]:
    """The candidates that leave-one-out cannot tell from the best, each with its scores' factor.

    The error of a mean loss falls as 1 / sqrt(n), and so does the lead that makes one of them
    dominant. Each is divided by its temperature, which puts all of them in log odds.
    """
    losses = np.array([candidate.calibration.loss for candidate in candidates])
    shares = np.exp(-2 * np.sqrt(len(candidates[0].held_out)) * (losses - losses.min()))
    # Subtracted, not used as a threshold, so that the blend is continuous in the data.
    shares = np.maximum(shares - 0.1, 0.0)
    shares /= shares.sum()
    return [
        (candidate, float(share / candidate.calibration.temperature))
        for candidate, share in zip(candidates, shares, strict=True)
        if share > 0
    ]
