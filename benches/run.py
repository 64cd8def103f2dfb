"""Runs shardpack beside its references, in turns and with a warm page cache, and prints the table.

--sets also takes any folder of class folders, for the photos' rows of the core, training and recipes suites.

The image sets are made under benches/data/ on first use. Each turn's figure goes to stderr. Ratios mean
something only within one run: machines and moments differ more than the contenders do.
"""

import argparse
import os
import platform
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import changes
import class_folders
import core
import foreign
import recipe_rows
import sources
import table
import training
import updates
from image_sets import DATA, SETS
from subject import SHARD_SIZE, Subject


class Measurement(NamedTuple):
    """A row's function, the sets that it is measured on, and its default number of turns."""

    measure: Callable[[Subject, int], table.Row | list[table.Row]]
    sets: tuple[str, ...]
    repeats: int
    takes_folders: bool = False

    def is_measured_on(self, name: str) -> bool:
        if name in SETS:
            return name in self.sets
        return self.takes_folders and "photos" in self.sets


SUITES = {
    "core": {row: Measurement(measure, ("photos", "tiny"), 5, True) for row, measure in core.ROWS.items()},
    # A turn here is a whole epoch, which takes the slowest peer tens of seconds.
    "training": {
        row: Measurement(measure, (name,), 3, True) for row, (measure, name) in training.ROWS.items()
    },
    "recipes": {row: Measurement(measure, ("photos",), 3, True) for row, measure in recipe_rows.ROWS.items()},
    "sources": {
        row: Measurement(measure, (name,), turns) for row, (measure, name, turns) in sources.ROWS.items()
    },
    "updates": {row: Measurement(measure, (name,), 3) for row, (measure, name) in updates.ROWS.items()},
    "changes": {row: Measurement(measure, sets, 3) for row, (measure, sets) in changes.ROWS.items()},
    "foreign": {row: Measurement(measure, sets, 3) for row, (measure, sets) in foreign.ROWS.items()},
}


def parse_arguments() -> argparse.Namespace:
    rows = [row for suite in SUITES.values() for row in suite]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: all)")
    parser.add_argument(
        "--sets",
        nargs="+",
        type=class_folders.set_or_folder(SETS),
        default=list(SETS),
        help=f"{', '.join(SETS)} (the default is all of these), or a folder of class folders",
    )
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows, help="default: all")
    parser.add_argument("--repeats", type=int, help="turns for each contender (default: 1 to 5, by row)")
    arguments = parser.parse_args()
    for suite in arguments.suites:
        if suite not in SUITES:
            parser.error(f"there is no suite {suite!r}: choose from {', '.join(SUITES)}")
    if arguments.repeats is not None and arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(models, platform.machine())}, {os.cpu_count()} cores, Python {platform.python_version()}"


def main() -> None:
    arguments = parse_arguments()
    suites = [SUITES[name] for name in arguments.suites or SUITES]
    chosen = {
        row: measurement._replace(repeats=arguments.repeats or measurement.repeats)
        for suite in suites
        for row, measurement in suite.items()
        if row in arguments.rows and any(map(measurement.is_measured_on, arguments.sets))
    }
    if not chosen:
        raise SystemExit("none of these rows is in these suites and measured on these sets")
    results: dict[str, list[table.Row]] = {row: [] for row in chosen}
    for name in arguments.sets:
        due = {row: measurement for row, measurement in chosen.items() if measurement.is_measured_on(name)}
        if not due:
            continue
        DATA.mkdir(exist_ok=True)
        # The system's temporary folder may be in memory, where syncing costs nothing.
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=DATA) as scratch:
            tree = class_folders.tree_of(name, None, Path(scratch, "tree"))
            subject = Subject(tree, Path(scratch), name)
            for row, measurement in due.items():
                print(f"{row}, {name}", file=sys.stderr)
                measured = measurement.measure(subject, measurement.repeats)
                results[row] += measured if isinstance(measured, list) else [measured]
    repeats = " or ".join(map(str, sorted({measurement.repeats for measurement in chosen.values()})))
    print(f"\n{describe_machine()}; page cache warm; {SHARD_SIZE} shards.")
    print(f"Times and rates are medians of {repeats}; memory is the largest peak.\n")
    print(table.render([result for row in results.values() for result in row]))


if __name__ == "__main__":
    main()
