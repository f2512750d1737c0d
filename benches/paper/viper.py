"""VIPeR, with the masks and splits of SDALF's authors: a check against their published curve."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import spdiv
from report import markdown
from tasks import Array

from . import pedestrians
from .appearance import MATCHERS, sdalf
from .experiments import Settings, data_folder

RANKS = (1, 5, 10, 20)
PUBLISHED = (19.87, 38.89, 49.37, 65.73)
_STRIPES = 8

Distances = Callable[[Any, Any], Array]


def load(folder: Path) -> tuple[Array, Array, Array]:
    """Pictures and masks by camera and person, and each split's people among them.

    Camera b comes first, as it gives the probes.
    """
    with np.load(folder / "sdalf.npz") as file:
        masks, splits = file["masks"], file["splits"]
    sheets = [spdiv.read_image(folder / f"camera_{camera}.png") for camera in "ab"]
    used = np.unique(splits)
    pictures = np.reshape(sheets, (*masks.shape, 3))
    return pictures[::-1, used], masks[::-1, used], np.searchsorted(used, splits)


def matched(distances: Distances, cameras: Sequence[Sequence[Any]], splits: Array) -> Array:
    """Percent matched within each of RANKS. The first camera gives the probes."""
    curves = []
    for people in splits:
        probes, gallery = ([camera[person] for person in people] for camera in cameras)
        curves.append(spdiv.cmc(-distances(probes, gallery), people, people))
    return 100 * np.mean(curves, axis=0).take(np.subtract(RANKS, 1), mode="clip")


def _appearance(pictures: Array, masks: Array) -> Iterator[tuple[str, Distances, Any]]:
    def described(method: str, pictures: Any, masks: Any) -> list[list[Any]]:
        cameras = zip(pictures, masks, strict=True)
        return [pedestrians.describe(method, *camera) for camera in cameras]

    signatures = described("SDALF", pictures, masks)
    yield "SDALF", sdalf.distances, signatures
    yield "SDALF, cameras swapped", sdalf.distances, signatures[::-1]
    for i, feature in enumerate(sdalf.FEATURES):
        alone = [[signature[i] for signature in camera] for camera in signatures]
        yield f"SDALF, {feature.name} alone", feature.distances, alone
    yield "SDALF, no masks", sdalf.distances, described("SDALF", pictures, np.ones_like(masks))

    # The blocks of PLS and the patches of HPE are laid out for the paper's size.
    pictures = [[pedestrians.shrunk(picture) for picture in camera] for camera in pictures]
    masks = [[pedestrians.shrunk(mask)[..., 0] > 127 for mask in camera] for camera in masks]
    for method in ("PLS", "HPE"):
        yield method, MATCHERS[method].distances, described(method, pictures, masks)


def _covariances(pictures: Array) -> Iterator[tuple[str, Distances, Any]]:
    def stein(probes: Any, gallery: Any) -> Array:
        """J, summed over the stripes. A picture's descriptors have shape (stripes, d, d)."""
        stripes = zip(np.swapaxes(probes, 0, 1), np.swapaxes(gallery, 0, 1), strict=True)
        return np.sum([spdiv.pairwise(*stripe, progress=False) for stripe in stripes], axis=0)

    def described(stripes: int) -> list[list[Array]]:
        tile = (pictures.shape[2] // stripes, pictures.shape[3])
        return [[spdiv.describe(one, "person", tile=tile) for one in camera] for camera in pictures]

    yield "Nearest under J, whole picture", stein, described(1)
    yield f"Nearest under J, {_STRIPES} stripes", stein, described(_STRIPES)


def table(settings: Settings) -> str:
    """One picture a person on each side, ten times over."""
    pictures, masks, splits = load(data_folder() / "viper")
    rows = [["Published curve", *map(str, PUBLISHED)]]
    for name, distances, cameras in [*_appearance(pictures, masks), *_covariances(pictures)]:
        rows.append([name, *(f"{share:.1f}" for share in matched(distances, cameras, splits))])
    return markdown(["Method", *(f"Rank {rank}" for rank in RANKS)], rows)
