"""From a folder and the options to labelled descriptors and a classifier."""

from argparse import Namespace
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._core.arrays import Array, Floats, Indices
from .._core.runtime import progress_bar
from ..estimators.nearest_mean import NearestMeanClassifier
from ..estimators.neighbors import KNeighborsClassifier
from ..estimators.rdc import RDC
from ..estimators.stein_ridge import SteinRidgeClassifier
from ..images.pixels import Pair
from ..images.reading import has_colour, image_size, read_image
from ..images.region_covariance import RegionCovariance
from ._output import counted

_PAPER_TILE = 32
_PAPER_FACE = (64, 64)
_SMALLEST_TILE = 16
# A class with fewer pictures than the default number of folds is too small to learn from whole.
_FEW_PICTURES = 5
_MOST_TILES_A_PICTURE = 1024
_LONGEST_COMMON_SIDE = 256
_PICTURES_TRIED_FOR_COLOUR = 12


@dataclass(frozen=True)
class Samples:
    """The descriptors of a folder: one for each picture, or for each tile."""

    descriptor: RegionCovariance
    classes: list[str]
    picture_codes: Indices
    """Each picture's position in `classes`."""
    matrices: Floats
    owners: Indices
    """Each matrix's picture, ascending."""

    @property
    def codes(self) -> Indices:
        """Each matrix's position in `classes`."""
        return self.picture_codes[self.owners]

    @property
    def weights(self) -> Floats:
        """Weights that let each picture count the same, however many tiles it has."""
        return 1 / np.bincount(self.owners)[self.owners]

    def summary(self, classifier: str) -> dict[str, Any]:
        """What was read and which settings were chosen, for --json."""
        return {
            "pictures": len(self.picture_codes),
            "samples": len(self.matrices),
            "features": self.descriptor.features,
            "size": self.descriptor.size,
            "tile": self.descriptor.tile,
            "classifier": classifier,
        }

    def heading(self, classifier: str) -> str:
        """The same for people, with the settings spelled as options."""
        size, tile = self.descriptor.size, self.descriptor.tile
        tiles = f", {counted(len(self.matrices), 'tile')}" if tile else ""
        return (
            f"{len(self.classes)} classes, {counted(len(self.picture_codes), 'picture')}{tiles}\n"
            f"--features {self.descriptor.features} --size {_spelled(size)} "
            f"--tile {_spelled(tile)} --classifier {classifier}"
        )


def _spelled(shape: Any) -> str:
    return f"{shape[0]}x{shape[1]}" if shape else "none"


def load_samples(paths: list[Path], labels: list[str], args: Namespace) -> Samples:
    """Describe the pictures, with the options left at "auto" chosen to suit them."""
    descriptor = choose_descriptor(paths, labels, args)
    matrices, owners = descriptor.transform_tiles(paths)
    classes, codes = np.unique(labels, return_inverse=True)
    # Ordered by content, so that renaming files changes neither the folds nor the model.
    order = np.lexsort((np.bincount(owners, matrices[:, -1].sum(axis=1)), codes))
    owners = np.argsort(order)[owners]
    rows = np.argsort(owners, kind="stable")
    return Samples(descriptor, classes.tolist(), codes[order], matrices[rows], owners[rows])


def choose_descriptor(paths: list[Path], labels: list[str], args: Namespace) -> RegionCovariance:
    """The transformer for these pictures; docs/command-line.md states the rules."""
    sizes = np.empty((len(paths), 2), dtype=np.int64)
    with progress_bar(args.progress, len(paths), "measuring", unit="image") as bar:
        for index, path in enumerate(paths):
            sizes[index] = image_size(path)
            bar.update()
    height, width = (int(side) for side in np.median(sizes, axis=0))

    features, size, tile = args.features, args.size, args.tile
    if features == "auto":
        tried = paths[:: -(-len(paths) // _PICTURES_TRIED_FOR_COLOUR)]
        features = "person" if any(has_colour(read_image(path)) for path in tried) else "texture"
    if tile == "auto":
        # Who asks for "person" or "face" has pictures of one object, whose layout matters.
        whole = args.features in ("person", "face")
        resized = np.array([size]) if isinstance(size, tuple) else sizes
        tile = None if whole else _choose_tile(resized, list(Counter(labels).values()))
    if size == "auto":
        # Positions are among these features, so a picture's size would pass for its content.
        size = None
        if tile is None and features == "face":
            size = _PAPER_FACE
        elif tile is None and features == "person":
            scale = min(1, _LONGEST_COMMON_SIDE / max(height, width))
            size = max(2, round(height * scale)), max(2, round(width * scale))

    descriptor = RegionCovariance(
        features, size, tile=tile, n_threads=args.threads, progress=args.progress
    )
    descriptor.source_size_ = (height, width)
    return descriptor


def _choose_tile(sizes: Array, class_counts: list[int]) -> Pair | None:
    typical, shortest = np.median(sizes.min(axis=1)), sizes.min()
    few_and_large = min(class_counts) < _FEW_PICTURES and typical >= 4 * _PAPER_TILE
    if not few_and_large and max(class_counts) > 1:
        return None
    side = _PAPER_TILE if typical >= 4 * _PAPER_TILE else _SMALLEST_TILE
    while np.mean(sizes.prod(axis=1)) > _MOST_TILES_A_PICTURE * side**2:
        side *= 2
    while side > _SMALLEST_TILE and shortest < 2 * side:
        side //= 2
    return (side, side) if shortest >= side else None


def make_classifier(name: str, n_threads: int | None, progress: bool | None) -> Any:
    """The estimator that --classifier names."""
    classifier = {
        "ridge": SteinRidgeClassifier(),
        "rdc": RDC(),
        "paper": RDC(shrinkage=0, rule="neighbor"),
        "mean": NearestMeanClassifier(),
        "knn": KNeighborsClassifier(),
    }[name]
    return classifier.set_params(n_threads=n_threads, progress=progress)


def mean_by_picture(probabilities: Floats, owners: Indices) -> Floats:
    """The mean of each picture's rows; `owners` is ascending."""
    _, starts, counts = np.unique(owners, return_index=True, return_counts=True)
    means: Floats = np.add.reduceat(probabilities, starts) / counts[:, None]
    return means
