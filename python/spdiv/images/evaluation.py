"""Scores of a folder's pictures, by cross-validation or on a second folder."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from .._core.arrays import Array, Floats, Indices
from .._core.runtime import progress_bar, warn
from ..learning.cmc import cmc
from ..learning.novelty import unchecked
from .novelty import warn_of_files
from .samples import Samples, fingerprints
from .voting import TilePipeline, answers

_NEVER_TESTED = -1


def assign_folds(
    codes: Indices, subjects: Indices, n_folds: int, seed: int, originals: Indices | None = None
) -> Indices:
    """The fold that tests each sample, given its class and subject. Every fold trains every class.

    A class's subjects are dealt out whole. The tiles of a class's only picture are dealt in
    bands, since neighbouring tiles resemble each other. A class of one sample is only trained on.
    Copies share a subject, and a number in `originals`.
    """
    rng, folds, dealt = np.random.default_rng(seed), np.full(len(codes), _NEVER_TESTED), 0
    for code in np.unique(codes):
        rows = np.flatnonzero(codes == code)
        own, places = np.unique(subjects[rows], return_inverse=True)
        if len(own) > 1:
            # Carrying on from the last class keeps the folds even when classes are small.
            folds[rows] = (dealt + np.argsort(rng.permutation(len(own))))[places] % n_folds
            dealt += len(own)
            continue
        own, places = np.unique(rows if originals is None else originals[rows], return_inverse=True)
        if len(own) > 1:
            folds[rows] = places * min(n_folds, len(own)) // len(own)
    return folds


def cross_validate(samples: Samples, classifier: Any, n_folds: int, seed: int) -> dict[str, Any]:
    """The figures that docs/command-line.md lists for ``spdiv evaluate --json``."""
    owners, m = samples.owners, len(samples.classes)
    codes = samples.codes[owners]
    starts = np.searchsorted(owners, np.arange(len(samples.codes)))
    originals = np.arange(len(owners)) + (starts[samples.originals] - starts)[owners]
    folds = assign_folds(codes, samples.subjects[owners], min(n_folds, len(codes)), seed, originals)
    tested = folds != _NEVER_TESTED
    if not tested.any():
        raise ValueError(
            "each class has a single sample, so none can be held out; add pictures, or cut "
            "them into several tiles with --tile"
        )
    used = np.unique(folds[tested])
    probabilities, votes = np.zeros((len(codes), m)), np.zeros((len(samples.codes), m))
    found, winners = np.full(len(codes), -1), np.full(len(samples.codes), -1)
    # A fold that is unlike the rest counts in the score, and must not end the run.
    with unchecked(), progress_bar(len(used), "cross-validating", unit="fold") as bar:
        for fold in used:
            test = folds == fold
            model = samples.fit(clone(classifier), ~test)
            own, held_out = samples.matrices[test], np.unique(owners[test])
            whole = winners[held_out], votes[held_out] = answers(model, own, owners[test])[:2]
            found[test], probabilities[test] = _of_rows(model, own, whole)
            bar.update()

    copies = samples.originals != np.arange(len(samples.codes))
    counts, pictures = np.bincount(codes[tested], minlength=m), np.bincount(samples.codes[~copies])
    subjects = np.bincount(samples.codes[np.unique(samples.subjects, return_index=True)[1]])
    units = np.select(
        [subjects < pictures, pictures > 1, counts > 0], ["sub-folders", "pictures", "tiles"], ""
    )
    curve = cmc(probabilities[tested], codes[tested], np.arange(m))
    return {
        "folds": len(used),
        **_figures(samples, found, winners, votes, units),
        "cmc": curve.tolist(),
        "copies": sorted(str(samples.paths[i]) for i in np.flatnonzero(copies)),
    }


def score_on(
    samples: Samples, classifier: Any, paths: list[Path], labels: list[str]
) -> dict[str, Any]:
    """The same figures for a model of all of `samples`, on other pictures.

    Copies of training pictures are left out. A class that was not trained on counts as wrong.
    """
    matrices, owners = samples.descriptor.transform_tiles(paths)
    seen = set(fingerprints(samples.matrices, samples.owners))
    new = np.array([mark not in seen for mark in fingerprints(matrices, owners)])
    copies, names = [str(paths[i]) for i in np.flatnonzero(~new)], np.array(labels)[new]
    if not np.isin(names, samples.classes).any():
        raise ValueError(
            f"the test pictures of the classes that were trained on, such as {copies[0]}, are all "
            "among the training pictures; give two separate folders"
        )
    if copies:
        warn(
            "test pictures that are also training pictures are left out: "
            f"{len(copies):,} of {len(paths):,}, such as {copies[0]}"
        )
    classes = np.union1d(samples.classes, names)
    codes, rows = np.searchsorted(classes, names), new[owners]
    owners = (np.cumsum(new) - 1)[owners[rows]]
    files, own = [paths[i] for i in np.flatnonzero(new)], np.arange(len(codes))
    test = Samples(
        samples.descriptor, files, classes.tolist(), codes, own, own, matrices[rows], owners
    )

    model = samples.fit(classifier)
    trained = np.searchsorted(classes, model.classes_)
    winners, votes, novelty = answers(model, test.matrices, owners)
    warn_of_files(files, novelty)
    with unchecked():  # The lines above have checked them.
        found, probabilities = _of_rows(model, test.matrices, (winners, votes))
    known = np.isin(codes[owners], trained)
    curve = cmc(probabilities[known], codes[owners][known], trained) * known.mean()
    units = np.where(np.isin(np.arange(len(classes)), codes), "pictures", "")
    return {
        "folds": None,
        **_figures(test, trained[found], trained[winners], votes, units),
        "cmc": curve.tolist(),
        "untrained": np.setdiff1d(classes, samples.classes).tolist(),
        "copies": copies,
    }


def _of_rows(model: Any, rows: Floats, whole: tuple[Indices, Floats]) -> tuple[Indices, Floats]:
    """Each row's position in `classes_` and probabilities: its picture's, unless it is a tile."""
    if not isinstance(model, TilePipeline):
        return whole
    return np.searchsorted(model.classes_, model[1:].predict(rows)), model[1:].predict_proba(rows)


def _figures(
    samples: Samples, found: Indices, winners: Indices, votes: Floats, units: Array
) -> dict[str, Any]:
    """Score the class codes given to rows (-1 if untested) and to pictures.

    `votes` are the pictures' probabilities, and `units` says what was held out of each class.
    """
    m, tested = len(samples.classes), found >= 0
    confusion = np.zeros((m, m), dtype=np.int64)
    np.add.at(confusion, (samples.codes[samples.owners[tested]], found[tested]), 1)
    counts, pictures = confusion.sum(axis=1), np.bincount(samples.codes, minlength=m)
    # A picture whose tiles were held out in turn was partly trained on.
    unseen = np.isin(units, ["sub-folders", "pictures"])
    whole = pictures * unseen
    pictures_right = np.bincount(samples.codes, winners == samples.codes, m) * unseen
    per_class = [
        {
            "class": name,
            "pictures": int(pictures[code]),
            "held_out": str(units[code]) or None,
            "tested": int(counts[code]),
            "accuracy": _share(confusion[code, code], counts[code]),
            "picture_accuracy": _share(pictures_right[code], whole[code]),
        }
        for code, name in enumerate(samples.classes)
    ]
    wrong = [
        {
            "path": str(samples.paths[i]),
            "class": samples.classes[samples.codes[i]],
            "label": samples.classes[winners[i]],
            "probability": float(votes[i].max()),
        }
        for i in np.argsort(-votes.max(axis=1), kind="stable")
        if unseen[samples.codes[i]] and winners[i] not in (-1, samples.codes[i])
    ]
    return {
        "accuracy": _share(confusion.trace(), confusion.sum()),
        "balanced_accuracy": float(np.mean(confusion.diagonal()[counts > 0] / counts[counts > 0])),
        "picture_accuracy": _share(pictures_right.sum(), whole.sum()),
        "classes": samples.classes,
        "per_class": per_class,
        "confusion": confusion.tolist(),
        "wrong": wrong,
    }


def _share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None
