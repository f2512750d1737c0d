"""The counterparts of the paper's Figures 2 and 5."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .protocol import METHODS, Result

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLORS = ("#999999", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#0072B2")
_STYLES = {
    method: {"color": color, "marker": marker}
    for method, color, marker in zip(METHODS, _COLORS, "v^Dos*", strict=True)
} | {
    "PLS": {"color": "#000000", "marker": "x", "linestyle": "--"},
    "SDALF": {"color": "#CC79A7", "marker": "P", "linestyle": "--"},
    "HPE": {"color": "#000000", "marker": ".", "linestyle": ":"},
}
_LAST_RANK = 10


def accuracy_bars(path: Path, tests: Mapping[str, Mapping[str, Result]]) -> None:
    """One group of bars a test, with standard errors."""
    figure = Figure(figsize=(max(7, 2 * len(tests)), 4.5), layout="constrained")
    axes = figure.subplots()
    groups, width = np.arange(len(tests)), 0.85 / len(METHODS)
    for i, (method, color) in enumerate(zip(METHODS, _COLORS, strict=True)):
        results = [test[method] for test in tests.values()]
        bars = axes.bar(
            groups + (i - (len(METHODS) - 1) / 2) * width,
            [result.curve[0] for result in results],
            width,
            yerr=[result.error() for result in results],
            color=color,
            label=_label(method, any(result.sampled for result in results)),
            error_kw={"linewidth": 0.8},
        )
        axes.bar_label(bars, fmt="%.3g", fontsize=7, padding=1)
    axes.set_xticks(groups, list(tests))
    axes.set(ylabel="accuracy (%)", ylim=(0, 105), title="Texture classification")
    _save(figure, axes, path)


def match_curves(path: Path, results: Mapping[str, Result], title: str) -> None:
    """The first ranks of each method's cumulative match curve."""
    figure = Figure(figsize=(7, 5), layout="constrained")
    axes = figure.subplots()
    for method, result in results.items():
        curve = result.curve[:_LAST_RANK]
        ranks = np.arange(1, len(curve) + 1)
        axes.plot(ranks, curve, label=_label(method, result.sampled), **_STYLES[method])
        axes.set_xticks(ranks)
    axes.set(xlabel="rank", ylabel="matched within the rank (%)", title=title)
    _save(figure, axes, path)


def _label(method: str, sampled: bool) -> str:
    return f"{method} (sample)" if sampled else method


def _save(figure: Figure, axes: Axes, path: Path) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.set_axisbelow(True)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)
