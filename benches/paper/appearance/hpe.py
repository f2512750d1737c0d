"""Histogram Plus Epitome, after Bazzani, Cristani, Perina, Farenzena and Murino, ICPR 2010."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tasks import Array

from . import epitome
from .histograms import bhattacharyya, entropy, hsv_histogram, mean_nearest, to_hsv

# The authors' weights, for the histogram, the global epitome and the local epitome.
WEIGHTS = (1 / 33, 1 / 27, 1 / 30)
LIKELY_POSITIONS = 40
LOCAL_PATCHES = 10
# The sizes are ours, for pictures of 64x32. A patch has a third of their area, as the authors say.
PATCH = (36, 18)
EPITOME = (48, 24)
PATCHES_PER_PICTURE = 50


class Signature(NamedTuple):
    pictures: Array
    masks: Array
    histogram: Array
    global_epitome: Array
    local_epitome: Array
    """One histogram a patch."""


def describe(picture: Array, mask: Array) -> Signature:
    return _signature(picture[None], mask[None])


def pool(signatures: Sequence[Signature]) -> Signature:
    """One epitome is fitted to the patches of all the pictures."""
    if len(signatures) == 1:
        return signatures[0]
    return _signature(
        np.concatenate([signature.pictures for signature in signatures]),
        np.concatenate([signature.masks for signature in signatures]),
    )


def _signature(pictures: Array, masks: Array) -> Signature:
    rng = np.random.default_rng(0)
    colours = pictures / np.float32(255)
    histograms = [
        hsv_histogram(to_hsv(rgb), mask / mask.sum())
        for rgb, mask in zip(colours, masks, strict=True)
    ]
    model = epitome.fit(*_sample_patches(colours, masks, rng), EPITOME, rng)
    return Signature(
        pictures,
        masks,
        np.mean(histograms, axis=0),
        hsv_histogram(to_hsv(model.mean)),
        np.array([hsv_histogram(to_hsv(patch)) for patch in local_patches(model)]),
    )


def _sample_patches(colours: Array, masks: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Patches and their masks, drawn uniformly from those that show some of the person."""
    windows = sliding_window_view(colours, PATCH, axis=(1, 2))
    seen = sliding_window_view(masks, PATCH, axis=(1, 2))
    corners = [
        (i, *corner)
        for i, shows in enumerate(seen.any(axis=(3, 4)))
        for corner in rng.choice(np.argwhere(shows), PATCHES_PER_PICTURE)
    ]
    chosen = tuple(np.transpose(corners))
    return np.moveaxis(windows[chosen], 1, -1), seen[chosen]


def local_patches(model: epitome.Epitome) -> list[Array]:
    """Of the epitome's most used windows, those with the most entropy."""
    wrapped = np.pad(model.mean, [(0, PATCH[0]), (0, PATCH[1]), (0, 0)], mode="wrap")
    likely = np.argsort(-model.usage, axis=None, kind="stable")[:LIKELY_POSITIONS]
    patches = [
        wrapped[top : top + PATCH[0], left : left + PATCH[1]]
        for top, left in zip(*np.unravel_index(likely, model.usage.shape), strict=True)
    ]
    patches.sort(key=lambda patch: -entropy((255 * patch).round().astype(int)))
    return patches[:LOCAL_PATCHES]


def distances(probes: Sequence[Signature], gallery: Sequence[Signature]) -> Array:
    """The weighted sum of the logarithms of the three distances."""
    sides = probes, gallery
    terms = [
        bhattacharyya(*(np.array([one.histogram for one in side]) for side in sides)),
        bhattacharyya(*(np.array([one.global_epitome for one in side]) for side in sides)),
        mean_nearest(*([one.local_epitome for one in side] for side in sides)),
    ]
    return np.tensordot(WEIGHTS, np.log(np.maximum(terms, 1e-12)), axes=1)
