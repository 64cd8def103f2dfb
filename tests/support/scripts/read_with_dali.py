"""Prints what NVIDIA DALI reads on the CPU: `read_with_dali.py COUNT SHARD INDEX [SHARD INDEX]...`.

For each shard it prints a JSON list of COUNT images in hexadecimal, each with its label.
"""

import json
import sys

import numpy as np
from nvidia.dali import fn, pipeline_def, tfrecord


@pipeline_def(batch_size=int(sys.argv[1]), num_threads=1, device_id=None)
def pipeline(shard, index):
    if shard.endswith(".tar"):
        return tuple(fn.readers.webdataset(paths=shard, index_paths=index, ext=["png", "cls"]))
    features = {
        "image/encoded": tfrecord.FixedLenFeature((), tfrecord.string, ""),
        "image/class/label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
    }
    read = fn.readers.tfrecord(path=shard, index_path=index, features=features)
    return read["image/encoded"], read["image/class/label"]


def number(label: np.ndarray) -> int:
    return int(label.tobytes()) if label.dtype == np.uint8 else int(label[0])


for shard, index in zip(sys.argv[2::2], sys.argv[3::2], strict=True):
    images, labels = pipeline(shard, index).run()
    print(json.dumps([[images.at(n).tobytes().hex(), number(labels.at(n))] for n in range(len(images))]))
