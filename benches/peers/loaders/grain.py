"""Grain, on ArrayRecord files. A record is the label in four bytes and then the image."""

import io
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import grain
import numpy as np
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from PIL import Image

from peers import crops
from peers.job import CORES, Batches, File, Job, Pass, paths

_SUFFIX = ".array_record"
_LABEL_BYTES = 4
_COLD_THREADS = 64
_READ_FLAGS = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}


def _write(stem: Path, files: list[File]) -> None:
    # Groups of one are what it advises for random access, and images do not compress.
    writer = ArrayRecordWriter(f"{stem}{_SUFFIX}", "group_size:1,uncompressed")
    for file in files:
        writer.write(file.label.to_bytes(_LABEL_BYTES) + file.read())
    writer.close()


def pack(job: Job) -> None:
    job.write_shards(_write)


def _label(record: bytes) -> int:
    return int.from_bytes(record[:_LABEL_BYTES])


def _measured(records: Sequence[bytes]) -> tuple[list[int], list[int]]:
    return [len(record) - _LABEL_BYTES for record in records], list(map(_label, records))


def _source(folder: Path) -> Any:
    return grain.sources.ArrayRecordDataSource(paths(folder, _SUFFIX))


def sequential(job: Job) -> Pass:
    readers = [ArrayRecordReader(path) for path in paths(job.dataset, _SUFFIX)]

    def batches() -> Batches:
        for reader in readers:
            count = reader.num_records()
            for start in range(0, count, job.batch_size):
                yield _measured(reader.read(start, min(start + job.batch_size, count)))

    return batches


def random(job: Job) -> Pass:
    source = _source(job.dataset)
    order = job.index_batches(len(source))
    return lambda: (_measured(source.__getitems__(indices)) for indices in order)


def decoded(job: Job) -> Pass:
    cv2.setNumThreads(0)

    # OpenCV, as in Grain's tutorials. Its bilinear resize does not antialias.
    def load(record: bytes) -> tuple[Any, int]:
        content = np.frombuffer(record, np.uint8, offset=_LABEL_BYTES)
        if job.image_set == "large":
            header = Image.open(io.BytesIO(record[_LABEL_BYTES:]))
            crop = crops.draw(header.height, header.width)
            factor = crop.reduction(job.side)
            image, crop = cv2.imdecode(content, _READ_FLAGS[factor]), crop.reduced(factor)
        else:
            image = cv2.imdecode(content, cv2.IMREAD_COLOR)
            crop = crops.draw(*image.shape[:2])
        window = image[crop.top : crop.top + crop.height, crop.left : crop.left + crop.width]
        image = cv2.cvtColor(cv2.resize(window, (job.side, job.side)), cv2.COLOR_BGR2RGB)
        return cv2.flip(image, 1) if crops.flips() else image, _label(record)

    source = grain.MapDataset.source(_source(job.dataset))
    options = grain.ReadOptions(num_threads=CORES + 1, prefetch_buffer_size=2 * CORES)
    seeds = itertools.count()

    # OpenCV releases the GIL, so threads serve, and no batch is copied between processes.
    def batches() -> Batches:
        yield from source.shuffle(seed=next(seeds)).map(load).batch(job.batch_size).to_iter_dataset(options)

    return batches


def cold(job: Job) -> Pass:
    def batches() -> Batches:
        records = grain.MapDataset.source(_source(job.mount)).shuffle(seed=0)
        fetched = records.to_iter_dataset(grain.ReadOptions(num_threads=_COLD_THREADS))
        yield from fetched.batch(job.batch_size, batch_fn=_measured)

    return batches
