"""SPDL, on the loose files.

Its pipeline decodes with OpenCV. Its own `spdl.io`, on FFmpeg, took from 1.3 to 2 times as long for a photo.
"""

import functools
import multiprocessing
import random
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from spdl.pipeline import PipelineBuilder

from peers import opencv
from peers.job import CORES, Batches, File, Job, Pass, measured

_TASKS = CORES + 1
_COLD_THREADS = 64


@dataclass
class _Shuffled:
    """Each pass over it gives the files in a new order, a batch at a time."""

    files: list[File]
    batch_size: int

    def __iter__(self) -> Iterator[list[File]]:
        order = random.sample(self.files, len(self.files))
        for start in range(0, len(order), self.batch_size):
            yield order[start : start + self.batch_size]


def _decode(job: Job, files: list[File]) -> tuple[Any, list[int]]:
    images = np.empty((len(files), job.side, job.side, 3), np.uint8)
    for file, image in zip(files, images, strict=True):
        opencv.augmented(job, file.read(), image)
    return images, [file.label for file in files]


def decoded(job: Job) -> Pass:
    executor = None
    if job.kind == "tiny":
        # On small images most of the time is Python's, so threads would wait for each other.
        executor = ProcessPoolExecutor(CORES, multiprocessing.get_context("fork"))
    # A task takes a whole batch, which costs its event loop less than a task for each file.
    builder = PipelineBuilder().add_source(_Shuffled(job.files(), job.batch_size), continuous=True)
    builder = builder.pipe(functools.partial(_decode, job), concurrency=_TASKS, executor=executor)
    pipeline = builder.add_sink().build(num_threads=_TASKS)
    pipeline.start()
    return lambda: (batch for batch in pipeline)


def cold(job: Job) -> Pass:
    def load(file: File) -> tuple[bytes, int]:
        return file.read(), file.label

    def batches() -> Batches:
        builder = PipelineBuilder().add_source(replace(job, tree=job.mount).files())
        builder = builder.pipe(load, concurrency=_COLD_THREADS).aggregate(job.batch_size).add_sink()
        pipeline = builder.build(num_threads=_COLD_THREADS)
        with pipeline.auto_stop():
            yield from map(measured, pipeline)

    return batches
