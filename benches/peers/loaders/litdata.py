"""LitData, with the images stored as their bytes. Its workers are processes, or with an option threads."""

import functools
import os
from pathlib import Path
from typing import Any

import litdata
import torch

from peers import pytorch
from peers.job import CORES, SHARD_BYTES, Batches, Job, Pass, in_batches, measured

_COLD_WORKERS = 8


def pack(job: Job) -> None:
    # It writes chunks to a cache first, which should be on the same disk as their destination.
    os.environ["DATA_OPTIMIZER_CACHE_FOLDER"] = str(Path.home() / "chunks")
    os.environ["DATA_OPTIMIZER_DATA_CACHE_FOLDER"] = str(Path.home() / "data")
    files = job.files()
    # Given paths as its inputs, it would examine each of them. Spawned workers would import PyTorch again.
    litdata.optimize(
        lambda number: (files[number].read(), files[number].label),
        list(range(len(files))),
        str(job.dataset),
        chunk_bytes=SHARD_BYTES,
        num_workers=CORES,
        start_method="fork",
        verbose=False,
    )


def _open(folder: Path, **options: Any) -> Any:
    # By default it takes neighbouring samples together. Only a mount and tiny ones in order keep that.
    return litdata.StreamingDataset(str(folder), batch_decode=0, **options)


def sequential(job: Job) -> Pass:
    dataset = litdata.StreamingDataset(str(job.dataset)) if job.kind == "tiny" else _open(job.dataset)
    return lambda: in_batches((sample for sample in dataset), job)


def random(job: Job) -> Pass:
    dataset = _open(job.dataset)
    order = job.indices(len(dataset))
    return lambda: in_batches((dataset[index] for index in order), job)


def decoded(job: Job) -> Pass:
    augment = pytorch.augmentation(job)
    dataset = _open(job.dataset, shuffle=True, transform=lambda sample: (augment(sample[0]), sample[1]))
    options = pytorch.workers()
    if job.options.get("threads"):
        # Its threads have the cores, and PyTorch's would only spin beside them.
        torch.set_num_threads(1)
        options = {"backend": "thread", "num_workers": pytorch.WORKERS, "persistent_workers": True}
    return pytorch.passes(litdata.StreamingDataLoader(dataset, batch_size=job.batch_size, **options))


def cold(job: Job) -> Pass:
    def batches() -> Batches:
        # It reads the mount in place. Copying chunks to a cache, with the prefix "local:", was slower.
        dataset = litdata.StreamingDataset(str(job.mount), shuffle=True)
        make = functools.partial(
            litdata.StreamingDataLoader, dataset, batch_size=job.batch_size, collate_fn=measured
        )
        if job.options.get("threads"):
            yield from make(backend="thread", num_workers=_COLD_WORKERS)
        else:
            yield from pytorch.cold_batches(make, _COLD_WORKERS)

    return batches
