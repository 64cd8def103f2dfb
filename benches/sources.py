"""The `sources` suite: tables, COCO, resizing and masks, each beside what people do without us.

The row `iou` needs FUSE and the programs of tests/rigs/install.
"""

import csv
import functools
import json
import os
import random
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import commands
import shardpack as sp
from image_sets import made_once
from subject import SHARD_SIZE, Subject
from table import Row
from turns import read_through, require, take_turns, timed

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples"))
import mean_iou

_COCO_IMAGES = 118_000
_COCO_ANNOTATIONS = 860_000
_MASK_PAIRS = 3_600
_MASK_SIDE = 128
_MASK_CLASSES = 21
_MAX_SIDE = 256
_QUALITY = 90


def _pack(source: Path, dest: Path, samples: int, *options: str | Path) -> commands.Finished:
    pack = commands.installed("pack")
    finished = commands.run(pack, source, dest, "--shard-size", SHARD_SIZE, "--json", "--quiet", *options)
    packed = json.loads(finished.stdout)["splits"]["train"]["samples"]
    require(packed == samples, f"pack took {packed} of {samples} samples")
    return finished


def _warm(subject: Subject) -> None:
    subject.fresh_output()
    read_through(subject.files)
    os.sync()


def labels_table(subject: Subject, repeats: int) -> list[Row]:
    flat = subject.scratch / "flat"
    labels = subject.scratch / "labels.csv"
    flat.mkdir()
    for path in subject.files:
        os.link(path, flat / path.name)
    with labels.open("w", newline="") as file:
        csv.writer(file).writerows([("id", "label"), *((p.stem, p.parent.name) for p in subject.files)])

    def ours() -> float:
        dest = subject.fresh_output()
        last = subject.files[-1]
        seconds = _pack(flat, dest, subject.samples, "--labels", labels).seconds
        packed = sp.open(dest)
        require(packed[last.stem].labels == [packed.classes.index(last.parent.name)], "a label is wrong")
        return seconds

    reference = "class folders"
    contenders = {"ours": ours, reference: lambda: subject.pack(subject.fresh_output()).seconds}
    seconds = take_turns(contenders, repeats, lambda: _warm(subject))
    return [
        Row("pack with a table", subject.name, "s", seconds["ours"], reference, seconds[reference], 1.3, True)
    ]


def _write_coco(root: Path) -> None:
    """The size and counts of instances_train2017.json. Planning opens no image, so they are links."""
    rng = random.Random(0)
    folder = root / "train2017"
    folder.mkdir()
    images = [
        {"id": n, "file_name": f"{n:012}.jpg", "width": 640, "height": 480} for n in range(_COCO_IMAGES)
    ]
    for n in range(_COCO_IMAGES):
        # A file can have only so many links.
        if n % 1000:
            os.link(folder / f"{n - n % 1000:012}.jpg", folder / f"{n:012}.jpg")
        else:
            Image.new("RGB", (8, 8)).save(folder / f"{n:012}.jpg")
    places = [round(rng.uniform(0, 480), 2) for _ in range(10_000)]
    categories = [{"id": n + 1, "name": f"thing {n}"} for n in range(80)]
    with (root / "instances_train2017.json").open("w") as file:
        file.write(f'{{"images": {json.dumps(images)}, "annotations": [')
        for n in range(_COCO_ANNOTATIONS):
            annotation = {
                "segmentation": [rng.choices(places, k=2 * rng.randint(5, 43))],
                "area": rng.uniform(1, 1e5),
                "iscrowd": 0,
                "image_id": rng.randrange(_COCO_IMAGES),
                "bbox": rng.choices(places, k=4),
                "category_id": rng.randint(1, 80),
                "id": n,
            }
            file.write("," * (n > 0) + json.dumps(annotation))
        file.write(f'], "categories": {json.dumps(categories)}}}')


def coco(subject: Subject, repeats: int) -> list[Row]:
    root = made_once("coco", _write_coco)
    peaks = []
    path = root / "instances_train2017.json"

    def ours() -> float:
        finished = _pack(root, subject.fresh_output(), _COCO_IMAGES, "--dry-run")
        require(json.loads(finished.stdout)["layout"] == "coco", "the annotations were not read")
        peaks.append(finished.peak_bytes / 2**20)
        return finished.seconds

    def load() -> float:
        # Leaving at once spares it the time that freeing the objects takes.
        script = "import json, os, sys; d = json.load(open(sys.argv[1]))"
        script += "; print(len(d['annotations']), flush=True); os._exit(0)"
        finished = commands.run(sys.executable, "-c", script, path)
        require(int(finished.stdout) == _COCO_ANNOTATIONS, "json.load lost annotations")
        return finished.seconds

    seconds = take_turns({"ours": ours, "json.load": load}, repeats, lambda: read_through([path]))
    name = f"COCO, {path.stat().st_size / 1e6:.0f} MB"
    return [
        Row("plan", name, "s", seconds["ours"], "json.load", seconds["json.load"], 1, lower_is_better=True),
        Row("peak memory of plan", name, "MiB", max(peaks), "limit", 1024, 1, lower_is_better=True),
    ]


def _shrink(folder: Path, path: Path) -> int:
    with Image.open(path) as image:
        image.thumbnail((_MAX_SIDE, _MAX_SIDE), Image.Resampling.BICUBIC)
        image.save(folder / path.name, quality=_QUALITY)
        return max(image.size)


def resize(subject: Subject, repeats: int) -> list[Row]:
    def ours() -> float:
        dest = subject.fresh_output()
        seconds = _pack(subject.tree, dest, subject.samples, f"--max-side={_MAX_SIDE}").seconds
        require(max(sp.open(dest)[-1].decode().shape) == _MAX_SIDE, "an image was not shrunk")
        return subject.samples / seconds

    def pillow() -> list[int]:
        folder = subject.fresh_output()
        folder.mkdir()
        with ProcessPoolExecutor() as pool:
            return list(pool.map(functools.partial(_shrink, folder), subject.files, chunksize=32))

    reference = f"Pillow, {os.cpu_count()} processes"
    contenders = {
        "ours": ours,
        reference: lambda: subject.samples / timed(pillow, [_MAX_SIDE] * subject.samples),
    }
    rates = take_turns(contenders, repeats, lambda: _warm(subject))
    return [
        Row(
            f"--max-side {_MAX_SIDE}",
            subject.name,
            "samples/s",
            rates["ours"],
            reference,
            rates[reference],
            2,
        )
    ]


def _write_masks(root: Path) -> None:
    rng = np.random.default_rng(0)
    for name in ("images", "masks", "predictions"):
        (root / name).mkdir()
    for n in range(_MASK_PAIRS):
        coarse = Image.fromarray(rng.integers(0, _MASK_CLASSES, (6, 6), np.uint8))
        true = coarse.resize((_MASK_SIDE, _MASK_SIDE), Image.Resampling.NEAREST)
        true.save(root / f"images/{n}.jpg")
        true.save(root / f"masks/{n}.png")
        true.rotate(rng.uniform(-10, 10)).save(root / f"predictions/{n}.png")


def iou(subject: Subject, repeats: int) -> list[Row]:
    # It imports the cloud clients, which the other rows do without.
    from remote_rigs import mount

    loose = made_once("masks", _write_masks)
    shards = subject.scratch / "masks"
    scores = set()
    _pack(loose, shards / "truth", _MASK_PAIRS)
    _pack(loose / "predictions", shards / "predictions", _MASK_PAIRS)

    def from_shards(root: Path) -> float:
        return mean_iou.evaluate(sp.open(root / "truth"), sp.open(root / "predictions"), _MASK_CLASSES)

    def from_files(root: Path) -> float:
        counts = np.zeros((_MASK_CLASSES, _MASK_CLASSES), np.int64)
        for name in os.listdir(root / "masks"):
            true, predicted = (
                np.asarray(Image.open(root / part / name)) for part in ("masks", "predictions")
            )
            counts += mean_iou.confusion(true, predicted, _MASK_CLASSES)
        return mean_iou.mean_iou(counts)

    def rate(backing: Path, score: Callable[[Path], float]) -> float:
        with mount(backing, subject.scratch) as mounted:
            start = time.perf_counter()
            scores.add(score(mounted.path))
            return _MASK_PAIRS / (time.perf_counter() - start)

    reference = "loop over loose files"
    rates = take_turns(
        {"ours": lambda: rate(shards, from_shards), reference: lambda: rate(loose, from_files)},
        repeats,
        os.sync,
    )
    require(len(scores) == 1, f"the mean IoUs differ: {scores}")
    name = f"masks of {_MASK_SIDE} px"
    return [Row("IoU, mount at 10 ms", name, "pairs/s", rates["ours"], reference, rates[reference], 20)]


# Each row's function, its set and its default turns. `coco` and `iou` use only the set's scratch folder.
ROWS = {
    "table": (labels_table, "tiny", 5),
    "coco": (coco, "photos", 3),
    "resize": (resize, "photos", 3),
    "iou": (iou, "photos", 1),
}
