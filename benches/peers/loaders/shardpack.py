"""shardpack, with its default settings but for the keywords in a job's options "pack" and "loader"."""

import functools

import shardpack as sp
from peers.job import SHARD_BYTES, Batches, Job, Pass, in_batches
from shardpack import transforms as T

# The package imports its loader, and with it NumPy, on first use.
Loader = sp.Loader


def pack(job: Job) -> None:
    sp.pack(job.tree, job.dataset, shard_size=SHARD_BYTES, quiet=True, **job.options.get("pack", {}))


def sequential(job: Job) -> Pass:
    dataset = sp.open(job.dataset)
    return lambda: in_batches(((sample.image, sample.label) for sample in dataset), job)


def random(job: Job) -> Pass:
    """A view goes through the indices that it is given, and reads ahead."""
    dataset = sp.open(job.dataset)
    order = job.indices(len(dataset))
    return lambda: in_batches(((sample.image, sample.label) for sample in dataset.select(order)), job)


def decoded(job: Job) -> Pass:
    transform = [T.RandomResizedCrop(job.side), T.RandomHorizontalFlip()]

    def new_loader() -> sp.Loader:
        return Loader(
            sp.open(job.dataset), job.batch_size, transform=transform, **job.options.get("loader", {})
        )

    # What a loader learns about the images stays with it, so a new one is in its first epoch.
    loader = new_loader if job.options.get("first_epoch") else functools.cache(new_loader)
    return lambda: ((batch.images, batch.labels) for batch in loader())


def cold(job: Job) -> Pass:
    def batches() -> Batches:
        for batch in Loader(sp.open(job.mount), job.batch_size):
            yield [len(sample.image) for sample in batch.samples], batch.labels

    return batches
