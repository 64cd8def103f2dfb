"""Writes a folder of TFRecord shards for each case: `write_with_tensorflow.py OUT`.

It is a program of its own for the same reason as `read_with_tensorflow.py`.
"""

import sys
from pathlib import Path

import tensorflow as tf

from support.images import jpeg, png


def feature(values) -> tf.train.Feature:
    values = values if isinstance(values, list) else [values]
    if not values:
        return tf.train.Feature()
    if isinstance(values[0], int):
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))
    if isinstance(values[0], float):
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))


def write(name: str, rows: list[dict], compression: str = "") -> None:
    path = Path(sys.argv[1], name)
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for row in rows:
            features = tf.train.Features(feature={name: feature(values) for name, values in row.items()})
            writer.write(tf.train.Example(features=features).SerializeToString())
    assert len(list(tf.data.TFRecordDataset(str(path), compression))) == len(rows)


def classic(n: int) -> dict:
    return {
        # As in ImageNet, one is no JPEG.
        "image/encoded": png(n) if n == 3 else jpeg(n),
        "image/format": b"JPEG",
        "image/filename": b"n0%d_%d.JPEG" % (n % 2, n),
        "image/colorspace": b"RGB",
        "image/class/synset": b"n0%d" % (n % 2),
        "image/class/label": n % 2 + 1,
        "image/height": 6,
        "image/width": 8,
    }


write("classic/train-00000-of-00002", [classic(0), classic(1)])
write("classic/train-00001-of-00002", [classic(2), classic(3)])
write("classic/validation-00000-of-00001", [classic(4)])

tfds = [{"image": png(n), "label": n % 3, "file_name": b"s%03d.png" % n} for n in range(6)]
write("tfds/pets-train.tfrecord-00000-of-00001", tfds[:4])
write("tfds/pets-test.tfrecord-00000-of-00001", [row | {"label": -1} for row in tfds[4:]])
write("gzip/train.tfrecord.gz", tfds, "GZIP")
write("zlib/train-00000-of-00001", tfds, "ZLIB")

odd = {"text": b"hi", "scores": [0.5, -2.0], "ids": [-1, 2**62], "words": [b"a", b"\xff"], "nothing": []}
write("any/data.tfrecords", [odd, {"text": b""}])
write("lists/data.tfrecords", [{"photo": png(n), "labels": ids} for n, ids in enumerate(([2], [0, 1], []))])
