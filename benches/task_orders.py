"""A mix beside one dataset, and PyTorch's sampler beside our own full shuffle."""

import functools
import os
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import RandomSampler

import epochs
import remote_rigs as rigs
import shardpack as sp
from turns import read_through, require, take_turns, timed

MOUNT_MBPS = 500


class Seconds(NamedTuple):
    """What it takes to open datasets, and then to make a loader and read an epoch."""

    opening: float
    epoch: float


def cold_epochs(
    files: Sequence[Path], whole: Path, parts: Sequence[Path], scratch: Path, repeats: int
) -> tuple[Seconds, Seconds]:
    """The times of a mix of `parts` and of `whole`, which both hold `files`. Nothing is decoded.

    The parts lie in one folder, which holds nothing else.
    """
    expected_keys = sorted(f"{path.parent.name}/{path.stem}" for path in files)
    expected_bytes = sum(path.stat().st_size for path in files)
    openings: dict[str, list[float]] = {"mix": [], "one dataset": []}

    def turn(name: str, backing: Path, folders: list[str]) -> float:
        with rigs.mount(backing, scratch, flags=("--mbps", MOUNT_MBPS)) as mount:
            start = time.perf_counter()
            datasets = [sp.open(mount.path / folder) for folder in folders]
            openings[name].append(time.perf_counter() - start)

            def cold_epoch() -> tuple[bool, int]:
                keys = []
                delivered = 0
                source = sp.mix(datasets) if len(datasets) > 1 else datasets[0]
                for batch in sp.Loader(source, epochs.BATCH_SIZE):
                    keys += batch.keys
                    delivered += sum(len(sample.view("jpg")) for sample in batch.samples)
                return sorted(keys) == expected_keys, delivered

            seconds = timed(cold_epoch, (True, expected_bytes))
            # Their open shards would keep the mount busy.
            datasets.clear()
            return seconds

    contenders = {
        "mix": functools.partial(turn, "mix", parts[0].parent, [part.name for part in parts]),
        "one dataset": functools.partial(turn, "one dataset", whole.parent, [whole.name]),
    }
    seconds = take_turns(contenders, repeats, os.sync)
    mix, one = (Seconds(statistics.median(openings[name]), seconds[name]) for name in contenders)
    return mix, one


def sampled_epochs(files: Sequence[Path], folder: Path, repeats: int, decode: bool) -> tuple[float, float]:
    """The images a second with a `RandomSampler`, and with `shuffle="full"`. `folder` is `files`, packed."""
    dataset = sp.open(folder)
    if decode:
        expected_bytes = len(files) * epochs.SIDE * epochs.SIDE * 3
    else:
        expected_bytes = sum(path.stat().st_size for path in files)

    def rate(loader: sp.Loader) -> float:
        indices = []

        def random_epoch() -> int:
            delivered = 0
            for batch in loader:
                indices.append(batch.indices)
                if decode:
                    delivered += np.asarray(batch.images).size
                else:
                    delivered += sum(len(sample.image) for sample in batch.samples)
            return delivered

        seconds = timed(random_epoch, expected_bytes)
        each_once = np.array_equal(np.sort(np.concatenate(indices)), np.arange(len(files)))
        require(each_once, "the loader did not give each sample once")
        return len(files) / seconds

    transform = epochs.augmentation() if decode else None
    orders: dict[str, dict[str, Any]] = {
        "sampler": {"sampler": RandomSampler(dataset)},
        "full": {"shuffle": "full"},
    }
    contenders = {}
    for name, order in orders.items():
        loader = sp.Loader(dataset, epochs.BATCH_SIZE, transform=transform, **order)
        contenders[name] = functools.partial(rate, loader)
    rates = take_turns(contenders, repeats, lambda: read_through(folder.glob("*.tar")))
    return rates["sampler"], rates["full"]
