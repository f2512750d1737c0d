"""The head, the torso and the legs, found from the picture's symmetries."""

from typing import NamedTuple

import numpy as np

from tasks import Array

_FIRST_NECK_ROW = 5
# OpenCV finds no regions in a thinner strip.
_MIN_TORSO_ROWS = 3


class Part(NamedTuple):
    rows: slice
    axis: float
    """The column of symmetry, with pixel centres at whole numbers."""
    width: int

    @property
    def weights(self) -> Array:
        """A Gaussian of each column's distance from the axis."""
        return np.exp(-0.5 * ((np.arange(self.width) - self.axis) / (self.width / 5)) ** 2)


class Body(NamedTuple):
    head: slice
    torso: Part
    legs: Part


def body_parts(hsv: Array, mask: Array) -> Body:
    """The waist parts unlike colours of like area, and the neck parts unlike areas.

    A part's axis has like colours and like areas on its two sides.
    """
    height, width = mask.shape
    lines = _middle_lines(height)
    waist = lines[np.argmin(_imbalance(mask, lines) - _colour_change(hsv, lines))]
    lines = np.arange(_FIRST_NECK_ROW, waist - _MIN_TORSO_ROWS + 1)
    neck = lines[np.argmax(_imbalance(mask, lines, reach=height // 4))]

    def part(rows: slice) -> Part:
        lines = _middle_lines(width)
        asymmetry = _imbalance(mask[rows].T, lines) + _colour_change(
            hsv[rows].swapaxes(0, 1), lines
        )
        return Part(rows, lines[np.argmin(asymmetry)] - 0.5, width)

    return Body(slice(0, neck), part(slice(neck, waist)), part(slice(waist, height)))


def _middle_lines(length: int) -> Array:
    """Line i runs between rows i - 1 and i."""
    return np.arange(length // 4, length - length // 4 + 1)


def _colour_change(hsv: Array, lines: Array) -> Array:
    """C: the distance between the bands that mirror each other in a line, over their depth."""
    steps = np.arange(len(hsv) // 4)
    change = hsv[lines[:, None] - 1 - steps] - hsv[lines[:, None] + steps]
    return np.linalg.norm(change.reshape(len(lines), -1), axis=1) / len(steps)


def _imbalance(mask: Array, lines: Array, reach: int | None = None) -> Array:
    """S: the difference in foreground area between the two sides of a line, over the larger side.

    A side runs to the picture's edge, or for `reach` rows.
    """
    reach = reach or np.maximum(lines, len(mask) - lines)
    area = np.concatenate([[0], mask.sum(axis=1).cumsum()])
    top, bottom = area.take([lines - reach, lines + reach], mode="clip")
    return abs(top + bottom - 2 * area[lines]) / (reach * mask.shape[1])
