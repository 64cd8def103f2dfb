"""Calls an Albumentations step on an image with its masks and objects."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardpack._errors import UsageError
from shardpack._recipes import forms
from shardpack._recipes.libraries import derives_from, name_of
from shardpack._recipes.targets import Masks, Result, StepObjects, Targets

_FLIPS = {"HorizontalFlip", "VerticalFlip", "Transpose", "D4"}


def takes_objects(transform: Any) -> bool:
    """Refuses a step that may move pixels, but has not been told of boxes."""
    if _params(transform, "bboxes") is not None:
        return True
    if _may_move_pixels(transform):
        raise UsageError(
            f"{name_of(transform)}: it moves pixels, and objects follow only in a Compose "
            'with bbox_params, such as A.BboxParams("pascal_voc")'
        )
    return False


def call(transform: Any, image: Any, targets: Targets, _seed: int) -> tuple[Any, Targets]:
    masks, objects = targets
    arguments = {"image": image}
    if masks:
        # As the channels of one mask, they may differ in type and in depth.
        arguments["mask"] = np.concatenate(masks, axis=2)
    if objects is None or _params(transform, "bboxes") is None:
        returned = transform(**arguments)
    else:
        returned = transform(**arguments, **_object_arguments(transform, objects))
        objects = objects.moved(name_of(transform), _result(transform, returned, objects))
    return returned["image"], Targets(_split(returned["mask"], masks) if masks else [], objects)


def _split(together: Any, masks: Masks) -> Masks:
    ends = np.cumsum([mask.shape[2] for mask in masks])
    moved = np.atleast_3d(together)
    if moved.shape[2] != ends[-1]:
        moved = moved.transpose(1, 2, 0)
    parts = np.split(moved, ends[:-1], axis=2)
    return [part.astype(mask.dtype) for part, mask in zip(parts, masks, strict=True)]


def _params(transform: Any, name: str) -> Any:
    processor = getattr(transform, "processors", {}).get(name)
    return None if processor is None else processor.params


def _class_names(transform: Any) -> Iterator[str]:
    """Those of the library's classes that the step, or any step inside it, derives from."""
    yield from (kind.__name__ for kind in derives_from(transform, "albumentations"))
    for step in getattr(transform, "transforms", []):
        yield from _class_names(step)


def _may_move_pixels(transform: Any) -> bool:
    return "DualTransform" in _class_names(transform)


def _object_arguments(transform: Any, objects: StepObjects) -> dict[str, Any]:
    """Boxes and keypoints get a last column with their numbers, which the library carries along."""
    height, width = objects.size
    params = _params(transform, "bboxes")
    # The library refuses boxes that are empty or reach past the image.
    boxes = objects.boxes.clip(0, [width, height, width, height])
    rows = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1))
    numbered = np.column_stack([_to_format(boxes[rows], params.format, objects.size), rows])
    arguments: dict[str, Any] = {"bboxes": numbered.astype(np.float32)}
    arguments |= dict.fromkeys(params.label_fields or [], objects.labels[rows].tolist())
    if objects.masks is not None and len(objects.masks):
        arguments["masks"] = objects.masks
    return arguments | _keypoint_arguments(transform, objects)


def _keypoint_arguments(transform: Any, objects: StepObjects) -> dict[str, Any]:
    params = _params(transform, "keypoints")
    if params is None:
        if objects.keypoints is not None and _may_move_pixels(transform):
            raise UsageError(
                f"{name_of(transform)}: it moves pixels, and keypoints follow only with keypoint_params, "
                'such as A.KeypointParams("xy")'
            )
        return {}
    for flip in _FLIPS.intersection(_class_names(transform)):
        objects.warn_of_flip(flip)

    keypoints = np.zeros((0, 1, 3), np.float32) if objects.keypoints is None else objects.keypoints
    flat = keypoints.reshape(-1, 3)
    far_edges = np.array(objects.size[::-1], np.float32)
    is_inside = ((flat[:, :2] >= 0) & (flat[:, :2] <= far_edges)).all(axis=1)
    numbers = np.flatnonzero(is_inside & (flat[:, 2] != 0))
    numbered = np.zeros((len(numbers), len(params.format) + 1), np.float32)
    # To the library, a point on a far edge is outside.
    numbered[:, _xy_columns(params)] = np.minimum(flat[numbers, :2], np.nextafter(far_edges, np.float32(0)))
    numbered[:, -1] = numbers
    kinds = (numbers % keypoints.shape[1]).tolist()
    return {"keypoints": numbered} | dict.fromkeys(params.label_fields or [], kinds)


def _xy_columns(params: Any) -> list[int]:
    return [params.format.index("x"), params.format.index("y")]


def _result(transform: Any, returned: dict[str, Any], before: StepObjects) -> Result:
    size = forms.size_of(returned["image"]) or before.size
    numbered = np.reshape(returned["bboxes"], (-1, 5))
    rows = numbered[:, 4].round().astype(np.int64)
    boxes = _from_format(numbered[:, :4], _params(transform, "bboxes").format, size)
    has_parts = before.masks is not None or before.keypoints is not None
    if has_parts and len(set(rows)) < len(rows):
        raise UsageError(
            f"{name_of(transform)}: it made several boxes of one object, which its mask and keypoints "
            "cannot follow; use a constant border"
        )
    masks = np.asarray(returned["masks"])[rows] if "masks" in returned else np.zeros((0, *size))
    points = None if before.keypoints is None else _points(transform, returned, before.keypoints)[rows]
    return Result(size, rows, boxes, points, masks)


def _points(transform: Any, returned: dict[str, Any], before: NDArray[np.float32]) -> NDArray[np.float32]:
    """(N, K, 2) for all objects that were given. What the library has removed is NaN."""
    params = _params(transform, "keypoints")
    if params is None:
        return before[..., :2]
    numbered = np.reshape(returned["keypoints"], (-1, len(params.format) + 1))
    points = np.full((*before.shape[:2], 2), np.nan, np.float32)
    points.reshape(-1, 2)[numbered[:, -1].round().astype(np.int64)] = numbered[:, _xy_columns(params)]
    return points


def _to_format(boxes: NDArray[Any], name: str, size: tuple[int, int]) -> NDArray[Any]:
    starts, ends = boxes[:, :2], boxes[:, 2:]
    if name == "coco":
        return np.hstack([starts, ends - starts])
    if name == "yolo":
        boxes = np.hstack([(starts + ends) / 2, ends - starts])
    return boxes if name == "pascal_voc" else boxes / np.tile(size[::-1], 2)


def _from_format(boxes: NDArray[Any], name: str, size: tuple[int, int]) -> NDArray[Any]:
    if name in ("yolo", "albumentations"):
        boxes = boxes * np.tile(size[::-1], 2)
    first, second = boxes[:, :2], boxes[:, 2:]
    if name == "coco":
        return np.hstack([first, first + second])
    if name == "yolo":
        return np.hstack([first - second / 2, first + second / 2])
    return boxes
