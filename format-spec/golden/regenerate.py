"""Packs `source/` into `tar/` and `tfrecord/`, and writes `expected.json`.

Only the order of samples is taken from shardpack, so that `expected.json` can show it to be wrong.
"""

import json
import shutil
from pathlib import Path

from blake3 import blake3
from PIL import ExifTags, Image

import shardpack as sp

GOLDEN = Path(__file__).parent
SOURCE = GOLDEN / "source"
SHARD_BYTES = {"tar": 8000, "tfrecord": 1000}


def describe(path: Path, key: str) -> dict:
    with Image.open(path) as image:
        kind = {"JPEG": "jpg", "PNG": "png"}[image.format]
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        probed = {"format": kind, "width": image.width, "height": image.height, "orientation": orientation}
    beside = {name: path.with_suffix(f".{name}") for name in ("cls", "json", "txt")}
    files = {kind: path} | {name: file for name, file in beside.items() if file.exists()}
    fields = {name: files[name].read_bytes() for name in sorted(files)}
    fields["cls"] = fields["cls"].strip()
    return {
        "key": key,
        "labels": [int(fields["cls"])],
        "fields": {name: {"bytes": len(v), "blake3": blake3(v).hexdigest()} for name, v in fields.items()},
        "image": probed,
        "sources": {name: files[name].relative_to(SOURCE).as_posix() for name in fields},
    }


def samples(split: str) -> list[dict]:
    images = [path for path in (SOURCE / split).rglob("*") if path.suffix in (".jpg", ".JPEG", ".png")]
    stems = [path.with_suffix("") for path in images]
    paths = {}
    for path, stem in zip(images, stems, strict=True):
        paths[(stem if stems.count(stem) == 1 else path).relative_to(SOURCE / split).as_posix()] = path
    order = list(sp.open(GOLDEN / "tar", split=split).keys())
    return [describe(paths[key], key) for key in sorted(paths, key=order.index)]


def main() -> None:
    for name, size in SHARD_BYTES.items():
        shutil.rmtree(GOLDEN / name, ignore_errors=True)
        sp.pack(SOURCE, GOLDEN / name, format=name, shard_size=size)
    expected = {"classes": ["cat", "dog"], "splits": {split: samples(split) for split in ("train", "val")}}
    (GOLDEN / "expected.json").write_bytes(
        json.dumps(expected, indent=2, ensure_ascii=False).encode() + b"\n"
    )


if __name__ == "__main__":
    main()
