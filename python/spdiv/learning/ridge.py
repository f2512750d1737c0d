"""Ridge regression on any targets (n, k), with weights, and its held-out predictions.

A fit minimises sum_i w_i |y_i - b - f(x_i)|² + ridge |f|², where the intercept b is free. `primal`
states that as linear equations with one unknown a feature, and `dual` with one a row. For a few
ridges `Equations.solve` is quickest. A `Spectrum` solves for all, and predicts rows left out.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor
from scipy.linalg.lapack import dposv, dpotri

from .._core.arrays import Floats, Indices


class Linear(NamedTuple):
    """The predictions are features @ coefficients + intercept. A kernel's values are features."""

    coefficients: Floats
    intercept: Floats


class Equations(NamedTuple):
    """(gram + ridge I) x = right, for centred features and targets."""

    gram: Floats
    right: Floats
    coefficients_of: Callable[[Floats], Floats]
    """The linear map from x to the features' coefficients."""
    feature_mean: Floats
    target_mean: Floats
    total_weight: float
    roots: Floats | float = 1.0
    """In dual equations, the roots of the rows' weights."""

    def linear(self, x: Floats) -> Linear:
        coefficients = self.coefficients_of(x)
        return Linear(coefficients, self.target_mean - self.feature_mean @ coefficients)

    def solve(self, ridge: float) -> Linear:
        lifted = self.gram.copy()
        lifted.flat[:: len(lifted) + 1] += ridge
        _, x, failed = dposv(lifted.T, self.right, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the ridge is too small for these equations")
        return self.linear(x)


def moments(features: Floats, targets: Floats, weights: Floats) -> Floats:
    """The sum of w [z; y] z' over the rows, with z = [1; features]. Those of two sets add.

    Features should be roughly centred, or their mean costs digits.
    """
    roots, p = np.sqrt(weights)[:, None], 1 + features.shape[1]
    z, sums = np.empty((len(roots), p)), np.empty((p + targets.shape[1], p))
    z[:, :1] = roots
    np.multiply(features, roots, out=z[:, 1:])
    np.matmul(z.T, z, out=sums[:p])
    np.matmul((targets * roots).T, z, out=sums[p:])
    return sums


def primal(sums: Floats, basis: Floats | None = None) -> Equations:
    """The equations from `moments`. With a `basis`, coefficients are basis @ x, and |f| = |x|."""
    total, p = sums[0, 0], sums.shape[1] - 1
    means = sums[1:, 0] / total
    centred = sums[1:, 1:] - np.outer(means, sums[0, 1:])
    gram, right = centred[:p], centred[p:].T
    if basis is None:
        return Equations(gram, right, lambda x: x, means[:p], means[p:], total)
    gram, right = basis.T @ gram @ basis, basis.T @ right
    return Equations(gram, right, lambda x: basis @ x, means[:p], means[p:], total)


def dual(kernel: Floats, targets: Floats, weights: Floats) -> Equations:
    """The equations from the kernel among the rows, which is overwritten."""
    total, roots = weights.sum(), np.sqrt(weights)[:, None]
    kernel_mean, target_mean = weights @ kernel / total, weights @ targets / total
    kernel -= kernel_mean
    kernel -= (kernel @ weights / total)[:, None]
    kernel *= roots
    kernel *= roots.T
    right = roots * (targets - target_mean)

    def coefficients_of(x: Floats) -> Floats:
        # They sum to 0. The equations would leave the kernel's rounding over ridge² in that sum.
        coefficients: Floats = roots * (x - roots * (roots.T @ x) / total)
        return coefficients

    return Equations(kernel, right, coefficients_of, kernel_mean, target_mean, total, roots)


def without_each_fold(
    kernel: Floats, targets: Floats, weights: Floats, ridge: float, folds: list[Indices]
) -> Linear:
    """The dual fits that each lack one fold's rows, stacked along a first axis, from one inverse.

    With A the inverse of K + ridge / w, less its part along the intercept, the whole fit is A y.
    Taking a fold f out is the same as moving its targets by -(A_ff)^-1 (A y)_f.
    """
    lifted = kernel.copy()
    lifted.flat[:: len(lifted) + 1] += ridge / weights
    factor, _ = cho_factor(lifted.T, overwrite_a=True, check_finite=False)
    upper = dpotri(factor, overwrite_c=True)[0]
    inverse = np.where(np.tri(len(upper), dtype=bool), upper.T, upper)
    sums = inverse.sum(axis=1)
    shares = sums / sums.sum()
    inverse -= np.outer(sums, shares)
    whole = inverse @ targets
    fits = Linear(np.tile(whole, (len(folds), 1, 1)), np.tile(shares @ targets, (len(folds), 1)))
    for rows, coefficients, intercept in zip(folds, *fits, strict=True):
        own = inverse[rows]
        moves = np.linalg.solve(own[:, rows], whole[rows])
        coefficients -= own.T @ moves
        intercept -= shares[rows] @ moves
    return fits


class Spectrum:
    """Equations whose Gram matrix is diagonalised, as V diag(values) V'."""

    def __init__(self, equations: Equations) -> None:
        self.values, self.vectors = np.linalg.eigh(equations.gram)
        # The same equations in the basis V. The old Gram matrix would double the memory.
        self.equations = equations._replace(
            gram=self.values, right=self.vectors.T @ equations.right
        )

    def solve(self, ridge: float) -> Linear:
        x = self.equations.right / (self.values + ridge)[:, None]
        return self.equations.linear(self.vectors @ x)

    def held_out(
        self, features: Floats | None, targets: Floats, weights: Floats, groups: Indices
    ) -> Callable[[float], Floats]:
        """For each ridge, what some rows are predicted to be by the fit that lacks their group.

        The rows are those of dual equations, in order, if `features` is None. A row with a weight
        of 0 here is not taken out of the fit, and need not be in it.

        The fitted values are H y, with H_ij = (sum_k P_ik gain_k P_jk + 1 / total weight) w_j.
        Taking a group g out turns its residuals r_g into (I - H_gg)^-1 r_g.
        """
        _, right, coefficients_of, feature_mean, target_mean, total, roots = self.equations
        if features is None:
            P, numerators = self.vectors / roots, self.values
        else:
            P, numerators = (features - feature_mean) @ coefficients_of(self.vectors), np.ones(1)
        squares, tables = P * P, _groups_by_size(groups)

        def predict(ridge: float) -> Floats:
            gains = numerators / (self.values + ridge)
            plain = targets - target_mean - P @ (gains[:, None] * right)
            leverages = weights * (squares @ gains + 1 / total)
            residuals = plain / np.maximum(1 - leverages, 1e-12)[:, None]
            for rows in tables:
                own = P[rows]
                H = ((own * gains) @ own.swapaxes(1, 2) + 1 / total) * weights[rows][:, None]
                residuals[rows] = np.linalg.solve(np.eye(rows.shape[1]) - H, plain[rows])
            predictions: Floats = targets - residuals
            return predictions

        return predict


def _groups_by_size(groups: Indices) -> list[Indices]:
    """For each size above 1, a table with the rows of one group in each line."""
    sizes, order = np.bincount(groups)[groups], np.argsort(groups, kind="stable")
    return [order[sizes[order] == size].reshape(-1, size) for size in np.unique(sizes[sizes > 1])]
