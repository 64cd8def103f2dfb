"""The work that the `scale` suite does in fresh processes, each of which prints its figures as JSON.

They time themselves: the start of an interpreter would flatter the ratio of a large size to a small one.
"""

import json
import random
import re
import resource
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import commands
import shardpack as sp
from scale_sets import key, png
from shardpack import _native
from turns import require, timed

BATCH_SIZE = 256
_LOOKUPS = 100_000


def command(*words: object) -> tuple[dict[str, Any], float, int]:
    """Runs `shardpack WORDS --json`, and returns its document, its seconds and its peak memory in bytes."""
    finished = commands.run(sys.executable, __file__, "command", *map(str, words), "--json", "--quiet")
    document, _, seconds = finished.stdout.rstrip().rpartition("\n")
    return json.loads(document), float(seconds), finished.peak_bytes


def reader(dataset: Path) -> dict[str, float]:
    """The seconds a sample of an `epoch`, and the bytes of private `memory` after that and lookups."""
    return _figures("reader", dataset)


def lookups(dataset: Path) -> dict[str, float]:
    """The `seconds` of a lookup by key in a new process, and the `disk_bytes` that all of them read."""
    return _figures("lookups", dataset)


def _figures(work: str, dataset: Path) -> dict[str, float]:
    figures: dict[str, float] = json.loads(commands.run(sys.executable, __file__, work, dataset).stdout)
    return figures


def _private_bytes() -> int:
    sizes = re.findall(r"(?:RssAnon|VmSwap):\s*(\d+)", Path("/proc/self/status").read_text())
    return sum(map(int, sizes)) * 1024


def _read(folder: str) -> dict[str, float]:
    dataset = sp.open(folder)
    loader = sp.Loader(dataset, BATCH_SIZE)
    samples = len(dataset)

    # Sums stand in for a list of the indices, which would be most of the memory.
    def epoch() -> tuple[int, int, int]:
        count = total = squares = 0
        for batch in loader:
            indices = batch.indices
            count += len(batch)
            total += int(indices.sum())
            squares += int(np.dot(indices, indices))
        return count, total, squares

    sums = samples, samples * (samples - 1) // 2, samples * (samples - 1) * (2 * samples - 1) // 6
    epoch_seconds = timed(epoch, sums)
    _look_up(dataset)
    return {"epoch": epoch_seconds / samples, "memory": _private_bytes()}


def _disk_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock * 512


def _look_up(dataset: sp.Dataset) -> dict[str, float]:
    rng = random.Random(0)
    disk_bytes = _disk_bytes()
    seconds = 0.0
    for _ in range(_LOOKUPS // 1000):
        numbers = rng.choices(range(len(dataset)), k=1000)
        keys = list(map(key, numbers))
        start = time.perf_counter()
        images = [dataset[wanted].image for wanted in keys]
        seconds += time.perf_counter() - start
        require(images == list(map(png, numbers)), "a key gave another sample")
    return {"seconds": seconds / _LOOKUPS, "disk_bytes": _disk_bytes() - disk_bytes}


def _run(words: list[str]) -> int:
    start = time.perf_counter()
    code = _native.run(words)
    print(f"\n{time.perf_counter() - start}")
    return code


if __name__ == "__main__":
    if sys.argv[1] == "command":
        sys.exit(_run(sys.argv[2:]))
    folder = sys.argv[2]
    json.dump(_read(folder) if sys.argv[1] == "reader" else _look_up(sp.open(folder)), sys.stdout)
