"""ImageClassifier beside pretrained networks and the paper's descriptors, and what it costs."""

import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import spdiv
from spdiv.images.samples import descriptor_for
from tasks import PICTURE_SETS, Array, picture_task

from .networks import NETWORKS, embedding, vector
from .tables import Table, marked, rounded

MODELS = ("Image", "one descriptor", *NETWORKS, *(f"Image + {name}" for name in NETWORKS))


def _model(name: str, paths: Array, y: Array) -> tuple[Any, Any]:
    """A classifier, and its input for each picture."""
    if name == "one descriptor":
        descriptor = descriptor_for(list(paths), list(y), "auto", "auto", None, None)
        return spdiv.AutoClassifier(), descriptor.transform(paths)
    if name in NETWORKS:
        steps = (
            StandardScaler(with_std=False),
            Normalizer(),
            LogisticRegression(C=100, max_iter=1000),
        )
        return make_pipeline(*steps), embedding(name)(map(spdiv.read_image, paths))
    network = name.partition(" + ")[2]
    return spdiv.ImageClassifier(embedding=embedding(network) if network else None), paths


def score(data: Path, task: str, name: str) -> float:
    """Percent right, averaged over the splits of each protocol and then over those."""
    paths, y, protocols = picture_task(data, task)
    try:
        model, X = _model(name, paths, y)
        means = [
            np.mean([model.fit(X[a], y[a]).score(X[b], y[b]) for a, b in splits])
            for splits in protocols.values()
        ]
    except ModuleNotFoundError as error:
        print(f"{task}, {name}: skipped, since {error.name} is missing", file=sys.stderr)
        return np.nan
    return 100 * float(np.mean(means))


def picture_tables(data: Path) -> dict[str, Table]:
    scores = np.array([[score(data, task, name) for name in MODELS] for task in PICTURE_SETS])
    table = [["Set", *MODELS]]
    for task, row in zip([*PICTURE_SETS, "mean"], [*scores, scores.mean(axis=0)], strict=True):
        table.append([task, *marked(row, np.nanmax(row), lambda v: f"{v:.1f}".replace("nan", ""))])
    return {"pictures": table}


def _seconds(call: Callable[[], Any], runs: int) -> float:
    def once() -> float:
        start = time.process_time()
        call()
        return time.process_time() - start

    return min(once() for _ in range(runs))


def _cost(paths: list[Path], y: Array) -> list[str]:
    model, few = spdiv.ImageClassifier(n_threads=1), paths[:300]
    fit = _seconds(partial(model.fit, paths, y), 1)
    tracemalloc.start()
    model.fit(paths, y)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    each = _seconds(partial(model.predict, few), 5) / len(few)
    decoding = _seconds(lambda: [np.asarray(Image.open(p)).shape for p in few], 5) / len(few)
    cells = [*map(rounded, (fit, peak, 1e3 * each, each / decoding))]
    try:
        network = _seconds(lambda: [vector("ResNet-18", spdiv.read_image(p)) for p in few[:18]], 3)
    except ModuleNotFoundError:
        return [*cells, "", ""]
    return [*cells, rounded(1e3 * network / 18), rounded(network / 18 / each)]


def picture_cost_tables(data: Path) -> dict[str, Table]:
    """On distinct JPEGs, which are enlarged crops of kth's."""
    sources, y, _ = picture_task(data, "kth")
    table = [["Training set", "fit, s", "its peak, MB", "a label, ms", "in times decoding"]]
    table[0] += ["ResNet-18's vector, ms", "in times our label"]
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for n, size in (
            (200, (200, 200)),
            (2000, (200, 200)),
            (20000, (200, 200)),
            (18, (4000, 3000)),
        ):
            rows = rng.integers(len(y), size=n)
            paths = [Path(folder, f"{index}.jpg") for index in range(n)]
            for row, path in zip(rows, paths, strict=True):
                box = (*rng.uniform(0, 20, 2), *rng.uniform(180, 200, 2))
                Image.open(sources[row]).resize((200, 200)).resize(size, box=box).save(
                    path, quality=85
                )
            table.append([f"{n:,} of {size[0]} x {size[1]}", *_cost(paths, y[rows])])
    return {"picture-cost": table}
