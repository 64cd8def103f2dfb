"""What goes with an image through the Python steps: its masks, and its objects."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shardpack import _native
from shardpack._errors import UsageError

Masks: TypeAlias = list[NDArray[Any]]
"""Each is (H, W, C)."""


@dataclass(frozen=True)
class StepObjects:
    """As `shardpack.Objects`. The native code reads the result by these names."""

    size: tuple[int, int]
    rows: NDArray[np.int64]
    """Each one's position among those that the native code has given."""
    boxes: NDArray[np.float32]
    labels: NDArray[np.int64]
    iscrowd: NDArray[np.bool_]
    areas: NDArray[np.float32]
    keypoints: NDArray[np.float32] | None
    masks: NDArray[np.uint8] | None
    has_sides: bool
    """Whether some keypoints are left and right ones."""

    @classmethod
    def of(cls, objects: _native.Objects, has_sides: bool) -> "StepObjects":
        rows = np.arange(len(objects), dtype=np.int64)
        columns = objects.boxes, objects.labels, objects.iscrowd, objects.areas
        return cls(objects.size, rows, *columns, objects.keypoints, objects.masks, has_sides)

    def moved(self, name: str, result: "Result") -> "StepObjects":
        """What is left after a step, by the rules of native steps."""
        self._check(name, result)
        height, width = result.size
        boxes = np.array(result.boxes, np.float32)
        before = self.boxes[result.rows]
        has_moved = (boxes != before).any(axis=1) | (result.size != self.size)
        boxes[has_moved] = boxes[has_moved].clip(0, [width, height, width, height])
        kept = np.flatnonzero(~has_moved | (_box_areas(boxes) > 0))
        rows = result.rows[kept]

        growth = np.ones(len(boxes), np.float32)
        np.divide(_box_areas(boxes), _box_areas(before), out=growth, where=_box_areas(before) > 0)
        keypoints = masks = None
        if self.keypoints is not None:
            keypoints = _keypoints(result.points[kept], self.keypoints[rows, :, 2], result.size)
        if self.masks is not None:
            # A library pads masks with the image's fill, which is no part of an object.
            masks = np.ascontiguousarray(result.masks[kept] == 1).view(np.uint8)
        labels = self.labels[rows] if result.labels is None else result.labels[kept].astype(np.int64)
        iscrowd = self.iscrowd[rows] if result.iscrowd is None else result.iscrowd[kept] != 0
        areas = self.areas[rows] * growth[kept]
        columns = boxes[kept], labels, iscrowd, areas
        return StepObjects(result.size, self.rows[rows], *columns, keypoints, masks, self.has_sides)

    def _check(self, name: str, result: "Result") -> None:
        count = len(result.rows)
        shapes: dict[str, tuple[Any, tuple[int, ...]]] = {"boxes": (result.boxes, (count, 4))}
        if result.labels is not None:
            shapes["labels"] = result.labels, (count,)
        if result.iscrowd is not None:
            shapes["iscrowd"] = result.iscrowd, (count,)
        if self.keypoints is not None:
            shapes["keypoints"] = result.points, (count, self.keypoints.shape[1], 2)
        if self.masks is not None:
            shapes["masks"] = result.masks, (count, *result.size)
        for part, (array, shape) in shapes.items():
            if np.shape(array) != shape:
                raise UsageError(
                    f"{name}: it returned {part} of the shape {np.shape(array)}, where its {count} objects "
                    f"need {shape}; keep or drop all of an object together"
                )
        labels = result.labels
        if labels is not None and not np.all((labels >= 0) & (labels < 2**32)):
            raise UsageError(f"{name}: it returned the labels {labels}, but labels count from 0")

    def warn_of_flip(self, flip: str) -> None:
        if self.has_sides:
            warnings.warn(
                f"{flip} runs in Python, where its library does not swap left and right keypoints; "
                "shardpack.transforms.RandomHorizontalFlip does",
                RuntimeWarning,
                stacklevel=1,
            )


class Result(NamedTuple):
    """The objects that a library has returned, as arrays with a row for each."""

    size: tuple[int, int]
    rows: NDArray[np.int64]
    """Each one's position among those that the library was given."""
    boxes: Any
    points: Any
    """(N, K, 2), if there are keypoints."""
    masks: Any
    labels: Any = None
    """None if the library cannot change them."""
    iscrowd: Any = None


class Targets(NamedTuple):
    masks: Masks
    objects: StepObjects | None
    """None also if no step of the run takes them."""


def _box_areas(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    areas: NDArray[np.float32] = (boxes[:, 2:] - boxes[:, :2]).clip(0).prod(axis=1)
    return areas


def _keypoints(points: NDArray[Any], visibility: NDArray[Any], size: tuple[int, int]) -> NDArray[np.float32]:
    """Those that are not labelled, or have left the image, are all zeros."""
    keypoints = np.ascontiguousarray(np.dstack([points, visibility]), np.float32)
    is_inside = ((points >= 0) & (points <= size[::-1])).all(axis=2)
    keypoints[~is_inside | (visibility == 0)] = 0
    return keypoints
