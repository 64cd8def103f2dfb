"""The `scale` suite: each operation at sizes ten times apart, memory, many ranks, and a pack in parts.

The sets are made under benches/data/ on first use: a dataset of each size, and trees of real files that have
a fifth as many as the two largest, half of them in one folder. By default they take about 13 GB. The last
three rows need FUSE and the programs of tests/rigs/install. Run it as

    tests/rigs/offline .venv/bin/python benches/scale.py
"""

import argparse
import contextlib
import functools
import itertools
import json
import os
import pickle
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet

import commands
import mounting
import remote_rigs as rigs
import scale_sets as sets
import scale_work as work
import shardpack as sp
import table
from image_sets import DATA, SETS
from run import describe_machine
from subject import Subject
from table import Row
from turns import read_through, require

_TURNS = 3
_LOOKUP_TURNS = 5
_OPENS = 101
# Past this many samples, or a fifth as many files, there is one turn.
_LARGE = 1_000_000
_SAMPLES_PER_FILE = 5
_RANKS = 8
_PARTS = 4
_MOUNTED = 1_000_000


class Bench:
    """What the rows share: the sizes, and the runs that give the figures of several rows."""

    def __init__(self, sizes: list[int], scratch: Path, trees: Path) -> None:
        self.sizes = sizes
        self.scratch = scratch
        self.trees = trees

    def warm(self, samples: int) -> Path:
        dataset = sets.dataset(samples)
        read_through(dataset.iterdir())
        return dataset

    def fresh_output(self, name: str) -> Path:
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        os.sync()
        return self.scratch / name

    @functools.cached_property
    def photos(self) -> Subject:
        return Subject(SETS["photos"](), self.scratch)

    @functools.cached_property
    def readers(self) -> dict[int, list[dict[str, float]]]:
        return {size: [work.reader(self.warm(size)) for _ in _turns(size)] for size in self.sizes}

    @functools.cached_property
    def packs(self) -> dict[int, list[tuple[float, int]]]:
        """By the number of files, each turn's seconds a file and peak memory."""

        def pack(tree: Path, files: int) -> tuple[float, int]:
            report, seconds, peak_bytes = work.command("pack", tree, self.fresh_output("packed"))
            require(report["packed"]["samples"] == files, f"pack took {report['packed']} of {files} files")
            return seconds / files, peak_bytes

        packs = {}
        for size in self.sizes[-2:]:
            files = size // _SAMPLES_PER_FILE
            tree = sets.warm_tree(files, self.trees)
            packs[files] = [pack(tree, files) for _ in _turns(size)]
        self.fresh_output("packed")
        return packs


def _turns(samples: int) -> range:
    return range(_TURNS if samples <= _LARGE else 1)


def _growth(what: str, seconds: Mapping[int, list[float]], target: float = 1.3) -> list[Row]:
    """Each size's time a sample, beside that of the size before."""
    for size, turns in seconds.items():
        print(f"  {size:,}: {'  '.join(f'{turn * 1e9:,.0f}' for turn in turns)} ns", file=sys.stderr)
    ns = {size: statistics.median(turns) * 1e9 for size, turns in seconds.items()}
    return [
        Row(f"{what}, a sample", f"{large:,}", "ns", ns[large], f"at {small:,}", ns[small], target, True)
        for small, large in itertools.pairwise(ns)
    ]


def _limit(what: str, name: str, unit: str, ours: float, limit: float, rule: str = "limit") -> Row:
    return Row(what, name, unit, ours, rule, limit, 1, lower_is_better=True)


def pack(bench: Bench) -> list[Row]:
    return _growth("pack", {files: [seconds for seconds, _ in turns] for files, turns in bench.packs.items()})


def pack_memory(bench: Bench) -> list[Row]:
    peaks = {files: max(peak for _, peak in turns) / 2**20 for files, turns in bench.packs.items()}
    rule = "256 MiB + 150 bytes a sample"
    return [
        _limit("peak memory of pack", f"{files:,}", "MiB", peak, 256 + 150 * files / 2**20, rule)
        for files, peak in peaks.items()
    ]


def lookup(bench: Bench) -> list[Row]:
    """Each turn is a new process, so its time includes the first check of each page of the index."""
    turns: dict[int, list[dict[str, float]]] = {size: [] for size in bench.sizes}
    with contextlib.ExitStack() as stack:
        for size in bench.sizes:
            stack.enter_context(sets.held_in_memory(sets.dataset(size)))
        for _, size in itertools.product(range(_LOOKUP_TURNS), bench.sizes):
            turns[size].append(work.lookups(sets.dataset(size)))
    from_disk = sum(turn["disk_bytes"] for size in turns for turn in turns[size])
    print(f"  {from_disk / 1e6:,.0f} MB came from the disk", file=sys.stderr)
    return _growth("lookup by key", {size: [turn["seconds"] for turn in turns[size]] for size in turns}, 1.5)


def epoch(bench: Bench) -> list[Row]:
    seconds = {size: [turn["epoch"] for turn in turns] for size, turns in bench.readers.items()}
    return _growth("epoch, not decoded", seconds)


def reader_memory(bench: Bench) -> list[Row]:
    """Nothing is taken off for the interpreter, or for buffers that the loader has kept."""
    size = bench.sizes[-1]
    private = max(turn["memory"] for turn in bench.readers[size]) / 2**20
    return [_limit("private memory after an epoch and lookups", f"{size:,}", "MiB", private, 100)]


def _command(bench: Bench, what: str, run: Callable[[Path], tuple[int, float]]) -> list[Row]:
    """`run` gives the number of samples that the command covered, and its seconds."""

    def turn(size: int) -> float:
        samples, seconds = run(bench.warm(size))
        require(samples == size, f"{what} covered {samples} of {size} samples")
        return seconds / size

    return _growth(what, {size: [turn(size) for _ in _turns(size)] for size in bench.sizes})


def validate(bench: Bench) -> list[Row]:
    def run(dataset: Path) -> tuple[int, float]:
        verdict, seconds, _ = work.command("validate", dataset)
        return verdict["samples"], seconds

    return _command(bench, "validate", run)


def inspect(bench: Bench) -> list[Row]:
    def run(dataset: Path) -> tuple[int, float]:
        summary, seconds, _ = work.command("inspect", dataset)
        return summary["splits"]["train"]["samples"], seconds

    return _command(bench, "inspect", run)


def export(bench: Bench) -> list[Row]:
    def run(dataset: Path) -> tuple[int, float]:
        out = bench.fresh_output("exported") / "samples.parquet"
        out.parent.mkdir()
        _, seconds, _ = work.command("export", dataset, out)
        return pyarrow.parquet.read_metadata(out).num_rows, seconds

    return _command(bench, "export to Parquet", run)


def first_batch(bench: Bench) -> list[Row]:
    small = bench.sizes[0]
    large = bench.sizes[-1]
    folders = {size: bench.warm(size) for size in (small, large)}
    micros: dict[int, list[float]] = {size: [] for size in folders}
    for seed, (size, folder) in itertools.product(range(_OPENS), folders.items()):
        start = time.perf_counter()
        batches = iter(sp.Loader(sp.open(folder), work.BATCH_SIZE, seed=seed))
        batch = next(batches)
        micros[size].append((time.perf_counter() - start) * 1e6)
        images = [sample.image for sample in batch.samples]
        require(images == list(map(sets.png, batch.indices.tolist())), "the first batch is wrong")
        # What it still reads ahead must not count against the next turn.
        del batches, batch
        time.sleep(0.02)
    ours = statistics.median(micros[large])
    reference = statistics.median(micros[small])
    return [Row("open and first batch", f"{large:,}", "µs", ours, f"at {small:,}", reference, 2, True)]


def pickles(bench: Bench) -> list[Row]:
    size = bench.sizes[-1]
    dataset = sp.open(sets.dataset(size))
    loader = sp.Loader(dataset, work.BATCH_SIZE)
    next(iter(loader))
    pickled = pickle.dumps(dataset)
    checkpoint = json.dumps(loader.state_dict())
    require(pickle.loads(pickled)[-1].key == sets.key(size - 1), "the pickle is of another dataset")
    return [
        _limit("a pickled dataset", f"{size:,}", "bytes", len(pickled), 1023),
        _limit("a checkpoint", f"{size:,}", "bytes", len(checkpoint), 1023),
    ]


def mount(bench: Bench) -> list[Row]:
    """Memory is read after a walk of the whole tree, and includes Python's, which starts the command."""
    view = bench.scratch / "view"
    seconds = []
    peaks = []
    for _ in range(_TURNS):
        with mounting.mounted(bench.warm(_MOUNTED), view) as mounted:
            images = sum(name.endswith(".png") for _, _, names in os.walk(view) for name in names)
            require(images == _MOUNTED, f"the mount shows {images} of {_MOUNTED} images")
            last = view / f"{sets.key(_MOUNTED - 1)}.png"
            require(last.read_bytes() == sets.png(_MOUNTED - 1), "the mount shows other bytes")
            seconds.append(mounted.seconds)
            peaks.append(mounted.peak_bytes())
    return [
        _limit("mount, until it is ready", f"{_MOUNTED:,}", "s", statistics.median(seconds), 3),
        _limit("peak memory of mount", f"{_MOUNTED:,}", "MiB", max(peaks) / 2**20, 300),
    ]


def ranks(bench: Bench) -> list[Row]:
    """Ranks share nothing, so they may take turns. All that MinIO sends counts, and only images are used."""
    photos = bench.photos
    indices = []
    used = 0
    sent: list[int] = []
    with rigs.bucket(bench.scratch / "minio") as bucket:
        sp.copy(photos.dataset, f"{bucket.url}/shards", quiet=True, storage_options=bucket.options)
        with rigs.counted(bucket, sent) as (server, requests):
            for rank in range(_RANKS):
                dataset = sp.open(f"{server.url}/shards", storage_options=server.options)
                for batch in sp.Loader(dataset, 32, rank=rank, world_size=_RANKS):
                    indices += batch.indices.tolist()
                    used += sum(len(sample.view("jpg")) for sample in batch.samples)
    whole = (sorted(indices), used) == (list(range(photos.samples)), photos.image_bytes)
    require(whole and sum(sent) >= used, "the ranks did not get each sample once, through the relay")
    print(f"  {len(requests):,} requests", file=sys.stderr)
    what = f"fetched from MinIO, {_RANKS} ranks, batch 32"
    return [Row(what, photos.name, "MB", sum(sent) / 1e6, "used", used / 1e6, 1.2, True)]


def parts(bench: Bench) -> list[Row]:
    """The plan and the commit are not timed: they read no image, and do not depend on the parts."""
    photos = bench.photos
    fingerprints = set()
    pack = commands.installed("pack")
    options = ("--shard-size", "8MiB", "--json", "--quiet")

    def rate(count: int) -> float:
        dest = bench.fresh_output("parts")
        commands.run(pack, photos.tree, dest, "--plan-only", *options)
        with contextlib.ExitStack() as stack, ThreadPoolExecutor(count) as pool:
            lines = []
            for part in range(count):
                mount = rigs.mount(photos.tree, bench.scratch / f"part{part}", ("--mbps", 50), latency_ms=0)
                lines.append((pack, stack.enter_context(mount).path, dest, "--part", f"{part}/{count}"))
            start = time.perf_counter()
            list(pool.map(lambda line: commands.run(*line, *options), lines))
            seconds = time.perf_counter() - start
        report = json.loads(commands.run(pack, photos.tree, dest, *options).stdout)
        done = report["resumed_shards"], report["packed"]["samples"]
        require(done == (report["packed"]["shards"], photos.samples), "the parts left shards to the last run")
        fingerprints.add(report["fingerprint"])
        return photos.image_bytes / 1e6 / seconds

    one = rate(1)
    many = rate(_PARTS)
    require(len(fingerprints) == 1, "the parts gave another dataset")
    return [Row(f"{_PARTS} parts, each on a mount of 50 MB/s", photos.name, "MB/s", many, "one part", one, 3)]


ROWS: dict[str, Callable[[Bench], list[Row]]] = {
    "pack": pack,
    "pack-memory": pack_memory,
    "lookup": lookup,
    "epoch": epoch,
    "reader-memory": reader_memory,
    "validate": validate,
    "inspect": inspect,
    "export": export,
    "first-batch": first_batch,
    "pickles": pickles,
    "mount": mount,
    "ranks": ranks,
    "parts": parts,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="default: all")
    parser.add_argument(
        "--sizes",
        nargs="+",
        type=int,
        default=[100_000, 1_000_000, 10_000_000],
        help="numbers of samples (default: 100000 1000000 10000000)",
    )
    parser.add_argument(
        "--trees",
        type=Path,
        default=DATA,
        help="where to keep the trees of files; a tmpfs keeps all sizes warm if the page cache will not",
    )
    arguments = parser.parse_args()
    arguments.sizes = sorted(set(arguments.sizes))
    if len(arguments.sizes) < 2 or arguments.sizes[0] < 1000:
        parser.error("--sizes takes two or more numbers, each at least 1000")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    rows = []
    DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=DATA) as scratch:
        bench = Bench(arguments.sizes, Path(scratch), arguments.trees)
        for name in arguments.rows:
            print(name, file=sys.stderr)
            try:
                measured = ROWS[name](bench)
            except rigs.Unavailable as error:
                print(f"  left out: {error}", file=sys.stderr)
                continue
            print(*(f"  {' | '.join(row.cells())}" for row in measured), sep="\n", file=sys.stderr)
            rows += measured
    print(f"\n{describe_machine()}; page cache warm.")
    print(f"Lookups are medians of {_LOOKUP_TURNS}, the first batch of {_OPENS}, and others of {_TURNS}.")
    print(f"But parts, and sets past {_LARGE:,} samples or {_LARGE // _SAMPLES_PER_FILE:,} files, run once.")
    print(
        f"The datasets are a Writer's TFRecord shards, read in a full shuffle at batch {work.BATCH_SIZE}.\n"
    )
    print(table.render(rows))


if __name__ == "__main__":
    main()
