"""The figures of ``evaluate`` and ``demo``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from .._core.arrays import Array
from .._core.files import replacing
from ..images.pixels import convert, to_colour
from ..images.reading import read_image
from .output import check_output, printable

_FORMATS = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
_MOST_NAMED_CLASSES = 60
_MOST_COUNTED_CLASSES = 20
_LONGEST_NAME = 24
_SHOWN = 6

# Class names are text: a dollar sign must not start mathematics, whatever matplotlibrc says.
_plain_text = matplotlib.rc_context({"text.parse_math": False, "text.usetex": False})


def check_plot(path: Path, inputs: Sequence[Path] = ()) -> None:
    """As `check_output`, and refuse a name that says nothing of the format."""
    check_output(path, inputs)
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"cannot write {path}: end a plot's name in {', '.join(_FORMATS)}")


def _save(figure: Figure, path: Path, dpi: int) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=dpi, bbox_inches="tight")


def _shortened(name: str) -> str:
    """Long names often differ only at their end, so the middle goes."""
    text, half = printable(name), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


@_plain_text
def draw_evaluation(path: Path, report: dict[str, Any]) -> None:
    """The confusion matrix beside the cumulative match curve, above the surest mistakes."""
    classes, curve, wrong = report["classes"], report["cmc"], report["wrong"][:_SHOWN]
    m, confusion = len(classes), np.array(report["confusion"])
    side = float(np.clip(2.5 + 0.25 * m, 4.5, 9))
    figure = Figure(figsize=(side + 5.5, side + 2.5 * bool(wrong)), layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=[side, 2.5 if wrong else 0.01])
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    left, right = top.subplots(1, 2, width_ratios=[side, 4.5])
    for place, row in enumerate(wrong, 1):
        _draw_mistake(bottom.add_subplot(1, _SHOWN, place), row)

    shares = 100 * confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1)
    shown = left.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    top.colorbar(shown, ax=left, label="% of the true class", shrink=0.7)
    left.set(title="Confusion matrix", xlabel="predicted class", ylabel="true class")
    if m <= _MOST_NAMED_CLASSES:
        names, points = [_shortened(name) for name in classes], 9 if m <= 30 else 7
        left.set_xticks(range(m), names, rotation=90, fontsize=points)
        left.set_yticks(range(m), names, fontsize=points)
    if m <= _MOST_COUNTED_CLASSES:
        for row, column in np.argwhere(confusion):
            colour = "white" if shares[row, column] > 55 else "black"
            count = str(confusion[row, column])
            left.text(column, row, count, ha="center", va="center", color=colour, fontsize=8)

    marker = "o" if m <= _MOST_NAMED_CLASSES else ""
    ranks = range(1, len(curve) + 1)
    right.plot(ranks, 100 * np.array(curve), marker=marker, markersize=4, clip_on=False)
    right.set_title("Cumulative match curve", pad=12)
    right.set(xlabel="rank", ylabel="% matched within the rank")
    right.set_ylim(max(0, min(95, 100 * curve[0] - 2)), 100)
    right.set_box_aspect(1)
    right.xaxis.set_major_locator(MaxNLocator(integer=True))
    right.spines[["top", "right"]].set_visible(False)
    right.grid(alpha=0.3)
    _save(figure, path, dpi=120)


def _draw_mistake(axes: Axes, row: dict[str, Any]) -> None:
    pixels = read_image(row["path"])
    size = np.ceil(np.multiply(pixels.shape[:2], min(1, 200 / max(pixels.shape)))).astype(int)
    colours = convert(pixels, to_colour, (size[0], size[1]))
    axes.imshow(np.clip(colours / max(colours.max(), 1), 0, 1))
    name, right, given = map(_shortened, (Path(row["path"]).name, row["class"], row["label"]))
    axes.set_title(f"{name}\n{right}, taken for\n{given} ({row['probability']:.0%})", fontsize=8)
    axes.set_axis_off()


@_plain_text
def draw_mosaic(
    path: Path, mosaic: Array, truth: Array, labels: Array, classes: Sequence[str]
) -> None:
    """A mosaic of three textures beside its segmentation."""
    colours = np.array([to_rgb(colour) for colour in ("#d55e00", "#009e73", "#56b4e9")])
    figure = Figure(figsize=(7, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.imshow(mosaic, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    left.set_title("Mosaic of unseen parts")
    right.imshow(colours[labels], interpolation="nearest")
    for code in range(len(classes)):
        right.contour(truth == code, [0.5], colors="black", linewidths=0.7)
    right.set_title(f"Segmented: {np.mean(labels == truth):.1%} of pixels right")
    for axes in (left, right):
        axes.set_axis_off()
    handles = [Patch(color=c, label=name) for c, name in zip(colours, classes, strict=True)]
    handles += right.plot([], [], color="black", linewidth=0.7, label="true borders")
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)
    _save(figure, path, dpi=100)
