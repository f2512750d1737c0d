"""Results as Markdown."""

from collections.abc import Mapping, Sequence

from report import markdown

from .protocol import METHODS, Result

RANKS = (1, 2, 3, 5, 10)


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
    return markdown(["Rank", *results], rows) + _footnote([results])
