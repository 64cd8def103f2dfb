"""The work that the `remote` suite times. Each function checks that all was delivered, and gives seconds."""

import contextlib
import os
import random
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

import shardpack as sp
from remote_rigs import Client, Server
from shardpack import transforms as T
from subject import Subject
from turns import READ_BYTES, timed

Item = TypeVar("Item")

THREADS = 8
_BATCH_SIZE = 64
_SIDE = 224


def in_parallel(work: Callable[[Item], int], items: Iterable[Item], expected: int) -> float:
    def parallel_work() -> int:
        with ThreadPoolExecutor(THREADS) as pool:
            return sum(pool.map(work, items))

    return timed(parallel_work, expected)


def loader(dataset: sp.Dataset, decode: bool = False) -> sp.Loader:
    transform = [T.RandomResizedCrop(_SIDE), T.RandomHorizontalFlip()] if decode else None
    return sp.Loader(dataset, batch_size=_BATCH_SIZE, transform=transform)


def epoch(subject: Subject, make_loader: Callable[[], sp.Loader], decode: bool = False) -> float:
    """One shuffled pass. The time includes opening the dataset, if `make_loader` does that."""

    def shuffled_epoch() -> tuple[bool, int]:
        indices = []
        delivered = 0
        for batch in make_loader():
            indices.append(batch.indices)
            if decode:
                delivered += np.asarray(batch.images).size
            else:
                delivered += sum(len(sample.view("jpg")) for sample in batch.samples)
        return np.array_equal(np.sort(np.concatenate(indices)), np.arange(subject.samples)), delivered

    expected_bytes = subject.samples * _SIDE * _SIDE * 3 if decode else subject.image_bytes
    return timed(shuffled_epoch, (True, expected_bytes))


def _ranges(subject: Subject) -> list[tuple[str, int]]:
    return [
        (path.name, start) for path in subject.shards for start in range(0, path.stat().st_size, READ_BYTES)
    ]


def pread(subject: Subject, folder: Path) -> float:
    with contextlib.ExitStack() as stack:
        files = {path.name: stack.enter_context(open(folder / path.name, "rb")) for path in subject.shards}

        def read(place: tuple[str, int]) -> int:
            return len(os.pread(files[place[0]].fileno(), READ_BYTES, place[1]))

        return in_parallel(read, _ranges(subject), subject.shard_bytes)


def ranged_gets(subject: Subject, server: Server, prefix: str) -> float:
    with contextlib.closing(Client(server)) as client:

        def get(place: tuple[str, int]) -> int:
            name, start = place
            byte_range = f"bytes={start}-{start + READ_BYTES - 1}"
            return len(client.request("GET", f"{prefix}/{name}", Range=byte_range))

        return in_parallel(get, _ranges(subject), subject.shard_bytes)


def shuffled_names(subject: Subject) -> Sequence[str]:
    names = [path.relative_to(subject.tree).as_posix() for path in subject.files]
    return random.Random(0).sample(names, len(names))


def loose_epoch(subject: Subject, folder: Path) -> float:
    def read(name: str) -> int:
        with open(folder / name, "rb", buffering=0) as file:
            return len(file.read())

    return in_parallel(read, shuffled_names(subject), subject.image_bytes)


def loose_decoded_epoch(subject: Subject, folder: Path) -> float:
    def load(name: str) -> int:
        with Image.open(folder / name) as image:
            # Half of the area, as a random resized crop takes on average.
            box = (0, 0, image.width * 0.7, image.height * 0.7)
            resized = image.convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, box)
            return np.asarray(resized).size

    return in_parallel(load, shuffled_names(subject), subject.samples * _SIDE * _SIDE * 3)


def loose_gets(subject: Subject, server: Server, prefix: str) -> float:
    with contextlib.closing(Client(server)) as client:

        def get(name: str) -> int:
            return len(client.request("GET", f"{prefix}/{name}"))

        return in_parallel(get, shuffled_names(subject), subject.image_bytes)


def upload_loose(subject: Subject, server: Server, prefix: str) -> float:
    with contextlib.closing(Client(server)) as client:

        def put(name: str) -> int:
            client.request("PUT", f"{prefix}/{name}", (subject.tree / name).read_bytes())
            return 1

        return in_parallel(put, shuffled_names(subject), subject.samples)
