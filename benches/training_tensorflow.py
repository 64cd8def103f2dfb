"""Epochs into TensorFlow tensors: `shardpack.tensorflow.dataset` beside `tf.data`.

The peer's settings are the fastest of those tried on two cores; the comments say which were.
"""

from typing import Any

import numpy as np
import tensorflow as tf

import epochs
import shardpack as sp
import shardpack.tensorflow
from subject import Subject
from turns import require


def photos(subject: Subject, repeats: int) -> epochs.Rates:
    dataset = sp.open(subject.dataset)
    loader = sp.Loader(dataset, batch_size=epochs.BATCH_SIZE, transform=epochs.augmentation())

    # TensorFlow's own crop sampler draws other sizes than RandomResizedCrop, and the size sets the cost.
    # So the peer is handed one epoch's crops from our loader, and pays nothing for drawing them.
    drawn = [
        pair for batch in loader for pair in zip(batch.keys, np.asarray(batch.crops).tolist(), strict=True)
    ]
    keys = [f"{path.parent.name}/{path.stem}" for path in subject.files]
    require(sorted(key for key, _ in drawn) == sorted(keys), "the loader did not give each sample once")
    crop_of = dict(drawn)

    theirs = _pipeline(subject, [crop_of[key] for key in keys])
    ours = shardpack.tensorflow.dataset(loader)
    return epochs.compare(subject, repeats, ours, theirs, (epochs.SIDE, epochs.SIDE, 3), tf.uint8)


def _pipeline(subject: Subject, crops: list[list[int]]) -> Any:
    def load(path: Any, crop: Any, label: Any) -> tuple[Any, Any]:
        image = tf.io.decode_and_crop_jpeg(tf.io.read_file(path), crop, channels=3)
        # We antialias, but the peer is spared it: it would halve its speed.
        image = tf.image.resize(image, (epochs.SIDE, epochs.SIDE))
        return tf.image.random_flip_left_right(tf.cast(image, tf.uint8)), label

    # AUTOTUNE did no worse than 2 or 4 parallel calls, and the two DCT methods cost the same.
    columns = (list(map(str, subject.files)), crops, tf.constant(epochs.labels_of(subject), tf.int64))
    return (
        tf.data.Dataset.from_tensor_slices(columns)
        .shuffle(subject.samples)
        .map(load, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False)
        .batch(epochs.BATCH_SIZE)
        .prefetch(tf.data.AUTOTUNE)
    )
