"""``spdiv predict``."""

import csv
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from .._core.runtime import progress_bar
from ._folders import pictures_under
from ._model import load_model
from ._output import csv_text, print_json
from ._training import mean_by_picture

# Pictures described at a time: enough to keep every thread busy, few enough to bound the tiles.
_WHOLE_PICTURES = 128
_TILED_PICTURES = 8


def run(args: Namespace) -> None:
    """Print each picture's label and its probability."""
    descriptor, classifier = load_model(args)
    descriptor.set_params(progress=args.progress)  # A batch of large pictures is itself slow.
    paths = list(_pictures(args.images))
    labels = classifier.classes_.tolist()
    step = _TILED_PICTURES if descriptor.tile else _WHOLE_PICTURES
    rows = []
    with progress_bar(args.progress, len(paths), "predicting", unit="image") as bar:
        for start in range(0, len(paths), step):
            batch = paths[start : start + step]
            matrices, owners = descriptor.transform_tiles(batch)
            votes = mean_by_picture(classifier.predict_proba(matrices), owners)
            for path, vote in zip(batch, votes, strict=True):
                rows.append((path, labels[vote.argmax()], float(vote.max())))
            bar.update(len(batch))

    # Printed last, so that a failed run leaves no table that looks complete.
    columns = ("path", "label", "probability")
    if args.json:
        print_json([dict(zip(columns, row, strict=True)) for row in rows])
        return
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows((csv_text(path), csv_text(label), f"{p:.4f}") for path, label, p in rows)


def _pictures(names: list[str]) -> Iterator[str]:
    for name in names:
        if not os.path.isdir(name):
            os.stat(name)  # A mistyped last name should not wait for all the others.
            yield name
            continue
        found = [str(path) for path in pictures_under(Path(name))]
        if not found:
            raise ValueError(f"{name} holds no pictures")
        yield from found
