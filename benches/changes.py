"""The `changes` suite: `pack --sync`, `edit` and `copy --sync` of a few samples among 200 shards."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import commands
import remote_rigs as rigs
import shardpack as sp
from subject import Subject
from table import Row
from turns import require, take_turns

_SHARDS = 200
_CHANGED = 10


def _run(*arguments: str | Path) -> tuple[float, dict[str, object]]:
    finished = commands.run(commands.installed("shardpack"), *arguments, "--json", "--quiet")
    return finished.seconds, json.loads(finished.stdout)


def _shard_size(subject: Subject) -> str:
    """That which gives about 200 shards."""
    planned = sp.pack(subject.tree, subject.fresh_output(), dry_run=True, quiet=True)
    return str(planned["splits"]["train"]["bytes"] // _SHARDS)


def _spread_keys(dataset: Path) -> list[str]:
    """Each in a shard of its own."""
    keys = sp.open(dataset).keys()
    return [keys[number * len(keys) // _CHANGED] for number in range(_CHANGED)]


def _names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}


def idle_sync(subject: Subject, repeats: int) -> list[Row]:
    dest = subject.fresh_output()
    sp.pack(subject.tree, dest, quiet=True)

    def sync() -> float:
        seconds, report = _run("pack", subject.tree, dest, "--sync")
        require(report["unchanged"] is True, "the sync changed the dataset")
        return seconds

    def validate() -> float:
        seconds, verdict = _run("validate", dest, "--source", subject.tree)
        require(verdict["ok"] is True, "the dataset is not its source")
        return seconds

    seconds = take_turns({"sync": sync, "validate": validate}, repeats, os.sync)
    what = "--sync with nothing changed"
    return [Row(what, subject.name, "s", seconds["sync"], "validate --source", seconds["validate"], 1, True)]


def trusting_sync(subject: Subject, repeats: int) -> list[Row]:
    """Bytes read are a count, so this runs once."""
    dest = subject.fresh_output()
    sp.pack(subject.tree, dest, quiet=True)
    with rigs.mount(subject.tree, subject.scratch, ("--direct",), latency_ms=0) as mount:
        report = sp.pack(mount.path, dest, sync=True, trust_sizes=True, quiet=True)
        read = mount.counts()["bytes_read"]
    require(report["unchanged"], "the sync changed the dataset")
    whole = sum(path.stat().st_size for path in subject.files)
    return [
        Row("the same with --trust-sizes", subject.name, "bytes read", read, "the source", whole, 0, True)
    ]


def edit(subject: Subject, repeats: int) -> list[Row]:
    size = _shard_size(subject)
    dest = subject.scratch / "edited"
    drop_list = subject.scratch / "drop.txt"
    rewritten = []

    def pack() -> float:
        shutil.rmtree(dest, ignore_errors=True)
        os.sync()
        return _run("pack", subject.tree, dest, "--shard-size", size)[0]

    def drop() -> float:
        drop_list.write_text("\n".join(_spread_keys(dest)))
        before, samples = _names(dest), len(sp.open(dest))
        seconds, _ = _run("edit", dest, "--drop", drop_list)
        require(len(sp.open(dest)) == samples - _CHANGED, "the samples are not gone")
        rewritten.append(sum(name.endswith(".tar") for name in _names(dest) - before))
        return seconds

    pack()
    seconds = take_turns({"pack": pack, "edit": drop}, repeats, os.sync)
    shutil.rmtree(dest)
    what = f"edit of {_CHANGED} samples"
    return [
        Row(what, subject.name, "s", seconds["edit"], "pack", seconds["pack"], 0.1, True),
        Row(what, subject.name, "shards", max(rewritten), "the samples", _CHANGED, 1, True),
    ]


def sync_and_copy(subject: Subject, repeats: int) -> list[Row]:
    """Files are a count, so this runs once."""
    tree = Path(shutil.copytree(subject.tree, subject.scratch / "changed", copy_function=os.link))
    size = _shard_size(subject)
    dest, copy = subject.fresh_output(), subject.scratch / "copy"
    sp.pack(tree, dest, shard_size=size, quiet=True)
    sp.copy(dest, copy, quiet=True)
    for key in _spread_keys(dest):
        [path] = tree.glob(f"{key}.*")
        path.unlink()
        shutil.copy(subject.files[0], path)
    report = sp.pack(tree, dest, sync=True, quiet=True)
    copied = sp.copy(dest, copy, sync=True, quiet=True)["copied_files"]
    require(report["changes"]["replaced"] == _CHANGED, "the sync has missed a change")
    require(sp.validate(copy, source=tree, quiet=True)["ok"], "the copy is not the source")
    shutil.rmtree(tree)
    shutil.rmtree(copy)
    shards = report["changes"]["rewritten_shards"]
    return [
        Row(
            f"--sync of {_CHANGED} samples", subject.name, "shards", shards, "the samples", _CHANGED, 1, True
        ),
        Row(
            "copy --sync of that",
            subject.name,
            "files",
            copied,
            "those shards and the index",
            shards + 1,
            1,
            True,
        ),
    ]


# Each with the sets that it runs on.
ROWS: dict[str, tuple[Callable[[Subject, int], list[Row]], tuple[str, ...]]] = {
    "idle-sync": (idle_sync, ("photos", "tiny")),
    "trusting-sync": (trusting_sync, ("photos",)),
    "edit": (edit, ("photos", "tiny")),
    "sync-and-copy": (sync_and_copy, ("photos",)),
}
