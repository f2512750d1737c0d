"""The blocks that `ImageClassifier` sees, against their formulas in NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from PIL import Image

from slow_descriptors import octaves, texture
from spdiv.images.summaries import shrunk, summarise, view_blocks


def covariance(planes):
    return np.cov(planes.reshape(len(planes), -1), bias=True)


def cell_moments(cells, level):
    z = cells.reshape(7, -1, 16).swapaxes(0, 1) * np.c_[[16, 16, 16, 32, 32, 32, 32]]
    z = np.pad(z, [(0, 0), (0, 1), (0, 0)], constant_values=16)
    values, axes = np.linalg.eigh(np.eye(8) + z @ z.mT / 16)
    logs = (axes * np.log(values)[:, None]) @ axes.mT * np.where(np.eye(8), 1, 2**0.5)
    logs[:, 0, 0] += np.log(level)
    v = np.c_[logs[:, *np.triu_indices(8)], np.ones(len(logs))]
    return v.T @ v / len(v)


def views(image):
    level, (h, w) = np.sqrt(np.mean(image**2)), np.array(image.shape[:2]) // 2
    planes = octaves(image / level)[:, : 2 * h, : 2 * w]
    coarse = np.r_[10:37, 40:43]
    if h * w > 1024:
        planes[coarse, 1::2] = planes[coarse, ::2]
    blocks = planes.reshape(43, h, 2, w, 2).mean(axis=(2, 4))
    cells = sliding_window_view(blocks, (4, 4), (1, 2))[:, ::2, ::2]
    means, n = cells.mean(axis=(3, 4)), cells.shape[1]
    cells = cells if h * w <= 1024 else cells[:, ::2, ::2]
    return {
        "grey": [covariance(means[:37])],
        "stripes": [covariance(means[:, i * n // 4 : -(-(i + 1) * n // 4)]) for i in range(4)],
        "colour cells": [cell_moments(cells[[0, 37, 38, 1, 2, 3, 4]], level)],
        "grey cells": [cell_moments(cells[[0, 17, 18, 10, 11, 12, 13]], level)],
    }


@pytest.mark.parametrize("shape", [(16, 16), (19, 45), (97, 83), (9, 30), (150, 333)])
def test_blocks_match_their_formulas(shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    size, bands = shrunk(shape, 112), np.float32(pixels / 255).transpose(2, 0, 1)
    resized = [Image.fromarray(band).resize(size[::-1], Image.BILINEAR) for band in bands]
    image = pixels / 255 if size == shape else np.dstack(resized).astype(float)
    table = summarise([pixels], np.arange(1), 112)
    # Pillow resizes in single precision, and a square root magnifies an error near 0.
    tolerance = 1e-7 if size == shape else 1e-4
    for name, expected in views(image).items():
        scale = np.abs(expected).max()
        assert_allclose(view_blocks(name, table)[0], expected, 0, tolerance * scale, err_msg=name)
    detail = np.cov(texture(pixels[..., 1] / 255).reshape(5, -1))
    assert_allclose(view_blocks("detail", table)[0, 0], detail, 1e-7)


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((100, 90), (100, 90)),
        ((3000, 4000), (97, 129)),
        ((8, 8), (16, 16)),
        ((2, 10**6), (16, 784)),
    ],
)
def test_sizes(shape, size):
    assert shrunk(shape, 112) == size
