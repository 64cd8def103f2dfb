"""The `updates` suite: resuming, appending, and `Writer` onto a blob mount. The last two need FUSE."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import commands
import remote_rigs as rigs
import shardpack as sp
from subject import Subject
from table import Row
from turns import read_through, require, take_turns

_MASKS = 3_600
_MASK_SIDE = 256


def resume(subject: Subject, repeats: int) -> Row:
    def line(dest: Path) -> list[str | Path]:
        return [commands.installed("pack"), subject.tree, dest, "--shard-size", "16MiB", "--json", "--quiet"]

    expected = json.loads(commands.run(*line(subject.fresh_output())).stdout)
    shards = expected["splits"]["train"]["shards"]

    def finish(dest: Path, kept: range) -> float:
        finished = commands.run(*line(dest))
        report = json.loads(finished.stdout)
        require(report["fingerprint"] == expected["fingerprint"], "the pack gave another dataset")
        require(report["resumed_shards"] in kept, f"it kept {report['resumed_shards']} of {shards} shards")
        return finished.seconds

    def killed_at_nine_tenths() -> Path | None:
        dest = subject.fresh_output()
        due = shards * 9 // 10
        with subprocess.Popen(line(dest), stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and len(list(dest.glob(".work/*.receipt"))) < due:
                time.sleep(0.001)
            process.kill()
        # Shards finish several at a time. Any more than are due are taken back, so as not to flatter.
        for receipt in sorted(dest.glob(".work/*.receipt"), key=os.path.getmtime)[due:]:
            receipt.unlink()
        return dest if len(list(dest.glob(".work/claim.*"))) == 1 and not any(dest.glob("[!.]*")) else None

    def resumed() -> float:
        dest = killed_at_nine_tenths() or killed_at_nine_tenths() or killed_at_nine_tenths()
        if dest is None:
            raise SystemExit("no fair comparison: the pack was committing before it could be killed")
        os.sync()
        return finish(dest, range(1, shards * 9 // 10 + 1))

    def before() -> None:
        subject.fresh_output()
        read_through(subject.files)
        os.sync()

    contenders = {"resumed": resumed, "whole": lambda: finish(subject.fresh_output(), range(1))}
    seconds = take_turns(contenders, repeats, before)
    what = "resume a pack killed at 90%"
    return Row(what, subject.name, "s", seconds["resumed"], "a whole pack", seconds["whole"], 0.25, True)


def append(subject: Subject, repeats: int) -> Row:
    """Bytes read are a count, so this runs once."""
    new = set(subject.files[::101])
    tree = subject.scratch / "grown"
    dest = subject.fresh_output()

    def link(paths: set[Path]) -> None:
        for path in paths:
            (tree / path.parent.name).mkdir(parents=True, exist_ok=True)
            os.link(path, tree / path.parent.name / path.name)

    link(set(subject.files) - new)
    sp.pack(tree, dest, quiet=True)
    link(new)
    with rigs.mount(tree, subject.scratch, ("--direct",), latency_ms=0) as mount:
        added = sp.pack(mount.path, dest, append=True, quiet=True)["packed"]["samples"]
        read = mount.counts()["bytes_read"]
    require(added == len(new) and sp.validate(dest, source=tree)["ok"], "the append is not whole")
    new_bytes = sum(path.stat().st_size for path in new)
    return Row("append 1%", subject.name, "bytes read", read, "the new files", new_bytes, 1, True)


def _mask(number: int) -> NDArray[np.uint8]:
    """A few discs, each of a class."""
    rng = np.random.default_rng(number)
    (rows, columns) = np.ogrid[:_MASK_SIDE, :_MASK_SIDE]
    mask = np.zeros((_MASK_SIDE, _MASK_SIDE), np.uint8)
    for row, column, radius in rng.integers(0, _MASK_SIDE, (5, 3)):
        mask[(rows - row) ** 2 + (columns - column) ** 2 < (radius // 3) ** 2] = rng.integers(1, 21)
    return mask


def writer(subject: Subject, repeats: int) -> Row:
    masks = [_mask(number) for number in range(_MASKS)]

    def onto_blobs(save: Callable[[Path], None]) -> tuple[float, Path]:
        backing = subject.fresh_output()
        with rigs.mount(backing, subject.scratch, ("--blob",), latency_ms=16) as mount:
            start = time.perf_counter()
            save(mount.path / "masks")
            return time.perf_counter() - start, backing / "masks"

    def as_shards(folder: Path) -> None:
        with sp.Writer(folder, split="test") as shards:
            for number, mask in enumerate(masks):
                shards.write(str(number), {"png": mask})

    def one_by_one(folder: Path) -> None:
        folder.mkdir()
        for number, mask in enumerate(masks):
            with open(folder / f"{number}.png", "wb") as file:
                Image.fromarray(mask).save(file, "PNG")

    def ours() -> float:
        seconds, folder = onto_blobs(as_shards)
        found = [sample.decode()[..., 0] for sample in sp.open(folder)]
        require(np.array_equal(found, masks), "the shards do not hold the masks")
        return seconds

    # It takes minutes, so it runs once.
    loose_seconds, folder = onto_blobs(one_by_one)
    saved = [np.asarray(Image.open(folder / f"{number}.png")) for number in range(_MASKS)]
    require(np.array_equal(saved, masks), "the files do not hold the masks")
    seconds = take_turns({"ours": ours}, repeats, os.sync)["ours"]
    what = f"Writer, {_MASKS:,} masks onto a blob mount"
    return Row(what, "masks", "s", seconds, "Pillow, one by one", loose_seconds, 1 / 20, True)


# Each with the set that it runs on. The writer uses only its scratch folder.
ROWS: dict[str, tuple[Callable[[Subject, int], Row], str]] = {
    "resume": (resume, "photos"),
    "append": (append, "tiny"),
    "writer": (writer, "photos"),
}
