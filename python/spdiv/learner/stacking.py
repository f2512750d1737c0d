"""Stacking: the weights of the base learners in a sum of their scores, from held-out rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._core.arrays import Array, Floats, Indices
from ..learning.training import TrainingSet
from . import tuning
from .candidate import Candidate
from .folds import Folds


def contenders(candidates: Sequence[Candidate], folds: Folds, evidence: float) -> list[Candidate]:
    """The few views that do best so far, and the few best of those that rely on nothing.

    A view is judged by its weight, which shows what it adds to the others, and by its own loss.
    """
    owners = np.repeat(np.arange(len(candidates)), [len(c.learners) for c in candidates])
    tables = np.stack([own.held_out for c in candidates for own in c.learners])
    log_prior = -np.log(np.bincount(owners))[owners]
    count = _count(folds, evidence)
    found = stacking_weights(tables, log_prior, folds.training, folds.rows, count, tolerance=1e-3)
    # Rounding lets ties stay in order.
    weights = dict(zip(candidates, np.bincount(owners, found).round(2), strict=True))
    by_loss = sorted(candidates, key=lambda candidate: round(candidate.least_loss(), 6))
    by_weight = sorted(by_loss, key=lambda candidate: -weights[candidate])
    orders = by_weight, by_loss, [c for c in by_weight if not c.view.prices]
    kept = [c for order, size in zip(orders, tuning.CONTENDERS, strict=True) for c in order[:size]]
    return [c for c in candidates if c in kept or c.view.family]


def _count(folds: Folds, evidence: float) -> float:
    n = len(folds.rows)
    return float(min(n / 2, evidence * (n * folds.training.independent) ** 0.5))


def choose(
    candidates: Sequence[Candidate], folds: Folds, evidence: float, *, final: bool = False
) -> list[Floats]:
    """For each candidate, its learners' weights (learners, 1). All but a few views get none.

    If this is the `final` choice, each response has a column of its own.
    """
    training, rows, views = folds.training, folds.rows, [c.view for c in candidates]
    learners = [learner for candidate in candidates for learner in candidate.learners]
    owners = np.repeat(np.arange(len(views)), [len(c.learners) for c in candidates])
    tables = np.stack([learner.held_out for learner in learners])
    log_prior = np.concatenate([candidate.log_prior() for candidate in candidates])
    count = _count(folds, evidence)

    def stacked(kept: Array, column: slice = slice(None)) -> Floats:
        weights, own = np.zeros(len(learners)), training
        if training.responses is not None:
            own = replace(training, responses=training.responses[:, column])
        weights[kept] = stacking_weights(
            tables[kept][..., column], log_prior[kept], own, rows, count
        )
        return weights

    def ranked(weights: Floats) -> Indices:
        """The views by their sum of these. It is rounded, so that ties stay in their order."""
        return np.argsort(-np.bincount(owners, weights).round(6), kind="stable")

    # Views that rely on something, such as the timing, stay only if they save its price.
    earned = np.ones(len(learners), bool)
    weights = stacked(earned)
    for need, price in sorted({item for view in views for item in view.prices.items()}):
        rest = earned & np.array([need not in view.prices for view in views])[owners]
        if rest.any() and (rest != earned).any() and folds.outside.any():
            others = stacked(rest)
            fits = folds.rate(np.tensordot([weights, others], tables, 1))
            # A squared error's log likelihood varies as a loss of a half does.
            total = len(rows) * (fits[0].loss if training.responses is None else 0.5)
            luck = max(view.luck for view in views) * abs(total) ** 0.5
            if len(rows) * (fits[1].loss - fits[0].loss) < max(price, luck):
                earned, weights = rest, others

    # A query has room for only so many views, and so many kernels. The weightiest get it.
    kept, kernels = earned.copy(), np.array([learner.width > 0 for learner in learners])
    for among, sizes, room in (
        (earned, [view.places for view in views], tuning.MOST_VIEWS),
        (kernels, [c.kernel_entries for c in candidates], tuning.MOST_KERNEL_ENTRIES),
    ):
        for i in ranked(weights * (among & kept)):
            if sizes[i] > room:
                kept[among & (owners == i)] = False
            elif (among & kept)[owners == i].any():
                room -= sizes[i]
    table = (stacked(kept) if (kept != earned).any() else weights)[:, None]
    if final and training.responses is not None and training.n_targets > 1:
        table = np.column_stack([stacked(kept, np.s_[j : j + 1]) for j in range(tables.shape[2])])
    # Subtracted, not used as a threshold, so that the weights are continuous in the data.
    table = np.maximum(table - tuning.LEAST_WEIGHT * table.max(axis=0), 0)
    totals = np.equal.outer(owners, owners) @ table / table.sum(axis=0)
    least = np.array([view.least_weight for view in views])[owners, None]
    table *= np.clip((totals - least) / (tuning.FULL_VIEW_WEIGHT - least), 0, 1)
    return [table[owners == i] / table.sum(axis=0) for i in range(len(views))]


def stacking_weights(
    tables: Floats,
    log_prior: Floats,
    training: TrainingSet,
    rows: Indices,
    count: float,
    tolerance: float = 1e-5,
) -> Floats:
    """The w, for tables (learners, rows, targets), with the least count loss(w) + KL(w, prior).

    With a small count this averages the learners that did well, and with a large one it finds those
    that complement each other.
    """
    weights = training.weights_of(rows) * (count / len(rows))
    targets = training.targets(rows).T
    # Targets run down the columns, since NumPy is slow to reduce along a short last axis.
    # A constant response must not dilute the leads that the others show.
    varying = targets.any(axis=1) | ~targets.any() | (training.responses is None)
    tables, targets = np.ascontiguousarray(tables.swapaxes(1, 2)[:, varying]), targets[varying]
    flat = tables.reshape(len(tables), -1)

    def expand(logs: Floats) -> tuple[float, Floats, Floats]:
        """The objective, and the gradient and Gauss-Newton matrix of its first term."""
        shares = np.exp(logs)
        scores = (shares @ flat).reshape(targets.shape)
        if training.responses is None:
            odds = scores + np.log(training.prior)[:, None]
            odds = np.exp(odds - odds.max(axis=0))
            odds /= odds.sum(axis=0)
            value = -np.log(odds[training.codes[rows], np.arange(len(rows))] + 1e-300) @ weights
            slopes = (odds - targets - training.prior[:, None]) * weights
            means = np.einsum("rkn,kn->rn", tables, odds)
            scaled = flat * np.sqrt(odds * weights).ravel()
            curvature = scaled @ scaled.T - (means * weights) @ means.T
        else:
            errors = (scores - targets) ** 2 @ weights / weights.sum() + 1e-20
            value = np.log(errors).mean() * weights.sum() / 2
            precisions = weights / errors[:, None] / len(errors)
            slopes, curvature = (
                (scores - targets) * precisions,
                (flat * precisions.ravel()) @ flat.T,
            )
        return float(value + shares @ (logs - log_prior)), flat @ slopes.ravel(), curvature

    # Newton's method for log w = log prior - gradient + a constant.
    logs: Floats = _normalised(log_prior)
    (value, gradient, curvature), identity = expand(logs), np.eye(len(logs))
    for _ in range(100):
        shares = np.exp(logs)
        jacobian = identity + (curvature - (curvature @ shares)[:, None]) * shares
        step = np.linalg.solve(jacobian, log_prior - gradient - logs)
        step -= shares @ step
        for _ in range(40):
            # A weight that has fallen far must be able to come back.
            moved = _normalised(np.maximum(_normalised(logs + step), -30))
            if (trial := expand(moved))[0] <= value + 1e-9:
                break
            step /= 2
        logs, (value, gradient, curvature) = moved, trial
        if np.abs(np.expm1(np.minimum(step, 30)) * shares).max() < tolerance:
            break
    return np.exp(logs)


def _normalised(logs: Floats) -> Floats:
    total: float = np.logaddexp.reduce(logs)
    return logs - total


def shrinkage(gain: float, n_learners: int) -> float:
    """The factor for the stack's scores, if they lower the total held-out loss by `gain`.

    Without any signal, 2 gain is z² for a normal z. Its variance is 2, not 1, since row i helps to
    score row j and j to score i. So the luckiest learner reaches 2 gain = 4 log(n_learners) or so.
    The factor is James and Stein's, 1 - luck / (2 gain), with a floor that keeps the scores' order.
    """
    luck = 2 + 4 * np.log(n_learners)
    return float(max(1 - luck / max(2 * gain, luck), 0.25))
