"""Runs shardpack beside its references, in turns and with a warm page cache, and prints the table.

The image sets are made under benches/data/ on first use. Each turn's figure goes to stderr. Ratios mean
something only within one run: machines and moments differ more than the contenders do.
"""

import argparse
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import core
import table
from image_sets import DATA, SETS
from subject import SHARD_SIZE, Subject

# A suite names its rows. A row is measured on one subject, a given number of times.
SUITES: dict[str, Mapping[str, Callable[[Subject, int], table.Row]]] = {"core": core.ROWS}


def parse_arguments() -> argparse.Namespace:
    rows = [row for suite in SUITES.values() for row in suite]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: all)")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS), help="default: all")
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows, help="default: all")
    parser.add_argument("--repeats", type=int, default=5, help="turns for each contender (default: 5)")
    arguments = parser.parse_args()
    for suite in arguments.suites:
        if suite not in SUITES:
            parser.error(f"there is no suite {suite!r}: choose from {', '.join(SUITES)}")
    if arguments.repeats < 1:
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
    chosen = {row: measure for suite in suites for row, measure in suite.items() if row in arguments.rows}
    results: dict[str, list[table.Row]] = {row: [] for row in chosen}
    for name in arguments.sets:
        tree = SETS[name].tree()
        # The system's temporary folder may be in memory, where syncing costs nothing.
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=DATA) as scratch:
            subject = Subject(tree, Path(scratch))
            for row, measure in chosen.items():
                print(f"{row}, {name}", file=sys.stderr)
                results[row].append(measure(subject, arguments.repeats))
    print(f"\n{describe_machine()}; page cache warm; {SHARD_SIZE} shards.")
    print(f"Times and rates are medians of {arguments.repeats}; memory is the largest peak.\n")
    print(table.render([result for row in results.values() for result in row]))


if __name__ == "__main__":
    main()
