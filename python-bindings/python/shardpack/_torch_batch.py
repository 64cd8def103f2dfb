"""A batch's columns as PyTorch's tensors, and objects as its detection models take them."""

from typing import Any

import numpy as np
import torch

from shardpack._native import Batch, Objects
from shardpack._recipes import batches
from shardpack._recipes.batches import Layout

_ARRAYS = ("labels", "masks", "indices", "sources", "sizes", "crops", "flips")


class TensorBatch:
    """A `Batch` whose arrays are tensors that share its memory."""

    def __init__(self, batch: Batch, layout: Layout) -> None:
        self._batch = batch
        self._layout = layout

    def __len__(self) -> int:
        return len(self._batch)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._batch, name)
        if name == "images":
            return self._layout.to_tensors(value)
        if name == "fields":
            return {field: _field_as_tensors(column) for field, column in value.items()}
        return batches.as_tensor(value) if name in _ARRAYS else value


def _field_as_tensors(column: Any) -> Any:
    def tensor(value: Any) -> Any:
        is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and value.dtype.isnative
        return torch.from_numpy(value) if is_numeric else value

    return list(map(tensor, column)) if isinstance(column, list) else tensor(column)


def target(objects: Objects, first_label: int) -> dict[str, Any]:
    arrays = {
        "boxes": objects.boxes,
        "labels": objects.labels + first_label,
        "area": objects.areas,
        "iscrowd": objects.iscrowd.astype(np.int64),
        "category_ids": objects.category_ids,
        "masks": objects.masks,
        "keypoints": objects.keypoints,
    }
    tensors: dict[str, Any] = {
        name: torch.from_numpy(array) for name, array in arrays.items() if array is not None
    }
    if objects.image_id is not None:
        tensors["image_id"] = objects.image_id
    return tensors
