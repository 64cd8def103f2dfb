"""NVIDIA DALI on the CPU.

It has no writer, so its shards are tars from `tarfile` with the indexes of its own `wds2idx`. The decoded
rows read the loose files, where it can shuffle fully.
"""

import io
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from nvidia.dali import Pipeline, fn, types
from wds2idx import IndexCreator

from peers import crops
from peers.job import CORES, Batches, File, Job, Pass, paths

_READER = {"name": "reader", "pad_last_batch": True}


def _write(stem: Path, files: list[File]) -> None:
    with tarfile.TarFile(f"{stem}.tar", "w", format=tarfile.USTAR_FORMAT, copybufsize=1 << 20) as tar:
        for number, file in enumerate(files):
            for field, content in ("image", file.read()), ("label", np.int32(file.label).tobytes()):
                member = tarfile.TarInfo(f"{number}.{field}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    with IndexCreator(f"{stem}.tar", f"{stem}.idx", verbose=False) as creator:
        creator.create_index()


def pack(job: Job) -> None:
    job.write_shards(_write)


def _pipeline(job: Job, graph: Callable[[], Any]) -> Any:
    pipeline = Pipeline(batch_size=job.batch_size, num_threads=CORES, device_id=None)
    with pipeline:
        pipeline.set_outputs(*graph())
    pipeline.build()
    return pipeline


def _epoch(pipeline: Any, job: Job) -> Batches:
    samples = pipeline.epoch_size(_READER["name"])
    for start in range(0, samples, job.batch_size):
        count = min(job.batch_size, samples - start)
        images, labels = pipeline.run()
        if job.row == "decoded":
            yield images.as_array()[:count], labels.as_array()[:count, 0]
        else:
            yield [len(images.at(index)) for index in range(count)], labels.as_array()[:count, 0]


def _passes(job: Job, graph: Callable[[], Any]) -> Pass:
    pipeline = _pipeline(job, graph)

    def batches() -> Batches:
        nonlocal pipeline
        try:
            yield from _epoch(pipeline, job)
        except GeneratorExit:
            # A pipeline cannot go back to the start of an epoch.
            pipeline = _pipeline(job, graph)

    return batches


def _read_tars(folder: Path, **options: bool) -> Any:
    shards = {"paths": paths(folder, ".tar"), "index_paths": paths(folder, ".idx")}
    fields = {"ext": ["image", "label"], "dtypes": [types.UINT8, types.INT32]}
    return fn.readers.webdataset(**shards, **fields, **_READER, **options)


def sequential(job: Job) -> Pass:
    return _passes(job, lambda: _read_tars(job.dataset))


def decoded(job: Job) -> Pass:
    def graph() -> tuple[Any, Any]:
        contents, labels = fn.readers.file(file_root=str(job.tree), shuffle_after_epoch=True, **_READER)
        crop = {"random_area": list(crops.SCALE), "random_aspect_ratio": list(crops.RATIO)}
        images = fn.decoders.image_random_crop(contents, device="cpu", output_type=types.RGB, **crop)
        # It does not antialias, which is faster. Resizing to a negative width flips.
        width = job.side * (1.0 - 2.0 * fn.random.coin_flip())
        return fn.resize(images, resize_x=width, resize_y=job.side, antialias=False), labels

    return _passes(job, graph)


def cold(job: Job) -> Pass:
    # Its documentation advises against mapping files on network storage.
    options = {"random_shuffle": True, "dont_use_mmap": True}
    return lambda: _epoch(_pipeline(job, lambda: _read_tars(job.mount, **options)), job)
