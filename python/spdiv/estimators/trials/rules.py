"""The rules that one view offers, linear ones and kernels, with their held-out scores."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import log_softmax

from ..._core.arrays import Array, Floats, Indices
from ..._core.parallel import slices
from ...learning.artefacts import usual_levels
from ...learning.ridge import Linear, without_each_fold
from ...learning.sampling import NEVER, stratified_folds, stratified_subset
from ...learning.training import TrainingSet
from ...learning.vector_ridge import VectorRidge
from ..tangent.rules import discriminate, regress
from . import tuning

# Folds are taken together, up to this many values in their weights and scores.
_AT_ONCE = 1 << 16


class Folds(NamedTuple):
    """Who is held out when."""

    training: TrainingSet
    targets: Floats
    outside: Array
    """Marks the rows of each fold (folds, n). The last has none, and is the fit that is kept."""
    own: Indices
    """The fit that scores each row."""
    rows: Indices
    """Those whose scores count. If none can be held out, all do, with their fitted scores."""

    @classmethod
    def of(cls, training: TrainingSet) -> "Folds":
        everyone = np.arange(len(training.codes))
        most = int(np.clip(tuning.FOLDED_ROWS // len(everyone), *tuning.FOLDS))
        folds = stratified_folds(training, 3, most)
        numbers = np.setdiff1d(folds, NEVER)
        own = np.where(folds == NEVER, len(numbers), np.searchsorted(numbers, folds))
        outside = (own == np.arange(len(numbers) + 1)[:, None]) & (folds != NEVER)
        rows = everyone[folds != NEVER] if len(numbers) else everyone
        return cls(training, training.targets(everyone), outside, own, rows)

    def dual_fits(self, kernel: Floats, weights: Floats, ridge: float) -> Linear:
        folds = [np.flatnonzero(line) for line in self.outside]
        return without_each_fold(kernel, self.targets, weights, ridge, folds)

    def primal_fits(self, features: Floats, weights: Floats, ridge: float) -> Linear:
        """The same in time linear in the rows."""
        return VectorRidge(features, self.training, weights, self.outside, [ridge]).solve(0)


class Rule(NamedTuple):
    """Scores: vectors @ coefficients, or exp(-width |vector - landmark|²) @ coefficients."""

    width: float
    """0 for a linear rule."""
    fit: Linear
    held_out: Floats
    """The scores of all rows, of which only those in `Folds.rows` mean anything."""
    log_prior: float

    def scaled(self, factor: Floats | float) -> "Rule":
        fit = Linear(self.fit.coefficients * factor, self.fit.intercept * factor)
        return self._replace(fit=fit, held_out=self.held_out * factor)


def linear_rules(
    vectors: Floats, gram: Floats | None, sharpened: Callable[[Floats], Floats], folds: Folds
) -> list[Rule]:
    """Ridge regression on centred vectors, and its two sharpened forms."""
    training, (n, p) = folds.training, vectors.shape
    # A trial that lies farther out than its class usually does is noisier by that much.
    squares = np.einsum("ij,ij->i", vectors, vectors) + 1e-24
    weights = training.weights / np.maximum(squares / usual_levels(squares, training), 1)
    ridge = tuning.RIDGE * float(squares @ weights)
    if gram is None:
        found = folds.primal_fits(vectors, weights, ridge)[0].swapaxes(1, 2)[:, training.distinct]
    else:
        duals = folds.dual_fits(gram, weights, ridge)[0].swapaxes(1, 2)[:, training.distinct]
        found = (duals.reshape(-1, n) @ vectors).reshape(len(duals), -1, p)
    shares = weights * ~folds.outside / (~folds.outside @ weights)[:, None]
    held_out = np.empty((n, 3, training.n_targets))
    for turn in slices(len(found), found.shape[1] * (n + p), _AT_ONCE):
        directions = sharpened(found[turn])
        scores = (directions.reshape(-1, p) @ vectors.T).reshape(*directions.shape[:3], n)
        if training.responses is None:
            maps, intercepts = discriminate(scores.copy(), training.codes, shares[turn])
        else:
            maps, intercepts = regress(scores.copy(), training.responses, shares[turn])
        rows = np.flatnonzero((turn.start <= folds.own) & (folds.own < turn.stop))
        own = folds.own[rows] - turn.start
        held_out[rows] = (maps @ scores)[own, :, :, rows] + intercepts[own]
    fits = map(Linear, (maps[-1] @ directions[-1]).swapaxes(1, 2), intercepts[-1])
    # Noise fills the weights' small singular values to the extent that entries outnumber rows.
    log_prior = log_softmax(np.log(max(1.0, p / n)) * np.array([0, 0.5, 1]))
    return list(map(Rule, np.zeros(3), fits, held_out.swapaxes(0, 1), log_prior))


def squared_distances(products: Floats, first: Floats, second: Floats) -> Floats:
    """From two sets' inner products, which are overwritten, and the squared lengths in each."""
    products *= -2
    products += first[:, None]
    products += second
    return np.maximum(products, 0, out=products)


def kernel_rules(
    vectors: Floats, gram: Floats | None, folds: Folds, n_landmarks: int
) -> tuple[Floats, list[Rule]]:
    """The landmarks, and ridge regressions on Gaussian kernels of the distances to them."""
    training, (n, p) = folds.training, vectors.shape
    chosen = stratified_subset(training.codes, n_landmarks if gram is None else n, at_least=1)
    landmarks, squares = vectors[chosen], np.einsum("ij,ij->i", vectors, vectors)
    products = vectors @ landmarks.T if gram is None else gram.copy()
    distances = squared_distances(products, squares, squares[chosen])
    # The floor is far above what rounding leaves between equal vectors.
    unit = max(float(np.median(distances[:: 1 + n // 64])), 1e-6 * squares.mean(), 1e-12)
    # Where entries outnumber rows, a kernel seldom beats the sharpened rules.
    log_prior = -np.log(max(1.0, p / n) * len(tuning.KERNELS))

    def rule(width: float, ridge: float) -> Rule:
        kernel = distances * (-width / unit)
        np.exp(kernel, out=kernel)
        if gram is None:
            # In this basis, a function's norm is that of its coefficients.
            root = cholesky(kernel[chosen] + 1e-6 * np.eye(len(chosen)), lower=True)
            basis = solve_triangular(root, np.eye(len(chosen)), lower=True).T
            coefficients, intercepts = folds.primal_fits(kernel @ basis, training.weights, ridge)
            coefficients = basis @ coefficients
        else:
            coefficients, intercepts = folds.dual_fits(kernel, training.weights, ridge)
        held_out = intercepts[folds.own]
        for fold, own in enumerate(coefficients):
            held_out[folds.own == fold] += kernel[folds.own == fold] @ own
        return Rule(width / unit, Linear(coefficients[-1], intercepts[-1]), held_out, log_prior)

    def agreement(rule: Rule) -> float:
        """The covariance of its held-out scores with the targets, over their deviation."""
        scores, weights = rule.held_out[folds.rows], training.weights[folds.rows]
        spread = np.sqrt(np.sum(weights @ scores**2)) + 1e-9
        return float(np.sum(weights @ (scores * folds.targets[folds.rows])) / spread)

    rules = [rule(*setting) for setting in tuning.KERNELS]
    # Classes of many small clusters need narrower kernels. Their scores fade between the rows,
    # which keeps a label but spoils a regression: it costs the effort task 5 points.
    few = slice(None, None, 1 + n // 64)
    others = training.groups[few, None] != training.groups[chosen]
    nearest = np.median(distances[few].min(axis=1, where=others, initial=np.inf)) / unit
    for setting in tuning.NARROW_KERNELS if training.responses is None else ():
        if np.exp(-setting[0] * nearest) < tuning.LEAST_NEIGHBOUR:
            break
        if agreement(rules[-1]) < agreement(rules[-2]) + folds.targets.std() / 2:
            break
        rules.append(rule(*setting))
    return landmarks, rules
