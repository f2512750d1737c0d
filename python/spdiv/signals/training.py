"""What a step learns from its training trials: their units, and the null space that they share."""

import numpy as np

from .._core.arrays import Array, Floats, variances
from .._core.blas import serial_blas
from .._core.parallel import interruptible, slices
from ..geometry.validity import is_spd
from ..learning.null_space import SINGLE_NULL, Range, null_directions, unit_diagonal
from .estimators import estimate
from .spatial import spatial_filter
from .trials import Trials, located

# Enough for a median that a few artefacts do not move.
_TRIALS_SEEN = 9


def _matrices(trials: Trials) -> Array:
    return np.concatenate(list(trials.each(lambda s: estimate(s, "scm", None))))


def usual_variances(trials: Trials) -> Floats:
    """The median variance of each channel."""
    medians: Floats = np.median(variances(_matrices(trials.few(_TRIALS_SEEN))), axis=0)
    return medians


def shared_range(trials: Trials) -> Range:
    """The channels that span the trials, and the null space that every one of them has."""
    # One definite trial rules out a common null space, and the first usually is definite.
    with located(trials.positions[0]):
        if is_spd(estimate(trials.stacks[0][:1], "scm", None)[0]):
            return Range.whole(trials.channels)
    shortest = min(stack.shape[2] for stack in trials.stacks)
    # More trials can only shrink a null space, so a few that have more samples than channels
    # mostly settle it.
    few = trials.few(_TRIALS_SEEN + 2 * trials.channels // shortest)
    found = _range(few)
    if len(found.channels) + len(found.null_space) == trials.channels and _hold(trials, found):
        return found
    found = _range(trials)
    return found if _hold(trials, found) else Range.whole(trials.channels)


def _hold(trials: Trials, found: Range) -> bool:
    return not any(mask.any() for mask in trials.each(lambda stack: outside(stack, found)))


def _range(trials: Trials) -> Range:
    d, matrices = trials.channels, _matrices(trials)
    levels = variances(matrices)
    live, moving = np.flatnonzero(levels.any(axis=0)), levels.any(axis=1)
    # With too few samples, a direction without power is no sign of a null space.
    samples = np.concatenate([np.full(len(s), s.shape[2] - 1) for s in trials.stacks])
    if not live.size or samples[moving].sum() < d:
        return Range.whole(d)
    matrices, levels = matrices[np.ix_(moving, live, live)], levels[np.ix_(moving, live)]
    # If any trial is definite, however weak a direction of it is, the common null space is {0}.
    if is_spd(matrices).any():
        return Range.whole(d)._replace(channels=live)
    # A channel that is flat in some trials gets a variance there that is too small to count.
    least = levels.min(axis=0, where=levels > 0, initial=np.inf)
    np.einsum("nii->ni", matrices)[...] += (levels == 0) * least * 1e-16
    kept, vectors, tolerance = interruptible(lambda: null_directions(matrices), d)
    null_space = np.zeros((len(vectors), d), vectors.dtype)
    null_space[:, live] = vectors
    return Range(live[kept], null_space, max(tolerance, SINGLE_NULL * d**0.5))


def outside(trials: Array, found: Range) -> Array:
    """Whether each trial of a stack has power along the null space."""
    (n, d, samples), null = trials.shape, found.null_space
    mask, allowed = np.zeros(n, bool), found.tolerance * abs(null.T) ** 2
    for block in slices(n if len(null) else 0, d * samples):
        part, rows = trials[block], np.arange(block.start, block.stop)
        # Two samples a and b bound a variance from below, by |a - b|^2 / (2 samples). That clears
        # nearly every trial without its matrix.
        with located(rows), np.errstate(all="ignore"):
            squares = (abs(_centred(spatial_filter(null.conj(), part))) ** 2).sum(axis=2)
            first = part[..., 0].astype(np.result_type(part, np.float64), copy=False)
            steps = abs(first - part[..., samples // 2]) ** 2
            rows = rows[~(2 * squares < np.einsum("nd,dk->nk", steps, allowed)).all(axis=1)]
        if rows.size:
            with located(rows), serial_blas():
                matrices = estimate(trials[rows], "scm", None)
                powers = np.einsum("nki,ki->nk", null.conj() @ matrices, null).real
                mask[rows] = (powers > variances(matrices) @ allowed).any(axis=1)
    return mask


def _centred(signals: Array) -> Array:
    signals -= signals.sum(axis=2, keepdims=True) / signals.shape[2]
    return signals


def foreign(trials: Array, found: Range) -> Array:
    """Whether each trial lacks the training trials' null space, as under another reference."""
    mask = outside(trials, found) if len(found.null_space) else np.zeros(len(trials), bool)
    if mask.any():
        # An artefact is no change of reference, and must get through to a Potato.
        live = np.union1d(found.channels, np.flatnonzero(found.null_space.any(axis=0)))
        mask[mask] = ~_broken(trials[np.ix_(mask, live)], found.null_space[:, live])
    return mask


def _broken(trials: Array, null: Array) -> Array:
    """Whether each trial has a flat channel, or two equal ones, and is not just referenced anew.

    Either breaks any null space. But a channel that became the reference is flat too. It was
    subtracted from all the others, so they now add up along the null space, where after a dropout
    they still cancel but for the dead channel's part.
    """
    matrices = estimate(trials, "scm", None)
    levels = variances(matrices)
    correlations = abs(np.triu(unit_diagonal(matrices)[0], 1))
    bridged, flat = correlations.max(axis=(1, 2)) > 1 - 1e-12, (levels == 0).sum(axis=1)
    along = np.linalg.pinv(null) @ null.sum(axis=1)  # The part of (1, ..., 1) in the null space.
    powers = np.einsum("nij,i,j->n", matrices, along, along.conj()).real
    # The right side is the variance that uncorrelated channels would give.
    common = (powers > levels @ abs(along) ** 2) & (np.linalg.norm(along) > 1)
    mask: Array = bridged | (flat > 1) | (flat == 1) & ~common
    return mask


def snapped(trials: Array, found: Range) -> Array:
    """A copy in double precision that has the null space exactly, not only to within rounding."""
    null, lost = found.null_space.conj(), np.array(found.null_space.any(axis=0))
    lost[found.channels] = False
    with serial_blas():
        # Each row is a lost channel, less what the kept ones explain of it.
        excess = np.linalg.solve(null[:, lost], null)
    exact = trials.astype(np.result_type(trials, null))
    exact[:, lost] -= _centred(spatial_filter(excess, trials))
    return exact
