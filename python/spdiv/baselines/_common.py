"""Small pieces that the comparators share."""

from numbers import Real

import numpy as np

from .._core.arrays import Array, Floats
from .._core.packed import Packed
from ..learning.null_space import unit_diagonal


def check_positive(value: object, name: str) -> float:
    """`value` as a float, if it is a finite number above 0."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)


def transposed(A: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return A.swapaxes(-1, -2).conj()


def scaled_factors(X: Packed, log_units: Floats) -> tuple[Array, Floats]:
    """F and t such that X, with channel c measured in units of exp(log_units[c]), is e^t F F'.

    F is triangular and its longest row has length 1, so nothing overflows at any scale.
    """
    correlations, deviations = unit_diagonal(X.to_array())
    factors, logs = np.linalg.cholesky(correlations), np.log(deviations) - log_units
    level = logs.max(axis=1)
    # Channels that differ by more than this are as good as flat, and products must stay in range.
    rows = np.exp(np.maximum(logs - level[:, None], -150))
    return rows[:, :, None] * factors, 2 * level
