"""``spdiv evaluate``."""

from argparse import Namespace
from typing import Any

import numpy as np

from .._core.arrays import Indices
from .._core.runtime import progress_bar
from ..learning.cmc import cmc
from ._folders import SUFFIXES, labelled_pictures
from ._output import check_output, print_json, print_table, printable
from ._training import Samples, load_samples, make_classifier, mean_by_picture

_NEVER_TESTED = -1


def assign_folds(picture_codes: Indices, owners: Indices, n_folds: int, seed: int) -> Indices:
    """The fold that tests each sample. Every class is in the training set of every fold.

    A class's pictures are dealt out whole. The tiles of a class's only picture are dealt in
    bands, since neighbouring tiles resemble each other. A class of one sample is only trained on.
    """
    rng = np.random.default_rng(seed)
    picture_folds = np.full(len(picture_codes), _NEVER_TESTED)
    lone, dealt = [], 0
    for code in np.unique(picture_codes):
        pictures = rng.permutation(np.flatnonzero(picture_codes == code))
        if len(pictures) == 1:
            lone.append(pictures[0])
        else:
            # Carrying on from the last class keeps the folds even when classes are small.
            picture_folds[pictures] = (dealt + np.arange(len(pictures))) % n_folds
            dealt += len(pictures)
    folds = picture_folds[owners]
    for picture in lone:
        tiles = np.flatnonzero(owners == picture)
        if len(tiles) > 1:
            folds[tiles] = np.arange(len(tiles)) * min(n_folds, len(tiles)) // len(tiles)
    return folds


def run(args: Namespace) -> None:
    """Cross-validate, and report the accuracy of each class."""
    paths, labels = labelled_pictures(args.folder)
    if args.plot:
        from . import _plots

        _plots.check_format(args.plot)
        check_output(args.plot, paths)
        beside = any(args.plot.parent.samefile(place) for place in {p.parent for p in paths})
        if beside and args.plot.suffix.lower() in SUFFIXES:
            raise ValueError(
                f"cannot write {args.plot}: the next run would take it for one of the pictures "
                "beside it; choose another folder"
            )
    samples = load_samples(paths, labels, args)
    report = _cross_validate(samples, args)
    if args.plot:
        _plots.draw_evaluation(
            args.plot, samples.classes, np.array(report["confusion"]), report["cmc"]
        )
    if args.json:
        print_json(samples.summary(args.classifier) | report)
        return
    print(f"{samples.heading(args.classifier)} --folds {report['folds']}\n")
    _print_report(report, tiled=samples.descriptor.tile is not None)
    if args.plot:
        print(f"wrote {printable(args.plot)}")


def _cross_validate(samples: Samples, args: Namespace) -> dict[str, Any]:
    codes, weights, m = samples.codes, samples.weights, len(samples.classes)
    n_folds = min(args.folds, len(codes))
    folds = assign_folds(samples.picture_codes, samples.owners, n_folds, args.seed)
    tested = folds != _NEVER_TESTED
    if not tested.any():
        raise ValueError(
            "each class has a single sample, so none can be held out; add pictures, or cut "
            "them into several tiles with --tile"
        )
    used = np.unique(folds[tested])
    probabilities = np.zeros((len(codes), m))
    with progress_bar(args.progress, len(used), "cross-validating", unit="fold") as bar:
        for fold in used:
            test = folds == fold
            classifier = make_classifier(args.classifier, args.threads, args.progress)
            classifier.fit(samples.matrices[~test], codes[~test], sample_weight=weights[~test])
            probabilities[test] = classifier.predict_proba(samples.matrices[test])
            bar.update()

    confusion = np.zeros((m, m), dtype=np.int64)
    np.add.at(confusion, (codes[tested], probabilities[tested].argmax(axis=1)), 1)
    counts = confusion.sum(axis=1)
    pictures = np.bincount(samples.picture_codes)
    held_out_whole = pictures[samples.picture_codes] > 1
    right = mean_by_picture(probabilities, samples.owners).argmax(axis=1) == samples.picture_codes
    per_class = [
        {
            "class": name,
            "pictures": int(pictures[code]),
            "tested": int(counts[code]),
            "accuracy": _share(confusion[code, code], counts[code]),
            "picture_accuracy": (
                float(right[samples.picture_codes == code].mean()) if pictures[code] > 1 else None
            ),
        }
        for code, name in enumerate(samples.classes)
    ]
    return {
        "folds": len(used),
        "accuracy": _share(confusion.trace(), confusion.sum()),
        "balanced_accuracy": float(np.mean(confusion.diagonal()[counts > 0] / counts[counts > 0])),
        "picture_accuracy": _share(right[held_out_whole].sum(), held_out_whole.sum()),
        "classes": samples.classes,
        "per_class": per_class,
        "confusion": confusion.tolist(),
        "cmc": cmc(probabilities[tested], codes[tested], np.arange(m)).tolist(),
    }


def _share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None


def _print_report(report: dict[str, Any], tiled: bool) -> None:
    def percent(share: float | None) -> str:
        return "-" if share is None else f"{share:.1%}"

    classes = report["per_class"]
    total = {key: sum(row[key] for row in classes) for key in ("pictures", "tested")}
    columns = {"class": "class", "pictures": "pictures"}
    columns |= {"tested": "tiles", "accuracy": "tiles right"} if tiled else {"accuracy": "right"}
    if tiled and report["picture_accuracy"] is not None:
        columns["picture_accuracy"] = "pictures right"
    overall: dict[str, Any] = {**report, **total, "class": "all"}
    rows = [
        [percent(row[key]) if key.endswith("accuracy") else row[key] for key in columns]
        for row in [*classes, overall]
    ]
    print_table([list(columns.values()), *rows])
    print(
        f"\naccuracy {percent(report['accuracy'])}, "
        f"mean over classes {percent(report['balanced_accuracy'])}"
    )
    if any(row["tested"] == 0 for row in classes):
        print("A class of one sample is trained on but cannot be tested.")
    if any(row["pictures"] == 1 and row["tested"] for row in classes):
        print("A class of one picture is tested on other parts of it; new pictures may do worse.")
