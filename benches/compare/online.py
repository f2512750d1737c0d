"""Updates by one trial at a time, on one thread."""

from collections.abc import Callable
from typing import Any

import pyriemann.artifact_detection
import pyriemann.preprocessing

import spdiv
from report import markdown, processor
from spdiv._core.runtime import simd_level
from tasks import Array

from .functions import trials
from .timing import duration, figure, race

STREAM = 50


def _stream(model: Any, X: Array) -> Callable[[], object]:
    model.fit(X[STREAM:])
    return lambda: [model.partial_fit(trial) for trial in X[:STREAM, None]]


def table() -> str:
    x = trials(2 * STREAM, 22, 500)
    X, referenced = (spdiv.covariances(s) for s in (x, x - x.mean(axis=1, keepdims=True)))
    rows = []
    for peer, options in [
        (pyriemann.preprocessing.Whitening, ()),
        (pyriemann.preprocessing.Whitening, ("riemann",)),
        (pyriemann.artifact_detection.Potato, ()),
    ]:
        ours = getattr(spdiv, peer.__name__)
        cases = (ours, X), (ours, referenced), (peer, X)
        times = race(*(_stream(kind(*options), C) for kind, C in cases), seconds=1.0) / STREAM
        name = f"`{ours(*options)!r}`"
        rows.append([name, *map(duration, times), figure(times[2] / times[0])])
    header = ["`partial_fit`, one 22x22 trial", "spdiv", "With an average reference", "pyRiemann"]
    return f"{markdown([*header, 'Ratio'], rows)}\n\nMeasured on {processor()} ({simd_level()})."
