"""The descriptors' formulas, evaluated directly: the oracle for `describe`."""

import numpy as np
from scipy.ndimage import correlate1d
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


def octaves(image):
    r, g, b = np.moveaxis(image, 2, 0)
    colours = smooth = np.array([grey(image), (r - g) / 2, (r + g - 2 * b) / 4])
    sizes, chromas = [], []
    for step in (1, 2, 4, 8):

        def filtered(taps, axis, planes, step=step):
            spaced = np.kron(taps, np.eye(step)[0])[: 2 * step + 1]
            padded = np.pad(planes, [(0, 0), (step, step), (step, step)], "symmetric")
            return correlate1d(padded, spaced, axis)[:, step:-step, step:-step]

        y, x = (filtered([-0.5, 0, 0.5], axis, smooth) for axis in (1, 2))
        yy, xx = (filtered([1, -2, 1], axis, smooth)[0] for axis in (1, 2))
        xy, blob = 2 * filtered([-0.5, 0, 0.5], 1, x)[0], (xx + yy) / 2
        sizes += [x[0], y[0], (x[0] + y[0]) / 2**0.5, (x[0] - y[0]) / 2**0.5, xx, yy, xy]
        sizes += [np.maximum(blob, 0), np.minimum(blob, 0)]
        chromas.append(np.linalg.norm([*x[1:], *y[1:]], axis=0))
        smooth = filtered([1, 2, 1], 1, filtered([1, 2, 1], 2, smooth)) / 16
    return np.array([colours[0], *np.sqrt(np.abs(sizes)), *colours[1:], *np.sqrt(chromas)])


PLANES = {"texture": texture, "person": person, "face": face, "octaves": octaves}
PLANES["grey-octaves"] = lambda image: octaves(image)[:37]


def covariances(planes, regions):
    found = np.array(
        [
            np.atleast_2d(np.cov(planes[:, y : y + h, x : x + w].reshape(len(planes), -1)))
            for y, x, h, w in regions
        ]
    )
    # A small region may have no spot of one sign, and that plane then gets the floor.
    variances = np.einsum("nii->ni", found)
    variances[variances == 0] = 1e-12
    return found


def assert_same(actual, expected, tolerance=1e-8):
    """Entries agree relative to their planes' spreads; the default leaves room for the floor."""
    assert actual.shape == expected.shape
    spread = np.sqrt(np.diagonal(expected, axis1=-2, axis2=-1))
    assert (np.abs(actual - expected) / spread[..., None] / spread[..., None, :]).max() < tolerance
