"""Crops of pedestrians, their splits, and the scores of PLS, SDALF and HPE on them."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

import spdiv
from spdiv.images.folders import labelled_pictures
from spdiv.images.pixels import convert, to_colour
from tasks import Array, Split

from .appearance import MATCHERS
from .protocol import Result

SIZE = (64, 32)
_CAMERA = re.compile(r"cam(\d+)_", re.IGNORECASE)


@dataclass(frozen=True)
class Crops:
    paths: list[Path]
    people: Array
    descriptors: Array
    _signatures: dict[str, list[Any]] = field(default_factory=dict)

    def signatures(self, method: str) -> list[Any]:
        """Each picture's signature, made once. There are no masks: all of a crop is the person."""
        if method not in self._signatures:
            pictures = (shrunk(spdiv.read_image(path)) for path in self.paths)
            masks = [np.ones(SIZE, dtype=bool)] * len(self.paths)
            self._signatures[method] = describe(method, pictures, masks)
        return self._signatures[method]


@cache
def load(folder: Path) -> Crops:
    """One sub-folder a person, as ETHZ comes. Both protocols share the result."""
    paths, people = labelled_pictures(folder)
    descriptors = spdiv.RegionCovariance("person", size=SIZE).transform(paths)
    return Crops(paths, np.array(people), descriptors)


def shrunk(pixels: Array) -> Array:
    """8-bit RGB of the paper's size, resampled as it is for a covariance descriptor."""
    colours = convert(pixels, to_colour, SIZE)
    levels = (255 * colours).round()
    if levels.min() < 0 or levels.max() > 255:
        raise ValueError(
            "PLS, SDALF and HPE need floating-point pixels to lie in [0, 1], but a picture's run "
            f"from {colours.min():.3g} to {colours.max():.3g}; save the pictures in 8 or 16 bits"
        )
    return levels.astype(np.uint8)


def describe(method: str, pictures: Iterable[Array], masks: Sequence[Array]) -> list[Any]:
    pairs = zip(pictures, masks, strict=True)
    bar = tqdm(pairs, method, len(masks), unit="picture", leave=False, disable=None)
    return [MATCHERS[method].describe(picture, mask) for picture, mask in bar]


def camera_splits(crops: Crops, k: int, repeats: int) -> list[Split]:
    """For each ordered pair of cameras: k pictures a person from the first, and the second's.

    The splits hold positions among the crops. Someone whom the first camera missed is no probe.
    """
    cameras = np.array([_camera(path) for path in crops.paths])
    y, splits = crops.people, []
    pairs = list(itertools.permutations(np.unique(cameras), 2))
    for seed, (first, second) in enumerate(pairs * repeats):
        rng, known = np.random.default_rng(seed), np.unique(y[cameras == first])
        seen = [np.flatnonzero((cameras == first) & (y == person)) for person in known]
        train = np.concatenate([rng.permutation(rows)[:k] for rows in seen])
        test = np.flatnonzero((cameras == second) & np.isin(y, known))
        if len(known) > 1 and len(test):
            splits.append((train, y[train], test, y[test]))
    if not splits:
        raise ValueError(
            "nothing to test across cameras: one camera must see two or more people, and another "
            "camera one of them"
        )
    return splits


def _camera(path: Path) -> int:
    match = _CAMERA.match(path.name)
    if not match:
        raise ValueError(
            f"{path} does not start with its camera: expected a name like cam1_007.png"
        )
    return int(match[1])


def score(method: str, signatures: Sequence[Any], splits: Sequence[Split]) -> Result:
    """Each person's training pictures make one signature, and each test picture is a probe."""
    matcher, curves = MATCHERS[method], []
    for train, y_train, test, y_test in splits:
        people = np.unique(y_train)
        gallery = [matcher.pool([signatures[i] for i in train[y_train == one]]) for one in people]
        distances = matcher.distances([signatures[i] for i in test], gallery)
        curves.append(100 * spdiv.cmc(-distances, y_test, people))
    return Result.of(curves, sum(len(split[3]) for split in splits), sampled=False)


def compare(name: str, crops: Crops, splits: Sequence[Split]) -> dict[str, Result]:
    methods = tqdm(MATCHERS, desc=name, unit="method", leave=False, disable=None)
    return {method: score(method, crops.signatures(method), splits) for method in methods}
