"""What is kept of a view after the fit: its term in the scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from .._core.arrays import Floats, Indices
from ..learning import state
from .charts import Chart
from .kernels import radial, squares_of


@dataclass(frozen=True)
class Term(state.Record):
    """With v a row's vector less the centre, its scores are

    intercept + v @ linear + sum_k exp(-widths[k] |v - landmarks|²) @ duals[k]

    The Stein kernel has no chart and no vector. Its landmarks are `Blocks`, and its distance is J.
    """

    _stored: ClassVar = {
        "view": state.text(),
        "chart": state.record(Chart),
        "longest": state.number(),
        "reach": state.optional(state.number(positive=True)),
        "centre": state.floats("entries"),
        "linear": state.floats("entries m"),
        "landmarks": state.floats("landmarks entries"),
        "widths": state.floats("widths", positive=True),
        "duals": state.floats("widths landmarks m"),
        "intercept": state.floats("m"),
        "weight": state.number(positive=True),
        "mean": state.optional(state.floats("entries")),
        "changes": state.optional(state.floats("m entries")),
        "usual": state.optional(state.floats("m")),
        "known": state.optional(state.indices("known", below="m")),
    }
    view: str
    chart: Any
    longest: float
    """A longer v is cut to this length."""
    reach: float | None
    """The |v|² at which novelty is 1, if there is one."""
    centre: Floats
    linear: Floats
    landmarks: Any
    widths: Floats
    duals: Floats
    intercept: Floats
    weight: float = 1.0
    """Its share in the model."""
    mean: Any = None
    """That of v over the training rows, whatever their weights."""
    changes: Any = None
    """What a class, or a unit of a response, adds to that mean."""
    usual: Any = None
    """The mean of its scores over the training rows, if it has kernels."""
    known: Indices | None = None
    """If it has seen only these classes, it only moves probability among them."""

    @cached_property
    def squares(self) -> Floats:
        return squares_of(self.landmarks)

    def scores(self, blocks: Floats) -> tuple[Floats, Floats]:
        """The scores of each row of the view's blocks, and its novelty."""
        vectors = self.chart.vectors(blocks)
        vectors -= self.centre
        return self.centred_scores(vectors)

    def centred_scores(self, vectors: Floats) -> tuple[Floats, Floats]:
        """The same for each v, which may be overwritten."""
        squares = squares_of(vectors)
        novelty = squares / (self.reach or np.inf)
        shorten(vectors, squares, self.longest)
        scores: Floats = vectors @ self.linear + self.intercept
        if len(self.widths):
            products = vectors @ self.landmarks.T
            for width, duals in zip(self.widths, self.duals, strict=True):
                scores += radial(products, width, (squares, self.squares)) @ duals
        return scores, novelty


def shorten(vectors: Floats, squares: Floats, longest: float) -> None:
    """Cut the vectors that are longer than that, and their squared lengths, in place."""
    if (far := squares > longest**2).any():
        vectors[far] *= (longest / np.sqrt(squares[far]))[:, None]
        squares[far] = longest**2
