"""``spdiv evaluate``."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..images.evaluation import cross_validate, score_on
from ..images.folders import SUFFIXES, labelled_pictures
from .models import heading, load_samples, make_classifier, summary
from .output import print_json, print_table, printable

# What to say when a class was tested on these.
_NOTES = {
    "sub-folders": "Sub-folders were held out whole, as different objects, videos or patients.",
    "tiles": "A class of one picture is tested on other parts of it; new pictures may do worse.",
    None: "A class of one sample is trained on but cannot be tested.",
}
_NAMED = 20


def run(args: Namespace) -> None:
    """Cross-validate, or score the test folder, and report the accuracy of each class."""
    paths, labels = labelled_pictures(args.folder)
    test_paths, test_labels = _test_pictures(args, labels) if args.test else ([], [])
    if args.plot:
        from . import plots

        inputs = paths + test_paths
        plots.check_plot(args.plot, inputs)
        beside = any(args.plot.parent.samefile(place) for place in {p.parent for p in inputs})
        if beside and args.plot.suffix.lower() in SUFFIXES:
            raise ValueError(
                f"cannot write {args.plot}: the next run would take it for one of the pictures "
                "beside it; choose another folder"
            )
    samples, classifier = load_samples(paths, labels, args), make_classifier(args.classifier)
    if args.test:
        report = score_on(samples, classifier, test_paths, test_labels)
    else:
        report = cross_validate(samples, classifier, args.folds or 5, args.seed or 0)
    if args.plot:
        plots.draw_evaluation(args.plot, report)
    if args.json:
        print_json(summary(samples, args.classifier) | report)
        return
    method = f"--test {printable(args.test)}" if args.test else f"--folds {report['folds']}"
    print(f"{heading(samples, args.classifier)} {method}\n")
    _print_report(report, tiled=samples.descriptor.tile is not None)
    _print_mistakes(report["wrong"])
    for note in _test_notes(report) if args.test else _fold_notes(report):
        print(note)
    if args.plot:
        print(f"wrote {printable(args.plot)}")


def _test_pictures(args: Namespace, classes: list[str]) -> tuple[list[Path], list[str]]:
    if args.folds is not None or args.seed is not None:
        raise ValueError("--folds and --seed are for cross-validation, which --test replaces")
    paths, labels = labelled_pictures(args.test, to_train=False)
    if set(labels).isdisjoint(classes):
        raise ValueError(
            f"{args.test} has none of the classes of {args.folder}, such as '{classes[0]}', but "
            f"has '{labels[0]}'; give it sub-folders with the same names"
        )
    return paths, labels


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


def _print_mistakes(wrong: list[dict[str, Any]]) -> None:
    for row in wrong[:_NAMED]:
        print(printable("wrong: {path} is taken for {label} ({probability:.0%})".format_map(row)))
    if len(wrong) > _NAMED:
        print(f"and {len(wrong) - _NAMED:,} more, with less certainty; --json lists them all")


def _test_notes(report: dict[str, Any]) -> Iterator[str]:
    if report["untrained"]:
        yield printable(f"Not trained on, and so all wrong: {', '.join(report['untrained'])}.")
    if any(row["tested"] == 0 for row in report["per_class"]):
        yield "A class with no test pictures is left out of the mean."


def _fold_notes(report: dict[str, Any]) -> Iterator[str]:
    held_out = {row["held_out"] for row in report["per_class"]}
    yield from (note for unit, note in _NOTES.items() if unit in held_out)
    if copies := report["copies"]:
        yield printable(
            f"Copies were held out with their originals: {len(copies):,}, such as {copies[0]}."
        )
    if {"sub-folders", "pictures"} <= held_out:
        yield "A class without several sub-folders is tested on single pictures, which may flatter."
    yield "This holds for pictures like these. Score another camera's or day's with --test OTHER."
