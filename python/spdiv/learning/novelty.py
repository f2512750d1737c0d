"""How far a query is from the training set. It may warn or refuse, but never changes an answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from .._core.arrays import Array, Floats, Indices, hermitian_part, log_deviations
from .._core.packed import Packed
from .._core.references import References
from .._core.runtime import warn
from . import blocks, state
from .blocks import Blocks, ByBand
from .null_space import unit_diagonal
from .training import TrainingSet

# Each query is compared with this many matrices at most: a small share of any prediction's cost.
COVER_SIZE = 32
# Novelty is 1 at this many times the training set's own scale. The test sets of benches/accuracy,
# and new SSVEP subjects, stay within it.
REACH = 1.8
# Subjects and amplifiers differ by less than this in amplitude. The nearest units differ by more:
# 255 between 8-bit and unit pixels, and 1,000 between prefixes.
UNIT_FACTOR = 200
# The median J is estimated from these pairs of rows: row floor(u n) for each u.
_PAIRS = np.random.default_rng(0).random((2, 96))
# Ordinary recordings have a few artefacts. A call with a greater share of far queries warns.
FAR_SHARE = 0.1
# A sample of this size decides whether a call's far queries are worth counting in full.
_SAMPLE = 256
_GOLDEN = (5**0.5 - 1) / 2
_checking = ContextVar("checking", default=True)

COVER_STATE = {
    "cover_": state.references("cover rank rank"),
    "reach_": state.number(positive=True),
}


def cover(training: TrainingSet, centres: Array | None = None) -> tuple[ByBand, float]:
    """A few rows near which the whole training set lies, and the J at which novelty is 1.

    The scale is the larger of two: the farthest that a training row lies from the cover, and the
    usual J between rows whose targets differ. If all are equal there is none, and no limit.
    """
    n, points = len(training.codes), training.blocks
    pairs = (_PAIRS[:, : 4 * n] * n).astype(np.intp)
    pairs = pairs.compress(np.not_equal(*training.outcomes[pairs]), axis=1)
    apart = blocks.between(points, pairs)
    if centres is None:
        chosen, radius = _farthest_first(points)
        references = points[chosen].references()
    else:
        references = [References(centres)]
        nearest = references[0].kneighbors(training.matrices, 1)[0]
        # Class means do not cover a stray artefact, which must not stretch the scale.
        radius = float(np.sort(nearest, axis=None)[int(0.99 * (n - 1) + 0.5)])
    scale = max(radius, float(np.sort(apart)[len(apart) // 2]) if len(apart) > 0 else 0.0)
    return blocks.stored_list(references, training.n_bands), REACH * scale if scale > 0 else 1e300


def _farthest_first(points: Blocks) -> tuple[Indices, float]:
    """Farthest-first traversal (greedy k-centre): the rows chosen, and their covering radius."""

    def column(row: int) -> Floats:
        return blocks.divergences(points, points[row : row + 1].references())[:, 0]

    chosen, nearest = [0], column(0)
    # At least half are left over, to show how far from the cover a typical matrix lies.
    while len(chosen) < min(COVER_SIZE, int(np.count_nonzero(nearest))):
        chosen.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, column(chosen[-1]))
    return np.array(chosen), float(nearest.max())


def novelty(queries: Array | Packed, cover: ByBand, reach: float) -> Floats:
    """J from each row of a flat stack to the nearest of the cover, over `reach`."""
    if isinstance(cover, References):
        return cover.kneighbors(queries, 1)[0][:, 0] / reach
    rows = Blocks.of(queries if isinstance(queries, Packed) else Packed(queries), len(cover))
    nearest: Floats = blocks.divergences(rows, cover).min(axis=1)
    return nearest / reach


@contextmanager
def unchecked() -> Iterator[None]:
    """Skip `check_call`, for calls on a part of the user's data that cannot speak for the whole."""
    token = _checking.set(False)
    try:
        yield
    finally:
        _checking.reset(token)


def check_call(queries: Array | Packed, cover: ByBand, reach: float) -> None:
    """Warn of far queries in a flat stack. Refuse them, if they are most and their unit is why."""
    warn_of(far_queries(queries, cover, reach))


def far_queries(queries: Array | Packed, cover: ByBand, reach: float) -> Array:
    """Marks the far rows, or none if a sample shows them to be few. A change of unit is refused."""
    bands = blocks.as_list(cover)
    nothing = np.zeros(len(queries) // len(bands), bool)
    if not _checking.get():
        return nothing
    probes = _spread(queries, _SAMPLE, len(bands))
    probes = probes if isinstance(probes, Packed) else Packed(probes)
    # J to the cover's first matrix bounds J to its nearest, and clears most ordinary queries.
    bounds = blocks.paired(Blocks.of(probes, len(bands)), bands, step=0)
    doubtful = np.flatnonzero(bounds > reach)
    if len(doubtful) <= FAR_SHARE / 2 * len(bounds):
        return nothing
    values = bounds / reach
    values[doubtful] = novelty(probes[blocks.flat_rows(doubtful, len(bands))], cover, reach)
    if np.mean(values > 1) <= FAR_SHARE / 2:
        return nothing
    if np.mean(values > 1) > 0.5:
        factor = _change_of_unit(probes.to_array(), float(np.median(values)), cover, reach)
        if factor is not None:
            refuse_unit(factor)
    return (values if len(values) == len(nothing) else novelty(queries, cover, reach)) > 1


def refuse_unit(factor: float) -> None:
    """Refuse queries of that many times the training set's amplitude, unless `unchecked`."""
    if _checking.get():
        raise ValueError(
            f"X seems to be in other units than in fit: its signals or pixels are about "
            f"{factor:.2g} times those of the training set. Convert them to the training set's "
            "units, such as volts for microvolts, or pixels from 0 to 1 for floats up to 255."
        )


def warn_of(far: Array, cause: str = "") -> None:
    """One warning that counts the queries marked as far, if they are over `FAR_SHARE` of all."""
    count, n = np.count_nonzero(far), len(far)
    if count > FAR_SHARE * n and _checking.get():
        warn(
            f"{'Most' if 2 * count > n else 'Part'} of X is far from the training set ({count} of "
            f"{n} queries), so those answers may be wrong or too sure. {cause}The model's "
            "novelty(X) says how far out each query is."
        )


def _spread(queries: Array | Packed, size: int, bands: int) -> Array | Packed:
    """Up to `size` rows, at n frac(k / φ): evenly spread, with no aliasing of periodic labels."""
    n = len(queries) // bands
    if n <= size:
        return queries
    return queries[blocks.flat_rows((np.arange(size) * _GOLDEN % 1 * n).astype(np.intp), bands)]


def _change_of_unit(flat: Array, far: float, cover: ByBand, reach: float) -> float | None:
    """The probes' amplitude over the cover's, if `UNIT_FACTOR` or more explains their novelty."""
    known = np.stack([band.matrices for band in blocks.as_list(cover)], axis=1)
    probes = flat.reshape(-1, *known.shape[1:])
    # A blank picture's descriptor is a floor on the diagonal, which is in no unit.
    if _uncorrelated(probes).mean() > 0.5 and not _uncorrelated(known).all():
        return None
    own, usual = (log_deviations(stack) for stack in (probes, known))
    shifts = np.median(own, axis=0) - np.median(usual, axis=0)
    # Prototypes, or a pixel's position, keep their unit when the other channels change theirs.
    moved = np.abs(shifts) >= np.abs(shifts).max() / 2
    # A few channels of one trial are an artefact, and no unit.
    if moved.sum() < min(2, moved.size) or (moved.mean() < 1 / 3 and len(probes) < 4):
        return None
    common, least = float(np.median(shifts[moved])), np.log(UNIT_FACTOR)
    # The estimate can be out by a factor of 2, as for one dull picture.
    if abs(common) < least - np.log(2):
        return None
    factors = np.exp(-np.sign(common) * max(abs(common), least) * moved)
    with np.errstate(over="ignore", under="ignore"):
        rescaled = hermitian_part(probes) * factors[:, None] * factors[..., None]
    try:
        left = np.median(novelty(rescaled.reshape(flat.shape), cover, reach))
    except ValueError:
        return None  # The factor takes some of them out of the range of floats.
    # Another subject stays far out in any unit. A clear factor need only explain most of the way.
    explained = left <= 1 or (abs(common) >= least and left <= far / 4)
    return float(np.exp(common)) if explained else None


def _uncorrelated(matrices: Array) -> Array:
    """Which matrices are diagonal, up to rounding."""
    return np.asarray(np.abs(np.triu(unit_diagonal(matrices)[0], 1)).max(axis=(-2, -1)) < 1e-9)
