"""shardpack, with its default settings."""

from typing import Any

import shardpack as sp
from peers.job import SHARD_BYTES, Batches, Job, Pass
from shardpack import transforms as T

# The package imports its loader, and with it NumPy, on first use.
Loader = sp.Loader


def pack(job: Job) -> None:
    tiles: dict[str, Any] = {"tile_jpeg": True} if job.options.get("tile_jpeg") else {}
    sp.pack(job.tree, job.dataset, shard_size=SHARD_BYTES, quiet=True, **tiles)


def _undecoded(loader: sp.Loader) -> Batches:
    for batch in loader:
        yield [len(sample.image) for sample in batch.samples], batch.labels


def sequential(job: Job) -> Pass:
    loader = Loader(sp.open(job.dataset), job.batch_size, shuffle=False)
    return lambda: _undecoded(loader)


def random(job: Job) -> Pass:
    dataset = sp.open(job.dataset)
    order = job.index_batches(len(dataset))

    def batches() -> Batches:
        for indices in order:
            samples = dataset.take(indices)
            yield [len(sample.image) for sample in samples], [sample.label for sample in samples]

    return batches


def decoded(job: Job) -> Pass:
    transform = [T.RandomResizedCrop(job.side), T.RandomHorizontalFlip()]
    threads = job.options.get("threads")
    loader = Loader(sp.open(job.dataset), job.batch_size, transform=transform, threads=threads)
    return lambda: ((batch.images, batch.labels) for batch in loader)


def cold(job: Job) -> Pass:
    return lambda: _undecoded(Loader(sp.open(job.mount), job.batch_size))
