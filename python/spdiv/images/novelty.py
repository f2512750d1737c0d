"""How far a picture is from the training set, judged by its tiles. A whole picture is one tile."""

from collections.abc import Sequence
from functools import partial
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from .._core.arrays import Array, Floats, Indices
from .._core.runtime import warn
from ..geometry.divergences import pairwise
from ..learning.novelty import FAR_SHARE, REACH, far_queries, unchecked

# So many pictures, and tiles of each, show how far apart the classes' pictures are.
_PICTURES, _TILES = 16, 32
_NAMED = 5


def tile_novelty(model: Pipeline, tiles: Floats, judged: Array | slice = slice(None)) -> Floats:
    """The classifier's novelty of each tile, or NaN if it kept no record of its training set.

    It replaces the classifier's own check, and refuses other units if the rows `judged` show them.
    """
    last = model[-1]
    if getattr(last, "cover_", None) is None:
        model[1:].predict_proba(tiles[judged])  # A classifier inside it may have a check.
        return np.full(len(tiles), np.nan)
    tiles = model[1:-1].transform(tiles) if len(model) > 2 else tiles
    check = partial(far_queries, cover=last.cover_, reach=last.reach_)
    last._query(tiles[judged], lambda Q: np.zeros(len(Q)), check)
    values: Floats = last.novelty(tiles)
    return values


def picture_novelty(model: Pipeline, tiles: Floats, owners: Indices, distinct: Indices) -> Floats:
    """The largest of each picture's `_quartiles`, each over its own limit."""
    quartiles = _quartiles(tile_novelty(model, tiles, distinct), owners, distinct)
    novelty: Floats = np.max(quartiles / getattr(model[0], "novelty_limits_", 1), axis=1)
    return novelty


def _quartiles(values: Floats, owners: Indices, distinct: Indices) -> Floats:
    """Each picture's median and upper quartile over all its tiles, then over the distinct ones.

    Counting copies detects a new plain backdrop; leaving them out, a new object on a known one.
    """
    columns = []
    for own, of in (values, owners), (values[distinct], owners[distinct]):
        _, starts, counts = np.unique(of, return_index=True, return_counts=True)
        places = starts + np.rint(np.outer([0.5, 0.75], counts - 1)).astype(np.intp)
        columns += list(own[np.lexsort((own, of))][places])
    return np.stack(columns, axis=1)


def novelty_limits(
    model: Pipeline, tiles: Floats, owners: Indices, distinct: Indices, codes: Indices
) -> Floats:
    """The limits of `_quartiles`, at least `REACH` times the largest of a training picture.

    The classifier's own limit, 1, is set by the oddest tiles, and a new backdrop often lies within
    it. A median varies far less, so it may only be as far as pictures of different classes usually
    are: by the median J from one's tiles to the nearest of the other's. `codes` are the pictures'.
    """
    with unchecked():
        own = _quartiles(tile_novelty(model, tiles), owners, distinct).max(axis=0)
    rng = np.random.default_rng(0)
    sample = {
        each: tiles[rng.permutation(distinct[owners[distinct] == each])[:_TILES]]
        for each in rng.permutation(np.unique(owners))[:_PICTURES]
    }
    pairs = [(a, b) for a, b in permutations(sample, 2) if codes[a] != codes[b]]
    apart = [np.median(pairwise(sample[a], sample[b]).min(axis=1)) for a, b in pairs]
    median = min(np.median(apart or [np.inf]) / model[-1].reach_, 1)
    limits = np.maximum(REACH * own, [median, 1, median, 1])
    return np.where(limits > 0, limits, 1)


def warn_of_files(paths: Sequence[object], novelty: ArrayLike) -> None:
    """One warning that counts the far pictures and names the farthest, if they are over a tenth."""
    count = np.count_nonzero(np.greater(novelty, 1))
    if count > FAR_SHARE * len(paths):
        farthest = ", ".join(str(paths[i]) for i in np.argsort(novelty)[::-1][: min(count, _NAMED)])
        warn(
            f"pictures that are far from the training set may get wrong or too sure labels: "
            f"{count:,} of {len(paths):,}, such as {farthest}"
        )
