"""Deterministic folds and subsets that respect the classes."""

import numpy as np

from .._core.arrays import Indices

N_FOLDS = 5
NEVER = N_FOLDS
"""The fold of a class's only matrix, which is never held out."""


def stratified_folds(codes: Indices, at_least: int = 2) -> Indices:
    """Each row's fold: the rows are dealt in turn, class after class."""
    order = np.argsort(codes, kind="stable")
    counts = np.bincount(codes)
    order = order[counts[codes[order]] > 1]
    # With more folds than members, a fold would weaken just the classes that it tests.
    n_folds = np.clip(int(np.median(counts[codes])), at_least, N_FOLDS)
    folds = np.full(len(codes), NEVER, np.intp)
    folds[order] = np.arange(len(order)) % n_folds
    return folds


def members(codes: Indices, n_classes: int) -> list[Indices]:
    """The rows of each class."""
    ends = np.cumsum(np.bincount(codes, minlength=n_classes))
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])


def stratified_subset(codes: Indices, size: int, at_least: int = 0) -> Indices:
    """Up to `size` sorted rows: `at_least` of each class while they last, then in proportion."""
    n = len(codes)
    if n <= size:
        return np.arange(n)
    rng = np.random.default_rng(0)
    counts = np.bincount(codes)
    order = np.lexsort((rng.random(n), codes))
    classes = codes[order]
    ranks = np.arange(n) - (np.cumsum(counts) - counts)[classes]
    priority = np.where(ranks < at_least, 0.0, (ranks + rng.random(n)) / counts[classes])
    return np.sort(order[np.argsort(priority, kind="stable")[:size]])
