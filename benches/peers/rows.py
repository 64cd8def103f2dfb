"""Runs the contenders in turns on the rows of one image set."""

import contextlib
import dataclasses
import datetime
import functools
import math
import os
import shutil
import statistics
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path

from PIL import Image

import class_folders
import remote_rigs
from peers.contenders import Contender
from peers.job import CORES, Job
from peers.process import Failed, Worker
from peers.results import LATENCY_MS, LINK_MBPS, Cell, Measurement
from peers.turn import Turn
from run import describe_machine
from turns import read_through, take_turns

# Each by the kind of a set's images.
_SIDES = {"photos": 224, "large": 224, "tiny": 64}
# The large set is so few images that batches of 64 would leave workers idle.
_DECODED_BATCH_SIZES = {"photos": 64, "large": 4, "tiny": 64}
_READ_BATCH_SIZES = {"photos": 64, "large": 4, "tiny": 1024}

# The median shorter side of tiny images is below the first, and that of large ones above the second.
_TINY_SIDE = 128
_LARGE_SIDE = 1000

# A loader counts as hung once it has had this long to start, and the time for the set at this rate.
_START_SECONDS = 180
_SLOWEST_BYTES_A_SECOND = 2e6


class Bench:
    """A set's tree, and the datasets packed from it in `scratch`.

    `workers` has each installed contender's worker by name, and `uninstalled` the reason for each other.
    """

    def __init__(
        self,
        name: str,
        limit: int | None,
        scratch: Path,
        workers: Mapping[str, Worker],
        uninstalled: Mapping[str, str],
    ) -> None:
        self._name = name
        self._scratch = scratch
        self._workers = workers
        self._uninstalled = uninstalled
        self._tree = class_folders.tree_of(name, limit, scratch / "tree")
        self._files = _files_in(self._tree)
        self._kind = _kind_of(self._files)
        self._image_bytes = sum(path.stat().st_size for path in self._files)
        self._packing: dict[Path, threading.Lock] = {}

    def measure(self, row: str, chosen: Sequence[Contender], repeats: int) -> Measurement:
        work = "decoded" if row == "threads" else row
        cells: dict[str, Cell] = {}
        entries = []
        with contextlib.ExitStack() as stack:
            for contender in chosen:
                if row in contender.rows and (contender.takes_tiny or self._kind != "tiny"):
                    cell = cells[contender.name] = Cell(absent=self._why_absent(contender, row))
                    if not cell.absent:
                        job = self._job(contender, work)
                        stack.callback(self._end, contender, job)
                        entries.append((contender, job, cell))
            # Nothing of this is timed, and much of it would leave cores idle.
            with ThreadPool(CORES) as pool:
                pool.starmap(self._begin, entries, chunksize=1)
            turns = {entry[0].title: functools.partial(self._turn, *entry) for entry in entries}
            if turns:
                take_turns(turns, repeats, os.sync)
        sizes = len(self._files), self._image_bytes, self._batch_size(work)
        return Measurement(row, self._name, *sizes, describe_machine(), str(datetime.date.today()), cells)

    def _why_absent(self, contender: Contender, row: str) -> str:
        if contender.name in self._uninstalled:
            return f"will not install: {self._uninstalled[contender.name]}"
        return contender.lacks.get(row, "")

    def _batch_size(self, row: str) -> int:
        return (_DECODED_BATCH_SIZES if row == "decoded" else _READ_BATCH_SIZES)[self._kind]

    def _job(self, contender: Contender, row: str) -> Job:
        source = contender.decodes if row == "decoded" else "dataset"
        if source == "tree" or "pack" in contender.lacks:
            dataset = self._tree
        elif source == "copy":
            dataset = self._scratch / f"{contender.name}-copy"
        else:
            dataset = self._scratch / f"{contender.environment or contender.loader}-dataset"
        options = contender.options | {"for_decoding": source == "copy"}
        mount = self._scratch / "mount"
        side = _SIDES[self._kind]
        return Job(row, self._kind, self._tree, dataset, mount, self._batch_size(row), side, options)

    def _begin(self, contender: Contender, job: Job, cell: Cell) -> None:
        worker = self._workers[contender.name]
        reply_seconds = _START_SECONDS + self._image_bytes / _SLOWEST_BYTES_A_SECOND
        # Contenders that share a dataset pack it once.
        with self._packing.setdefault(job.dataset, threading.Lock()):
            if job.row != "pack" and not job.dataset.exists():
                packing = dataclasses.replace(job, row="pack")
                with self._noting_failure(contender, packing, cell):
                    worker.begin(packing, reply_seconds)
                    worker.take_turn()
                    worker.end()
        if not cell.has_failed:
            with self._noting_failure(contender, job, cell):
                worker.begin(job, reply_seconds)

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
            if job.row == "pack":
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


def _kind_of(files: Sequence[Path]) -> str:
    """Whether images are tiny, photos or large, which decides the work and each peer's fastest settings."""
    sides = []
    for path in files[:: math.ceil(len(files) / 100)]:
        with Image.open(path) as image:
            sides.append(min(image.size))
    side = statistics.median(sides)
    if side < _TINY_SIDE:
        return "tiny"
    return "large" if side > _LARGE_SIDE else "photos"
