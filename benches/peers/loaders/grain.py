"""Grain, on ArrayRecord files. A record is the label in four bytes and then the image."""

import collections
import functools
import itertools
from collections.abc import Generator
from pathlib import Path
from typing import Any

import grain
from absl import flags
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter

from peers import opencv
from peers.job import CORES, Batches, File, Job, Pass, in_batches, paths

_SUFFIX = ".array_record"
_LABEL_BYTES = 4
_COLD_THREADS = 64


def _write(stem: Path, files: list[File]) -> None:
    # Groups of one are what it advises for random access, and images do not compress.
    writer = ArrayRecordWriter(f"{stem}{_SUFFIX}", "group_size:1,uncompressed")
    for file in files:
        writer.write(file.label.to_bytes(_LABEL_BYTES) + file.read())
    writer.close()


def pack(job: Job) -> None:
    job.write_shards(_write)


def _pair(record: bytes) -> tuple[memoryview, int]:
    return memoryview(record)[_LABEL_BYTES:], int.from_bytes(record[:_LABEL_BYTES])


def _source(folder: Path) -> Any:
    return grain.sources.ArrayRecordDataSource(paths(folder, _SUFFIX))


# In both rows, asking for one record at a time beat asking for a batch.
def sequential(job: Job) -> Pass:
    # On a local disk, reading ahead on its own threads was slower.
    options = "readahead_buffer_size:0,max_parallelism:0"
    readers = [ArrayRecordReader(path, options) for path in paths(job.dataset, _SUFFIX)]

    def samples() -> Generator[tuple[memoryview, int], None, None]:
        for reader in readers:
            reader.seek(0)
            for _ in range(reader.num_records()):
                yield _pair(reader.read())

    return lambda: in_batches(samples(), job)


def random(job: Job) -> Pass:
    source = _source(job.dataset)
    order = job.indices(len(source))
    return lambda: in_batches((_pair(source[index]) for index in order), job)


def _load(job: Job, record: bytes) -> tuple[Any, int]:
    content, label = _pair(record)
    return opencv.augmented(job, content), label


def decoded(job: Job) -> Pass:
    records = grain.MapDataset.source(_source(job.dataset)).shuffle(seed=0)
    epoch = records.map(functools.partial(_load, job)).batch(job.batch_size)
    if job.kind != "tiny":
        # OpenCV releases the GIL, so threads serve, and no batch is copied between processes.
        threads = grain.ReadOptions(num_threads=CORES + 1, prefetch_buffer_size=2 * CORES)
        return lambda: (batch for batch in epoch.to_iter_dataset(threads))

    # On small images most of the time is Python's. Its processes last only as long as their iterator.
    flags.FLAGS.mark_as_parsed()
    endless = epoch.repeat().to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    iterator = iter(endless.mp_prefetch(grain.MultiprocessingOptions(CORES, per_worker_buffer_size=2)))

    def batches() -> Batches:
        remaining = itertools.islice(iterator, len(epoch))
        try:
            yield from remaining
        finally:
            # The next pass must begin where an epoch does.
            collections.deque(remaining, maxlen=0)

    return batches


def cold(job: Job) -> Pass:
    def batches() -> Batches:
        records = grain.MapDataset.source(_source(job.mount)).shuffle(seed=0)
        fetched = records.to_iter_dataset(grain.ReadOptions(num_threads=_COLD_THREADS))
        yield from in_batches((_pair(record) for record in fetched), job)

    return batches
