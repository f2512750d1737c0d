"""Choosing among settings by their held-out log loss.

The error of a mean loss over n rows falls as 1 / sqrt(n), so leads are measured in that unit.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from .._core.arrays import Floats

T = TypeVar("T")

# A lead that gives a setting twice its rival's weight in a blend.
_CLEAR_LEAD = np.log(2) / 2
# Data can ask for settings this many steps past a grid, but a loss that falls for ever cannot.
_MOST_STEPS = 8


def first_best(losses: Sequence[float]) -> int:
    """The position of the least loss. A margin keeps rounding from choosing between equals."""
    return int(np.argmax(np.asarray(losses) <= min(losses) + 1e-6))


def blend(losses: Sequence[float], n: int, prior: Floats | float = 1.0) -> Floats:
    """Shares that sum to 1, for the settings that n held-out rows cannot tell from the best."""
    shares = prior * np.exp(-2 * np.sqrt(n) * (np.asarray(losses) - min(losses)))
    shares /= shares.max()
    # Subtracted, not used as a threshold, so that the blend is continuous in the data.
    kept: Floats = np.maximum(shares - 0.1, 0.0)
    kept /= kept.sum()
    return kept


def widen(
    results: dict[float, T],
    evaluate: Callable[[float], T],
    loss: Callable[[T], float],
    factor: float,
    n: int,
    floor: float = 0.0,
) -> None:
    """Extend a geometric grid of settings, above `floor`, for as long as an end clearly wins."""
    for _ in range(_MOST_STEPS if len(results) > 1 else 0):
        best, second = sorted(results, key=lambda value: loss(results[value]))[:2]
        lead = (loss(results[second]) - loss(results[best])) * np.sqrt(n)
        beyond = {min(results): best / factor, max(results): best * factor}.get(best, floor)
        if lead < _CLEAR_LEAD or beyond <= floor:
            return
        results[beyond] = evaluate(beyond)
