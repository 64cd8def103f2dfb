"""What would stop a loader on 64 cores, measured on as few as two. It needs Linux. Run it as

    .venv/bin/python benches/many_cores.py

The first table has the serial time of a batch: the processor time of the thread that takes the batches, and
that of the one thread which sees a batch through its stages. That is all but the time of the threads that
read, decode and mix, whose number grows with the cores, and of those that free dropped batches. Several
batches are under way at once, so only the first of the two parts is serial for the loader as a whole.

The second table has a step that sleeps, which 64 threads can do at once on any machine. What they lose then
goes to barriers, to the order of the batches and to the limit on those under way.
"""

import argparse
import contextlib
import os
import resource
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import shardpack as sp
from image_sets import SETS
from shardpack import transforms as T
from turns import require

BATCH_SIZE = 256
THREADS = 64
TARGET_SHARE = 0.01
PARALLEL_THREADS = ("shardpack-image", "shardpack-read")
SLEEP_SECONDS = 0.04


class Work(NamedTuple):
    image_set: str
    batches: int
    options: Callable[[], dict[str, Any]]


def crop_and_flip(side: int = 224) -> dict[str, Any]:
    return {"transform": [T.RandomResizedCrop(side), T.RandomHorizontalFlip()]}


def deit_with_mixup() -> dict[str, Any]:
    # timm takes seconds to import, and only this row needs it.
    from timm.data import Mixup

    from recipe_objects import deit

    return {"transform": deit(), "batch_transform": Mixup(0.8, 1.0, label_smoothing=0.1, num_classes=1000)}


WORK = {
    "crop": Work("photos", 16, crop_and_flip),
    "deit-mixup": Work("photos", 16, deit_with_mixup),
    "pixel-cache": Work("photos", 16, lambda: crop_and_flip() | {"pixel_cache": "8GB"}),
    "tiny": Work("tiny", 100, lambda: crop_and_flip(64)),
}


class Cost(NamedTuple):
    """Of one batch. The times are processor seconds."""

    total: float
    taking: float
    seeing_through: float
    page_faults: float


def name_of(thread: int) -> str:
    return Path(f"/proc/self/task/{thread}/comm").read_text().strip()


def processor_seconds(thread: int) -> float:
    # This is how Linux numbers the clock of a thread.
    return time.clock_gettime(~thread << 3 | 6)


class Onlooker(threading.Thread):
    """Notes the processor time of the parallel threads. They end after an idle second, so it looks often."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.latest: dict[int, float] = {}
        self.look()
        self.before = dict(self.latest)
        self.own_seconds = 0.0
        self.is_over = threading.Event()

    def look(self) -> None:
        for thread in map(int, os.listdir("/proc/self/task")):
            # It may have ended meanwhile.
            with contextlib.suppress(OSError):
                if thread in self.latest or name_of(thread) in PARALLEL_THREADS:
                    self.latest[thread] = processor_seconds(thread)

    def run(self) -> None:
        while not self.is_over.wait(0.2):
            self.look()
        self.look()
        self.own_seconds = time.thread_time()

    def finish(self) -> float:
        """The time of the parallel threads since it was made."""
        self.is_over.set()
        self.join()
        return sum(seconds - self.before.get(thread, 0) for thread, seconds in self.latest.items())


def run_epoch(loader: sp.Loader) -> None:
    samples = sum(len(batch.images) for batch in loader)
    require(samples == len(loader.dataset), f"an epoch had {samples} samples")


def epoch_cost(loader: sp.Loader) -> Cost:
    onlooker = Onlooker()
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    total, taking = time.process_time(), time.thread_time()
    onlooker.start()
    run_epoch(loader)
    parallel = onlooker.finish()
    taking = time.thread_time() - taking
    total = time.process_time() - total - onlooker.own_seconds
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults
    figures = (total, taking, total - taking - parallel, faults)
    return Cost(*(figure / len(loader) for figure in figures))


def later_cost(ds: sp.Dataset, work: Work, threads: int | None, repeats: int) -> Cost:
    """The medians over some epochs after the first."""
    loader = sp.Loader(ds, BATCH_SIZE, threads=threads, **work.options())
    run_epoch(loader)
    return Cost(*np.median([epoch_cost(loader) for _ in range(repeats)], axis=0))


def serial_row(name: str, ds: sp.Dataset, repeats: int) -> str:
    work = WORK[name]
    ds = ds[: work.batches * BATCH_SIZE]
    # More threads than cores spoil each other's caches, which would make the serial share look smaller.
    total = later_cost(ds, work, None, repeats=1).total
    many = later_cost(ds, work, THREADS, repeats)
    share = (many.taking + many.seeing_through) / total
    times = " | ".join(f"{1000 * seconds:.2f}" for seconds in (total, many.taking, many.seeing_through))
    return f"| {name} | {times} | {share:.2%} | {many.page_faults:,.0f} |"


def busy_share(ds: sp.Dataset, slow_share: float) -> float:
    """The share of their time that the threads sleep in a step. A few samples take 20 times as long."""
    slept = []

    def step(image: Any, rng: np.random.Generator) -> Any:
        seconds = SLEEP_SECONDS * (20 if rng.random() < slow_share else 1)
        time.sleep(seconds)
        slept.append(seconds)
        return image

    transform = [T.CenterCrop(8), T.Lambda(step, rng=True)]
    loader = sp.Loader(ds[: 64 * BATCH_SIZE], BATCH_SIZE, transform=transform, threads=THREADS)
    start = time.perf_counter()
    run_epoch(loader)
    return sum(slept) / THREADS / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=[*WORK, "sleep"], default=[*WORK, "sleep"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path, help="keeps the packed sets here, and uses them again")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        scratch = arguments.scratch or Path(temporary)

        def packed(image_set: str) -> sp.Dataset:
            if not (scratch / image_set).exists():
                sp.pack(SETS[image_set](), scratch / image_set, quiet=True)
            return sp.open(scratch / image_set)

        print(f"A batch of {BATCH_SIZE}, in ms. The target for crop is under {TARGET_SHARE:.0%}.\n")
        print("| Work | In all | Taking it | Seeing it through | Serial | Page faults |")
        print("|---|---|---|---|---|---|")
        for name in filter(WORK.__contains__, arguments.rows):
            print(serial_row(name, packed(WORK[name].image_set), arguments.repeats), flush=True)
        if "sleep" in arguments.rows:
            print(f"\n| A step that sleeps for {1000 * SLEEP_SECONDS:.0f} ms | {THREADS} threads are busy |")
            print("|---|---|")
            print(f"| for each sample | {busy_share(packed('tiny'), 0):.0%} |")
            print(f"| and 20 times as long for one in 500 | {busy_share(packed('tiny'), 0.002):.0%} |")


if __name__ == "__main__":
    main()
