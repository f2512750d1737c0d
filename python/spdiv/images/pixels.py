"""Pixel arrays to the float64 images that descriptors are made from: range, channels, size."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.arrays import Array, Floats
from .reading import check_pixel_count, white

Pair = tuple[int, int]

# Values converted or gathered at a time, so that a large photograph needs no large temporary.
_CHUNK = 1 << 18


def convert(pixels: Array, to: Callable[[Array], Floats], size: Pair | None) -> Floats:
    """Check an image, apply `to_floats`, `to_grey` or `to_colour`, and resize it."""
    check_image(pixels, any_channels=to is to_floats)
    height, width = pixels.shape[:2]
    if size is None or size == (height, width):
        if pixels.size <= _CHUNK or pixels.ndim == 2:
            return np.ascontiguousarray(to(pixels))
        result = np.empty((height, *to(pixels[:1]).shape[1:]))
        step = max(1, _CHUNK // pixels[0].size)
        for top in range(0, height, step):
            result[top : top + step] = to(pixels[top : top + step])
        return result
    if size[0] <= height:
        across = _resample(pixels, size[0], to).swapaxes(0, 1)
        return np.ascontiguousarray(_resample(across, size[1], to_floats).swapaxes(0, 1))
    # Growing the rows last keeps the image between the passes no larger than its two ends.
    return _resample(
        _resample(pixels.swapaxes(0, 1), size[1], to).swapaxes(0, 1), size[0], to_floats
    )


def check_image(pixels: Array, any_channels: bool = False) -> None:
    """Refuse an array that is no image, or has no evident range."""
    kind = pixels.dtype.kind
    if kind in "iu" and (kind == "i" or pixels.itemsize > 2):
        raise ValueError(
            f"an image of dtype {pixels.dtype} has no evident range; convert it to uint8 or "
            "uint16, which are scaled to [0, 1], or to floats, which are taken as they are"
        )
    if kind not in "buf":
        raise ValueError(f"an image must hold real numbers, not dtype {pixels.dtype}")
    if pixels.ndim != 2 and not (
        pixels.ndim == 3 and (any_channels or pixels.shape[2] in (1, 3, 4))
    ):
        mend = ""
        if pixels.ndim >= 3:
            mend = (
                "; put the channels last with np.moveaxis, use RegionCovariance for several "
                "images, or pass a callable as features for other bands"
            )
        raise ValueError(f"an image has shape (h, w) or (h, w, 3), not {pixels.shape}{mend}")
    if pixels.size == 0:
        raise ValueError(f"the image is empty: its shape is {pixels.shape}")
    check_pixel_count(*pixels.shape[:2])


def to_floats(pixels: Array) -> Floats:
    """Unsigned integers scaled to [0, 1]; float64 is not copied."""
    if pixels.dtype.kind != "u":
        return pixels.astype(np.float64, copy=False)
    # A true division, so that 8 bits and the same picture widened to 16 give equal floats.
    floats = pixels.astype(np.float64, order="C")
    floats /= white(pixels)
    return floats


def to_colour(pixels: Array) -> Floats:
    """(h, w, 3) floats; transparency is laid over white, as `read_image` does."""
    floats = to_floats(pixels)
    if floats.ndim == 2 or floats.shape[2] == 1:
        return np.repeat(floats.reshape(*floats.shape[:2], 1), 3, axis=2)
    if floats.shape[2] == 3:
        return floats
    alpha = floats[..., 3:]
    if not ((alpha >= 0) & (alpha <= 1)).all():
        raise ValueError(
            "a fourth channel is opacity and must lie in [0, 1]; drop it with image[..., :3]"
        )
    with np.errstate(invalid="ignore"):
        return floats[..., :3] * alpha + (1 - alpha)


def to_grey(pixels: Array) -> Floats:
    """(h, w) floats, with the weights of Pillow's mode "L"."""
    if pixels.ndim == 2 or pixels.shape[2] == 1:
        return to_floats(pixels.reshape(pixels.shape[:2]))
    red, green, blue = to_colour(pixels).transpose(2, 0, 1)
    # Written in differences, so that grey stored as colour comes back exactly.
    with np.errstate(invalid="ignore", over="ignore"):
        grey: Floats = green + 0.299 * (red - green) + 0.114 * (blue - green)
    return grey


def _resample(pixels: Array, length: int, to: Callable[[Array], Floats]) -> Floats:
    """Pillow's bilinear filter along the first axis, in float64 where Pillow has float32."""
    if length == len(pixels):
        return to(pixels)
    indices, weights = _taps(len(pixels), length)
    row_shape = to(pixels[:1]).shape[1:]
    result = np.empty((length, *row_shape))
    step = max(1, _CHUNK // (indices.shape[1] * result[0].size))
    # A non-finite pixel spreads quietly here and is reported by the core.
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, length, step):
            part = slice(start, start + step)
            first, last = indices[part][0, 0], indices[part][-1, -1]
            taps = np.ascontiguousarray(to(pixels[first : last + 1]))[indices[part] - first]
            # Averaging differences keeps a flat patch exactly flat: weights that sum to 1 only
            # within rounding would leave noise of 1e-17, which passes for texture.
            base = taps[:, 0].copy()
            taps -= base[:, None]
            result[part] = base + np.einsum("ot,ot...->o...", weights[part], taps)
    return result


@lru_cache(maxsize=16)
def _taps(old: int, new: int) -> tuple[NDArray[Any], Floats]:
    """For each new pixel, the old pixels under its triangle and their weights: (new, taps)."""
    scale = old / new
    reach = max(scale, 1.0)
    centres = (np.arange(new)[:, None] + 0.5) * scale
    first = np.maximum(np.floor(centres - reach + 0.5), 0).astype(np.intp)
    indices = first + np.arange(min(int(np.ceil(2 * reach)), old))
    weights = np.maximum(1 - np.abs(indices + 0.5 - centres) / reach, 0) * (indices < old)
    return np.minimum(indices, old - 1), weights / weights.sum(axis=1, keepdims=True)
