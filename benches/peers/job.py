"""What a loader is asked to do, and the parts of the work that are the same for all."""

import itertools
import math
import multiprocessing
import os
import random
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0))
SHARD_BYTES = 64 << 20

Batches = Generator[tuple[Any, Any], None, None]
"""Images and their labels. The images are a uint8 array if decoded, and else a list of their sizes."""

Pass = Callable[[], Batches]
"""Goes through every sample once. It may be closed early."""


class File(NamedTuple):
    path: str
    label: int

    def read(self) -> bytes:
        return read(self.path)


@dataclass(frozen=True)
class Job:
    """One row on one set.

    Attributes:
        kind: "tiny", "photos" or "large", by the size of the set's images.
        mount: Where a cold turn finds `dataset`.
        side: That of a crop.
    """

    row: str
    kind: str
    tree: Path
    dataset: Path
    mount: Path
    batch_size: int
    side: int
    options: dict[str, Any]

    def files(self) -> list[File]:
        """Lists the tree in a seeded random order. Shards must be mixed for a shuffle buffer to work."""
        files = [
            File(f"{self.tree}/{folder}/{name}", label)
            for label, folder in enumerate(sorted(os.listdir(self.tree)))
            for name in sorted(os.listdir(self.tree / folder))
        ]
        random.Random(0).shuffle(files)
        return files

    def shards(self) -> list[list[File]]:
        """Deals the files to shards of about `SHARD_BYTES` at most, as many for each core."""
        files = self.files()
        some = files[:200]
        total_bytes = sum(os.path.getsize(file.path) for file in some) * len(files) / len(some)
        count = math.ceil(total_bytes / SHARD_BYTES / CORES) * CORES
        return [files[number::count] for number in range(count)]

    def write_shards(self, write: Callable[[Path, list[File]], T]) -> list[T]:
        """Calls `write` on all cores, with each shard's files and its path without a suffix."""
        work = [(self.dataset / f"{number:06d}", files) for number, files in enumerate(self.shards())]
        with multiprocessing.get_context("fork").Pool(CORES) as pool:
            return pool.starmap(write, work, chunksize=1)

    def indices(self, samples: int) -> list[int]:
        """Every index once: in order for the sequential row, and else in a seeded random order."""
        indices = list(range(samples))
        if self.row != "sequential":
            random.Random(1).shuffle(indices)
        return indices

    def index_batches(self, samples: int) -> list[list[int]]:
        indices = self.indices(samples)
        return [indices[start : start + self.batch_size] for start in range(0, samples, self.batch_size)]


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def paths(folder: Path, suffix: str) -> list[str]:
    return [f"{folder}/{name}" for name in sorted(os.listdir(folder)) if name.endswith(suffix)]


def sizes(images: Iterable[Any]) -> list[int]:
    return list(map(len, images))


def measured(samples: Iterable[tuple[Any, Any]]) -> tuple[list[int], list[int]]:
    """The sizes and labels of `(image, label)` pairs. Each image is let go at once."""
    image_sizes = []
    labels = []
    for image, label in samples:
        image_sizes.append(len(image))
        labels.append(label)
    return image_sizes, labels


def in_batches(samples: Generator[tuple[Any, Any], None, None], job: Job) -> Batches:
    """For a loader that gives one sample at a time."""
    while (batch := measured(itertools.islice(samples, job.batch_size)))[0]:
        yield batch
