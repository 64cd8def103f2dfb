"""A small COCO dataset, and its objects as a loader and as torchvision v2 have them."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import torch
from pycocotools.coco import COCO
from torchvision import tv_tensors

import shardpack as sp

from .annotated import coco_tree
from .image_kinds import pillow

_FOLDER = tempfile.TemporaryDirectory(prefix="shardpack-tests-")
EVERYTHING = ["masks", "keypoints"]


@functools.cache
def _packed() -> tuple[sp.Dataset, COCO]:
    root = Path(_FOLDER.name)
    annotations = coco_tree(root / "source", 10, keypoints=True)
    sp.pack(root / "source", root / "shards", quiet=True)
    ds = sp.open(root / "shards")
    return ds.select(sorted(ds.keys())), COCO(annotations)


def coco() -> sp.Dataset:
    return _packed()[0]


def loader(transform, ds=None, **options) -> sp.Loader:
    ds = coco() if ds is None else ds
    options = {"objects": EVERYTHING, "stack": False, "shuffle": False} | options
    return sp.Loader(ds, len(ds), transform=transform, **options)


def results(transform, ds=None, *, native: bool = True, **options) -> list[tuple[np.ndarray, sp.Objects]]:
    """Each sample's image and objects."""
    made = loader(transform, ds, **options)
    assert all(step.native for step in made.steps) == native, made.explain()
    [batch] = made
    return list(zip(batch.images, batch.objects, strict=True))


@functools.cache
def v2_sample(index: int):
    """The image and the target, as pycocotools reads it. Keypoints have their visibility beside them."""
    ds, truth = _packed()
    image = pillow(ds[index].image, "RGB")
    size = image.height, image.width
    annotations = truth.imgToAnns[100 + 3 * index]
    boxes = np.reshape([it["bbox"] for it in annotations], (-1, 4)).astype(np.float32)
    boxes[:, 2:] += boxes[:, :2]
    keypoints = np.reshape([it["keypoints"] for it in annotations], (-1, 17, 3)).astype(np.float32)
    masks = np.reshape([truth.annToMask(it) for it in annotations], (-1, *size)).astype(np.uint8)
    return image, {
        "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=size),
        "labels": torch.tensor([it["category_id"] for it in annotations], dtype=torch.int64),
        "masks": tv_tensors.Mask(masks),
        "keypoints": tv_tensors.KeyPoints(keypoints[..., :2].copy(), canvas_size=size),
        "visibility": keypoints[..., 2].tolist(),
    }


def assert_same_objects(first: sp.Objects, second: sp.Objects, *, keypoints_within: float = 1e-3) -> None:
    assert (first.size, first.image_id) == (second.size, second.image_id)
    for name in ("labels", "category_ids", "iscrowd", "masks"):
        assert np.array_equal(getattr(first, name), getattr(second, name)), name
    np.testing.assert_allclose(first.boxes, second.boxes, atol=1e-3)
    np.testing.assert_allclose(first.areas, second.areas, rtol=1e-3)
    np.testing.assert_allclose(first.keypoints, second.keypoints, atol=keypoints_within)
