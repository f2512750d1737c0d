"""Measuring one fit, and the cells of a table."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tasks import Array, Split

Table = list[list[str]]


def measure(model: Any, split: Split) -> tuple[float, float, float]:
    """Percent right, seconds to fit, and microseconds to predict one of the test matrices."""
    X, y, X_test, y_test = split
    start = time.perf_counter()
    model.fit(X, y)
    fitted = time.perf_counter()
    predicted = model.predict(X_test)
    each = (time.perf_counter() - fitted) / len(X_test)
    return 100 * float(np.mean(predicted == y_test)), fitted - start, 1e6 * each


def rounded(value: float) -> str:
    """Two significant digits, without an exponent."""
    return f"{float(f'{value:.2g}'):,g}"


def marked(values: Array, best: float, show: Callable[[float], str]) -> list[str]:
    return [f"**{show(value)}**" if show(value) == show(best) else show(value) for value in values]
