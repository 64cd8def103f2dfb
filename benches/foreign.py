"""The `foreign` suite: indexing and reading other programs' tars, converting, and the HTML page."""

import functools
import io
import json
import os
import tarfile
from collections.abc import Callable
from pathlib import Path

import commands
import epochs
import shardpack as sp
from subject import SHARD_SIZE, Subject
from table import Row
from turns import read_through, require, take_turns, timed

_PAGE_LIMIT_MB = 5


@functools.cache
def _foreign_tars(subject: Subject) -> list[Path]:
    """The same samples in as many shards, as `webdataset` writes them: with a pax header for each member."""
    folder = subject.scratch / "foreign"
    dataset = sp.open(subject.dataset)
    folder.mkdir()
    each = -(-subject.samples // len(subject.shards))
    for first in range(0, subject.samples, each):
        with tarfile.open(folder / f"train-{first // each:06}.tar", "w", format=tarfile.PAX_FORMAT) as tar:
            for sample in dataset.select(list(range(first, min(first + each, subject.samples)))):
                for field in sample.fields:
                    member = tarfile.TarInfo(f"{sample.key}.{field}")
                    member.size = len(sample[field])
                    member.mtime = 1e9 + 0.5
                    tar.addfile(member, io.BytesIO(sample[field]))
    os.sync()
    return sorted(folder.iterdir())


def _shardpack(subject: Subject, *arguments: str | Path) -> float:
    """Runs a command that prints a dataset's summary, and returns its time if that has every sample."""
    finished = commands.run(commands.installed("shardpack"), *arguments, "--json", "--quiet")
    samples = json.loads(finished.stdout)["splits"]["train"]["samples"]
    require(samples == subject.samples, f"{arguments[0]} took {samples} of {subject.samples} samples")
    return finished.seconds


def index(subject: Subject, repeats: int) -> Row:
    tars = _foreign_tars(subject)
    total = sum(path.stat().st_size for path in tars)

    def scan() -> int:
        members = 0
        for path in tars:
            with tarfile.open(path) as tar:
                members += len(tar.getmembers())
        return members

    def ours() -> float:
        return total / 1e6 / _shardpack(subject, "index", tars[0].parent, "--out", subject.fresh_output())

    def theirs() -> float:
        if subject.name == "tiny":
            return total / 1e6 / timed(scan, 2 * subject.samples)
        return total / 1e6 / timed(lambda: read_through(tars), total)

    reference, target = ("tarfile scan", 10) if subject.name == "tiny" else ("8 MiB reads", 0.5)
    rates = take_turns({"ours": ours, reference: theirs}, repeats, lambda: read_through(tars))
    return Row("index", subject.name, "MB/s", rates["ours"], reference, rates[reference], target)


def _beside_our_own(subject: Subject, repeats: int, what: str, work: Callable[[Path], int], due: int) -> Row:
    tars = _foreign_tars(subject)
    indexed = subject.fresh_output()
    _shardpack(subject, "index", tars[0].parent, "--out", indexed)

    def rate(dataset: Path) -> float:
        return subject.samples / timed(lambda: work(dataset), due)

    contenders = {"foreign": lambda: rate(indexed), "own": lambda: rate(subject.dataset)}
    rates = take_turns(contenders, repeats, lambda: read_through(tars + subject.shards))
    return Row(what, subject.name, "samples/s", rates["foreign"], "our own shards", rates["own"], 0.8)


def read(subject: Subject, repeats: int) -> Row:
    def image_bytes(dataset: Path) -> int:
        return sum(len(sample.image) for sample in sp.open(dataset))

    return _beside_our_own(subject, repeats, "read foreign tars", image_bytes, subject.image_bytes)


def load(subject: Subject, repeats: int) -> Row:
    transform = epochs.augmentation() if subject.name == "photos" else [sp.transforms.Resize((32, 32))]

    def images(dataset: Path) -> int:
        loader = sp.Loader(sp.open(dataset), batch_size=epochs.BATCH_SIZE, transform=transform)
        return sum(len(batch.images) for batch in loader if batch.images is not None)

    return _beside_our_own(subject, repeats, "load foreign tars", images, subject.samples)


def _beside_pack(subject: Subject, repeats: int, what: str, ours: Callable[[], float], target: float) -> Row:
    def before() -> None:
        subject.fresh_output()
        read_through(subject.files)
        subject.warm_dataset()
        os.sync()

    contenders = {"ours": ours, "pack": lambda: subject.pack(subject.fresh_output()).seconds}
    seconds = take_turns(contenders, repeats, before)
    return Row(what, subject.name, "s", seconds["ours"], "pack", seconds["pack"], target, True)


def convert(subject: Subject, repeats: int) -> Row:
    def ours() -> float:
        dest = subject.fresh_output()
        options = ("--format", "tfrecord", "--shard-size", SHARD_SIZE)
        seconds = _shardpack(subject, "convert", subject.dataset, dest, *options)
        written = sum(path.stat().st_size for path in dest.glob("*.tfrecord"))
        require(written > subject.image_bytes, f"the records have only {written} bytes")
        return seconds

    return _beside_pack(subject, repeats, "convert tar to TFRecord", ours, 1)


def html(subject: Subject, repeats: int) -> list[Row]:
    page = subject.scratch / "page.html"

    def ours() -> float:
        seconds = _shardpack(subject, "inspect", subject.dataset, "--html", page)
        require("data:image/jpeg" in page.read_text(), "the page has no thumbnails")
        return seconds

    time = _beside_pack(subject, repeats, "inspect --html", ours, 0.25)
    size = Row(
        "its page", subject.name, "kB", page.stat().st_size / 1e3, "limit", _PAGE_LIMIT_MB * 1e3, 1, True
    )
    return [time, size]


# Each with the sets that it runs on.
ROWS: dict[str, tuple[Callable[[Subject, int], Row | list[Row]], tuple[str, ...]]] = {
    "index": (index, ("photos", "tiny")),
    "read-foreign": (read, ("photos", "tiny")),
    "load-foreign": (load, ("photos", "tiny")),
    "convert": (convert, ("photos", "tiny")),
    "html": (html, ("tiny",)),
}
