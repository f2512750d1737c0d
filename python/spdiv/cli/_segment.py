"""``spdiv segment``."""

import colorsys
from argparse import Namespace
from pathlib import Path

import numpy as np
from PIL import Image

from .._core.arrays import Array
from ..images.descriptors import as_pair, as_size
from ..images.pixels import Pair, convert, to_colour, to_grey
from ..images.reading import open_named, read_image
from ..images.region_covariance import RegionCovariance
from ..images.segmentation import default_stride, label_pixels
from ._model import load_model
from ._output import check_output, print_json, print_table, printable

_PALETTE_CLASSES = 255
_PAPER_WINDOW = (32, 32)
# Texture is the same in any part of a picture, and a larger window only blurs the borders.
_LARGEST_TEXTURE_WINDOW = 64


def run(args: Namespace) -> None:
    """Write the map of a picture's classes, and report their shares."""
    check_output(args.output, [path for path in (args.model, args.image, args.truth) if path])
    if args.output.suffix.lower() != ".png":
        raise ValueError(f"cannot write {args.output}: the map is a PNG file; name it MAP.png")
    if args.truth_classes and not args.truth:
        raise ValueError("--truth-classes needs --truth")
    descriptor, classifier = load_model(args)
    classes = classifier.classes_.tolist()
    image = read_image(args.image)
    height, width = image.shape[:2]
    truth = None
    if args.truth:
        truth = _read_truth(args.truth, (height, width), len(classes), args.truth_classes)

    features = str(descriptor.features)
    window = args.window or _trained_window(descriptor)
    stride = args.stride or default_stride(window)
    try:
        size = as_size(_scaled(descriptor, height, width) if args.size == "auto" else args.size)
        if size is not None:
            image = convert(image, to_colour if features == "person" else to_grey, size)
        numbers = label_pixels(
            image,
            features,
            classifier,
            window,
            stride,
            n_threads=args.threads,
            progress=args.progress,
        )
    except ValueError as error:
        raise ValueError(f"{args.image}: {error}") from error
    numbers += 1
    if size is not None:
        numbers = numbers[np.ix_(_nearest(size[0], height), _nearest(size[1], width))]
    colours = _write_map(args.output, numbers, len(classes))

    # Row by row, since bincount would widen the whole map to 64 bits.
    counts = np.zeros(len(classes) + 1)
    for row in numbers:
        counts += np.bincount(row, minlength=len(counts))
    legend = [
        {"number": number, "class": name, "colour": colour, "share": counts[number] / numbers.size}
        for number, (name, colour) in enumerate(zip(classes, colours, strict=True), 1)
    ]
    wrong = None
    if truth is not None:
        wrong = np.count_nonzero((truth != numbers) & (truth > 0)) / np.count_nonzero(truth)

    if args.json:
        settings = {"size": size, "window": window, "stride": stride}
        print_json({"map": str(args.output), **settings, "legend": legend, "error": wrong})
        return
    rows = [(e["class"], e["number"], e["colour"] or "-", f"{e['share']:.1%}") for e in legend]
    print_table([("class", "number", "colour", "share"), *rows])
    resized = f"{size[0]}x{size[1]}" if size else "none"
    print(f"\n--size {resized} --window {window[0]}x{window[1]} --stride {stride}")
    if wrong is not None:
        print(f"error {wrong:.1%} of the labelled pixels")
    print(f"wrote {printable(args.output)}")


def _trained_window(descriptor: RegionCovariance) -> Pair:
    """The size of the regions that the model learned from."""
    tile = as_pair(descriptor.tile, "tile")
    if tile is not None:
        return tile
    height, width = as_size(descriptor.size) or getattr(descriptor, "source_size_", _PAPER_WINDOW)
    if descriptor.features != "texture":
        return height, width
    return min(height, _LARGEST_TEXTURE_WINDOW), min(width, _LARGEST_TEXTURE_WINDOW)


def _scaled(descriptor: RegionCovariance, height: int, width: int) -> Pair | None:
    """The picture's size at the scale that the model learned, or None if it has that scale."""
    size, source = as_size(descriptor.size), getattr(descriptor, "source_size_", None)
    if size is None or source is None or size == tuple(source):
        return None
    return max(2, round(height * size[0] / source[0])), max(2, round(width * size[1] / source[1]))


def _nearest(old: int, new: int) -> Array:
    return (2 * np.arange(new) + 1) * old // (2 * new)


def _read_truth(path: Path, shape: Pair, n_classes: int, meanings: list[int] | None) -> Array:
    """The true class number of each pixel, or 0."""
    meanings = meanings or list(range(1, n_classes + 1))
    if max(meanings) > n_classes:
        raise ValueError(f"--truth-classes has {max(meanings)}, but there are {n_classes} classes")
    # Not read_image: the palette indices of a map are its labels.
    with open_named(path) as file:
        truth = np.array(Image.open(file))
    if truth.shape != shape:
        raise ValueError(
            f"{path} must have one class number for each of {shape[0]} x {shape[1]} pixels, "
            f"but its shape is {truth.shape}"
        )
    if truth.dtype.kind not in "iu" or truth.min() < 0 or not 1 <= truth.max() <= len(meanings):
        raise ValueError(
            f"{path} must hold class numbers from 1 to {len(meanings)} (0: not labelled), "
            f"but runs from {truth.min()} to {truth.max()}"
        )
    numbers: Array = np.array([0, *meanings], dtype=np.uint16)[truth]
    return numbers


def _write_map(path: Path, numbers: Array, n_classes: int) -> list[str] | list[None]:
    """Save the map, and return the colour of each class, if a palette can hold them."""
    if n_classes > _PALETTE_CLASSES:
        Image.fromarray(numbers).save(path, "PNG")
        return [None] * n_classes
    # Steps of the golden angle, at three strengths, keep any number of hues far apart.
    shades = ((0.75, 0.95), (0.9, 0.6), (0.35, 0.9))
    colours = [
        bytes(round(255 * c) for c in colorsys.hsv_to_rgb(0.382 * i % 1, *shades[i // 5 % 3]))
        for i in range(n_classes)
    ]
    image = Image.fromarray(numbers.astype(np.uint8))
    image.putpalette(bytes(3) + b"".join(colours))
    image.save(path, "PNG")
    return ["#" + colour.hex() for colour in colours]
