"""The same regression on the kernels to a few landmarks, in time linear in the training set."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._core.arrays import Floats, Indices
from ...learning.calibration import calibrate
from ...learning.training import TrainingSet, indicators
from .path import RIDGES, Candidate, Path, ridge_path


@dataclass
class Sums:
    """Weighted sums over rows with features k and class indicators y: of k k', k y' and y."""

    gram: Floats
    cross: Floats
    totals: Floats

    def __iadd__(self, other: "Sums") -> Self:
        self.gram += other.gram
        self.cross += other.cross
        self.totals += other.totals
        return self


class Landmarks:
    """The kernel among the landmarks, and the fits that sums over the training rows give."""

    def __init__(self, divergences: Floats, beta: float, training: TrainingSet) -> None:
        self.beta, self.training = beta, training
        kernel = np.exp(-beta * divergences)
        # Taken off every row before it is squared, so that the constant part costs no digits.
        self.origin = kernel.mean(axis=0)
        # In this basis the penalty is the identity. The least ridge is added to the kernel's
        # spectrum, or its smallest eigenvalues would magnify the rounding in the sums.
        values, self.basis = np.linalg.eigh(kernel)
        self.basis /= np.sqrt(np.abs(values) + RIDGES[0] * min(beta, 1.0))

    def features(self, divergences: Floats) -> Floats:
        """The centred kernel values, written over the divergences to the landmarks."""
        divergences *= -self.beta
        np.exp(divergences, out=divergences)
        divergences -= self.origin
        return divergences

    def sums(self, divergences: Floats, rows: Indices) -> Sums:
        """What those training rows contribute. Safe to call from several threads."""
        roots = np.sqrt(self.training.weights[rows])[:, None]
        features = self.features(divergences)
        features *= roots
        targets = indicators(self.training.codes[rows], self.training.n_classes) * roots
        return Sums(features.T @ features, features.T @ targets, (targets * roots).sum(axis=0))

    def path(self, sums: Sums, divergences: Floats, rows: Indices, *, among_them: bool) -> Path:
        """The fits to `sums`, judged on `rows`: each left out in turn, if they are among them."""
        training, regression = self.training, _Regression(self, sums)
        points = (self.features(divergences) - regression.centre) @ regression.basis
        squares, codes = points * points, training.codes[rows]
        targets = indicators(codes, training.n_classes) - regression.prior
        # As in the exact fit, the only matrix of a class is judged by its fitted score.
        weights = training.weights[rows] * (among_them & (training.groups_per_class[codes] > 1))

        def fit(ridge: float) -> Candidate:
            gains = 1 / (regression.values + ridge)
            leverage = np.minimum(weights * (squares @ gains + 1 / sums.totals.sum()), 1 - 1e-9)
            fitted = points @ (gains[:, None] * regression.rotated)
            held_out = targets - (targets - fitted) / (1 - leverage)[:, None]
            calibration = calibrate(held_out, training, rows)
            return Candidate(self.beta, *regression.solve(ridge), held_out, calibration)

        return ridge_path(fit, self.beta, regression.values[0], len(rows))

    def refitted(self, path: Path, sums: Sums) -> Path:
        """The same candidates, with the coefficients that other sums give."""
        regression = _Regression(self, sums)
        solutions = {ridge: regression.solve(ridge) for ridge in path}
        return {
            ridge: replace(path[ridge], coefficients=coefficients, intercept=intercept)
            for ridge, (coefficients, intercept) in solutions.items()
        }


class _Regression:
    """The normal equations, diagonalised for every ridge at once."""

    def __init__(self, landmarks: Landmarks, sums: Sums) -> None:
        total, basis = sums.totals.sum(), landmarks.basis
        self.prior, self.centre = sums.totals / total, sums.cross.sum(axis=1) / total
        gram = basis.T @ (sums.gram - total * np.outer(self.centre, self.centre)) @ basis
        self.values, vectors = np.linalg.eigh(gram)
        self.basis, self.mean = basis @ vectors, landmarks.origin + self.centre
        self.rotated = self.basis.T @ (sums.cross - np.outer(self.centre, sums.totals))

    def solve(self, ridge: float) -> tuple[Floats, Floats]:
        """The coefficients and the intercept."""
        coefficients = self.basis @ (self.rotated / (self.values + ridge)[:, None])
        return coefficients, -self.mean @ coefficients
