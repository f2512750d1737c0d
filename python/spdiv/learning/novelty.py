"""How far a query is from the training set, and so how far a classifier's scores can be trusted.

Calibration sees only held-out training matrices. Beyond them a score means nothing, however large.
"""

import warnings

import numpy as np

from .._core.arrays import Array, Floats, log_deviations
from .._core.references import References
from ..geometry.divergences import kneighbors, stein
from .null_space import hermitian_part
from .training import TrainingSet

# Each query is compared with this many matrices at most: a small share of any prediction's cost.
COVER_SIZE = 32
# Trust is whole up to this many times the training set's own scale, and gone half as far again.
# The test sets of benches/accuracy, and new SSVEP subjects, stay within it.
REACH = 1.8
# What is left keeps the order of classes that are equally common.
LEAST_TRUST = 1e-6
# The pairs that measure a scale, and the queries that are tried for a change of units.
_PAIRS = 256
_PROBES = 9


def cover(
    training: TrainingSet, centres: Array | None, n_threads: int | None
) -> tuple[References, float]:
    """A few matrices near which the whole training set lies, and the J up to which to trust.

    The scale is the larger of two: the farthest that a training matrix lies from the cover, and the
    usual J between classes. If all the matrices are equal there is none, and no limit.
    """
    n = len(training.codes)
    if centres is None:
        centres, radius = _farthest_first(training.matrices, n_threads)
    else:
        nearest = kneighbors(training.matrices, centres, 1, n_threads=n_threads, progress=False)[0]
        # Class means do not cover a stray artefact, which must not stretch the scale.
        radius = float(np.quantile(nearest, 0.99))
    pairs = np.random.default_rng(0).integers(n, size=(2, min(_PAIRS, 4 * n)))
    pairs = pairs[:, np.not_equal(*training.codes[pairs])]
    apart = stein(*training.matrices[pairs], n_threads=n_threads, progress=False)
    scale = max(radius, float(np.median(apart)) if len(apart) > 0 else 0.0)
    return References(centres, n_threads=n_threads), REACH * scale if scale > 0 else 1e300


def _farthest_first(matrices: Array, n_threads: int | None) -> tuple[Array, float]:
    """Take the matrix farthest from those taken, in turn; and say how far the next would be."""
    points = References(matrices, n_threads=n_threads)
    chosen, nearest = [0], np.full(len(points), np.inf)
    while True:
        latest = points.matrices[chosen[-1]]
        values = points.pairwise(latest, n_threads=n_threads, progress=False)[0]
        np.minimum(nearest, values, out=nearest)
        # At least half are left over, to show how far from the cover a typical matrix lies.
        if len(chosen) >= min(COVER_SIZE, int(np.count_nonzero(nearest))):
            return hermitian_part(points.matrices[chosen]), float(nearest.max())
        chosen.append(int(nearest.argmax()))


def trust(queries: Array, cover: References, reach: float, n_threads: int | None) -> Floats:
    """The weight of a classifier's own probabilities, beside the class proportions'."""
    nearest = cover.kneighbors(queries, 1, n_threads=n_threads, progress=False)[0][:, 0]
    excess = np.minimum(np.maximum(nearest - reach, 0), reach) / reach
    weights: Floats = np.maximum(np.exp(-20 * excess**2), LEAST_TRUST)
    return weights


def warn_of_units(queries: Array, cover: References, reach: float) -> None:
    """Warn if the queries are far from the training set, and one factor would bring them near."""
    probes = queries[:: 1 + len(queries) // _PROBES]
    far = trust(probes, cover, reach, 1) < 0.5
    if 2 * far.sum() <= len(far):
        return
    own, usual = (log_deviations(stack) for stack in (probes, cover.matrices))
    shifts = np.median(own, axis=0) - np.median(usual, axis=0)
    common = float(np.median(shifts))
    # Channels such as a pixel's position keep their unit when the rest change theirs.
    factors = np.exp(np.where(np.abs(shifts - common) < np.abs(shifts), -common, 0))
    with np.errstate(over="ignore", under="ignore"):
        rescaled = hermitian_part(probes) * factors * factors[:, None]
    try:
        explained = np.median(trust(rescaled, cover, reach, 1)) > 0.5
    except ValueError:
        return  # The factor takes some of them out of the range of floats.
    if explained:
        warnings.warn(
            f"X is far from every training matrix, but would not be if its signals or pixels were "
            f"multiplied by about {np.exp(-common):.2g}. Are they in other units than in fit? The "
            "labels mean little, and the probabilities are the class proportions.",
            stacklevel=7,
        )
