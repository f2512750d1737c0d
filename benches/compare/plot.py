"""The plot of docs/performance.md."""

from pathlib import Path

from matplotlib.figure import Figure

from .stein import Times

COLOURS = {"pyRiemann": "C1", "NumPy": "C0", "PyTorch": "C4", "Numba": "C2", "LAPACK": "C5"}


def draw(times: Times, sweep: Times, peak: float, title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    both = dict(sorted((sweep | {d: t for d, t in times.items() if d not in sweep}).items()))
    for name, colour in COLOURS.items():
        if name in next(iter(times.values())):
            seconds = [t[name] for t in times.values()]
            left.plot(list(times), [1e9 * s for s in seconds], "o-", c=colour, ms=4, label=name)
    left.plot(list(both), [1e9 * t["spdiv"] for t in both.values()], c="C3", lw=2.5, label="spdiv")
    large = [d for d in both if d >= 5]
    left.plot(large, [d**3 / 3 / peak for d in large], ":", c="grey", label="the core's peak")
    left.set(ylabel="nanoseconds a pair", yscale="log")
    left.legend(frameon=False)

    leads = [min(t[name] for name in COLOURS if name in t) / t["spdiv"] for t in times.values()]
    right.plot(list(times), leads, "o-", c="C3", lw=2.5, label="the fastest peer")
    over_numpy = [t["NumPy"] / t["spdiv"] for t in both.values()]
    right.plot(list(both), over_numpy, ".-", c="C0", lw=1, label="batched NumPy")
    right.set(ylabel="spdiv's speed, times that of", yscale="log", ylim=(1, None))
    right.set_yticks([1, 2, 5, 10, 20, 50, 100], ["1", "2", "5", "10", "20", "50", "100"])
    right.legend(frameon=False)
    ticks = [2**power for power in range(1, 8)]
    for axes in left, right:
        axes.set(xlabel="matrix size d", xscale="log")
        axes.set_xticks(ticks, [str(tick) for tick in ticks])
        axes.minorticks_off()
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title)
    figure.savefig(path, dpi=110)
