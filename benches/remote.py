"""The `remote` suite: the photos on a slow mount and in a slow bucket, beside the same as loose files.

Every turn is cold: it has a mount or a relay of its own. The two uses of `tar` take minutes, so they run
once. The suite needs FUSE and the programs of tests/rigs/install. Run it as

    tests/rigs/offline .venv/bin/python benches/remote.py
"""

import argparse
import contextlib
import functools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import commands
import mounting
import remote_rigs as rigs
import remote_work as work
import shardpack as sp
import table
from image_sets import DATA, SETS
from run import describe_machine
from subject import SHARD_SIZE, Subject
from turns import require, take_turns

_BLOB_FILES = 3_600
_SHARDS = "shards"
_LOOSE = "loose"
_EPOCHS = ("first", "second", "third")
_SHARE_OF_LINK = 0.95


@dataclass(frozen=True)
class Row(table.Row):
    """A comparison, and what the same work comes to with loose files."""

    loose: str = ""

    def cells(self) -> tuple[str, ...]:
        return (*super().cells(), self.loose)


class Bench:
    """What the rows share: the set, the part of it that the loose way runs on, and the bucket."""

    def __init__(self, subject: Subject, repeats: int, fraction: float, stack: contextlib.ExitStack) -> None:
        self.subject = subject
        self.repeats = repeats
        self.fraction = fraction
        self._stack = stack
        self.scaled = "" if fraction == 1 else f" (scaled from {fraction:.0%})"
        self.mount = functools.partial(rigs.mount, scratch=subject.scratch)

    def part(self, whole: Subject, share: float) -> Subject:
        """An even share of a set's files, linked into a tree of their own."""
        if share == 1:
            return whole
        tree = Path(tempfile.mkdtemp(dir=whole.scratch))
        count = max(1, round(whole.samples * share))
        for number in range(count):
            path = whole.files[number * whole.samples // count]
            (tree / path.parent.name).mkdir(exist_ok=True)
            os.link(path, tree / path.parent.name / path.name)
        return Subject(tree, whole.scratch)

    @functools.cached_property
    def loose(self) -> Subject:
        return self.part(self.subject, self.fraction)

    @functools.cached_property
    def bucket(self) -> rigs.Server:
        server = self._stack.enter_context(rigs.bucket(self.subject.scratch / "minio"))
        sp.copy(self.subject.dataset, f"{server.url}/{_SHARDS}", storage_options=server.options)
        work.upload_loose(self.loose, server, _LOOSE)
        return server

    def turns(self, **contenders: Callable[[], float]) -> dict[str, float]:
        return take_turns(contenders, self.repeats, os.sync)


def _open(server: rigs.Server) -> sp.Dataset:
    return sp.open(f"{server.url}/{_SHARDS}", storage_options=server.options)


def mount_epoch(bench: Bench, cap: int) -> Row:
    subject = bench.subject

    def ours() -> float:
        with bench.mount(subject.dataset, flags=("--mbps", cap)) as mount:
            return subject.image_bytes / 1e6 / work.epoch(subject, lambda: work.loader(sp.open(mount.path)))

    def pread() -> float:
        with bench.mount(subject.dataset, flags=("--mbps", cap)) as mount:
            return subject.shard_bytes / 1e6 / work.pread(subject, mount.path)

    def loose() -> float:
        with bench.mount(bench.loose.tree, flags=("--mbps", cap)) as mount:
            return bench.loose.image_bytes / 1e6 / work.loose_epoch(bench.loose, mount.path)

    rates = bench.turns(ours=ours, pread=pread, loose=loose)
    reference, name = min((float(cap), "the cap"), (rates["pread"], f"pread, {work.THREADS} threads"))
    theirs = f"{rates['loose']:,.0f} MB/s{bench.scaled}"
    what = f"first epoch, mount capped at {cap} MB/s"
    return Row(what, subject.name, "MB/s", rates["ours"], name, reference, _SHARE_OF_LINK, loose=theirs)


def s3_epoch(bench: Bench) -> Row:
    subject = bench.subject

    def ours() -> float:
        with rigs.slowed(bench.bucket) as server:
            return subject.image_bytes / 1e6 / work.epoch(subject, lambda: work.loader(_open(server)))

    def ranges() -> float:
        with rigs.slowed(bench.bucket) as server:
            return subject.shard_bytes / 1e6 / work.ranged_gets(subject, server, _SHARDS)

    def loose() -> float:
        with rigs.slowed(bench.bucket) as server:
            return bench.loose.image_bytes / 1e6 / work.loose_gets(bench.loose, server, _LOOSE)

    rates = bench.turns(ours=ours, ranges=ranges, loose=loose)
    name = f"{work.THREADS} ranged reads"
    theirs = f"{rates['loose']:,.0f} MB/s{bench.scaled}"
    return Row("epoch, MinIO", subject.name, "MB/s", rates["ours"], name, rates["ranges"], 0.85, loose=theirs)


# Counting takes a second relay, which would slow the timed turns.
def s3_requests(bench: Bench) -> Row:
    subject = bench.subject
    with rigs.counted(bench.bucket) as (relay, requests), rigs.slowed(relay) as server:
        work.epoch(subject, lambda: work.loader(_open(server)))
    with rigs.counted(bench.bucket) as (relay, gets):
        work.loose_gets(bench.loose, relay, _LOOSE)
    require(
        len(gets) == bench.loose.samples, f"the relay counted {len(gets)} of {bench.loose.samples} requests"
    )
    theirs = f"{len(gets) * subject.samples / bench.loose.samples:,.0f} requests{bench.scaled}"
    name = "1 per 20 samples"
    limit = subject.samples / 20
    return Row("epoch, MinIO", subject.name, "requests", len(requests), name, limit, 1, True, theirs)


def _epoch_rates(subject: Subject, folder: Path, epochs: int, decode: bool) -> list[float]:
    """The samples a second of one loader's first epochs. The first includes opening the dataset."""
    loader = functools.cache(lambda: work.loader(sp.open(folder), decode))
    return [subject.samples / work.epoch(subject, loader, decode) for _ in range(epochs)]


def _later_rates(bench: Bench, cap: int, epochs: int, decode: bool) -> list[float]:
    """Of all epochs but the first. The mount has no page cache, so each reads every byte.

    All of them fetch the next epoch's first window, and all but the second find their own fetched.
    """
    subject = bench.subject
    with bench.mount(subject.dataset, flags=("--mbps", cap, "--direct")) as mount:
        rates = _epoch_rates(subject, mount.path, epochs, decode)
        read = mount.counts()["bytes_read"]
    require(read >= epochs * subject.image_bytes, f"{epochs} epochs read only {read} bytes")
    return rates[1:]


def _medians(name: str, turns: list[list[float]]) -> list[float]:
    """Each epoch's median, of turns that have a figure for each."""
    by_epoch = list(zip(*turns, strict=True))
    shown = "; ".join("  ".join(f"{figure:,.0f}" for figure in epoch) for epoch in by_epoch)
    print(f"  {name}: {shown}", file=sys.stderr)
    return [statistics.median(epoch) for epoch in by_epoch]


def later_mount_epochs(bench: Bench, cap: int) -> Row:
    """They count together, since one alone could gain from what the one before it has fetched."""
    subject = bench.subject

    def ours() -> float:
        samples_a_second = statistics.harmonic_mean(_later_rates(bench, cap, epochs=4, decode=False))
        return samples_a_second * subject.image_bytes / subject.samples / 1e6

    what = f"epochs 2 to 4, mount capped at {cap} MB/s"
    return Row(what, subject.name, "MB/s", bench.turns(ours=ours)["ours"], "the cap", cap, _SHARE_OF_LINK)


def decoded_epochs(bench: Bench, cap: int) -> list[Row]:
    """Each epoch is held against the same one on a disk, since later ones decode faster there too."""
    subject = bench.subject
    ours = []
    local = []
    loose = []
    for _ in range(bench.repeats):
        with bench.mount(subject.dataset, flags=("--mbps", cap)) as mount:
            first = _epoch_rates(subject, mount.path, 1, decode=True)
        subject.warm_dataset()
        local.append(_epoch_rates(subject, subject.dataset, len(_EPOCHS), decode=True))
        ours.append(first + _later_rates(bench, cap, len(_EPOCHS), decode=True))
        with bench.mount(bench.loose.tree, flags=("--mbps", cap)) as mount:
            loose.append(bench.loose.samples / work.loose_decoded_epoch(bench.loose, mount.path))

    where = f"mount capped at {cap} MB/s" if cap else "mount"
    theirs = f"{statistics.median(loose):,.0f} images/s{bench.scaled}"
    rows = []
    for epoch, rate, on_disk in zip(_EPOCHS, _medians("ours", ours), _medians("local", local), strict=True):
        what = f"{epoch} epoch, decoded, {where}"
        rows.append(
            Row(what, subject.name, "images/s", rate, "local disk, warm", on_disk, 0.85, loose=theirs)
        )
    return rows


def _pack(subject: Subject, source: Path, dest: Path, lands_in: Path) -> float:
    finished = commands.run(commands.installed("pack"), source, dest, "--shard-size", SHARD_SIZE, "--quiet")
    whole = sp.validate(lands_in, source=subject.tree)["ok"] and len(sp.open(lands_in)) == subject.samples
    require(whole, f"{lands_in} does not hold the files of {subject.tree}")
    return finished.seconds


def _against_tar(
    bench: Bench, what: str, ours: Callable[[], float], tar: str, seconds: float, times: int
) -> Row:
    our_seconds = bench.turns(ours=ours)["ours"]
    theirs = f"{seconds / our_seconds:.0f} times as long{bench.scaled}"
    name = tar + bench.scaled
    return Row(what, bench.subject.name, "s", our_seconds, name, seconds, 1 / times, True, theirs)


def pack_from_mount(bench: Bench) -> Row:
    subject = bench.subject

    def ours() -> float:
        dest = subject.fresh_output()
        with bench.mount(subject.tree) as mount:
            return _pack(subject, mount.path, dest, dest)

    folder = subject.fresh_output()
    folder.mkdir()
    with bench.mount(bench.loose.tree) as mount:
        seconds = commands.run("tar", "cf", folder / "all.tar", "-C", mount.path, ".").seconds
    bench.loose.require_whole_tars(folder)
    seconds *= subject.samples / bench.loose.samples
    return _against_tar(bench, "pack from the mount", ours, "tar cf", seconds, 20)


def pack_onto_blobs(bench: Bench) -> Row:
    subject = bench.part(bench.subject, _BLOB_FILES / bench.subject.samples)
    loose = bench.part(subject, bench.fraction)

    def ours() -> float:
        backing = subject.fresh_output()
        with bench.mount(backing, flags=("--blob",), latency_ms=16) as mount:
            return _pack(subject, subject.tree, mount.path / _SHARDS, backing / _SHARDS)

    archive = subject.scratch / "loose.tar"
    backing = subject.fresh_output()
    commands.run("tar", "cf", archive, "-C", loose.tree, ".")
    with bench.mount(backing, flags=("--blob",), latency_ms=16) as mount:
        seconds = commands.run("tar", "xf", archive, "--touch", "--no-same-owner", "-C", mount.path).seconds
    archive.unlink()
    extracted = Subject(backing, subject.scratch)
    whole = (extracted.samples, extracted.image_bytes) == (loose.samples, loose.image_bytes)
    require(whole, "tar did not extract every file")
    seconds *= subject.samples / loose.samples
    return _against_tar(bench, f"pack {_BLOB_FILES:,} files onto a blob mount", ours, "tar xf", seconds, 40)


def second_epoch(bench: Bench, in_memory: bool) -> Row:
    subject = bench.subject

    def megabytes_of_two(backing: Path, start: Callable[[Path], Callable[[], object]]) -> tuple[float, float]:
        # Otherwise the page cache would do the work of the cache under test.
        with bench.mount(backing, flags=("--direct",)) as mount:
            epoch = start(mount.path)
            epoch()
            first = mount.counts()["bytes_read"]
            epoch()
            return first / 1e6, (mount.counts()["bytes_read"] - first) / 1e6

    def ours(folder: Path) -> Callable[[], object]:
        cache = "memory" if in_memory else subject.fresh_output()
        loader = work.loader(sp.open(folder, cache=cache, cache_size=2 * subject.shard_bytes))
        return lambda: work.epoch(subject, lambda: loader)

    first, second = megabytes_of_two(subject.dataset, ours)
    _, loose = megabytes_of_two(bench.loose.tree, lambda path: lambda: work.loose_epoch(bench.loose, path))
    theirs = f"{loose * subject.samples / bench.loose.samples:,.0f} MB read{bench.scaled}"
    what = f"second epoch, cache in {'memory' if in_memory else 'a folder'}"
    return Row(what, subject.name, "MB read", second, "first epoch", first, 0, True, theirs)


def one_sample(bench: Bench) -> Row:
    subject = bench.subject
    with rigs.counted(bench.bucket) as (server, requests):
        sample = _open(server)[subject.samples // 2]
        require(sample.image == (subject.tree / f"{sample.key}.jpg").read_bytes(), "the sample is wrong")
    # A position means nothing among loose objects until all are listed. Pages shrink with the fraction.
    with rigs.counted(bench.bucket) as (server, theirs):
        client = rigs.s3_client(server)
        paging = {"PageSize": max(1, round(1000 * bench.fraction))}
        lister = client.get_paginator("list_objects_v2")
        pages = lister.paginate(Bucket=rigs.BUCKET, Prefix=f"{_LOOSE}/", PaginationConfig=paging)
        found = [entry for page in pages for entry in page["Contents"]]
        middle = found[len(found) // 2]
        content = client.get_object(Bucket=rigs.BUCKET, Key=middle["Key"])["Body"].read()
        require((len(found), len(content)) == (bench.loose.samples, middle["Size"]), "the listing is wrong")
    what = "open and read one sample, MinIO"
    loose = f"{len(theirs)} requests{bench.scaled}"
    return Row(what, subject.name, "requests", len(requests), "limit", 4, 1, True, loose)


def through_mount(bench: Bench, in_memory: bool) -> Row:
    """Our time includes starting the command, and its cache starts empty."""
    subject = bench.subject
    view = subject.scratch / "view"

    def rate(files: Subject, folder: Path, start: float) -> float:
        read = mounting.read_in_listing_order(folder)
        seconds = time.perf_counter() - start
        require(read == files.image_bytes, f"{folder} gave {read} of {files.image_bytes} bytes")
        return files.samples / seconds

    def ours() -> float:
        cache = "memory" if in_memory else subject.fresh_output()
        with bench.mount(subject.dataset) as mount:
            start = time.perf_counter()
            with mounting.mounted(mount.path, view, "--cache", cache):
                return rate(subject, view, start)

    def loose() -> float:
        with bench.mount(bench.loose.tree) as mount:
            return rate(bench.loose, mount.path, time.perf_counter())

    rates = bench.turns(ours=ours, loose=loose)
    what = f"all files through `mount`, one thread, cache in {'memory' if in_memory else 'a folder'}"
    name = f"loose files, one thread{bench.scaled}"
    return Row(what, subject.name, "files/s", rates["ours"], name, rates["loose"], 10)


ROWS: dict[str, Callable[[Bench], Row | list[Row]]] = {
    "mount-200": functools.partial(mount_epoch, cap=200),
    "mount-500": functools.partial(mount_epoch, cap=500),
    "mount-500-later": functools.partial(later_mount_epochs, cap=500),
    "s3": s3_epoch,
    "s3-requests": s3_requests,
    "decoded": functools.partial(decoded_epochs, cap=0),
    "decoded-500": functools.partial(decoded_epochs, cap=500),
    "pack-from": pack_from_mount,
    "pack-onto": pack_onto_blobs,
    "cache-memory": functools.partial(second_epoch, in_memory=True),
    "cache-folder": functools.partial(second_epoch, in_memory=False),
    "one-sample": one_sample,
    "through-mount-memory": functools.partial(through_mount, in_memory=True),
    "through-mount-folder": functools.partial(through_mount, in_memory=False),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="default: all")
    parser.add_argument("--repeats", type=int, default=3, help="turns for each contender (default: 3)")
    parser.add_argument(
        "--fraction", type=float, default=1, help="run the loose way on this share of the files, and scale it"
    )
    arguments = parser.parse_args()
    if arguments.repeats < 1 or not 0.01 <= arguments.fraction <= 1:
        parser.error("--repeats must be at least 1, and --fraction from 0.01 to 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    tree = SETS["photos"]()
    rows: list[Row] = []
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="scratch-", dir=DATA)))
        bench = Bench(Subject(tree, scratch), arguments.repeats, arguments.fraction, stack)
        for name in arguments.rows:
            print(name, file=sys.stderr)
            try:
                measured = ROWS[name](bench)
            except rigs.Unavailable as error:
                print(f"  left out: {error}", file=sys.stderr)
                continue
            rows += measured if isinstance(measured, list) else [measured]
    print(f"\n{describe_machine()}; cold; {SHARD_SIZE} shards.")
    print(f"Times and rates are medians of {arguments.repeats}; tar runs once.")
    print("Mounts wait 10 ms a request, the blob mount 16. MinIO waits 20 and gives each connection 50 MB/s.")
    print(f"Loose files are read on {work.THREADS} threads, and decoded by Pillow.\n")
    print(table.render(rows, "Loose files"))


if __name__ == "__main__":
    main()
