"""Detection beside torchvision's `CocoDetection`, and captioned photos beside `webdataset`.

Both peers decode straight to tensors, which beat Pillow. `CocoDetection` is faster still if its workers
send 8-bit images and the main process makes floats of them, so it runs in that way too.
"""

import contextlib
import functools
import json
import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
import webdataset as wds
from torch.utils.data import DataLoader
from torchvision.datasets import CocoDetection, wrap_dataset_for_transforms_v2
from torchvision.io import decode_image
from torchvision.transforms import v2
from torchvision.tv_tensors import Image

import epochs
from peers import pytorch
from peers.job import CORES
from shardpack.torch import Loader
from task_sets import COCO_FILE, COCO_IMAGES, COCO_WIDTH
from turns import Contender, later_epochs, read_through, require, timed

_WORKERS = (CORES, CORES + 1, CORES + 2)
_DETECTION_BATCH_SIZE = 8
_SCALES = (0.1, 2.0)
# A worker of webdataset takes whole shards, and this many divide evenly among 2, 3 or 4.
_SHARDS = 12
_BUFFER_SAMPLES = 1000

Batches = Iterable[Any]


class Rates(NamedTuple):
    """Images a second in later epochs: ours, and by name each peer's with its best number of workers."""

    ours: float
    peers: dict[str, float]


def _compare(
    ours: Loader,
    peers: dict[str, dict[int, Batches]],
    rate: Callable[[Batches], float],
    folders: list[Path],
    repeats: int,
) -> Rates:
    """A peer has a loader for each number of workers to try. All read only from `folders`."""
    require(all(step.native for step in ours.steps), ours.explain())
    # The workers have the cores, and PyTorch's threads would only spin beside them.
    torch.set_num_threads(1)
    loaders: list[dict[str, Contender]] = []
    for peer, ways in peers.items():
        loaders.append({f"{peer}, {count} workers": functools.partial(rate, ways[count]) for count in ways})
    loaders.append({"ours": functools.partial(rate, ours)})
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    rates = later_epochs(loaders, repeats, lambda: read_through(files))
    return Rates(rates.pop("ours"), rates)


class _TensorCoco(CocoDetection):  # type: ignore[misc]
    def _load_image(self, image_id: int) -> Any:
        path = Path(self.root, self.coco.imgs[image_id]["file_name"])
        return Image(decode_image(path, mode="RGB"))


def _as_lists(items: list[Any]) -> tuple[Any, ...]:
    return tuple(zip(*items, strict=True))


def _coco_loader(tree: Path, recipe: Any, masks: bool, workers: int) -> Batches:
    # pycocotools prints its progress.
    with contextlib.redirect_stdout(None):
        coco = _TensorCoco(tree / COCO_IMAGES, tree / COCO_FILE, transforms=recipe)
    keys = ["image_id", "boxes", "labels", "masks"] if masks else ["image_id", "boxes", "labels"]
    wrapped = wrap_dataset_for_transforms_v2(coco, target_keys=keys)
    options = pytorch.workers(workers)
    return DataLoader(wrapped, _DETECTION_BATCH_SIZE, shuffle=True, collate_fn=_as_lists, **options)


class _LateFloats:
    """Makes floats of a loader's images in the main process."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[Any]:
        for images, targets in self._batches:
            yield [v2.functional.to_dtype(image, torch.float32, scale=True) for image in images], targets


def detection(tree: Path, dataset: Path, repeats: int, masks: bool) -> Rates:
    """Both loaders get the same torchvision recipe. `dataset` is `tree`, packed."""
    moves = [v2.ToImage(), v2.RandomHorizontalFlip(), v2.ScaleJitter((COCO_WIDTH, COCO_WIDTH), _SCALES)]
    recipe = v2.Compose([*moves, v2.ToDtype(torch.float32, scale=True), v2.ToPureTensor()])
    in_8_bits = v2.Compose([*moves, v2.ToPureTensor()])
    peers: dict[str, dict[int, Batches]] = {
        "CocoDetection": {pytorch.WORKERS: _coco_loader(tree, recipe, masks, pytorch.WORKERS)},
        "CocoDetection, floats last": {
            workers: _LateFloats(_coco_loader(tree, in_8_bits, masks, workers)) for workers in _WORKERS[:2]
        },
    }
    extras = ["masks"] if masks else True
    ours = Loader(
        dataset, _DETECTION_BATCH_SIZE, transform=recipe, objects=extras, stack=False, first_label=1
    )
    annotations = json.loads((tree / COCO_FILE).read_bytes())["annotations"]
    # The category ids count from 1 without gaps, so they are the labels of both loaders.
    objects = Counter((each["image_id"], each["category_id"]) for each in annotations)
    rate = functools.partial(_detection_rate, objects, masks)
    return _compare(ours, peers, rate, [tree, dataset], repeats)


def _detection_rate(objects: Counter[tuple[int, int]], masks: bool, batches: Batches) -> float:
    scales = []

    def detection_epoch() -> bool:
        delivered: Counter[tuple[int, int]] = Counter()
        for images, targets in batches:
            for image, target in zip(images, targets, strict=True):
                _require_whole(image, target, masks)
                image_id = int(target["image_id"])
                delivered.update((image_id, label) for label in target["labels"].tolist())
                scales.append(image.shape[2] / COCO_WIDTH)
        return delivered == objects

    seconds = timed(detection_epoch, True)
    # The work grows with the scale, so neither loader may draw smaller ones than chance explains.
    standard_error = (_SCALES[1] - _SCALES[0]) / math.sqrt(12 * len(scales))
    mean = statistics.fmean(scales)
    require(abs(mean - statistics.fmean(_SCALES)) < 5 * standard_error, f"the mean scale is {mean:.2f}")
    return len(scales) / seconds


def _require_whole(image: torch.Tensor, target: dict[str, Any], masks: bool) -> None:
    count = len(target["labels"])
    require(image.dtype == torch.float32 and image.shape[0] == 3, "an image is not RGB of float32")
    require(target["boxes"].shape == (count, 4), "an object has no box")
    if masks:
        require(target["masks"].shape == (count, *image.shape[1:]), "an object has no mask of full size")


def captions(tree: Path, dataset: Path, scratch: Path, repeats: int) -> Rates:
    """`webdataset` reads shards that it has written itself, into `scratch`. `dataset` is `tree`, packed."""
    photos = sorted(tree.glob("*.jpg"))
    shards = [_write_shard(scratch / f"{number}.tar", photos[number::_SHARDS]) for number in range(_SHARDS)]
    augment = v2.Compose([v2.RandomResizedCrop(epochs.SIDE), v2.RandomHorizontalFlip()])

    def pair(sample: dict[str, Any]) -> tuple[Any, str]:
        image = decode_image(torch.frombuffer(sample["jpg"], dtype=torch.uint8), mode="RGB")
        return augment(image), sample["txt"].decode()

    def theirs(workers: int) -> Batches:
        samples = wds.WebDataset(shards, shardshuffle=len(shards))
        shuffled = samples.shuffle(_BUFFER_SAMPLES // workers)
        return DataLoader(shuffled.map(pair), epochs.BATCH_SIZE, **pytorch.workers(workers))

    ours = Loader(
        dataset, epochs.BATCH_SIZE, transform=epochs.augmentation(), fields=["txt"], output=("images", "txt")
    )
    texts = sorted(path.with_suffix(".txt").read_text() for path in photos)
    peers = {"webdataset": {workers: theirs(workers) for workers in _WORKERS}}
    return _compare(ours, peers, functools.partial(_caption_rate, texts), [scratch, dataset], repeats)


def _write_shard(path: Path, photos: list[Path]) -> str:
    # A fractional time would cost every member a second header.
    with wds.TarWriter(str(path), encoder=False, mtime=0) as writer:
        for photo in photos:
            caption = photo.with_suffix(".txt").read_bytes()
            writer.write({"__key__": photo.stem, "jpg": photo.read_bytes(), "txt": caption})
    return str(path)


def _caption_rate(expected: list[str], batches: Batches) -> float:
    def captioned_epoch() -> bool:
        delivered = []
        for images, texts in batches:
            shape = (len(texts), 3, epochs.SIDE, epochs.SIDE)
            require(images.shape == shape and images.dtype == torch.uint8, f"a batch is not {shape} of uint8")
            delivered += texts
        return sorted(delivered) == expected

    return len(expected) / timed(captioned_epoch, True)
