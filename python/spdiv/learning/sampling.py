"""Deterministic folds and subsets that respect the classes and the groups."""

from itertools import pairwise

import numpy as np

from .._core.arrays import Indices
from .training import TrainingSet, renumbered

N_FOLDS = 5
NEVER = -2
"""The fold of rows that are never held out, since their class would be left with none."""


def stratified_folds(training: TrainingSet, at_least: int = 2, at_most: int = N_FOLDS) -> Indices:
    """Each row's fold: the groups are dealt in turn, class after class or by their response."""
    codes, groups, counts = training.codes, training.groups, training.groups_per_class
    rows = np.flatnonzero(counts[codes] > 1)
    dealt, firsts = np.unique(groups[rows], return_index=True)
    order = np.lexsort((firsts, training.outcomes[rows[firsts]]))
    # With more folds than members, a fold would weaken just the classes that it tests.
    n_folds = np.clip(int(np.median(counts[codes])), at_least, at_most)
    group_folds = np.full(groups.max() + 1, NEVER)
    group_folds[dealt[order]] = np.arange(len(order)) % n_folds
    folds = group_folds[groups]
    # Groups that span classes can bring all the rows of one class into one fold.
    last = np.empty(training.n_classes, np.intp)
    last[codes] = folds
    return np.where(np.bincount(codes, folds != last[codes])[codes] > 0, folds, NEVER)


def members(codes: Indices, n_classes: int) -> list[Indices]:
    """The rows of each class."""
    ends = np.bincount(codes, minlength=n_classes).cumsum().tolist()
    # NumPy sorts integers of up to 16 bits in linear time.
    order = codes.astype(np.min_scalar_type(n_classes)).argsort(kind="stable")
    return [order[start:end] for start, end in pairwise([0, *ends])]


def stratified_subset(codes: Indices, size: int, at_least: int = 0) -> Indices:
    """Up to `size` sorted rows, chosen with no regard to how the labels sort.

    Half of them are shared equally between the classes, so that a rare one is seen, and the rest in
    proportion. If there is no room for `at_least` of each class, random classes get that many.
    """
    n = len(codes)
    if n <= size:
        return np.arange(n)
    codes = renumbered(codes)
    counts, draws = np.bincount(codes), np.random.default_rng(0).random((3, n))
    order = np.lexsort((draws[0], codes))
    starts, classes = np.cumsum(counts) - counts, codes[order]
    ranks = np.arange(n) - starts[classes]
    priority = np.where(
        ranks < max(at_least, size // (2 * len(counts))),
        -draws[1, order[starts]][classes],
        (ranks + draws[2, order]) / counts[classes],
    )
    return np.sort(order[np.argsort(priority, kind="stable")[:size]])
