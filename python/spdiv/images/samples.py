"""From labelled picture files to descriptors, with settings chosen to suit them."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from .._core.arrays import Array, Floats, Indices
from .._core.runtime import progress_bar
from .folders import subjects
from .pixels import Pair
from .reading import has_colour, image_size, read_image
from .region_covariance import RegionCovariance
from .summaries import WholePictures
from .voting import TilePipeline, fit_tiles

_PAPER_TILE = 32
_PAPER_FACE = (64, 64)
_SMALLEST_TILE = 16
# A class with fewer pictures than the default number of folds is too small to learn from whole.
_FEW_PICTURES = 5
_MOST_TILES_A_PICTURE = 1024
_LONGEST_COMMON_SIDE = 256


@dataclass(frozen=True)
class Samples:
    """The descriptors of a folder: one for each picture, or for each tile."""

    descriptor: RegionCovariance | WholePictures
    paths: list[Path]
    classes: list[str]
    codes: Indices
    """Each picture's position in `classes`."""
    subjects: Indices
    """A number for each picture, which copies and those of one sub-folder share."""
    originals: Indices
    """The picture of its class that each is a copy of, or itself."""
    matrices: Floats
    owners: Indices
    """Each matrix's picture, ascending."""

    def fit(self, classifier: Any, rows: Array | slice = slice(None)) -> Any:
        """Fit the classifier to these rows of `matrices`, and return the model for pictures."""
        steps = [("describe", self.descriptor), ("classify", classifier)]
        labels = np.array(self.classes)[self.codes]
        if isinstance(self.descriptor, WholePictures):
            model = clone(self.descriptor.classifier)
            return model.fit(self.matrices[rows], labels[rows], groups=self.subjects[rows])
        if not self.descriptor.tile:
            classifier.fit(self.matrices[rows], labels[rows], groups=self.subjects[rows])
            return Pipeline(steps)
        model = TilePipeline(steps)
        fit_tiles(model, self.matrices[rows], self.owners[rows], labels, None, self.subjects)
        return model


def describe_pictures(
    descriptors: list[Any], paths: list[Path], labels: list[str]
) -> Iterator[Samples]:
    """Each descriptor's samples, all in one order by content: renaming files changes nothing."""
    (classes, codes), order = np.unique(labels, return_inverse=True), None
    for descriptor in descriptors:
        matrices, owners = descriptor.transform_tiles(paths)
        if order is None:
            last_rows = matrices[:, -1] if matrices.ndim == 3 else matrices
            order = np.lexsort((np.bincount(owners, last_rows.sum(axis=1)), codes))
            files, marks = [paths[i] for i in order], fingerprints(matrices, owners)
            names = np.array(subjects(paths, labels))
            groups = _with_copies(names[order], np.char.add(labels, marks)[order])
        owners = np.argsort(order)[owners]
        rows = np.argsort(owners, kind="stable")
        yield Samples(
            descriptor, files, classes.tolist(), codes[order], *groups, matrices[rows], owners[rows]
        )


def fingerprints(matrices: Floats, owners: Indices) -> list[str]:
    """A digest of each picture's descriptors, which its name and lossless format do not change."""
    pictures = np.split(matrices, np.flatnonzero(np.diff(owners)) + 1)
    return [hashlib.sha256(tiles.tobytes()).hexdigest() for tiles in pictures]


def _with_copies(names: Array, marks: Array) -> tuple[Indices, Indices]:
    """Each picture's subject and original. Those with equal marks take the original's subject.

    The original is the one in the smallest subject, so a folder of backups joins nothing together.
    """
    _, subject, sizes = np.unique(names, return_inverse=True, return_counts=True)
    by_size = np.argsort(sizes[subject], kind="stable")
    _, firsts, places = np.unique(marks[by_size], True, True)
    originals = by_size[firsts][places][np.argsort(by_size)]
    _, firsts, places = np.unique(subject[originals], True, True)
    return firsts[places], originals


def candidate_descriptors(
    paths: list[Path],
    labels: list[str],
    features: str,
    size: Pair | Literal["auto"] | None,
    tile: Pair | Literal["auto"] | None,
    whole: WholePictures | None = None,
) -> list[Any]:
    """One transformer, or one for tiles and one for whole pictures: see docs/command-line.md.

    If the options leave room for it, `whole` takes the whole pictures, and tiles get octaves.
    """
    sizes, counts = np.empty((len(paths), 2), dtype=np.int64), Counter(labels)
    with progress_bar(len(paths), "measuring", unit="image") as bar:
        for index, path in enumerate(paths):
            sizes[index] = image_size(path)
            bar.update()
    height, width = (int(side) for side in np.median(sizes, axis=0))

    # "person" and "face" describe pictures of one object, whose layout matters.
    tiles = [None if tile == "auto" else tile]
    if tile == "auto" and features not in ("person", "face"):
        resized = np.array([size]) if isinstance(size, tuple) else sizes
        tiles = _tiles_to_try(resized, list(counts.values()))
    if features == "auto" and (any(tiles) or not whole):
        grey, colour = ("grey-octaves", "octaves") if whole else ("texture", "person")
        features = colour if _coloured(paths, labels) else grey
    # Positions are among these features, so a picture's size would pass for its content.
    scale = min(1, _LONGEST_COMMON_SIDE / max(height, width))
    median = max(2, round(height * scale)), max(2, round(width * scale))
    common = {"face": _PAPER_FACE, "person": median}.get(features)

    def regions(tile: Pair | None) -> RegionCovariance:
        resize = size if size != "auto" else None if tile else common
        descriptor = RegionCovariance(features, resize, tile=tile)
        descriptor.source_size_ = (height, width)
        return descriptor

    return [whole if whole and not each else regions(each) for each in tiles]


def _coloured(paths: list[Path], labels: list[str]) -> bool:
    """Colour counts if it is usual in a class: a stray mark on one picture is not."""
    counts, coloured = Counter(labels), Counter[str]()
    with progress_bar(len(paths), "seeking colour", unit="image") as bar:
        for path, label in zip(paths, labels, strict=True):
            coloured[label] += has_colour(read_image(path))
            if 2 * coloured[label] >= counts[label]:
                return True
            bar.update()
    return False


def _tiles_to_try(sizes: Array, class_counts: list[int]) -> list[Pair | None]:
    typical, shortest = np.median(sizes.min(axis=1)), sizes.min()
    few_and_large = min(class_counts) < _FEW_PICTURES and typical >= 4 * _PAPER_TILE
    if shortest < _SMALLEST_TILE or (not few_and_large and max(class_counts) > 1):
        return [None]
    side = _PAPER_TILE if typical >= 4 * _PAPER_TILE else _SMALLEST_TILE
    while np.mean(sizes.prod(axis=1)) > _MOST_TILES_A_PICTURE * side**2:
        side *= 2
    while side > _SMALLEST_TILE and shortest < 2 * side:
        side //= 2
    return [(side, side), None] if max(class_counts) > 1 else [(side, side)]
