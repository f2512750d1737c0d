"""Measure the classifiers beside their peers, and write the tables of docs/accuracy.md."""

import argparse
import os
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_limits

from report import markdown, processor, replace_block
from spdiv._core.runtime import simd_level

from .matrices import prototype_tables, task_tables
from .people import people_tables
from .pictures import picture_cost_tables, picture_tables
from .raw import raw_tables
from .raw_cost import raw_cost_tables
from .scaling import large_tables, tuning_tables
from .trials import trial_tables

PAGE = Path(__file__).parents[2] / "docs" / "accuracy.md"


def machine() -> str:
    peers = f"pyRiemann {version('pyriemann')} and scikit-learn {version('scikit-learn')}"
    return f"Measured on one thread of {processor()} ({simd_level()}), with {peers}."


def main() -> None:
    parts = {"tasks": task_tables, "prototypes": prototype_tables, "large": large_tables}
    parts |= {"trials": trial_tables, "tuning": tuning_tables}
    parts |= {"raw": raw_tables, "raw-cost": raw_cost_tables, "people": people_tables}
    parts |= {"pictures": picture_tables, "picture-cost": picture_cost_tables}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="only these tables")
    chosen = parser.parse_args().part
    if not os.environ.get("SPDIV_DATA"):
        parser.error("set SPDIV_DATA to the folder that docs/data.md describes")
    with threadpool_limits(1):
        for part in [chosen] if chosen else parts:
            for name, table in parts[part](Path(os.environ["SPDIV_DATA"])).items():
                text = markdown(table[0], table[1:])
                print(text, end="\n\n")
                replace_block(PAGE, name, text)
    replace_block(PAGE, "machine", machine())


if __name__ == "__main__":
    main()
