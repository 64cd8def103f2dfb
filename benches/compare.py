"""Installs each peer in an environment of its own, runs it in turns with shardpack, and reports.

The figures are saved after each row, and replace those of the same row, set and loader in the results file.
The tables and the chart are written beside that file. Ratios mean something only within one run of a row.
It needs Linux. FFCV also needs micromamba and a C++ compiler, and the cold row needs tests/rigs/install.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from image_sets import DATA, SETS
from peers import chart, environments, results, tables
from peers.contenders import LOADERS, ONE_THREAD, TWO_THREADS, Contender
from peers.process import Worker
from peers.results import ROWS, Results
from peers.rows import Bench
from remote_rigs import Unavailable

_CHART_TITLE = "Photos decoded, cropped to 224 and flipped, images/s"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = {"--rows": list(ROWS), "--sets": ROWS["decoded"], "--peers": [one.name for one in LOADERS]}
    for option, names in choices.items():
        parser.add_argument(option, nargs="+", choices=names, default=names, help="default: all")
    parser.add_argument("--repeats", type=positive, default=5, help="turns for each loader (default: 5)")
    parser.add_argument(
        "--tiny-files", type=positive, default=20_000, help="how many of tiny to take (default: 20000)"
    )
    parser.add_argument("--limit", type=positive, help="take at most this many files of any set, for a trial")
    parser.add_argument(
        "--results", type=Path, default=DATA / "comparison.json", help="default: benches/data/comparison.json"
    )
    parser.add_argument("--report-only", action="store_true", help="run nothing; report the saved results")
    return parser.parse_args()


def start_workers(
    contenders: Sequence[Contender], homes: Path, stack: contextlib.ExitStack
) -> tuple[dict[str, Worker], dict[str, str]]:
    """Returns the workers, and the reason for each contender that will not install."""
    workers = {}
    uninstalled = {}
    for contender in contenders:
        try:
            worker = Worker(contender, environments.python_of(contender), homes / contender.name)
            workers[contender.name] = stack.enter_context(contextlib.closing(worker))
        except environments.NotInstalled as error:
            uninstalled[contender.name] = str(error)
    return workers, uninstalled


def measure(arguments: argparse.Namespace, saved: Results) -> bool:
    """Adds to the results, and returns whether every turn succeeded."""
    chosen = [loader for loader in LOADERS if loader.name in arguments.peers]
    for loader in chosen:
        pins = environments.pins_of(loader)
        saved.loaders[loader.name] = {"title": loader.title, "checks": loader.checks, "packages": pins}
    is_whole = True
    DATA.mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:
        # The system's temporary folder may be in memory, where syncing costs nothing.
        temporary = stack.enter_context(tempfile.TemporaryDirectory(prefix="scratch-", dir=DATA))
        scratch = Path(temporary).resolve()
        workers, uninstalled = start_workers([*chosen, ONE_THREAD, TWO_THREADS], scratch, stack)
        for name in arguments.sets:
            if not (rows := [row for row in ROWS if row in arguments.rows and name in ROWS[row]]):
                continue
            limits = [arguments.limit, arguments.tiny_files if name == "tiny" else None]
            limit = min(filter(None, limits), default=None)
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                bench = Bench(SETS[name](), limit, Path(folder), workers, uninstalled)
                for row in rows:
                    print(f"{row}, {name}", file=sys.stderr)
                    start = time.monotonic()
                    try:
                        measurement = bench.measure(row, chosen, arguments.repeats)
                    except Unavailable as error:
                        print(f"  left out: {error}", file=sys.stderr)
                        is_whole = False
                        continue
                    print(f"  the row took {time.monotonic() - start:.0f} s", file=sys.stderr)
                    is_whole &= not any(cell.has_failed for cell in measurement.cells.values())
                    if measurement.cells:
                        saved.add(measurement)
                        saved.save(arguments.results)
    return is_whole


def report(saved: Results, path: Path) -> None:
    text = tables.render(saved)
    print(f"\n{text}")
    path.with_suffix(".md").write_text(text + "\n")
    if (photos := saved.get("decoded", "photos")) and any(map(photos.measured, photos.cells)):
        path.with_suffix(".svg").write_text(chart.render(photos, _CHART_TITLE))


def main() -> None:
    arguments = parse_arguments()
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    saved = results.load(arguments.results) if arguments.results.exists() else Results()
    is_whole = arguments.report_only or measure(arguments, saved)
    if saved.measurements:
        report(saved, arguments.results)
    if not is_whole:
        raise SystemExit("some turns failed or were left out: see above")
    if not saved.measurements:
        raise SystemExit(f"nothing was measured, and {arguments.results} has no results")


if __name__ == "__main__":
    main()
