"""Takes a trial to double precision without passing its rounding off as signal."""

import numpy as np

from .._core.arrays import Array, variances
from .._core.blas import serial_blas
from .._core.errors import SignalError
from .._core.parallel import slices
from ..geometry.validity import is_spd
from .estimators import estimate

# As in the core: a reference may have taken out a common signal this many times what is left.
REMOVED_AMPLITUDE = 64


def check_finite(trials: Array) -> None:
    """Raise if a sample of (n, channels, samples) is NaN or infinite."""
    for block in slices(len(trials), trials.shape[1] * trials.shape[2]):
        finite = np.isfinite(trials[block])
        if not finite.all():
            index, channel, sample = map(int, np.unravel_index(np.argmin(finite), finite.shape))
            raise SignalError(block.start + index, "not finite", channel, sample)


def may_hold_rounding(trials: Array) -> bool:
    """Whether `without_rounding` may change these trials of single precision.

    The core makes a covariance singular in every direction that it would take out, and a few more.
    """
    _, d, samples = trials.shape
    return samples > d and not np.all(is_spd(estimate(trials, "scm", None)))


@serial_blas()
def without_rounding(trials: Array, amplitude: float) -> Array:
    """Each trial in double precision, less its directions that hold only single's rounding.

    The samples were rounded when they swung up to `amplitude` times as far as they do now.
    """
    trials = trials.astype(np.result_type(trials, np.float64))
    n, d, samples = trials.shape
    for block in slices(n if samples > d else 0, d * samples):
        part = trials[block]
        matrices, offsets = estimate(part, "scm", None), part.mean(axis=2)
        sizes = np.sqrt(d * (abs(offsets) ** 2 + amplitude**2 * variances(matrices)))
        floors = np.finfo(np.float32).eps * sizes[..., None]
        divisors = np.where(floors > 0, floors, 1)
        scaled = matrices / divisors / divisors.swapaxes(1, 2)
        low = ~is_spd(scaled - np.eye(d))
        values, vectors = np.linalg.eigh(scaled[low])
        null = vectors * (values <= 1)[:, None]
        centred = (part[low] - offsets[low, :, None]) / divisors[low]
        part[low] -= floors[low] * (null @ (null.conj().swapaxes(1, 2) @ centred))
    return trials
