"""Parses TFRecord shards with TensorFlow: `read_with_tensorflow.py OUT.pickle SHARD...`.

This is a program of its own because TensorFlow's threads survive neither a fork nor, at times, PyTorch.
"""

import pickle
import sys

import tensorflow as tf

TEXTS = ("key", "image/encoded", "image/format", "image/filename", "image/class/text", "json", "txt")
NUMBERS = ("image/class/label", "image/height", "image/width")
FEATURES = {name: tf.io.FixedLenFeature([], tf.string, "") for name in TEXTS} | {
    name: tf.io.FixedLenFeature([], tf.int64, -1) for name in NUMBERS
}

out, *shards = sys.argv[1:]
examples = tf.data.TFRecordDataset(shards).map(lambda record: tf.io.parse_single_example(record, FEATURES))
rows = []
for batch in examples.batch(4096).as_numpy_iterator():
    columns = (column.tolist() for column in batch.values())
    rows += (dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True))
with open(out, "wb") as file:
    pickle.dump(rows, file)
