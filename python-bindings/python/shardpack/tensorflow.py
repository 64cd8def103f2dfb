"""Shards for TensorFlow and Keras: a `Loader` as a `tf.data.Dataset`."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from shardpack._errors import UsageError
from shardpack._extras import needing
from shardpack._loader import Loader
from shardpack._native import Batch
from shardpack._recipes.batches import map_leaves

with needing("tensorflow", {"tensorflow"}, "shardpack.tensorflow needs TensorFlow"):
    import tensorflow as tf

__all__ = ["dataset"]


def dataset(loader: Loader) -> tf.data.Dataset:
    """The loader's batches as `(images, labels)`. Each pass over the result is the loader's next epoch.

    For a loader with one field in `masks` they are `(images, masks)`, with int32 masks of (B, H, W).

    With `Views` the images are a tuple.

    Its cardinality is `len(loader)`. Native steps give its shapes, so making it reads nothing; with a Python
    step it tries one batch. One made after a resume in the middle of an epoch holds only the rest of that
    epoch: make another for later ones.

    Raises:
        UsageError: The loader decodes no images.
    """
    if loader._transform is None:
        raise UsageError(
            "the loader has transform=None, so it decodes no images: "
            "give it transforms, or transform=[] for images at their own size"
        )
    if len(loader._masks) > 1:
        raise UsageError("a tf.data.Dataset takes one field in masks; for more, iterate over the loader")
    is_native = all(step.native for step in loader.steps)
    specs = _inferred_specs(loader) if is_native else _observed_specs(loader)
    flat_specs = tf.nest.flatten(specs)
    passes = _Passes(loader)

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


def _inferred_specs(loader: Loader) -> tuple[Any, Any]:
    outlines, has_views = loader._native.outlines()
    if any(channels is None or dtype is None for _, channels, dtype in outlines):
        return _observed_specs(loader)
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


def _observed_specs(loader: Loader) -> tuple[Any, Any]:
    def spec(array: Any) -> tf.TensorSpec:
        # Samples that share a batch must have one size, but a single image may have any.
        if loader.batch_size == 1 and array.ndim >= 3:
            return tf.TensorSpec((None, None, None, *array.shape[3:]), array.dtype)
        return tf.TensorSpec((None, *array.shape[1:]), array.dtype)

    batch = loader._peek(min(loader.batch_size, 2))
    specs: tuple[Any, Any] = tf.nest.map_structure(spec, _columns(batch))
    return specs


def _columns(batch: Batch) -> tuple[Any, Any]:
    """tf.data would take a list for one tensor, so views become a tuple."""
    masks = [map_leaves(lambda mask: mask.astype(np.int32), field) for field in batch.masks.values()]
    targets = masks[0] if masks else batch.labels
    return _with_tuples(batch.images), _with_tuples(targets)


def _with_tuples(column: Any) -> Any:
    if isinstance(column, dict):
        return {name: _with_tuples(part) for name, part in column.items()}
    return tuple(map(_with_tuples, column)) if isinstance(column, list) else column


class _Passes:
    """Hands out a loader's batches by step number. Step 0 starts a pass."""

    def __init__(self, loader: Loader) -> None:
        self.length = _next_pass_length(loader)
        self._loader = loader
        self._batches: Iterator[Batch] = iter(())
        self._next_step = 0

    def batch(self, step: int) -> Any:
        if step == 0:
            if (length := _next_pass_length(self._loader)) != self.length:
                raise UsageError(
                    f"this tf.data.Dataset has {self.length} batches, but the loader's next pass has "
                    f"{length}: call shardpack.tensorflow.dataset again after load_state_dict, "
                    "and after the resumed epoch"
                )
            self._batches = iter(self._loader)
        elif step != self._next_step:
            raise UsageError("two iterators are reading one loader at once: give each a loader of its own")
        self._next_step = int(step) + 1
        batch = next(self._batches)
        if self._next_step == self.length:
            # Nobody will ask again, so the pass is ended here, which stops its threads.
            next(self._batches, None)
        return tf.nest.flatten(_columns(batch))


def _next_pass_length(loader: Loader) -> int:
    # A state saved at an epoch's last batch can resume with an empty pass, which is no epoch to Keras.
    if len(loader) == 0:
        next(iter(loader), None)
    return len(loader)
