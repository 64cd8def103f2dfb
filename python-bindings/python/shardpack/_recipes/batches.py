"""A batch's columns as arrays or as tensors, and stacking what Python steps have made of single samples."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shardpack._errors import UsageError
from shardpack._recipes import forms


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies a function to whatever lies within lists, tuples and dicts."""
    if isinstance(value, Mapping):
        return {name: map_leaves(function, item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_leaves(function, item) for item in value]
    return function(value)


@dataclass(frozen=True)
class Layout:
    """How a loader holds images. As arrays they are as they lie in memory, and as tensors (B, C, H, W)."""

    channels_first: bool
    is_stacked: bool = True

    def _has_channels_last(self, images: Any) -> bool:
        dimensions = 4 if self.is_stacked else 3
        return not self.channels_first and bool(images.ndim >= dimensions)

    def to_tensors(self, images: Any) -> Any:
        def tensor(array: Any) -> Any:
            if not isinstance(array, np.ndarray):
                return array
            shared = sys.modules["torch"].from_numpy(array)
            return shared.movedim(-1, -3) if self._has_channels_last(array) else shared

        return map_leaves(tensor, images)

    def to_arrays(self, images: Any) -> Any:
        def array(tensor: Any) -> Any:
            if not forms.is_tensor(tensor):
                return tensor
            laid_out = tensor.movedim(-3, -1) if self._has_channels_last(tensor) else tensor
            return np.ascontiguousarray(laid_out.numpy(force=True))

        return map_leaves(array, images)


def as_tensor(value: Any) -> Any:
    """For labels and masks, which have no layout."""

    def tensor(leaf: Any) -> Any:
        return sys.modules["torch"].from_numpy(leaf) if isinstance(leaf, np.ndarray) else leaf

    return map_leaves(tensor, value)


def as_array(value: Any) -> Any:
    return map_leaves(lambda it: it.numpy(force=True) if forms.is_tensor(it) else it, value)


def collate(items: Sequence[Any], layout: Layout, *, as_tensors: bool) -> Any:
    """Stacks as a `DataLoader` does, but with the channels of images where the loader has them."""
    first = items[0]
    for other in items:
        if _structure(other) != _structure(first):
            raise UsageError(
                f"the transform gives {forms.describe(first)} for one sample and {forms.describe(other)} for "
                "another, which cannot be stacked; make them the same size, with the same parts"
            )
    if isinstance(first, Mapping):
        return {
            name: collate([item[name] for item in items], layout, as_tensors=as_tensors) for name in first
        }
    if isinstance(first, list | tuple):
        return [collate(parts, layout, as_tensors=as_tensors) for parts in zip(*items, strict=True)]
    if forms.is_tensor(first):
        stacked = sys.modules["torch"].stack(list(items))
        if first.ndim >= 3 and forms.has_channels_last(first):
            stacked = stacked.movedim(-1, -3)
        return stacked if as_tensors else layout.to_arrays(stacked)
    if isinstance(first, np.ndarray | np.generic | int | float) or forms.is_pillow(first):
        arrays = np.stack([np.atleast_3d(item) if forms.is_pillow(item) else item for item in items])
        if arrays.ndim >= 4 and forms.has_channels_last(arrays) == layout.channels_first:
            arrays = np.moveaxis(arrays, -1, -3) if layout.channels_first else np.moveaxis(arrays, -3, -1)
        return np.ascontiguousarray(arrays)
    return list(items)


def _structure(value: Any) -> object:
    if isinstance(value, Mapping):
        return set(value)
    if isinstance(value, list | tuple):
        return len(value)
    if forms.is_pillow(value):
        return value.mode, value.size
    return tuple(getattr(value, "shape", ()))
