"""The `training` suite: shuffled batches of 64 on all cores, beside the loaders that people use today."""

import importlib
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import epochs
import shardpack as sp
from subject import Subject
from table import Row
from turns import require, take_turns

_FIRST_BATCH_LIMIT_SECONDS = 0.5
_MIN_CLASSES = 53
_SEEDS = 20


def apart(module: str, function: str, *arguments: object) -> Any:
    """Runs a comparison in a new process, so that no framework's threads and libraries meet another's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, module, function, *arguments).result()


def in_own_process(module: str, function: str, subject: Subject, *arguments: object) -> Any:
    # This packs the set, so that each process need not.
    subject.warm_dataset()
    return apart(module, function, subject, *arguments)


def _call(module: str, function: str, *arguments: object) -> Any:
    return getattr(importlib.import_module(module), function)(*arguments)


def against_torchvision(subject: Subject, repeats: int) -> Row:
    ours, theirs = in_own_process("training_torch", "photos", subject, repeats)
    return Row("crop and flip, to PyTorch", subject.name, "images/s", ours, "ImageFolder", theirs, 5)


def against_tf_data(subject: Subject, repeats: int) -> Row:
    ours, theirs = in_own_process("training_tensorflow", "photos", subject, repeats)
    return Row("crop and flip, to TensorFlow", subject.name, "images/s", ours, "tf.data", theirs, 1.5)


def normalise(subject: Subject, repeats: int) -> Row:
    ours, theirs = in_own_process("training_torch", "fashion", subject, repeats)
    return Row("normalise, to PyTorch", subject.name, "images/s", ours, "ImageFolder", theirs, 10)


def first_batch(subject: Subject, repeats: int) -> Row:
    def open_and_load() -> float:
        start = time.perf_counter()
        dataset = sp.open(subject.dataset)
        batches = iter(sp.Loader(dataset, batch_size=epochs.BATCH_SIZE, transform=epochs.augmentation()))
        shape = np.shape(np.asarray(next(batches).images))
        seconds = time.perf_counter() - start
        require(shape == (epochs.BATCH_SIZE, epochs.SIDE, epochs.SIDE, 3), f"the first batch is {shape}")
        return seconds

    seconds = take_turns({"ours": open_and_load}, repeats, subject.warm_dataset)["ours"]
    limit = _FIRST_BATCH_LIMIT_SECONDS
    return Row("open to first batch", subject.name, "s", seconds, "limit", limit, 1, lower_is_better=True)


# The order is a function of the seed, so the rows on mixing need no repeats.
def mixing(subject: Subject, _repeats: int) -> Row:
    loader = sp.Loader(sp.open(subject.dataset), batch_size=epochs.BATCH_SIZE)
    batches = [(batch.indices, batch.labels) for batch in loader]
    indices = np.sort(np.concatenate([indices for indices, _ in batches]))
    require(np.array_equal(indices, np.arange(subject.samples)), "the loader did not give each sample once")
    mean = statistics.fmean(len(np.unique(labels)) for _, labels in batches)
    return Row("classes a batch, over an epoch", subject.name, "classes", mean, "limit", _MIN_CLASSES, 1)


def first_mixing(subject: Subject, _repeats: int) -> Row:
    dataset = sp.open(subject.dataset)
    loaders = (sp.Loader(dataset, batch_size=epochs.BATCH_SIZE, seed=seed) for seed in range(_SEEDS))
    mean = statistics.fmean(len(np.unique(next(iter(loader)).labels)) for loader in loaders)
    work = f"classes in the first batch, {_SEEDS} seeds"
    return Row(work, subject.name, "classes", mean, "limit", _MIN_CLASSES, 1)


# Each row with the set that it is measured on.
ROWS = {
    "torchvision": (against_torchvision, "photos"),
    "tf.data": (against_tf_data, "photos"),
    "normalise": (normalise, "fashion"),
    "first-batch": (first_batch, "photos"),
    "mixing": (mixing, "tiny"),
    "first-mixing": (first_mixing, "tiny"),
}
