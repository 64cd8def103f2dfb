"""What the native code calls for the work on a batch that it cannot do itself, on the loader's threads."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shardpack import _native
from shardpack._errors import UsageError
from shardpack._recipes import batches, forms
from shardpack._recipes.batches import Layout
from shardpack._recipes.host import SampleHost, keep_torch_to_this_thread, timed
from shardpack._recipes.libraries import derives_from
from shardpack._recipes.python_steps import PythonStep
from shardpack._recipes.recipe import Recipe


@dataclass(kw_only=True)
class BatchHost(SampleHost):
    """Also stacks what Python steps have made, and runs the batch steps from the first that is not native."""

    batch_recipe: Recipe = field(default_factory=Recipe)
    layout: Layout
    mixed_classes: int | None
    """The length of a row of labels for native batch steps."""
    as_tensors: bool
    pin: Callable[[Any], Any] | None = None
    skips_batch_steps: bool = False

    @property
    def finishes_all(self) -> bool:
        return self.pin is not None

    def collate(self, items: list[Any]) -> Any:
        keep_torch_to_this_thread()
        return batches.collate(items, self.layout, as_tensors=self.as_tensors)

    def finish(
        self, images: Any, labels: Any, masks: Any, steps: list[tuple[int, int]]
    ) -> tuple[Any, Any, Any]:
        keep_torch_to_this_thread()
        if self.skips_batch_steps:
            steps = []
        for place, seed in steps:
            if run := self.batch_recipe.runs.get(place):
                images, labels = self._call(run.steps[0], images, labels)
            else:
                images, labels = self._mix(place, seed, images, labels, masks)
        if self.pin is None:
            return images, labels, masks
        columns = self.layout.to_tensors(images), batches.as_tensor(labels), batches.as_tensor(masks)
        images, labels, masks = batches.map_leaves(self.pin, columns)
        return images, labels, masks

    def _call(self, step: PythonStep, images: Any, labels: Any) -> tuple[Any, Any]:
        uses_torch = any(derives_from(step.target, library) for library in ("torch", "timm", "torchvision"))
        if self.as_tensors or uses_torch:
            images, labels = self.layout.to_tensors(images), batches.as_tensor(labels)
        result = timed(step, step.target, images, labels)
        if not isinstance(result, list | tuple) or len(result) != 2:
            raise UsageError(
                f"{step.name}: it returned {forms.describe(result)}, where (images, labels) is needed"
            )
        if self.as_tensors:
            return result[0], result[1]
        return self.layout.to_arrays(result[0]), batches.as_array(result[1])

    def _mix(self, place: int, seed: int, images: Any, labels: Any, masks: Any) -> tuple[Any, Any]:
        images, labels = self.layout.to_arrays(images), np.asarray(batches.as_array(labels))
        classes = self.mixed_classes or 1
        are_ids = labels.dtype.kind in "iu" and labels.ndim == 1
        is_mixable = isinstance(images, np.ndarray) and images.ndim == 4 and len(images) == len(labels) > 0
        if masks or not is_mixable or images.dtype not in ("uint8", "float16", "float32") or images.size == 0:
            raise UsageError(
                f"MixUp and CutMix cannot take {forms.describe(images)}{' with masks' if masks else ''} "
                "from a Python step; put them before it"
            )
        if are_ids and not np.all((labels >= 0) & (labels < classes)):
            raise UsageError(f"MixUp and CutMix need labels from 0 to {classes - 1}; give them num_classes")
        if are_ids:
            labels = labels[:, None] == np.arange(classes)
        rows = np.array(labels, np.float32, order="C")
        images = np.require(images, requirements=["C", "W"])
        description = json.dumps(self.batch_recipe.description)
        _native.mix(description, place, seed, images, self.layout.channels_first, rows)
        return images, rows
