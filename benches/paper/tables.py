"""Results as Markdown, and their place in docs/paper.md."""

import platform
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from .protocol import METHODS, Result

RANKS = (1, 2, 3, 5, 10)


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table whose columns also line up on a terminal."""
    widths = [max(len(row[i]) for row in [header, *rows]) for i in range(len(header))]
    rule = ["-" * width for width in widths]
    return "\n".join(
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |"
        for row in [header, rule, *rows]
    )


def _cells(results: Mapping[str, Result], rank: int) -> list[str]:
    return [
        f"{result.curve[rank - 1]:.1f} ± {result.error(rank):.1f}" + " †" * result.sampled
        for result in results.values()
    ]


def _footnote(tests: Sequence[Mapping[str, Result]]) -> str:
    """Says how much of the protocol each sampled method ran."""
    sizes = {
        f"{method} on {result.n_queries:,} test matrices from {len(result.curves)} of the splits"
        for results in tests
        for method, result in results.items()
        if result.sampled
    }
    return f"\n\n† A random sample: {'; '.join(sorted(sizes))}." if sizes else ""


def accuracy_table(
    tests: Mapping[str, Mapping[str, Result]], published: Mapping[str, Sequence[int]]
) -> str:
    """One row a test, then the paper's own rows, which lack our two further methods."""
    rows = [[name, *_cells(results, 1)] for name, results in tests.items()]
    for name, figures in published.items():
        rows.append([name, *map(str, figures), *[""] * (len(METHODS) - len(figures))])
    return markdown(["Test", *METHODS], rows) + _footnote(list(tests.values()))


def rank_table(results: Mapping[str, Result]) -> str:
    """One row a rank of the cumulative match curve."""
    n_classes = min(len(result.curve) for result in results.values())
    rows = [[str(rank), *_cells(results, rank)] for rank in RANKS if rank <= n_classes]
    return markdown(["Rank", *METHODS], rows) + _footnote([results])


def processor() -> str:
    """The CPU's name, to print beside times."""
    if sys.platform == "linux":
        names: list[str] = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        return names[0] if names else platform.machine()
    return platform.processor() or platform.machine()


def replace_block(page: Path, name: str, text: str) -> None:
    """Put `text` between the page's two marker comments for `name`."""
    start, end = f"<!-- {name}:start -->", f"<!-- {name}:end -->"
    before, _, rest = page.read_text(encoding="utf-8").partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"{page} lacks the markers {start} and {end}")
    page.write_text(f"{before}{start}\n\n{text}\n\n{end}{after}", encoding="utf-8")
