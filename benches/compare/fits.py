"""What a second thread gains the fits that tune themselves."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import spdiv
from accuracy.raw_cost import synthetic
from report import markdown, processor
from spdiv._core.runtime import simd_level

from .survey_pictures import photographs
from .timing import duration, race


def _inputs(folder: Path) -> Iterator[tuple[Any, str, Any, Any]]:
    for shape in (288, 22, 500), (1200, 8, 200), (500, 64, 1000):
        (X, y), size = synthetic(*shape), "{:,} x {} x {:,}".format(*shape)
        yield spdiv.TrialClassifier, size, X, y
        yield spdiv.AutoClassifier, f"the covariances of {size}", spdiv.covariances(X), y
    paths = photographs(folder, 600, 200)
    for part in paths[:150], paths:
        y = [path.parent.name for path in part]
        yield spdiv.ImageClassifier, f"{len(part)} JPEGs of 200 x 200", part, y


def threads() -> str:
    """By Amdahl's law, a serial share s gains 1 / (s + (1 - s) / k) on k cores."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for kind, size, X, y in _inputs(Path(folder)):
            fits = (partial(kind(n_threads=k, progress=False).fit, X, y) for k in (1, 2))
            one, two = race(*fits, seconds=4 if np.size(X) < 1e7 else 20)
            serial = float(np.clip(2 * two / one - 1, 0, 1))
            gains = f"{one / two:.2f}", f"{serial:.0%}", f"{1 / (serial + (1 - serial) / 16):.1f}"
            rows.append([f"`{kind.__name__}`", size, duration(one), duration(two), *gains])
    head = ["Fit", "Input", "One thread", "Two", "Gain", "Serial share", "Implied gain on 16"]
    return f"{markdown(head, rows)}\n\nMeasured on {processor()} ({simd_level()})."
