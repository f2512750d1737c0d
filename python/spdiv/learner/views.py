"""What an estimator tells the learner: the views of its input, and how to walk over that input."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from .._core.arrays import Indices
from .._core.parallel import for_all
from . import tuning
from .charts import Chart

Chunks: TypeAlias = Iterable[tuple[Indices, Any]]
"""Some rows of the input, a few at a time: their places among those rows, and what views read."""


@dataclass(frozen=True, eq=False)
class View:
    """One way to look at the input. It never sees a label."""

    name: str
    blocks: Callable[[Any], Any]
    """Turns a chunk into blocks (n, blocks, rows, columns)."""
    chart: Callable[[Any], Chart] | None
    """Places a chart amid sample blocks. With none, they stay matrices, for the Stein kernel."""
    ridges: Sequence[float] = tuning.RIDGES
    kernels: Sequence[tuple[float, float]] = tuning.KERNELS
    landmarks: tuple[int, int, int] = field(
        default_factory=lambda: (tuning.FEW_LANDMARKS, tuning.FEW_LANDMARKS, tuning.MANY_LANDMARKS)
    )
    """The most that a kernel gets: while screening, later, and later if it clearly wins."""
    prices: Mapping[str, float] = field(default_factory=dict)
    """What it relies on, such as "timing", and the total loss that all such views must save."""
    luck: float = 0.0
    """They must also save this times the root of the total loss."""
    places: int = 1
    """How many of a model's `MOST_VIEWS` it takes up."""
    family: str | None = None
    """The best view of each family goes on to the final fit, however it did in the screening."""
    kernel_entries: int | None = None
    """The entries that count against its kernel, for room and in the prior. By default, all."""
    votes: float = 1.0
    """Its prior weight, against another view's."""
    least_weight: float = tuning.LEAST_VIEW_WEIGHT


def gather(
    chunks: Chunks, n: int, functions: Sequence[Callable[[Any], Any]], work: float
) -> list[Any]:
    """Each function's results for all n rows, from one pass that takes about `work` operations."""

    tables: dict[int, Any] = {}

    def run(chunk: tuple[Indices, Any]) -> None:
        places, whole = chunk[0], len(chunk[0]) == n and (np.diff(chunk[0]) > 0).all()
        for i, function in enumerate(functions):
            result = function(chunk[1])
            if i not in tables:
                tables.setdefault(i, result if whole else np.empty((n, *result.shape[1:])))
            if not whole:
                tables[i][places] = result

    for_all(run, chunks, work=work)
    return [tables[i] for i in range(len(tables))]
