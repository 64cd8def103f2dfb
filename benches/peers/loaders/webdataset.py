"""webdataset. Reads that are not decoded go through its indexed reader `wids`, which is much faster."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import webdataset as wds
import wids
from torch.utils.data import DataLoader

from peers import pytorch
from peers.job import CORES, Batches, File, Job, Pass, in_batches, measured, paths

_BUFFER_SAMPLES = 1000
_COLD_WORKERS = 18


def _write(stem: Path, files: list[File]) -> dict[str, object]:
    # A fractional time would cost every member a second header.
    with wds.TarWriter(f"{stem}.tar", encoder=False, mtime=0) as writer:
        for file in files:
            key, _, extension = file.path.rpartition("/")[2].partition(".")
            writer.write({"__key__": key, extension: file.read(), "cls": b"%d" % file.label})
    return {"url": f"{stem}.tar", "nsamples": len(files)}


def pack(job: Job) -> None:
    (job.dataset / "shards.json").write_text(json.dumps(job.write_shards(_write)))


def random(job: Job) -> Pass:
    shards = json.loads((job.dataset / "shards.json").read_text())
    # With these options it reads the shards where they are, and keeps them all open.
    dataset = wids.ShardListDataset(shards, localname=str, lru_size=len(shards), transformations=[])
    order = job.indices(len(dataset))

    def pair(sample: dict[str, Any]) -> tuple[bytes, int]:
        return (sample.get(".jpg") or sample[".png"]).read(), int(sample[".cls"].read())

    return lambda: in_batches((pair(dataset[index]) for index in order), job)


sequential = random


def _shuffled(shards: list[str], transform: Callable[[bytes], object], workers: int) -> Any:
    dataset = wds.WebDataset(shards, shardshuffle=len(shards)).shuffle(_BUFFER_SAMPLES // workers)
    return dataset.map(lambda sample: (transform(sample.get("jpg") or sample["png"]), int(sample["cls"])))


def decoded(job: Job) -> Pass:
    dataset = _shuffled(paths(job.dataset, ".tar"), pytorch.augmentation(job), CORES)
    # A worker takes whole shards, and these divide evenly among the cores.
    return pytorch.passes(DataLoader(dataset, job.batch_size, **pytorch.workers(CORES)))


def cold(job: Job) -> Pass:
    def batches() -> Batches:
        shards = paths(job.mount, ".tar")
        workers = min(_COLD_WORKERS, len(shards))
        dataset = _shuffled(shards, bytes, workers)
        yield from pytorch.cold_data_loader(dataset, job, workers, collate_fn=measured)

    return batches
