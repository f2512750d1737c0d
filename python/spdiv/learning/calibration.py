"""Probabilities from per-class scores, by temperature scaling."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from .._core.arrays import Floats, Indices

# The temperature stays within this factor of the typical gap between the two best scores.
BOUND = 1e3
# One number needs no more scores than this, and each step of the search passes over them all.
MAX_SCORES = 500_000


class Calibration(NamedTuple):
    temperature: float
    loss: float
    """The mean log loss at that temperature."""


def closeness(distances: Floats) -> Floats:
    """Scores from distances to the classes (n, n_classes): the least distance over each one.

    Plain distances have long tails, and one temperature left them up to 40 points short of their
    accuracy on the faces of benches/accuracy.py. Two classes keep them even so: a ratio would rank
    a query beyond one class's centre below a query at that centre, and spoil ROC curves.
    """
    if distances.shape[1] <= 2:
        return -distances
    positive = np.maximum(distances, 1e-300)
    ratios: Floats = positive.min(axis=1, keepdims=True) / positive
    return ratios


def probabilities(scores: Floats, temperature: float) -> Floats:
    """softmax(scores / temperature), with the same argmax as the scores."""
    rows, winners = np.arange(len(scores)), scores.argmax(axis=1)
    gaps = scores - scores[rows, winners][:, None]
    # A gap below rounding would become a tie, which argmax could break the other way.
    odds: Floats = np.exp(np.where(gaps < 0, np.minimum(gaps / temperature, -1e-15), 0.0))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def calibrate(scores: Floats, codes: Indices, weights: Floats) -> Calibration:
    """The temperature of least weighted log loss on held-out scores of shape (n, n_classes).

    Scores without an error would drive it to 0. So a share 1 / (2 n + 2), Jeffreys' estimate of the
    error rate after n successes, of each target goes to the best of the wrong classes.
    """
    n, m = scores.shape
    known = np.isfinite(scores)
    rows = np.flatnonzero(known[np.arange(n), codes] & (known.sum(axis=1) > 1))
    if len(rows) == 0:
        return Calibration(1.0, float(np.log(m)))
    if len(rows) * m > MAX_SCORES:
        rows = np.random.default_rng(0).permutation(rows)[: max(MAX_SCORES // m, 100)]
    known, own = known[rows], (np.arange(len(rows)), codes[rows])
    gaps = np.where(known, scores[rows], -np.inf)
    gaps -= gaps.max(axis=1, keepdims=True)
    wrong = gaps.copy()
    wrong[own] = -np.inf
    rival = wrong.max(axis=1)
    margins = np.abs(gaps[own] - rival)
    if not margins.any():
        return Calibration(1.0, float(np.log(m)))
    scale = float(np.median(margins[margins > 0]))
    share = weights[rows] / weights[rows].sum()
    # The rival's gap is capped, or a few very easy rows would make all the others timid.
    doubt = 1 / (2 * len(rows) + 2)
    target = share @ (gaps[own] + doubt * np.maximum(rival - gaps[own], -scale))
    finite_gaps = np.where(known, gaps, 0.0)

    @cache
    def slope(log_factor: float) -> float:
        """Of the loss in 1 / temperature, in which it is convex."""
        odds = np.exp(gaps / (scale * np.exp(log_factor)))
        expected = np.einsum("ij,ij->i", odds, finite_gaps) / odds.sum(axis=1)
        return float(share @ expected - target)

    # Walk downhill until the slope turns. Most searches end within two steps.
    warmer = slope(0.0) > 0
    best = 0.0
    for step in np.linspace(0, np.log(BOUND) if warmer else -np.log(BOUND), 7)[1:]:
        if (slope(step) > 0) != warmer:
            best = brentq(slope, best, step, xtol=1e-9)
            break
        best = step
    temperature = scale * float(np.exp(best))
    loss = share @ np.log(np.exp(gaps / temperature).sum(axis=1)) - target / temperature
    return Calibration(temperature, float(loss))
