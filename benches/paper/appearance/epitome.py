"""The epitome of Jojic, Frey and Kannan, 2003: a small picture that explains many patches.

Each of its pixels is a Gaussian, and a patch is drawn from a window at one position in it, with
the edges wrapping round. Both steps of expectation-maximisation are then circular correlations.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import irfft2, rfft2
from scipy.special import softmax

from tasks import Array

ITERATIONS = 10
MIN_VARIANCE = 1e-4
# Every pixel also sees this much of a patch of the mean colour. One that no patch covers then has
# that colour, and not the ratio of two rounding errors.
_PRIOR_WEIGHT = 0.01


class Epitome(NamedTuple):
    mean: Array
    """Shape (height, width, 3)."""
    variance: Array
    usage: Array
    """The mean probability that a patch has its top left corner at each position."""


def fit(
    patches: Array,
    masks: Array,
    shape: tuple[int, int],
    rng: np.random.Generator,
    iterations: int = ITERATIONS,
) -> Epitome:
    """Fit patches of shape (n, h, w, 3), in [0, 1]. Pixels outside their masks are unobserved."""
    seen = masks[:, None].astype(np.float32)
    z = np.ascontiguousarray(patches.transpose(0, 3, 1, 2), dtype=np.float32)
    # Centred values keep single precision from cancelling in the squares.
    centre = (z * seen).sum(axis=(0, 2, 3))[:, None, None] / seen.sum()
    z = (z - centre) * seen
    squares = z * z
    spread = np.maximum(squares.sum(axis=(0, 2, 3))[:, None, None] / seen.sum(), MIN_VARIANCE)
    # Shape (frequencies, patches, 7): the sums over channels and patches become matrix products.
    spectra = _by_frequency(rfft2(np.concatenate([seen, z, squares], axis=1), shape)).conj()

    mean = 0.1 * np.sqrt(spread) * rng.standard_normal((3, *shape), dtype=np.float32)
    variance = np.broadcast_to(spread, mean.shape)
    for _ in range(iterations):
        # -2 log p = sum of log v + (z - m)^2 / v, which is linear in 1, z and z^2.
        constant = (np.log(variance) + mean**2 / variance).sum(axis=0, keepdims=True)
        factors = -0.5 * np.concatenate([constant, -2 * mean / variance, 1 / variance])
        log_p = _to_pictures(spectra @ _by_frequency(rfft2(factors))[..., None], shape)
        # The floor keeps exp from giving subnormal numbers, which are slow.
        posterior = softmax(np.maximum(log_p - log_p.max((1, 2), keepdims=True), -40), (1, 2))

        sums = _by_frequency(rfft2(posterior)).conj()[:, None] @ spectra
        count, first, second = np.split(_to_pictures(sums.conj(), shape), [1, 4])
        count = count + _PRIOR_WEIGHT
        mean = first / count
        variance = np.maximum((second + _PRIOR_WEIGHT * spread) / count - mean**2, MIN_VARIANCE)
    colours = np.clip(mean + centre, 0, 1)
    return Epitome(colours.transpose(1, 2, 0), variance.transpose(1, 2, 0), posterior.mean(axis=0))


def _by_frequency(spectra: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(spectra.reshape(*spectra.shape[:-2], -1), -1, 0))


def _to_pictures(by_frequency: Array, shape: tuple[int, int]) -> Array:
    spectra = by_frequency.reshape(shape[0], shape[1] // 2 + 1, -1)
    return irfft2(np.moveaxis(spectra, -1, 0), shape)
