"""The real classification tasks, read from the folder that SPDIV_DATA names."""

import csv
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold

import spdiv

Array = NDArray[Any]
Labelled = tuple[Array, Array]
Split = tuple[Array, Array, Array, Array]
"""X_train, y_train, X_test, y_test."""

BRODATZ = {
    "5c": [24, 53, 55, 77, 84],
    "10": [4, 9, 19, 21, 24, 28, 29, 36, 37, 38],
    "16c": [3, 4, 5, 6, 9, 21, 24, 29, 32, 33, 54, 55, 57, 68, 77, 84],
}


def split(y: Array, k: int, seed: int) -> tuple[Array, Array]:
    """Indices of k random training rows a class, and of the rest. A class keeps one test row."""
    rng = np.random.default_rng(seed)
    orders = [rng.permutation(np.flatnonzero(y == label)) for label in np.unique(y)]
    parts = [np.split(order, [max(1, min(k, len(order) - 1))]) for order in orders]
    train, test = zip(*parts, strict=True)
    return np.concatenate(train), np.concatenate(test)


def repeats(data: Labelled, k: int, count: int = 5) -> list[Split]:
    """The splits of seeds 0 to count - 1."""
    X, y = data
    indices = [split(y, k, seed) for seed in range(count)]
    return [(X[train], y[train], X[test], y[test]) for train, test in indices]


def texture_tiles(paths: Sequence[Path]) -> Labelled:
    """One class an image: resized to 256x256 and cut into 64 tiles of 32x32."""
    tiles = [spdiv.describe(spdiv.read_image(path), size=(256, 256), tile=32) for path in paths]
    return np.concatenate(tiles), np.repeat(np.arange(len(paths)), 64)


def described(folders: Sequence[Path], features: str, size: tuple[int, int]) -> Labelled:
    """One class a folder, one descriptor an image."""
    paths = [sorted(folder.iterdir()) for folder in folders]
    X = spdiv.RegionCovariance(features, size=size).fit_transform([p for ps in paths for p in ps])
    return X, np.repeat(np.arange(len(paths)), [len(ps) for ps in paths])


@cache
def brodatz(data: Path, test: str) -> Labelled:
    return texture_tiles([data / "brodatz" / f"D{number}.gif" for number in BRODATZ[test]])


@cache
def randen(data: Path, test: str) -> Labelled:
    return texture_tiles(sorted((data / "randen" / test).glob("*.png")))


@cache
def orl(data: Path) -> Labelled:
    return described(sorted((data / "orl").glob("s*")), "face", (64, 64))


@cache
def ward(data: Path) -> Labelled:
    return described(sorted((data / "ward").glob("p*")), "person", (64, 32))


def erp(data: Path) -> Labelled:
    with np.load(data / "eeg" / "erp_covariances.npz") as file:
        return file["X"], file["y"]


def ssvep(data: Path) -> list[Split]:
    """One split a subject, whose last recording is the test."""
    with np.load(data / "eeg" / "ssvep_covariances.npz") as file:
        X, y, subject, session = (file[key] for key in ("X", "y", "subject", "session"))
    splits = []
    for person in np.unique(subject):
        test = session == session[subject == person].max()
        train = (subject == person) & ~test
        splits.append((X[train], y[train], X[test], y[test]))
    return splits


TASKS: dict[str, Callable[[Path], list[Split]]] = {
    "randen 16c, 25 tiles": lambda data: repeats(randen(data, "16c"), 25),
    "randen 16c, 5 tiles": lambda data: repeats(randen(data, "16c"), 5),
    "brodatz 10, 25 tiles": lambda data: repeats(brodatz(data, "10"), 25),
    "brodatz 16c, 25 tiles": lambda data: repeats(brodatz(data, "16c"), 25),
    "orl, 3 images": lambda data: repeats(orl(data), 3),
    "ward, 10 images": lambda data: repeats(ward(data), 10, count=3),
    "erp, 30 trials": lambda data: repeats(erp(data), 30),
    "ssvep, last recording": ssvep,
}
"""Each task's name, and the function that loads its splits from the data folder."""


def _trials(data: Path, name: str) -> tuple[Array, Array, Array]:
    with np.load(data / "eeg" / f"{name}_trials.npz") as file:
        return file["X"].astype(np.float64), file["y"], file["subject"]


def within_subjects(data: Path, name: str) -> list[Split]:
    """Raw trials: five shuffled, stratified folds of each subject."""
    X, y, subject = _trials(data, name)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return [
        (X[rows[train]], y[rows[train]], X[rows[test]], y[rows[test]])
        for rows in (np.flatnonzero(subject == person) for person in np.unique(subject))
        for train, test in folds.split(rows, y[rows])
    ]


def new_subject(data: Path) -> list[Split]:
    """Motor imagery as OAS covariances, each subject recentred; one subject is the test."""
    trials, y, subject = _trials(data, "imagery")
    X = spdiv.recenter(spdiv.Covariances("oas").transform(trials), subject)
    return [
        (X[~test], y[~test], X[test], y[test]) for test in subject == np.unique(subject)[:, None]
    ]


def radar(data: Path) -> list[Split]:
    """100 training pixels a class, and every tenth of the other labelled, valid ones."""
    with np.load(data / "radar" / "san_francisco.npz") as file:
        T, labels = file["T"], file["labels"]
    usable = (labels > 0) & spdiv.is_spd(T)
    splits = repeats((T[usable], labels[usable]), 100)
    return [(X, y, X_test[::10], y_test[::10]) for X, y, X_test, y_test in splits]


class TrialSplit(NamedTuple):
    """Raw trials, as an array or a list of unequal lengths. `groups` are the training trials'."""

    X: Any
    y: Array
    X_test: Any
    y_test: Array
    groups: Array | None = None


def marked_splits(data: Path, name: str) -> list[TrialSplit]:
    """A file of trials/, whose `splits` mark training trials 1 and test trials 2."""
    with np.load(data / "trials" / f"{name}.npz") as file:
        X, y, splits, groups, lengths = map(file.get, ("X", "y", "splits", "groups", "length"))

    def trials(mask: Array) -> Any:
        if lengths is None:
            return X[mask]
        return [X[i, :, : lengths[i]] for i in np.flatnonzero(mask)]

    return [
        TrialSplit(trials(a), y[a], trials(b), y[b], None if groups is None else groups[a])
        for a, b in zip(splits == 1, splits == 2, strict=True)
    ]


def raw_task(data: Path, name: str) -> list[TrialSplit]:
    """The splits of one of `RAW_TASKS`, or of "effort", which is a regression."""
    if name in ("imagery", "p300"):
        return [TrialSplit(*split) for split in within_subjects(data, name)]
    return marked_splits(data, name)


RAW_TASKS = ("gestures", "vowels", "arithmetic", "openbci", "imagery", "p300")
"""Classification of raw trials, with no front end given."""
MORE_RAW_TASKS = ("leaves", "appliances", "handwriting", "bearings", "air")
REGRESSIONS = ("effort", "air")
PEOPLE_SETS = ("imagery", "p300", "armband")


def new_people(data: Path, name: str) -> list[tuple[TrialSplit, list[TrialSplit]]]:
    """Each half of the people, dealt in turn; and each other one's calibration and test."""
    if name == "armband":
        with np.load(data / "trials" / "armband.npz") as file:
            X, y, person = file["X"].astype(np.float64), file["y"], file["groups"]
    else:
        X, y, person = _trials(data, name)

    def split(rows: Array) -> TrialSplit:
        # The first 10 trials of each class; of a speller, all flashes up to the tenth target.
        ranks = np.array([np.sum(y[rows[:i]] == y[row]) for i, row in enumerate(rows)])
        early = ranks < 10
        if name == "p300":
            early[: np.flatnonzero(early)[-1]] = True
        return TrialSplit(X[rows[early]], y[rows[early]], X[rows[~early]], y[rows[~early]])

    people, halves = np.unique(person), []
    for known, others in (people[::2], people[1::2]), (people[1::2], people[::2]):
        rows = np.isin(person, known)
        training = TrialSplit(
            X[rows], y[rows], None, y[:0], person[rows] if len(known) > 1 else None
        )
        halves.append((training, [split(np.flatnonzero(person == other)) for other in others]))
    return halves


PICTURE_SETS = ("kth", "neu", "crc", "dtd", "orl", "ward")


def picture_task(data: Path, name: str) -> tuple[Array, Array, dict[str, list[Labelled]]]:
    """The paths, their labels, and for each protocol the training and test rows of its splits."""
    with open(data / "pictures" / f"{name}.csv", newline="") as file:
        head, *rows = csv.reader(file)
    paths, labels, *columns = np.array([row for row in rows if set(row[2:]) != {"0"}]).T
    protocols: dict[str, list[Labelled]] = {}
    for title, marks in zip(head[2:], columns, strict=True):
        own = np.flatnonzero(marks == "1"), np.flatnonzero(marks == "2")
        protocols.setdefault(title.split()[0], []).append(own)
    return np.array([str(data / path) for path in paths]), labels, protocols
