"""Sections 5.1 to 5.3. Each experiment returns its table, and draws its chart if it has one."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tasks

from . import charts, folders, pedestrians, tables
from .protocol import Result, Sample, compare

TABLE_1 = {"FERET bd, in the paper": (35, 36, 47, 59), "FERET bg, in the paper": (47, 45, 58, 71)}


@dataclass(frozen=True)
class Settings:
    """What a user may change. None stands for the paper's protocol on the data in SPDIV_DATA."""

    charts: Path
    folder: Path | None = None
    train: int | None = None
    repeats: int | None = None
    poses: Sequence[str] = folders.FERET_TRAIN
    full: bool = False

    def splits(self, data: tasks.Labelled, train: int, repeats: int) -> list[tasks.Split]:
        return tasks.repeats(data, self.train or train, self.repeats or repeats)

    def compare(
        self, name: str, splits: Sequence[tasks.Split], samples: Mapping[str, Sample]
    ) -> dict[str, Result]:
        return compare(name, splits, {} if self.full else samples)


def data_folder() -> Path:
    folder = os.environ.get("SPDIV_DATA")
    if not folder or not Path(folder).is_dir():
        raise ValueError(
            "SPDIV_DATA must name the folder that docs/data.md describes; or give one experiment "
            "your own pictures with --folder"
        )
    return Path(folder)


def textures(settings: Settings) -> str:
    """25 of each texture's 64 tiles train, 10 times over."""
    if settings.folder:
        tests = {"your textures": settings.splits(folders.textures(settings.folder), 25, 10)}
    else:
        data = data_folder()
        sets = {f"album {test}": tasks.brodatz(data, test) for test in tasks.BRODATZ}
        sets |= {f"Randen {test}": tasks.randen(data, test) for test in ("5c", "16c")}
        tests = {name: settings.splits(tiles, 25, 10) for name, tiles in sets.items()}
        if settings.train is None:
            tests["Randen 16c, 5 tiles"] = settings.splits(sets["Randen 16c"], 5, 10)
    samples = {"TSC": Sample(splits=10, queries=100)}
    results = {name: settings.compare(name, splits, samples) for name, splits in tests.items()}
    charts.accuracy_bars(settings.charts / "textures.png", results)
    return tables.accuracy_table(results, {})


def faces(settings: Settings) -> str:
    """FERET trains on three poses and tests on two others. ORL trains on 3 random pictures."""
    if settings.folder:
        poses = folders.feret(settings.folder, settings.poses)
        tests = {f"FERET {pose}": [split] for pose, split in poses.items()}
    else:
        tests = {"ORL": settings.splits(tasks.orl(data_folder()), 3, 10)}
    samples = {"TSC": Sample(splits=2, queries=100)}
    results = {name: settings.compare(name, splits, samples) for name, splits in tests.items()}
    return tables.accuracy_table(results, TABLE_1)


def people(settings: Settings) -> str:
    """10 pictures of each person train, 20 times over."""
    crops = pedestrians.load(settings.folder or data_folder() / "ward")
    splits = settings.splits((np.arange(len(crops.people)), crops.people), 10, 20)
    return _reidentify(settings, "people", "Person re-identification", crops, splits)


def cameras(settings: Settings) -> str:
    """10 pictures of each person from one camera train, and all from another test."""
    crops = pedestrians.load(settings.folder or data_folder() / "ward")
    splits = pedestrians.camera_splits(crops, settings.train or 10, settings.repeats or 1)
    return _reidentify(settings, "cameras", "Re-identification across cameras", crops, splits)


def _reidentify(
    settings: Settings,
    name: str,
    title: str,
    crops: pedestrians.Crops,
    splits: Sequence[tasks.Split],
) -> str:
    """The splits hold positions among the crops."""
    X = crops.descriptors
    matrices = [(X[train], y_train, X[test], y_test) for train, y_train, test, y_test in splits]
    samples = {"logE-SR": Sample(splits=20, queries=200), "TSC": Sample(splits=6, queries=40)}
    results = settings.compare(name, matrices, samples)
    results = pedestrians.compare(name, crops, splits) | results
    title += "" if settings.folder else " on WARD"
    charts.match_curves(settings.charts / f"{name}.png", results, title)
    return tables.rank_table(results)
