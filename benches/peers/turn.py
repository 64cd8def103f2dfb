"""Times a loader's work on one row, and checks that all of it was done."""

import contextlib
import dataclasses
import math
import os
import time
from collections import Counter
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

from peers import clock, usage
from peers.job import Job, Pass
from turns import require

# A pass that is not done by then is cut short, and gets the rate that it had reached.
CAP_SECONDS = {"random": 1.5, "cold": 20.0}
# Passes that are too quick to time are repeated.
_MIN_SECONDS = 0.5
_WARM_UP_SECONDS = 0.2


class Turn(NamedTuple):
    """What a turn delivered, over all its passes, and what that took."""

    samples: int
    image_bytes: int
    seconds: float
    cpu_seconds: float
    is_cut_short: bool = False


class _Delivery(NamedTuple):
    labels: list[int]
    sizes: list[int]
    seconds: float
    is_cut_short: bool


def prepare(loader: ModuleType, job: Job) -> Callable[[], Turn]:
    """Does what a training run does only once, and returns the function that takes a turn."""
    if job.row == "pack":
        return lambda: _pack(loader.pack, job)
    files = job.files()
    if job.row == "decoded":
        expected = Counter((file.label, 3 * job.side**2) for file in files)
    else:
        expected = Counter((file.label, os.path.getsize(file.path)) for file in files)
    if job.row == "cold":
        # A start on the local disk imports what is left to import, and leaves the mount untouched.
        _warm_up(loader.cold(dataclasses.replace(job, mount=job.dataset)), job)
    one_pass = getattr(loader, job.row)(job)
    if job.row == "decoded":
        # Every turn is then a later epoch, with whatever the loader has kept from its first. No pause
        # follows, in which a loader that reads on into the next epoch would get ahead of the clock.
        _check(_deliver(one_pass, job, math.inf), expected)
    elif job.row != "cold":
        _warm_up(one_pass, job)
    return lambda: _read(one_pass, job, expected)


def _warm_up(one_pass: Pass, job: Job) -> None:
    """Starts workers and traces graphs."""
    _deliver(one_pass, job, _WARM_UP_SECONDS)
    usage.wait_until_idle()


def _pack(pack: Callable[[Job], object], job: Job) -> Turn:
    """What was packed is checked by the rows that read it."""
    job.dataset.mkdir()
    cpu_start = usage.own_cpu_seconds()
    start = time.perf_counter()
    pack(job)
    for path in [*job.dataset.rglob("*"), job.dataset]:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
    seconds = time.perf_counter() - start
    cpu_seconds = usage.own_cpu_seconds() - cpu_start
    files = job.files()
    return Turn(len(files), sum(os.path.getsize(file.path) for file in files), seconds, cpu_seconds)


def _read(one_pass: Pass, job: Job, expected: Counter[tuple[int, int]]) -> Turn:
    samples = image_bytes = 0
    seconds = cpu_seconds = 0.0
    cpu_start = usage.own_cpu_seconds()
    while True:
        delivery = _deliver(one_pass, job, CAP_SECONDS.get(job.row, math.inf))
        checking = time.thread_time()
        _check(delivery, expected)
        samples += len(delivery.labels)
        image_bytes += sum(delivery.sizes)
        seconds += delivery.seconds
        cpu_seconds -= time.thread_time() - checking
        # A second pass would not be cold.
        if seconds >= _MIN_SECONDS or job.row == "cold":
            cpu_seconds += usage.own_cpu_seconds() - cpu_start
            return Turn(samples, image_bytes, seconds, cpu_seconds, delivery.is_cut_short)


def _deliver(one_pass: Pass, job: Job, cap_seconds: float) -> _Delivery:
    """The clock stops at the last batch, so that nobody pays for clearing up."""
    all_labels: list[int] = []
    all_sizes: list[int] = []
    shapes = ((job.side, job.side, 3), (3, job.side, job.side))
    start = clock.now()
    seconds = 0.0
    with contextlib.closing(one_pass()) as batches:
        for images, labels in batches:
            if job.row == "decoded":
                right = tuple(images.shape[1:]) in shapes and "uint8" in str(images.dtype)
                require(right, f"a batch is {tuple(images.shape)} of {images.dtype}")
                all_sizes += [3 * job.side**2] * len(images)
            else:
                all_sizes += images
            all_labels += labels if isinstance(labels, list) else labels.tolist()
            seconds = clock.now() - start
            if seconds > cap_seconds:
                break
    return _Delivery(all_labels, all_sizes, seconds, seconds > cap_seconds)


def _check(delivery: _Delivery, expected: Counter[tuple[int, int]]) -> None:
    """Each sample must have the label and size of a file of its own."""
    delivered = Counter(zip(delivery.labels, delivery.sizes, strict=True))
    wrong = (delivered - expected).total()
    missing = (expected - delivered).total()
    require(wrong == 0, f"{wrong} samples were repeated, or had the wrong label or size")
    require(missing == 0 or delivery.is_cut_short, f"{missing} of {expected.total()} samples were missing")
