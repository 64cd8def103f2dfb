"""Mosaic Streaming, with the images stored as their bytes and no hashes, which is its default."""

import tempfile
from pathlib import Path
from typing import Any

from streaming import MDSWriter, StreamingDataset
from streaming.base.util import merge_index
from torch.utils.data import DataLoader, default_collate

from peers import pytorch
from peers.job import SHARD_BYTES, Batches, File, Job, Pass, in_batches, measured

_COLD_WORKERS = 8


def _write(stem: Path, files: list[File]) -> str:
    with MDSWriter(
        out=str(stem), columns={"image": "bytes", "label": "int"}, size_limit=SHARD_BYTES
    ) as writer:
        for file in files:
            writer.write({"image": file.read(), "label": file.label})
    return str(stem / "index.json")


def pack(job: Job) -> None:
    merge_index(job.write_shards(_write), str(job.dataset), keep_local=True)


def _pair(sample: dict[str, Any]) -> tuple[bytes, int]:
    return sample["image"], sample["label"]


def random(job: Job) -> Pass:
    dataset = StreamingDataset(local=str(job.dataset), batch_size=job.batch_size)
    order = job.indices(dataset.num_samples)
    return lambda: in_batches((_pair(dataset.get_item(index)) for index in order), job)


# Iterating is slower than asking for each index in turn.
sequential = random


def decoded(job: Job) -> Pass:
    augment = pytorch.augmentation(job)
    dataset = StreamingDataset(local=str(job.dataset), batch_size=job.batch_size, shuffle=True)

    def collate(samples: list[Any]) -> Any:
        return default_collate([(augment(image), label) for image, label in map(_pair, samples)])

    return pytorch.passes(DataLoader(dataset, job.batch_size, collate_fn=collate, **pytorch.workers()))


def cold(job: Job) -> Pass:
    def collate(samples: list[Any]) -> Any:
        return measured(map(_pair, samples))

    def batches() -> Batches:
        # It copies whole shards to a local cache, and reads them there.
        with tempfile.TemporaryDirectory(dir=Path.home(), ignore_cleanup_errors=True) as cache:
            dataset = StreamingDataset(
                remote=str(job.mount), local=cache, batch_size=job.batch_size, shuffle=True
            )
            yield from pytorch.cold_data_loader(dataset, job, _COLD_WORKERS, collate_fn=collate)

    return batches
