"""The descriptors' formulas, evaluated directly: the oracle for `describe`."""

import numpy as np
from scipy.signal import convolve2d


def derivatives(plane):
    padded = np.pad(plane, 1, mode="edge")
    left, right, up, down = padded[1:-1, :-2], padded[1:-1, 2:], padded[:-2, 1:-1], padded[2:, 1:-1]
    return np.abs(
        [(right - left) / 2, (down - up) / 2, left - 2 * plane + right, up - 2 * plane + down]
    )


def grey(image):
    return image if image.ndim == 2 else image @ [0.299, 0.587, 0.114]


def texture(image):
    return np.array([grey(image), *derivatives(grey(image))])


def person(image):
    y, x = np.indices(image.shape[:2])
    colours = np.moveaxis(image, 2, 0)
    by_derivative = np.array([derivatives(colour) for colour in colours]).swapaxes(0, 1)
    return np.array([x, y, *colours, *by_derivative.reshape(12, *x.shape)])


def face(image):
    image = grey(image)
    y, x = np.indices(image.shape)
    planes = [image, x, y]
    for v in range(5):
        k = 2 ** (-(v - 1) / 2)
        half = int(np.ceil(3 * 2 * np.pi / k))
        # Offsets longer than the image meet no pixel.
        down, across = (min(half, side - 1) for side in image.shape)
        b, a = np.mgrid[-down : down + 1, -across : across + 1]
        envelope = k**2 / (4 * np.pi**2) * np.exp(-(k**2) * (a**2 + b**2) / (8 * np.pi**2))
        for theta in np.pi * np.arange(8) / 8:
            wave = np.exp(1j * k * (a * np.cos(theta) + b * np.sin(theta))) - np.exp(-2 * np.pi**2)
            planes.append(np.abs(convolve2d(image, envelope * wave, mode="same")))
    return np.array(planes)


PLANES = {"texture": texture, "person": person, "face": face}


def covariances(planes, regions):
    return np.array(
        [
            np.atleast_2d(np.cov(planes[:, y : y + h, x : x + w].reshape(len(planes), -1)))
            for y, x, h, w in regions
        ]
    )


def assert_same(actual, expected, tolerance=1e-8):
    """Entries agree relative to their planes' spreads; the default leaves room for the floor."""
    assert actual.shape == expected.shape
    spread = np.sqrt(np.diagonal(expected, axis1=-2, axis2=-1))
    assert (np.abs(actual - expected) / spread[..., None] / spread[..., None, :]).max() < tolerance
