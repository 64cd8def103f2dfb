"""What tests of `--sync` and `edit` ask of a dataset."""

import json
import tarfile
from pathlib import Path

import shardpack as sp

from .images import png

SMALL_SHARDS = {"shard_size": 8192}


def pets(count=12):
    return {f"{('cat', 'dog')[number % 2]}/{number}.png": png(number) for number in range(count)}


def contents(dataset) -> dict:
    """Each sample's class names and other fields, by split and key."""
    found = {}
    for split in json.loads((Path(dataset) / "manifest.json").read_bytes())["splits"]:
        ds = sp.open(dataset, split)
        for sample in ds:
            fields = {name: sample[name] for name in sample.fields if name not in ("cls", "labels.json")}
            found[split, sample.key] = ([ds.classes[label] for label in sample.labels], fields)
    return found


def labels_in_tars(dataset) -> dict[str, int]:
    """As a reader that knows nothing of the index sees them."""
    found = {}
    for path in Path(dataset).glob("*.tar"):
        with tarfile.open(path) as shard:
            for member in shard:
                if member.name.endswith(".cls"):
                    found[member.name.removesuffix(".cls")] = int(shard.extractfile(member).read())
    return found


def counts(report) -> dict[str, int]:
    kinds = ("added", "removed", "replaced", "moved", "relabelled")
    return {kind: report["changes"][kind] for kind in kinds if report["changes"][kind]}


def stamps(folder) -> dict:
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in [folder, *folder.iterdir()]}
