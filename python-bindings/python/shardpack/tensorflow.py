"""Shards for TensorFlow and Keras: a `Loader` as a `tf.data.Dataset`."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from shardpack import _output
from shardpack._errors import UsageError
from shardpack._extras import needing
from shardpack._loader import Loader
from shardpack._native import Batch, Objects
from shardpack._output import Output
from shardpack._recipes.batches import map_leaves

with needing("tensorflow", {"tensorflow"}, "shardpack.tensorflow needs TensorFlow"):
    import tensorflow as tf

__all__ = ["dataset"]

# With the number of last axes whose length is fixed.
_OBJECT_ARRAYS = {
    "boxes": 1,
    "labels": 0,
    "category_ids": 0,
    "iscrowd": 0,
    "areas": 0,
    "keypoints": 2,
    "masks": 0,
}


def dataset(loader: Loader, output: Output | None = None) -> tf.data.Dataset:
    """The loader's batches as `(images, labels)`. Each pass over the result is the loader's next epoch.

    For a loader with one field in `masks` they are `(images, masks)`, with int32 masks of (B, H, W).

    For a loader with `objects` they are `(images, objects)`: a dict of arrays that are padded to the most
    objects in the batch, where the labels are -1. With `Views` the images are a tuple.

    `output`, here or on the loader, chooses other columns. Text becomes `tf.string`.

    Its cardinality is `len(loader)`. Native steps give its shapes, so making it reads nothing; with a Python
    step it tries one batch. One made after a resume in the middle of an epoch holds only the rest of that
    epoch: make another for later ones.

    Raises:
        UsageError: The loader decodes no images.
    """
    output = loader._output if output is None else output
    if output is None and loader._has_objects:
        output = ("images", "objects")
    if not loader._layout.is_stacked:
        raise UsageError(
            "a tf.data.Dataset cannot hold a list of images: pass pad_to= in place of stack=False"
        )
    if output is not None:
        loader._check_output(output)
    elif loader._transform is None:
        raise UsageError(
            "the loader has transform=None, so it decodes no images: "
            "give it transforms, or transform=[] for images at their own size"
        )
    elif len(loader._masks) > 1:
        raise UsageError("a tf.data.Dataset takes one field in masks; for more, name them in output=")
    is_native = all(step.native for step in loader.steps)
    columns = _usual_columns if output is None else functools.partial(_chosen_columns, output)
    if is_native and output is None and not _varies_in_size(loader):
        specs = _inferred_specs(loader)
    else:
        specs = _observed_specs(loader, columns, is_open=callable(output) or _varies_in_size(loader))
    flat_specs = tf.nest.flatten(specs)
    passes = _Passes(loader, columns)

    def batch(step: tf.Tensor) -> Any:
        tensors = tf.numpy_function(passes.batch, [step], [spec.dtype for spec in flat_specs])
        shaped = map(tf.ensure_shape, tensors, [spec.shape for spec in flat_specs])
        return tf.nest.pack_sequence_as(specs, list(shaped))

    options = tf.data.Options()
    # The loader has split the data among the ranks already.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    # The loader would count what TensorFlow reads ahead as handed out, and Keras makes iterators that it
    # never uses.
    options.experimental_optimization.inject_prefetch = False
    options.experimental_warm_start = False
    # `from_generator` would retune the whole process's allocator, and print tracebacks when it is collected
    # together with an iterator that has not reached its end, as Keras's never do.
    return tf.data.Dataset.range(passes.length).map(batch).with_options(options)


def _inferred_specs(loader: Loader) -> Any:
    outlines, has_views = loader._native.outlines()
    if any(channels is None or dtype is None for _, channels, dtype in outlines):
        return _observed_specs(loader, _usual_columns, is_open=False)
    images = []
    masks = []
    for size, channels, dtype in outlines:
        height, width = size or (None, None)
        images.append(tf.TensorSpec((None, height, width, channels), dtype))
        masks.append(tf.TensorSpec((None, height, width), tf.int32))
    as_column = tuple if has_views else operator.itemgetter(0)
    targets = as_column(masks) if loader._masks else _label_spec(loader)
    return as_column(images), targets


def _label_spec(loader: Loader) -> tf.TensorSpec:
    if loader._settings["target"] is not None:
        return tf.TensorSpec((None,), tf.float32)
    classes = loader._native.mixed_classes()
    if classes is None and not loader.dataset.multi_label:
        return tf.TensorSpec((None,), tf.int64)
    return tf.TensorSpec((None, classes or len(loader.dataset.classes)), tf.float32)


def _varies_in_size(loader: Loader) -> bool:
    """Whether its batches differ in height and width by design."""
    return loader._settings.get("stacking", "stack") != "stack" or bool(loader._settings.get("buckets"))


def _observed_specs(loader: Loader, columns: Callable[[Batch], Any], *, is_open: bool) -> Any:
    """With `is_open`, one batch tells no more of the shapes than the ranks, and the images' channels."""

    def spec(array: Any) -> tf.TensorSpec:
        shape = [None, *array.shape[1:]]
        if isinstance(array, _Padded):
            shape[1:] = [None] * (array.ndim - 1 - len(array.known)) + list(array.known)
        # Samples that share a batch must have one size, but a single image may have any.
        elif array.ndim >= 3 and (is_open or loader.batch_size == 1):
            shape[1:3] = None, None
        elif is_open and array.dtype.kind in "iub":
            shape[1:] = [None] * (array.ndim - 1)
        return tf.TensorSpec(shape, tf.string if array.dtype == object else array.dtype)

    return tf.nest.map_structure(spec, columns(loader._peek(min(loader.batch_size, 2))))


class _Padded(np.ndarray[Any, Any]):
    """An array of objects, of whose shape only the last dimensions are the same in every batch."""

    known: tuple[int, ...] = ()


def _usual_columns(batch: Batch) -> tuple[Any, Any]:
    """tf.data would take a list for one tensor, so views become a tuple."""
    masks = [map_leaves(lambda mask: mask.astype(np.int32), field) for field in batch.masks.values()]
    targets = masks[0] if masks else batch.labels
    return _with_tuples(batch.images), _with_tuples(targets)


def _chosen_columns(output: Output, batch: Batch) -> Any:
    return _as_arrays(_output.apply(output, batch))


def _as_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_arrays(part) for name, part in value.items()}
    if isinstance(value, list) and all(isinstance(item, Objects) for item in value):
        return _padded_objects(value)
    if isinstance(value, list) and all(isinstance(item, str | bytes) for item in value):
        return np.array([item.encode() if isinstance(item, str) else item for item in value], object)
    if isinstance(value, list | tuple):
        return tuple(map(_as_arrays, value))
    array = np.asarray(value)
    if array.ndim == 0 or array.dtype == object:
        raise UsageError(
            f"a tf.data.Dataset holds arrays and text, and not a column with {type(value).__name__} in it; "
            "give output= a callable that makes arrays of it"
        )
    return array


def _padded_objects(column: list[Objects]) -> dict[str, Any]:
    padded = {}
    for name, known_axes in _OBJECT_ARRAYS.items():
        arrays = [getattr(objects, name) for objects in column]
        if any(array is None for array in arrays):
            continue
        shape = np.max([array.shape for array in arrays], axis=0)
        fill = -1 if name in ("labels", "category_ids") else 0
        stacked = np.full((len(arrays), *shape), fill, arrays[0].dtype).view(_Padded)
        for row, array in zip(stacked, arrays, strict=True):
            row[tuple(map(slice, array.shape))] = array
        stacked.known = stacked.shape[stacked.ndim - known_axes :]
        padded[name] = stacked
    return padded


def _with_tuples(column: Any) -> Any:
    if isinstance(column, dict):
        return {name: _with_tuples(part) for name, part in column.items()}
    return tuple(map(_with_tuples, column)) if isinstance(column, list) else column


class _Passes:
    """Hands out a loader's batches by step number. Step 0 starts a pass."""

    def __init__(self, loader: Loader, columns: Callable[[Batch], Any]) -> None:
        self.length = _next_pass_length(loader)
        self._loader = loader
        self._columns = columns
        self._batches: Iterator[Any] = iter(())
        self._next_step = 0

    def batch(self, step: int) -> Any:
        if step == 0:
            if (length := _next_pass_length(self._loader)) != self.length:
                raise UsageError(
                    f"this tf.data.Dataset has {self.length} batches, but the loader's next pass has "
                    f"{length}: call shardpack.tensorflow.dataset again after load_state_dict, "
                    "and after the resumed epoch"
                )
            self._batches = self._loader._pass(self._columns)
        elif step != self._next_step:
            raise UsageError("two iterators are reading one loader at once: give each a loader of its own")
        self._next_step = int(step) + 1
        columns = next(self._batches)
        if self._next_step == self.length:
            # Nobody will ask again, so the pass is ended here, which stops its threads.
            next(self._batches, None)
        return tf.nest.flatten(columns)


def _next_pass_length(loader: Loader) -> int:
    # A state saved at an epoch's last batch can resume with an empty pass, which is no epoch to Keras.
    if len(loader) == 0:
        next(iter(loader), None)
    return len(loader)
