"""Rerun the RDC paper's experiments. A run with no options also updates docs/paper.md."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from report import replace_block

from . import experiments, folders, timing, viper

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs" / "paper.md"
EXPERIMENTS = {
    "textures": experiments.textures,
    "faces": experiments.faces,
    "people": experiments.people,
    "cameras": experiments.cameras,
    "viper": viper.table,
    "times": timing.times,
}


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m paper", description=__doc__)
    add = parser.add_argument
    add("experiment", nargs="?", choices=EXPERIMENTS, help="default: all of them")
    add("--folder", type=Path, help="your own textures, FERET faces, or one sub-folder a person")
    add("--train", type=count, metavar="K", help="training matrices or pictures a class")
    add("--repeats", type=count, metavar="N", help="random splits")
    add("--poses", nargs="+", metavar="CODE", help="FERET's training poses; default: ba bk bf")
    add("--full", action="store_true", help="run the slow methods on everything, not on a sample")
    add("--charts", type=Path, metavar="FOLDER", help="default: build/paper")
    args = parser.parse_args(arguments)

    is_feret = args.folder and args.experiment == "faces"
    if args.folder and args.experiment in (None, "viper", "times"):
        parser.error("--folder goes with one of textures, faces, people and cameras")
    if args.poses and not is_feret:
        parser.error("--poses goes with faces --folder")
    if is_feret and (args.train or args.repeats):
        parser.error("FERET's split is fixed by its poses: use --poses, not --train or --repeats")
    if args.experiment == "viper" and (args.train or args.repeats):
        parser.error("VIPeR's splits are fixed: they take neither --train nor --repeats")
    settings = experiments.Settings(
        args.charts or ROOT / "build" / "paper",
        args.folder,
        args.train,
        args.repeats,
        args.poses or folders.FERET_TRAIN,
        args.full,
    )
    # The page describes the default protocol, so no other run may write to it.
    is_default = not any(value for name, value in vars(args).items() if name != "experiment")
    try:
        for name in [args.experiment] if args.experiment else EXPERIMENTS:
            table = EXPERIMENTS[name](settings)
            print(f"## {name}\n\n{table}\n", flush=True)
            if name in ("textures", "people", "cameras"):
                print(f"Chart: {settings.charts / name}.png\n")
            if is_default:
                replace_block(PAGE, name, table)
    except (ValueError, OSError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
