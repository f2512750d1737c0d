"""From labelled picture files to descriptors, with settings chosen to suit them."""

import hashlib
from collections import Counter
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


def describe_pictures(descriptor: Any, paths: list[Path], labels: list[str]) -> Samples:
    """The samples, in an order by content: renaming files changes nothing."""
    classes, codes = np.unique(labels, return_inverse=True)
    matrices, owners = descriptor.transform_tiles(paths)
    last_rows = matrices[:, -1] if matrices.ndim == 3 else matrices
    order = np.lexsort((np.bincount(owners, last_rows.sum(axis=1)), codes))
    files, marks = [paths[i] for i in order], fingerprints(matrices, owners)
    names = np.array(subjects(paths, labels))
    groups = _with_copies(names[order], np.char.add(labels, marks)[order])
    owners = np.argsort(order)[owners]
    rows = np.argsort(owners, kind="stable")
    return Samples(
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


def descriptor_for(
    paths: list[Path],
    labels: list[str],
    features: str,
    size: Pair | Literal["auto"] | None,
    tile: Pair | Literal["auto"] | None,
    whole: WholePictures | None,
) -> RegionCovariance | WholePictures:
    """As in docs/command-line.md. `whole` is given unless the options ask for another model."""
    # Nothing can be held out of one whole picture. But "person" and "face" describe a layout.
    if tile == "auto" and (len(set(labels)) < len(labels) or features in ("person", "face")):
        tile = None
    if whole and tile is None:
        return whole
    sizes = np.array([image_size(path) for path in paths])
    height, width = (int(side) for side in np.median(sizes, axis=0))
    if tile == "auto":
        tile = _tile_for(np.array([size]) if isinstance(size, tuple) else sizes)
    if features == "auto":
        grey, colour = ("grey-octaves", "octaves") if whole else ("texture", "person")
        features = colour if _coloured(paths, labels) else grey
    # Positions are among these features, so a picture's size would pass for its content.
    scale = min(1, _LONGEST_COMMON_SIDE / max(height, width))
    median = max(2, round(height * scale)), max(2, round(width * scale))
    common = None if tile else {"face": _PAPER_FACE, "person": median}.get(features)
    descriptor = RegionCovariance(features, common if size == "auto" else size, tile=tile)
    descriptor.source_size_ = (height, width)
    return descriptor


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


def _tile_for(sizes: Array) -> Pair | None:
    typical, shortest = np.median(sizes.min(axis=1)), sizes.min()
    side = _PAPER_TILE if typical >= 4 * _PAPER_TILE else _SMALLEST_TILE
    while np.mean(sizes.prod(axis=1)) > _MOST_TILES_A_PICTURE * side**2:
        side *= 2
    while side > _SMALLEST_TILE and shortest < 2 * side:
        side //= 2
    return (side, side) if shortest >= side else None
