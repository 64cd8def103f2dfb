"""The `tasks` suite: detection, captions, a mix of datasets and a sampler, each beside its reference.

The page cache is warm, but for the mix, which is on a slow mount. That needs FUSE and the programs of
tests/rigs/install. Run it as

    tests/rigs/offline .venv/bin/python benches/tasks.py
"""

import argparse
import functools
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import remote_rigs as rigs
import shardpack as sp
import table
import task_orders
import task_peers
import task_sets
from image_sets import DATA, SETS
from run import describe_machine
from subject import SHARD_SIZE
from table import Row
from turns import require

_MIXED_DATASETS = 8


class Sizes(NamedTuple):
    """The images in an epoch. The peers' divide into equally many whole batches for 2, 3 or 4 workers."""

    boxes: int
    masks: int
    captions: int
    # None is the whole set.
    photos: int | None
    tiny: int | None


_FULL = Sizes(boxes=384, masks=288, captions=1536, photos=None, tiny=None)
_SMOKE = Sizes(boxes=32, masks=32, captions=96, photos=256, tiny=1024)


class Packed(NamedTuple):
    """Images, and the dataset that holds them."""

    files: list[Path]
    dataset: Path


class Bench:
    """What the rows share. Sets are packed on every run, so that they come from the build under test."""

    def __init__(self, sizes: Sizes, repeats: int, scratch: Path) -> None:
        self.sizes = sizes
        self.repeats = repeats
        self.scratch = scratch

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def pack(self, tree: Path, samples: int, dest: Path | None = None) -> Path:
        dest = dest or self.new_folder() / "dataset"
        sp.pack(tree, dest, shard_size=SHARD_SIZE, quiet=True)
        packed = len(sp.open(dest))
        require(packed == samples, f"pack took {packed} of {samples} samples")
        return dest

    def packed_set(self, name: str, count: int | None) -> Packed:
        tree = SETS[name]()
        if count is not None:
            tree = task_sets.linked(task_sets.spread(name, count), self.new_folder())
        files = sorted(tree.glob("*/*"))
        return Packed(files, self.pack(tree, len(files)))

    @functools.cached_property
    def photos(self) -> Packed:
        return self.packed_set("photos", self.sizes.photos)


def _beside_peers(work: str, tree: Path, rates: task_peers.Rates, target: float) -> list[Row]:
    return [Row(work, tree.name, "images/s", rates.ours, *peer, target) for peer in rates.peers.items()]


def detection(bench: Bench, masks: bool) -> list[Row]:
    count = bench.sizes.masks if masks else bench.sizes.boxes
    tree = task_sets.detection(count)
    rates = task_peers.detection(tree, bench.pack(tree, count), bench.repeats, masks)
    work = "boxes and instance masks" if masks else "boxes"
    return _beside_peers(f"{work}, flip and scale jitter", tree, rates, 5 if masks else 3)


def captions(bench: Bench) -> list[Row]:
    tree = task_sets.captioned(bench.sizes.captions)
    dataset = bench.pack(tree, bench.sizes.captions)
    rates = task_peers.captions(tree, dataset, bench.new_folder(), bench.repeats)
    return _beside_peers("captions, crop and flip", tree, rates, 4)


def mix(bench: Bench) -> list[Row]:
    files, whole = bench.photos
    folder = bench.new_folder()
    parts = []
    for number in range(_MIXED_DATASETS):
        share = files[number::_MIXED_DATASETS]
        tree = task_sets.linked(share, bench.new_folder())
        parts.append(bench.pack(tree, len(share), folder / f"part{number}"))
    mixed, one = task_orders.cold_epochs(files, whole, parts, bench.scratch, bench.repeats)
    megabytes = sum(path.stat().st_size for path in files) / 1e6

    def row(work: str, ours: float, theirs: float) -> Row:
        return Row(work, "photos", "MB/s", megabytes / ours, "one dataset", megabytes / theirs, 0.85)

    return [
        row(f"a mix of {_MIXED_DATASETS} datasets on the mount", mixed.epoch, one.epoch),
        row("the same, with the time to open them", sum(mixed), sum(one)),
    ]


def sampler(bench: Bench, decode: bool) -> list[Row]:
    files, dataset = bench.photos if decode else bench.packed_set("tiny", bench.sizes.tiny)
    sampled, full = task_orders.sampled_epochs(files, dataset, bench.repeats, decode)
    work, name = ("crop and flip", "photos") if decode else ("not decoded", "tiny")
    return [Row(f"RandomSampler, {work}", name, "images/s", sampled, 'shuffle="full"', full, 0.9)]


ROWS: dict[str, Callable[[Bench], list[Row]]] = {
    "boxes": functools.partial(detection, masks=False),
    "masks": functools.partial(detection, masks=True),
    "captions": captions,
    "mix": mix,
    "sampler-photos": functools.partial(sampler, decode=True),
    "sampler-tiny": functools.partial(sampler, decode=False),
}


def measure(row: str, limit: int | None, repeats: int, scratch: Path) -> list[Row]:
    """One row of detection by itself, on at most `limit` images, for the comparison with other loaders."""
    sizes = _FULL
    if limit:
        sizes = sizes._replace(boxes=min(limit, sizes.boxes), masks=min(limit, sizes.masks))
    return ROWS[row](Bench(sizes, repeats, scratch))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="default: all")
    parser.add_argument("--repeats", type=int, help="turns for each contender (default: 3, or 1 for --smoke)")
    parser.add_argument("--smoke", action="store_true", help="only show that it runs, on a few images")
    arguments = parser.parse_args()
    if arguments.repeats is None:
        arguments.repeats = 1 if arguments.smoke else 3
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    DATA.mkdir(exist_ok=True)
    rows = []
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=DATA) as scratch:
        bench = Bench(_SMOKE if arguments.smoke else _FULL, arguments.repeats, Path(scratch))
        for name in arguments.rows:
            print(name, file=sys.stderr)
            start = time.perf_counter()
            try:
                rows += ROWS[name](bench)
            except rigs.Unavailable as error:
                print(f"  left out: {error}", file=sys.stderr)
            print(f"  took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    print(f"\n{describe_machine()}; {SHARD_SIZE} shards. Rates are medians of {arguments.repeats}.")
    print(f"The mount is cold, waits 10 ms a request and is capped at {task_orders.MOUNT_MBPS} MB/s.")
    if arguments.smoke:
        print("This was a smoke run, whose figures mean nothing.")
    print(f"\n{table.render(rows)}")


if __name__ == "__main__":
    main()
