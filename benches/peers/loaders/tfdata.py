"""`tf.data`, on TFRecord. The decoded rows read the loose files, which spares them the checksums."""

import functools
from pathlib import Path
from typing import Any

import tensorflow as tf
from PIL import Image

from peers import crops
from peers.job import Batches, File, Job, Pass, paths, sizes

_BUFFER_SAMPLES = 1000
_COLD_READERS = 16


def _write(stem: Path, files: list[File]) -> None:
    with tf.io.TFRecordWriter(f"{stem}.tfrecord") as writer:
        for file in files:
            example = tf.train.Example()
            example.features.feature["image"].bytes_list.value.append(file.read())
            example.features.feature["label"].int64_list.value.append(file.label)
            writer.write(example.SerializeToString())


def pack(job: Job) -> None:
    job.write_shards(_write)


def _records(folder: Path, readers: int | None = None) -> Any:
    return tf.data.TFRecordDataset(
        paths(folder, ".tfrecord"), buffer_size=1 << 20, num_parallel_reads=readers
    )


def _parsed(records: Any, job: Job) -> Any:
    features = {"image": tf.io.FixedLenFeature((), tf.string), "label": tf.io.FixedLenFeature((), tf.int64)}
    parse = functools.partial(tf.io.parse_example, features=features)
    return records.batch(job.batch_size).map(parse, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def _undecoded(dataset: Any) -> Batches:
    for batch in dataset.as_numpy_iterator():
        yield sizes(batch["image"]), batch["label"]


def sequential(job: Job) -> Pass:
    # On a local disk, parallel readers were slower.
    dataset = _parsed(_records(job.dataset), job)
    return lambda: _undecoded(dataset)


def cold(job: Job) -> Pass:
    return lambda: _undecoded(_parsed(_records(job.mount, _COLD_READERS).shuffle(_BUFFER_SAMPLES), job))


def decoded(job: Job) -> Pass:
    files = job.files()
    # TensorFlow's own crop sampler draws other sizes than RandomResizedCrop. So it is handed its crops, and
    # pays nothing for drawing them.
    windows = []
    factors = []
    for file in files:
        with Image.open(file.path) as image:
            crop = crops.draw(image.height, image.width)
        factors.append(crop.reduction(job.side))
        windows.append(list(crop.reduced(factors[-1])))
    used = sorted(set(factors))
    has_png = any(file.path.endswith(".png") for file in files)

    def decode(content: Any, window: Any, branch: Any) -> Any:
        if has_png:
            image = tf.io.decode_image(content, channels=3, expand_animations=False)
            return tf.slice(image, [window[0], window[1], 0], [window[2], window[3], 3])
        scaled = [functools.partial(tf.io.decode_and_crop_jpeg, content, window, 3, ratio) for ratio in used]
        return tf.switch_case(branch, scaled) if len(scaled) > 1 else scaled[0]()

    def load(path: Any, window: Any, branch: Any, label: Any) -> tuple[Any, Any]:
        # It does not antialias, which would halve its speed.
        image = tf.image.resize(decode(tf.io.read_file(path), window, branch), (job.side, job.side))
        return tf.image.random_flip_left_right(tf.cast(image, tf.uint8)), label

    branches = [used.index(factor) for factor in factors]
    columns = ([file.path for file in files], windows, branches, [file.label for file in files])
    dataset = (
        tf.data.Dataset.from_tensor_slices(columns)
        .shuffle(len(files))
        .map(load, num_parallel_calls=tf.data.AUTOTUNE, deterministic=False)
        .batch(job.batch_size)
        .prefetch(tf.data.AUTOTUNE)
    )
    return lambda: ((images, labels.numpy()) for images, labels in dataset)
