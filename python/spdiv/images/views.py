"""The views of a picture, for the learner."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._core.arrays import Floats
from ..learner import tuning
from ..learner.charts import Chart, moment_chart
from ..learner.views import View
from .summaries import view_blocks


def _covariance_chart(blocks: Floats, variances: Floats | None = None) -> Chart:
    variances = np.einsum("nbii->nbi", blocks) if variances is None else variances
    usual = variances.mean(axis=0)
    usual += tuning.PICTURE_FLOOR * usual.mean() + 1e-6
    chart = moment_chart(blocks, tuning.PICTURE_LOADING, usual)
    # Gains would magnify just the features that never varied.
    return replace(chart, gains=np.ones_like(chart.gains))


def _gaussian_chart(blocks: Floats) -> Chart:
    """For the second moments of [v, 1], whose diagonal also holds the square of v's mean."""
    return _covariance_chart(blocks, np.einsum("nbii->nbi", blocks) - blocks[..., -1] ** 2)


def _vector_chart(blocks: Floats) -> Chart:
    """Changes only the unit, since a network has learned how much each entry matters."""
    unit = np.ptp(blocks, axis=0).max() or 1
    return Chart(None, np.full((1, 1, 1), 1 / unit), np.ones(blocks.shape[3]))


_CHARTS: dict[str, Any] = {
    "grey": _covariance_chart,
    "stripes": _covariance_chart,
    "colour cells": _gaussian_chart,
    "grey cells": _gaussian_chart,
    "detail": partial(moment_chart, loading=tuning.PICTURE_LOADING),
    "embedding": _vector_chart,
}


def learner_views(names: str | Sequence[str] | None, embedded: bool) -> list[View]:
    """The views of those names, or all that there are."""
    known = list(_CHARTS)[: None if embedded else -1]
    chosen = known if names is None else [names] if isinstance(names, str) else names
    if not (np.iterable(chosen) and len(chosen) and all(name in known for name in chosen)):
        raise ValueError(f"views must be of {known}, or 'embedding' if that is set, not {names!r}")
    # None is dropped for want of room, and as a family of its own none is screened out.
    view = partial(View, ridges=(), kernels=tuning.PICTURE_KERNELS, places=0, kernel_entries=1)
    own: dict[str, Any] = {
        "detail": {"prices": {"resolution": tuning.PRICE}},
        "embedding": {"votes": tuning.EMBEDDING_VOTES},
    }
    return [
        view(name, partial(view_blocks, name), _CHARTS[name], family=name, **own.get(name, {}))
        for name in known
        if name in chosen
    ]
