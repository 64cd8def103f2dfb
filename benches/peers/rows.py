"""Runs the contenders in turns on the rows of one image set."""

import contextlib
import dataclasses
import datetime
import functools
import math
import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import remote_rigs
from peers.contenders import ONE_THREAD, OURS, TILED, TWO_THREADS, Contender
from peers.job import Job
from peers.process import Failed, Worker
from peers.results import LATENCY_MS, LINK_MBPS, Cell, Measurement
from peers.turn import Turn
from run import describe_machine
from turns import read_through, take_turns

_SIDES = {"photos": 224, "large": 224, "tiny": 64}
# The large set is so few images that batches of 64 would leave workers idle.
_DECODED_BATCH_SIZES = {"photos": 64, "large": 4, "tiny": 64}
_READ_BATCH_SIZES = {"photos": 64, "large": 4, "tiny": 1024}


class Bench:
    """A set's tree, and the datasets packed from it in `scratch`.

    `workers` has each installed contender's worker by name, and `uninstalled` the reason for each other.
    """

    def __init__(
        self,
        tree: Path,
        limit: int | None,
        scratch: Path,
        workers: Mapping[str, Worker],
        uninstalled: Mapping[str, str],
    ) -> None:
        self._name = tree.name
        self._scratch = scratch
        self._workers = workers
        self._uninstalled = uninstalled
        self._tree = _part(tree, limit, scratch / "tree")
        self._files = _files_in(self._tree)
        self._image_bytes = sum(path.stat().st_size for path in self._files)

    def measure(self, row: str, chosen: Sequence[Contender], repeats: int) -> Measurement:
        work = "decoded" if row == "threads" else row
        cells: dict[str, Cell] = {}
        turns = {}
        with contextlib.ExitStack() as stack:
            for contender in self._contenders(row, chosen):
                cell = cells[contender.name] = Cell(absent=self._why_absent(contender, row))
                if not cell.absent:
                    job = self._job(contender, work)
                    stack.callback(self._end, contender, job)
                    with self._noting_failure(contender, job, cell):
                        self._begin(contender, job)
                        turns[contender.title] = functools.partial(self._turn, contender, job, cell)
            if turns:
                take_turns(turns, repeats, os.sync)
        sizes = len(self._files), self._image_bytes, self._batch_size(work)
        return Measurement(row, self._name, *sizes, describe_machine(), str(datetime.date.today()), cells)

    def _contenders(self, row: str, chosen: Sequence[Contender]) -> list[Contender]:
        if row == "threads":
            return [ONE_THREAD, TWO_THREADS] if OURS in chosen else []
        has_tiles = row == "decoded" and self._name != "tiny"
        return [contender for contender in chosen if contender != TILED or has_tiles]

    def _why_absent(self, contender: Contender, row: str) -> str:
        if contender.name in self._uninstalled:
            return f"will not install: {self._uninstalled[contender.name]}"
        return contender.lacks.get(row, "")

    def _batch_size(self, row: str) -> int:
        return (_DECODED_BATCH_SIZES if row == "decoded" else _READ_BATCH_SIZES)[self._name]

    def _job(self, contender: Contender, row: str) -> Job:
        source = contender.decodes if row == "decoded" else "dataset"
        if source == "tree" or "pack" in contender.lacks:
            dataset = self._tree
        else:
            dataset = self._scratch / f"{contender.loader}-{source}"
        options = contender.options | {"for_decoding": source == "copy"}
        mount = self._scratch / "mount"
        side = _SIDES[self._name]
        return Job(row, self._name, self._tree, dataset, mount, self._batch_size(row), side, options)

    def _begin(self, contender: Contender, job: Job) -> None:
        worker = self._workers[contender.name]
        if job.row != "pack" and not job.dataset.exists():
            worker.begin(dataclasses.replace(job, row="pack"))
            worker.take_turn()
            worker.end()
        worker.begin(job)

    def _end(self, contender: Contender, job: Job) -> None:
        self._workers[contender.name].end()
        if job.options["for_decoding"]:
            shutil.rmtree(job.dataset, ignore_errors=True)

    @contextlib.contextmanager
    def _noting_failure(self, contender: Contender, job: Job, cell: Cell) -> Iterator[None]:
        """One contender's failure costs it its cell, and the others go on."""
        try:
            yield
        except Failed as error:
            print(f"  {contender.title} failed: {error}", file=sys.stderr)
            vars(cell).update(vars(Cell(absent=f"failed: {error}", has_failed=True)))
            self._workers[contender.name].close()
            if job.dataset != self._tree:
                shutil.rmtree(job.dataset, ignore_errors=True)

    def _turn(self, contender: Contender, job: Job, cell: Cell) -> float:
        if not cell.has_failed:
            with self._noting_failure(contender, job, cell), self._storage(job):
                turn, peak_bytes = self._workers[contender.name].take_turn()
                cell.figures.append(_figure(job.row, turn))
                cell.cpu_seconds.append(turn.cpu_seconds * len(self._files) / turn.samples)
                cell.peak_bytes.append(peak_bytes)
                cell.cut_short += turn.is_cut_short
                if not cell.stored_bytes:
                    cell.stored_bytes = sum(path.stat().st_size for path in _files_in(job.dataset))
        return cell.figures[-1] if cell.figures else math.nan

    def _storage(self, job: Job) -> contextlib.AbstractContextManager[object]:
        """Makes a fresh mount for a cold turn, and for any other brings its files into the page cache."""
        if job.row == "cold":
            return remote_rigs.mount(job.dataset, self._scratch, ("--mbps", LINK_MBPS), LATENCY_MS)
        if job.row == "pack":
            shutil.rmtree(job.dataset, ignore_errors=True)
            os.sync()
        reads_tree = job.row == "pack" or job.dataset == self._tree
        read_through(self._files if reads_tree else _files_in(job.dataset))
        return contextlib.nullcontext()


def _figure(row: str, turn: Turn) -> float:
    if row == "pack":
        return turn.seconds
    return (turn.image_bytes / 1e6 if row == "cold" else turn.samples) / turn.seconds


def _files_in(folder: Path) -> list[Path]:
    return sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def _part(tree: Path, limit: int | None, dest: Path) -> Path:
    """The tree, or if it has more than `limit` files that many from all over it, linked into `dest`."""
    files = _files_in(tree)
    if limit is None or limit >= len(files):
        return tree.resolve()
    for number in range(limit):
        path = files[number * len(files) // limit]
        (dest / path.parent.name).mkdir(parents=True, exist_ok=True)
        os.link(path, dest / path.parent.name / path.name)
    return dest
