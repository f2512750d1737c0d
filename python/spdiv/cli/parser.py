"""The commands, their options and their help."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from .._core import __version__
from .output import printable, use_utf8

_FOLDER_HELP = "one sub-folder of pictures for each class, or a flat folder of one picture a class"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        use_utf8()
        self.exit(2, f"spdiv: error: {printable(message)} (see {self.prog} --help)\n")


class _Script(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, words: Any, option: Any = None) -> None:
        if not words:
            parser.error("name the script to run, or a module after -m")
        if not namespace.module and (not Path(words[0]).exists() or Path(words[0]).is_dir()):
            parser.error(f"{words[0]} is not a file; name a script, or a module after -m")
        namespace.script = words


def _shape(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]+)(?:[xX,]([0-9]+))?", text)
    if match is None or min(int(match[1]), int(match[2] or match[1])) < 2:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a size of at least 2 pixels, such as 32 or 64x32 (height x width)"
        )
    return int(match[1]), int(match[2] or match[1])


def _optional_shape(text: str) -> tuple[int, int] | str | None:
    if text == "none":
        return None
    return text if text == "auto" else _shape(text)


def _at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return parse


def _numbers(text: str) -> list[int]:
    return [_at_least(1)(part.strip()) for part in text.split(",")]


def build_parser() -> argparse.ArgumentParser:
    """The parser; `command` names the module that runs it."""
    parser = _Parser(
        prog="spdiv",
        description="Classify and segment pictures by their region covariances.",
        epilog="Start with 'spdiv demo'. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"spdiv {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, detail: str) -> argparse.ArgumentParser:
        description = f"{summary.capitalize()}. {detail}"
        return commands.add_parser(name, help=summary, description=description)

    demo = command(
        "demo",
        "run the paper's texture experiment on three photographs",
        "They come with scikit-image, so nothing is downloaded.",
    )
    demo.add_argument(
        "--plot", type=Path, metavar="FILE", help="draw a segmented mosaic of the photographs"
    )

    evaluate = command(
        "evaluate",
        "score a classifier on labelled pictures, by cross-validation or on a second folder",
        "Tiles of one picture never fall on both sides of a split, unless its class has no other.",
    )
    _add_training(evaluate)
    evaluate.add_argument(
        "--test",
        type=Path,
        metavar="OTHER",
        help="train on all of FOLDER and score this folder, such as another camera's or day's",
    )
    evaluate.add_argument(
        "--folds", type=_at_least(2), metavar="K", help="number of folds (default: 5)"
    )
    evaluate.add_argument(
        "--seed", type=_at_least(0), metavar="N", help="seed of the folds (default: 0)"
    )
    evaluate.add_argument(
        "--plot",
        type=Path,
        metavar="FILE",
        help="draw the confusion matrix, the CMC curve and the worst mistakes",
    )

    fit = command(
        "fit",
        "train a classifier on a folder of labelled pictures",
        "The model is for 'spdiv predict', 'spdiv segment' and spdiv.load.",
    )
    _add_training(fit)
    fit.add_argument(
        "-o", "--output", type=Path, required=True, metavar="MODEL", help="the .npz file to write"
    )

    predict = command(
        "predict",
        "label pictures",
        "Prints path, label, probability and novelty (over 1 is far from the training set) as CSV.",
    )
    predict.add_argument("model", type=Path, metavar="MODEL", help="a file made by 'spdiv fit'")
    predict.add_argument(
        "images", nargs="+", metavar="IMAGE", help="a picture, or a folder to search for pictures"
    )

    segment = command(
        "segment",
        "label each pixel of a picture by a sliding window",
        "The map's pixels are class numbers, from 1, shown in colour by its palette.",
    )
    _add_segment(segment)

    for each in commands.choices.values():
        each.add_argument("--json", action="store_true", help="print the result as JSON")
        each.add_argument(
            "--threads", type=_at_least(1), metavar="N", help="most threads to use (default: all)"
        )
        each.add_argument(
            "--no-progress",
            dest="progress",
            action="store_const",
            const=False,
            help="show no progress bars (they appear only on a terminal)",
        )

    accelerate = commands.add_parser(
        "accelerate",
        help="run a pyRiemann script, unchanged, on spdiv's core",
        description="Run a script as 'python SCRIPT ARGS' would, with pyRiemann accelerated.",
        usage="%(prog)s [-h] [--report] (SCRIPT | -m MODULE) [ARGS ...]",
    )
    accelerate.add_argument(
        "--report", action="store_true", help="at the end, say which calls ran in spdiv"
    )
    accelerate.add_argument(
        "-m", dest="module", action="store_true", help="run a module, as 'python -m' would"
    )
    accelerate.add_argument(
        "script",
        nargs=argparse.REMAINDER,
        action=_Script,
        metavar="SCRIPT",
        help="a Python file; all that follows is passed to it",
    )
    return parser


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help=_FOLDER_HELP)
    parser.add_argument(
        "--features",
        choices=["auto", "texture", "person", "face", "octaves", "grey-octaves"],
        default="auto",
        help="texture: intensity and derivatives; person: position, colour and derivatives; "
        "face: intensity, position and Gabor filters; octaves: derivatives at four scales "
        "(default: octaves; with --size or --classifier, person for colour and texture for grey)",
    )
    parser.add_argument(
        "--size",
        type=_optional_shape,
        default="auto",
        metavar="HxW",
        help="resize each picture first, as in 256 or 64x32, or 'none' "
        "(default: only whole pictures with person or face features, to one common size)",
    )
    parser.add_argument(
        "--tile",
        type=_optional_shape,
        default="auto",
        metavar="HxW",
        help="learn from tiles of this size, as in 32, or 'none' for whole pictures "
        "(default: tiles if each class has one picture)",
    )
    parser.add_argument(
        "--classifier",
        choices=["auto", "ridge", "rdc", "paper", "mean", "knn"],
        help="auto: AutoClassifier; ridge: SteinRidgeClassifier; rdc: RDC, self-tuned; "
        "paper: RDC as published; mean: nearest class mean; knn: nearest neighbour "
        "(default: ImageClassifier for whole pictures; auto with tiles, --features or --size)",
    )


def _add_segment(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a file made by 'spdiv fit'")
    parser.add_argument("image", type=Path, metavar="IMAGE", help="the picture to segment")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="MAP.png", help="the map to write"
    )
    parser.add_argument(
        "--window",
        type=_shape,
        metavar="HxW",
        help="size of the sliding window (default: what the model was trained on)",
    )
    parser.add_argument(
        "--stride",
        type=_at_least(1),
        metavar="N",
        help="pixels between windows (default: an eighth of the window)",
    )
    parser.add_argument(
        "--size",
        type=_optional_shape,
        default="auto",
        metavar="HxW",
        help="resize the picture first, or 'none'; the map keeps the original size "
        "(default: scale it as the training pictures were scaled)",
    )
    parser.add_argument(
        "--truth",
        type=Path,
        metavar="LABELS.png",
        help="report the error against this map of class numbers (0: not labelled)",
    )
    parser.add_argument(
        "--truth-classes",
        type=_numbers,
        metavar="N,N,...",
        help="if LABELS.png is numbered in its own way: the class numbers that its 1, 2, ... mean",
    )
