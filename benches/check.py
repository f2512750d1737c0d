"""Fails if any workload takes more instructions than at a base commit: `make bench-check`.

Counts under callgrind do not depend on what else the machine is doing. They cannot see cache
misses or stalls, which `cargo bench` can.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def output(*command: str | Path, cwd: Path = ROOT) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(tree: Path, target: Path) -> Path:
    flags = ["--quiet", "--release", "--example", "instructions"]
    output("cargo", "build", *flags, "--target-dir", target, cwd=tree)
    return target / "release" / "examples" / "instructions"


def build_base(commit: str, scratch: Path) -> Path:
    """The base with its own workloads, since today's may call what it lacks."""
    output("git", "archive", "--output", scratch / "base.zip", commit)
    shutil.unpack_archive(scratch / "base.zip", scratch / "base")
    return build(scratch / "base", ROOT / "target" / "base")


def workloads(program: Path) -> dict[str, int]:
    """The number of items in each workload, by name."""
    lines = (line.split("\t") for line in output(program).splitlines())
    return {name: int(items) for name, items in lines}


def count(program: Path, workload: str, scratch: Path) -> int:
    report = scratch / "callgrind.out"
    flags = ["--quiet", "--tool=callgrind", "--toggle-collect=measured"]
    output("valgrind", *flags, f"--callgrind-out-file={report}", program, workload)
    total = int(re.findall(r"^totals: (\d+)", report.read_text(), re.MULTILINE)[0])
    if not total:
        sys.exit(f"callgrind counted nothing in {workload}")
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", help="the commit to compare the working tree with")
    parser.add_argument("--tolerance", type=float, default=2.0, help="percent (default: 2)")
    options = parser.parse_args()
    if not shutil.which("valgrind"):
        sys.exit("this check needs valgrind")
    slower = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        programs = build_base(options.base, scratch), build(ROOT, ROOT / "target")
        print(f"{'instructions an item':28}{'base':>12}{'now':>12}")
        known = workloads(programs[0])
        for name, items in workloads(programs[1]).items():
            if known.get(name) != items:
                print(f"{name:28}{'new':>12}")
                continue
            base, now = (count(program, name, scratch) / items for program in programs)
            change = 100 * (now / base - 1)
            print(f"{name:28}{base:12.1f}{now:12.1f}{change:+8.1f}%", flush=True)
            if change > options.tolerance:
                slower.append(name)
    if slower:
        sys.exit(f"over {options.tolerance}% more instructions: {', '.join(slower)}")


if __name__ == "__main__":
    main()
