"""Installs each peer in an environment of its own, runs it in turns with shardpack, and reports.

The figures are saved after each row, and replace those of the same row, set and loader in the results file.
The tables and the chart are written beside that file. Ratios mean something only within one run of a row.
The recipes, boxes and masks have references of their own, which --peers does not change.
It needs Linux. FFCV also needs micromamba and a C++ compiler, and the cold row needs tests/rigs/install.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import class_folders
import recipe_rows
from image_sets import DATA
from peers import chart, environments, results, tables
from peers.contenders import LOADERS, ONE_THREAD, OURS, TWO_THREADS, Contender
from peers.process import Worker
from peers.results import ROWS, Results
from peers.rows import Bench
from remote_rigs import Unavailable
from subject import Subject
from training import apart

_CHART_TITLE = "Photos decoded, cropped to 224 and flipped, images/s"
_DETECTION_ROWS = ("boxes", "masks")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = {
        "--rows": [*ROWS, *recipe_rows.ROWS, *_DETECTION_ROWS],
        "--peers": [one.name for one in LOADERS],
    }
    for option, names in choices.items():
        parser.add_argument(option, nargs="+", choices=names, default=names, help="default: all")
    sets = ROWS["decoded"]
    parser.add_argument(
        "--sets",
        nargs="+",
        type=class_folders.set_or_folder(sets),
        default=sets,
        help=f"{', '.join(sets)} (the default is all of these), or a folder of class folders",
    )
    parser.add_argument("--repeats", type=positive, default=5, help="turns for each loader (default: 5)")
    parser.add_argument(
        "--tiny-files", type=positive, default=20_000, help="how many of tiny to take (default: 20000)"
    )
    parser.add_argument("--limit", type=positive, help="take at most this many files of any set")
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


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    # The system's temporary folder may be in memory, where syncing costs nothing.
    DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=DATA) as folder:
        yield Path(folder).resolve()


@contextlib.contextmanager
def announced(title: str) -> Iterator[None]:
    print(title, file=sys.stderr)
    start = time.monotonic()
    yield
    print(f"  the row took {time.monotonic() - start:.0f} s", file=sys.stderr)


def measure_loaders(arguments: argparse.Namespace, saved: Results) -> bool:
    """Adds to the results, and returns whether every turn succeeded."""
    chosen = [loader for loader in LOADERS if loader.name in arguments.peers]
    for loader in chosen:
        pins = environments.pins_of(loader)
        saved.loaders[loader.name] = {"title": loader.title, "checks": loader.checks, "packages": pins}
    if OURS in chosen:
        chosen += [ONE_THREAD, TWO_THREADS]
    chosen = [loader for loader in chosen if set(loader.rows) & set(arguments.rows)]
    is_whole = True
    with scratch_folder() as homes, contextlib.ExitStack() as stack:
        workers, uninstalled = start_workers(chosen, homes, stack)
        for name in arguments.sets:
            like = class_folders.stands_for(name)
            if not (rows := [row for row in ROWS if row in arguments.rows and like in ROWS[row]]):
                continue
            limits = [arguments.limit, arguments.tiny_files if name == "tiny" else None]
            limit = min(filter(None, limits), default=None)
            with scratch_folder() as scratch:
                bench = Bench(name, limit, scratch, workers, uninstalled)
                for row in rows:
                    try:
                        with announced(f"{row}, {name}"):
                            measurement = bench.measure(row, chosen, arguments.repeats)
                    except Unavailable as error:
                        print(f"  left out: {error}", file=sys.stderr)
                        is_whole = False
                        continue
                    is_whole &= not any(cell.has_failed for cell in measurement.cells.values())
                    if measurement.cells:
                        saved.add(measurement)
                        saved.save(arguments.results)
    return is_whole


def measure_recipes(arguments: argparse.Namespace, saved: Results) -> None:
    rows = [row for row in recipe_rows.ROWS if row in arguments.rows]
    for name in arguments.sets:
        if not rows or class_folders.stands_for(name) != "photos":
            continue
        with scratch_folder() as scratch:
            subject = Subject(class_folders.tree_of(name, arguments.limit, scratch / "tree"), scratch, name)
            for row in rows:
                with announced(title := f"{row}, {name}"):
                    saved.suite_rows[title] = recipe_rows.ROWS[row](subject, arguments.repeats)
                saved.save(arguments.results)


def measure_detection(arguments: argparse.Namespace, saved: Results) -> None:
    """Its sets are made from the photos."""
    for row in _DETECTION_ROWS:
        if row in arguments.rows and "photos" in arguments.sets:
            with scratch_folder() as scratch, announced(row):
                saved.suite_rows[row] = apart(
                    "tasks", "measure", row, arguments.limit, arguments.repeats, scratch
                )
            saved.save(arguments.results)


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
    is_whole = True
    if not arguments.report_only:
        is_whole = measure_loaders(arguments, saved)
        measure_recipes(arguments, saved)
        measure_detection(arguments, saved)
    has_figures = bool(saved.measurements or saved.suite_rows)
    if has_figures:
        report(saved, arguments.results)
    if not is_whole:
        raise SystemExit("some turns failed or were left out: see above")
    if not has_figures:
        raise SystemExit(f"nothing was measured, and {arguments.results} has no results")


if __name__ == "__main__":
    main()
