"""Hugging Face `datasets`, on Arrow files that hold the images' bytes."""

import math
import os
from pathlib import Path
from typing import Any

import datasets
from torch.utils.data import DataLoader

from peers import pytorch
from peers.job import SHARD_BYTES, Batches, Job, Pass, sizes

_COLD_WORKERS = 18

datasets.disable_progress_bars()


def pack(job: Job) -> None:
    # Saving embeds the files that a column of images names, so they are written only once.
    files = job.files()
    columns = {"image": [file.path for file in files], "label": [file.label for file in files]}
    dataset = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image(decode=False))
    shards = math.ceil(sum(os.path.getsize(file.path) for file in files) / SHARD_BYTES)
    dataset.save_to_disk(str(job.dataset), num_shards=shards)


def _open(folder: Path) -> Any:
    return datasets.load_from_disk(str(folder))


def _measured(table: Any, job: Job) -> tuple[list[int], list[int]]:
    column = table["image.bytes"]
    # A whole batch of photos at once would cost a page fault for every 4 KiB.
    images = column.to_pylist() if job.kind == "tiny" else (image.as_py() for image in column)
    return sizes(images), table["label"].to_pylist()


def sequential(job: Job) -> Pass:
    dataset = _open(job.dataset).flatten().with_format("arrow")
    return lambda: (_measured(table, job) for table in dataset.iter(job.batch_size))


def random(job: Job) -> Pass:
    dataset = _open(job.dataset).flatten().with_format("arrow")
    order = job.index_batches(len(dataset))
    return lambda: (_measured(dataset[indices], job) for indices in order)


def decoded(job: Job) -> Pass:
    augment = pytorch.augmentation(job)

    def transform(batch: dict[str, Any]) -> dict[str, Any]:
        return {"image": [augment(image["bytes"]) for image in batch["image"]], "label": batch["label"]}

    dataset = _open(job.dataset).with_transform(transform)
    loader = DataLoader(dataset, job.batch_size, shuffle=True, **pytorch.workers())
    return lambda: ((batch["image"], batch["label"]) for batch in loader)


def cold(job: Job) -> Pass:
    def collate(samples: list[Any]) -> tuple[list[int], list[int]]:
        return [len(sample["image"]["bytes"]) for sample in samples], [sample["label"] for sample in samples]

    def batches() -> Batches:
        # Streaming reads each file from start to end, where a mapped dataset would fault page by page.
        shards = [str(path) for path in sorted(job.mount.glob("*.arrow"))]
        stream = datasets.load_dataset("arrow", data_files=shards, split="train", streaming=True)
        workers = min(_COLD_WORKERS, len(shards))
        yield from pytorch.cold_data_loader(stream.shuffle(seed=0), job, workers, collate_fn=collate)

    return batches
