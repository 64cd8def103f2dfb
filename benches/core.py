"""The `core` suite: packing, reading and validating, each beside the plainest way to move the same bytes."""

import contextlib
import json
import os
import random
import tarfile
from collections.abc import Callable
from pathlib import Path

import blake3

import commands
import shardpack as sp
from subject import Subject
from table import Row
from turns import read_through, require, take_turns, timed

_MEMORY_LIMIT_MIB = 512


def pack(subject: Subject, repeats: int) -> Row:
    def before() -> None:
        subject.fresh_output()
        read_through(subject.files)
        os.sync()

    def ours() -> float:
        return subject.pack(subject.fresh_output()).seconds

    def tar() -> float:
        folder = subject.fresh_output()
        folder.mkdir()
        archive = folder / "all.tar"
        # Naming the file keeps other programs' writes out of the reference's time.
        steps = [commands.run("tar", "cf", archive, "-C", subject.tree, "."), commands.run("sync", archive)]
        subject.require_whole_tars(folder)
        return sum(step.seconds for step in steps)

    reference = "tar cf + sync"
    seconds = take_turns({"ours": ours, reference: tar}, repeats, before)
    return Row(
        "pack", subject.name, "s", seconds["ours"], reference, seconds[reference], 1, lower_is_better=True
    )


def sequential(subject: Subject, repeats: int) -> Row:
    everything = (subject.samples, subject.image_bytes)

    def iterate() -> tuple[int, int]:
        samples = image_bytes = 0
        for sample in sp.open(subject.dataset):
            samples += 1
            image_bytes += len(sample.image)
        return samples, image_bytes

    # Large samples are bound by moving bytes, and small ones by the cost of each sample.
    if subject.name == "tiny":
        reference = "webdataset"
        unit = "samples/s"
        target = 100.0
        amount = float(subject.samples)
        their_work = _webdataset_pass(subject.shards)

        def theirs() -> float:
            return subject.samples / timed(their_work, everything)
    else:
        reference = "8 MiB reads"
        unit = "MB/s"
        target = 0.5
        amount = subject.image_bytes / 1e6

        def theirs() -> float:
            seconds = timed(lambda: read_through(subject.shards), subject.shard_bytes)
            return subject.shard_bytes / 1e6 / seconds

    contenders = {"ours": lambda: amount / timed(iterate, everything), reference: theirs}
    rates = take_turns(contenders, repeats, subject.warm_dataset)
    return Row("sequential read", subject.name, unit, rates["ours"], reference, rates[reference], target)


def _webdataset_pass(shards: list[Path]) -> Callable[[], tuple[int, int]]:
    # It imports PyTorch, which takes seconds that the other rows need not wait.
    import webdataset  # type: ignore[import-untyped, unused-ignore]

    def iterate_webdataset() -> tuple[int, int]:
        samples = image_bytes = 0
        for sample in webdataset.WebDataset([str(path) for path in shards], shardshuffle=False):
            samples += 1
            image_bytes += len(sample.get("jpg") or sample["png"])
        return samples, image_bytes

    return iterate_webdataset


def random_read(subject: Subject, repeats: int) -> Row:
    order = random.Random(0).sample(range(subject.samples), subject.samples)
    dataset = sp.open(subject.dataset)
    with contextlib.ExitStack() as files:
        stored: list[tuple[int, int, int]] = []
        for path in subject.shards:
            descriptor = files.enter_context(path.open("rb")).fileno()
            with tarfile.open(path) as tar:
                stored += [(descriptor, m.size, m.offset_data) for m in tar if not m.name.endswith(".cls")]
        require(len(stored) == subject.samples, f"the shards hold {len(stored)} of {subject.samples} images")
        places = [stored[index] for index in order]

        def by_index() -> int:
            image_bytes = 0
            for index in order:
                image_bytes += len(dataset[index].image)
            return image_bytes

        def by_offset() -> int:
            image_bytes = 0
            for descriptor, size, offset in places:
                image_bytes += len(os.pread(descriptor, size, offset))
            return image_bytes

        reference = "os.pread"
        contenders = {
            "ours": lambda: subject.samples / timed(by_index, subject.image_bytes),
            reference: lambda: subject.samples / timed(by_offset, subject.image_bytes),
        }
        rates = take_turns(contenders, repeats, subject.warm_dataset)
    target = 0.7 if subject.name == "tiny" else 0.5
    return Row("random read", subject.name, "samples/s", rates["ours"], reference, rates[reference], target)


def validate(subject: Subject, repeats: int) -> Row:
    command = (commands.installed("shardpack"), "validate", subject.dataset, "--json", "--quiet")

    # Finding one flipped byte, far into the data, shows that the command does read the shards.
    _flip_middle_byte(subject.shards[-1])
    commands.run(*command, exit_code=1)
    _flip_middle_byte(subject.shards[-1])
    os.sync()

    def ours() -> float:
        finished = commands.run(*command)
        require(json.loads(finished.stdout)["ok"], "validate found faults")
        return finished.seconds

    def read_and_hash() -> int:
        hasher = blake3.blake3(max_threads=1)
        total = read_through(subject.shards, hasher.update)
        hasher.digest()
        return total

    reference = "read + BLAKE3"
    contenders = {"ours": ours, reference: lambda: timed(read_and_hash, subject.shard_bytes)}
    seconds = take_turns(contenders, repeats, subject.warm_dataset)
    return Row(
        "validate", subject.name, "s", seconds["ours"], reference, seconds[reference], 1, lower_is_better=True
    )


def _flip_middle_byte(path: Path) -> None:
    offset = path.stat().st_size // 2
    with path.open("r+b") as file:
        (byte,) = os.pread(file.fileno(), 1, offset)
        os.pwrite(file.fileno(), bytes([byte ^ 0xFF]), offset)


def memory(subject: Subject, repeats: int) -> Row:
    peak_bytes = max(subject.pack(subject.fresh_output()).peak_bytes for _ in range(repeats))
    return Row(
        "peak memory of pack",
        subject.name,
        "MiB",
        peak_bytes / 2**20,
        "limit",
        _MEMORY_LIMIT_MIB,
        1,
        lower_is_better=True,
    )


ROWS = {"pack": pack, "sequential": sequential, "random": random_read, "validate": validate, "memory": memory}
