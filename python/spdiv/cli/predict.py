"""``spdiv predict``."""

import csv
import math
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._core.runtime import progress_bar
from ..images.folders import pictures_under
from ..images.novelty import warn_of_files
from ..images.voting import descriptor_of, label_images
from .models import load_model
from .output import csv_text, explained, print_json, say
from .wildcards import expand

# Pictures described at a time: enough to keep every thread busy, few enough to bound the memory.
_BATCH = 512

Row = tuple[str, object, float, float]


def run(args: Namespace) -> int:
    """Print each picture's label, probability and novelty. Return 1 if some input got none."""
    model = load_model(args)
    faults: list[str] = []
    paths = list(_pictures(args.images, faults))
    rows: list[Row] = []
    with progress_bar(len(paths), "predicting", unit="image") as bar:
        for start in range(0, len(paths), _BATCH):
            batch = paths[start : start + _BATCH]
            try:
                rows += _rows(model, batch)
            except (OSError, ValueError):
                # A fault that is no single file's, such as other units, recurs and ends the run.
                rows += _rows(model, list(_readable(model, batch, faults)))
            bar.update(len(batch))

    # Printed last, so that an interrupted run leaves no table that looks complete.
    if rows:
        _print(rows, args.json)
        warn_of_files([row[0] for row in rows], [row[-1] for row in rows])
    for fault in faults:
        say(f"error: {fault}")
    return 1 if faults else 0


def _pictures(names: list[str], faults: list[str]) -> Iterator[str]:
    for name in names:
        try:
            matches = expand(name)
        except ValueError as error:
            faults.append(str(error))
            continue
        for match in matches:
            if not os.path.isdir(match):
                yield match
                continue
            before = len(faults)
            found = pictures_under(Path(match), lambda error: faults.append(explained(error)))
            if not found and len(faults) == before:
                faults.append(f"{match} holds no pictures")
            yield from map(str, found)


def _readable(model: Any, paths: list[str], faults: list[str]) -> Iterator[str]:
    for path in paths:
        try:
            descriptor_of(model).transform_tiles([path])
        except (OSError, ValueError) as error:
            faults.append(explained(error))
        else:
            yield path


def _rows(model: Any, paths: list[str]) -> list[Row]:
    if not paths:
        return []
    codes, probabilities, novelty = label_images(model, paths)
    columns = model.classes_[codes], probabilities[range(len(paths)), codes], novelty
    return list(zip(paths, *(column.tolist() for column in columns), strict=True))


def _print(rows: list[Row], as_json: bool) -> None:
    columns = ("path", "label", "probability", "novelty")
    if as_json:
        known = [(*row, None if math.isnan(novelty) else novelty) for *row, novelty in rows]
        print_json([dict(zip(columns, row, strict=True)) for row in known])
        return
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    for path, label, p, novelty in rows:
        far = "" if math.isnan(novelty) else f"{novelty:.4f}"
        writer.writerow((csv_text(path), csv_text(label), f"{p:.4f}", far))
