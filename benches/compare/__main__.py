"""Runs the comparisons, and writes their tables into docs/performance.md."""

import argparse
import os
import platform
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info, threadpool_limits

from report import processor, replace_block
from spdiv._core.runtime import simd_level

from . import (
    accelerated,
    digits,
    fits,
    functions,
    large,
    memory,
    online,
    others,
    peers,
    pipelines,
    plot,
    search,
    shapes,
    stein,
    survey,
    survey_signals,
)

DOCS = Path(__file__).resolve().parents[2] / "docs"


def write(name: str, text: str) -> None:
    print(f"{text}\n", flush=True)
    replace_block(DOCS / "performance.md", name, text)


def pairs() -> str:
    peak, times, sweep = stein.peak_rate(), stein.beside_peers(), stein.sweep()
    packages = ["numpy", "numba", "pyriemann"] + ["torch"] * ("PyTorch" in peers.STEIN)
    blas = {
        f"{i['internal_api']} ({i.get('architecture')})"
        for i in threadpool_info()
        if i["user_api"] == "blas"
    }
    write(
        "machine",
        f"Measured on {processor()} ({simd_level()}; one core peaks at {peak:.0f} GFLOP/s), with "
        f"Python {platform.python_version()}, {', '.join(f'{p} {version(p)}' for p in packages)} "
        f"and {', '.join(sorted(blas))}.",
    )
    title = f"The Stein divergence on one thread, float64 ({processor()}, {simd_level()})"
    plot.draw(times, sweep, peak, title, DOCS / "img" / "speed.png")
    return f"{stein.table(times, peak)}\n\n{stein.sweep_summary(sweep)}"


SECTIONS = {
    "pairs": pairs,
    "shapes": shapes.table,
    "slow-paths": shapes.slow_paths,
    "large": large.stein,
    "large-jobs": large.others,
    "threads": stein.threads,
    "fit-threads": fits.threads,
    "memory": memory.table,
    "digits": digits.table,
    "descriptors": others.descriptors,
    "filters": survey_signals.filters,
    "metrics": others.metrics,
    "means": others.means,
    "mixed-channels": survey.mixed_channels,
    "functions": functions.stacks,
    "online": online.table,
    "pipelines": pipelines.imagery,
    "many-classes": pipelines.many_classes,
    "accelerated": accelerated.table,
    "search": search.table,
    "worst": survey.worst,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="compare", description=__doc__)
    parser.add_argument(
        "--only", help="run these parts alone", nargs="+", choices=SECTIONS, default=list(SECTIONS)
    )
    with threadpool_limits(1):
        for name in parser.parse_args().only:
            if name in ("accelerated", "search") and not os.environ.get("SPDIV_DATA"):
                print(f"{name}: skipped, since SPDIV_DATA is unset")
            elif name != "memory" or platform.system() == "Linux":
                write(name, SECTIONS[name]())


if __name__ == "__main__":
    main()
