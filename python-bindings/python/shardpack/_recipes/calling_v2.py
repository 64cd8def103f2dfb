"""Calls a torchvision v2 step on an image with its masks and objects."""

import functools
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from shardpack._errors import UsageError
from shardpack._recipes import forms
from shardpack._recipes.libraries import derives_from, name_of
from shardpack._recipes.targets import Result, StepObjects, Targets
from shardpack._recipes.torchvision import FIXED_FORMAT


def call(transform: Any, image: Any, targets: Targets, _seed: int) -> tuple[Any, Targets]:
    masks, objects = targets
    as_mask = sys.modules["torchvision.tv_tensors"].Mask
    given = []
    for mask in masks:
        # PyTorch has few kernels for uint16.
        planes = mask.transpose(2, 0, 1).astype(np.int32, order="C")
        # A step that drops objects would take one plane for the mask of one object.
        given.append(as_mask(planes[0] if len(planes) == 1 else planes))

    if objects is None:
        image, *moved = transform(image, *given)
    else:
        _warn_of_flips(transform, objects)
        image, target, *moved = _parts(transform, transform(image, _target(objects), *given))
        name = name_of(transform)
        objects = objects.moved(name, _result(name, image, target, objects))
    arrays = [mask.numpy().reshape(-1, *mask.shape[-2:]).transpose(1, 2, 0) for mask in moved]
    return image, Targets([new.astype(old.dtype) for new, old in zip(arrays, masks, strict=True)], objects)


def _warn_of_flips(transform: Any, objects: StepObjects) -> None:
    for step in [*transform.modules(), *getattr(transform, "transforms", [])]:
        if any(kind.__name__.endswith("Flip") for kind in derives_from(step, "torchvision")):
            objects.warn_of_flip(name_of(step))


def _parts(transform: Any, returned: Any) -> Any:
    if not isinstance(returned, list | tuple) or len(returned) < 2 or not isinstance(returned[1], Mapping):
        raise UsageError(
            f"{name_of(transform)}: it returned {forms.describe(returned)}, where (image, target) is needed"
        )
    return returned


def _target(objects: StepObjects) -> dict[str, Any]:
    """Its tensors are copies, since a step may change them in place."""
    tv_tensors = sys.modules["torchvision.tv_tensors"]
    target = {
        "boxes": tv_tensors.BoundingBoxes(objects.boxes.copy(), format="XYXY", canvas_size=objects.size),
        "labels": _traced_class().of(objects.labels.copy()),
        "iscrowd": _traced_class().of(objects.iscrowd.astype(np.int64)),
    }
    if objects.masks is not None:
        target["masks"] = tv_tensors.Mask(objects.masks)
    if objects.keypoints is not None:
        target["keypoints"] = tv_tensors.KeyPoints(
            objects.keypoints[..., :2].copy(), canvas_size=objects.size
        )
    return target


def _result(name: str, image: Any, target: Mapping[str, Any], before: StepObjects) -> Result:
    if "boxes" not in target:
        raise UsageError(f'{name}: it returned a target without "boxes"')
    boxes = target["boxes"]
    if getattr(getattr(boxes, "format", None), "name", "XYXY") != "XYXY":
        raise UsageError(f"{name}: it returned boxes as {boxes.format.name}, but {FIXED_FORMAT}")
    rows = _rows(name, target, len(before.rows))

    def column(key: str) -> Any:
        if key not in target:
            return None
        values = np.asarray(target[key])
        # SanitizeBoundingBoxes filters only what it is told of, and leaves the rest whole.
        return values[rows] if len(values) == len(before.rows) != len(rows) else values

    size = forms.size_of(image) or getattr(boxes, "canvas_size", before.size)
    columns = map(column, ("keypoints", "masks", "labels", "iscrowd"))
    return Result((size[0], size[1]), rows, np.asarray(boxes), *columns)


def _rows(name: str, target: Mapping[str, Any], given: int) -> Any:
    """Which of the objects that were given each box belongs to."""
    count = len(target["boxes"])
    for key in ("labels", "iscrowd"):
        rows = getattr(target.get(key), "rows", None)
        if rows is not None and rows.shape == (count,):
            return rows.numpy()
    if count != given:
        raise UsageError(
            f"{name}: it was given {given} boxes and returned {count}, and nothing shows which they are; "
            'index target["labels"] as the boxes are indexed'
        )
    return np.arange(count)


@functools.cache
def _traced_class() -> Any:
    """It is made late, since only a user's own import brings in PyTorch."""
    torch = sys.modules["torch"]
    tensor_class: Any = torch.Tensor

    class Traced(tensor_class):  # type: ignore[misc]
        """A tensor that remembers which of its first rows are left when it is indexed.

        v2 has no ids for objects: a step drops some by indexing the labels as it does the boxes.
        """

        # All other operations give plain tensors.
        __torch_function__ = torch._C._disabled_torch_function_impl
        rows = None

        @classmethod
        def of(cls, values: Any, rows: Any = None) -> Any:
            traced = torch.as_tensor(values).as_subclass(cls)
            traced.rows = torch.arange(len(values)) if rows is None else rows
            return traced

        def __getitem__(self, index: Any) -> Any:
            values = super().__getitem__(index)
            return values if self.rows is None else self.of(values, self.rows[index])

    return Traced
