"""Times one recipe through each loader, into normalised float32 tensors."""

import functools
import os
import time
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import psutil
import torch
from torch.utils.data import DataLoader, Subset, default_collate
from torchvision.datasets import ImageFolder

import recipe_objects
import recipes_albumentations
import recipes_dali
import shardpack as sp
from epochs import BATCH_SIZE
from recipe_objects import Recipe
from shardpack import transforms as T
from shardpack.torch import Loader
from subject import Subject
from turns import read_through, require, take_turns, timed

# An epoch is of so many photos: whole batches, and equally many for each of 2, 3 or 4 workers.
_SAMPLES = 60 * BATCH_SIZE
_SAMPLES_FOR_VIEWS = 24 * BATCH_SIZE
_CORES = os.cpu_count() or 1
_WORKERS = (_CORES, _CORES + 1, _CORES + 2)


def compare(subject: Subject, repeats: int, name: str) -> dict[str, float]:
    """The images a second of ours, and of each way to run each rival."""
    recipe = recipe_objects.make(name, subject.files)
    folder = ImageFolder(subject.tree, recipe)
    count = _SAMPLES if len(recipe.views) == 1 else _SAMPLES_FOR_VIEWS
    chosen = np.sort(np.random.default_rng(0).choice(len(folder), count, replace=False)).tolist()
    files = [subject.tree / folder.samples[index][0] for index in chosen]
    labels = [folder.targets[index] for index in chosen]

    collate = functools.partial(_collate, recipe)
    sources: dict[str, Iterable[Any]] = {}
    for workers in _WORKERS:
        sources[f"ImageFolder, {workers} workers"] = _data_loader(Subset(folder, chosen), workers, collate)
    if dataset := recipes_albumentations.dataset(name, files, labels):
        for workers in _WORKERS[:2]:
            sources[f"Albumentations, {workers} workers"] = _data_loader(
                dataset, workers, recipes_albumentations.collate
            )
            sources[f"Albumentations, {workers} threads"] = recipes_albumentations.Threads(
                dataset, recipe.sides, workers
            )
    # Workers are forked before any other loader has threads. Starting them is not timed.
    for batches in sources.values():
        if isinstance(batches, DataLoader):
            next(iter(batches))
    if name in recipes_dali.GRAPHS:
        sources["DALI"] = recipes_dali.Batches(name, files, labels)
    keys = [path.relative_to(subject.tree).with_suffix("").as_posix() for path in files]
    sources["ours"] = _ours(sp.open(subject.dataset).select(keys), recipe)

    def warm() -> None:
        read_through(files)
        subject.warm_dataset()
        _wait_until_idle()

    contenders = {way: functools.partial(_rate, batches, recipe, labels) for way, batches in sources.items()}
    return take_turns(contenders, repeats, warm)


def _ours(dataset: sp.Dataset, recipe: Recipe) -> Loader:
    transform = T.Views(*recipe.views) if len(recipe.views) > 1 else recipe.views[0]
    loader = Loader(dataset, BATCH_SIZE, transform=transform, batch_transform=recipe.batch_transform)
    require(all(step.native or step.name == "Busy" for step in loader.steps), loader.explain())
    return loader


def _collate(recipe: Recipe, items: list[Any]) -> Any:
    """Mixes in the workers, where it holds nothing up."""
    batch = default_collate(items)
    return batch if recipe.batch_transform is None else recipe.batch_transform(*batch)


def _data_loader(dataset: Any, workers: int, collate: Any) -> DataLoader[Any]:
    warnings.filterwarnings("ignore", "This DataLoader will create")
    options: dict[str, Any] = {"persistent_workers": True, "multiprocessing_context": "fork"}
    return DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=workers, collate_fn=collate, **options)


def _wait_until_idle() -> None:
    """Loaders that read ahead go on for a while after their turn, which must not slow down the next."""
    deadline = time.monotonic() + 60
    while psutil.cpu_percent(0.2) > 20 and time.monotonic() < deadline:
        pass


def _rate(batches: Iterable[Any], recipe: Recipe, labels: list[int]) -> float:
    shapes = [(BATCH_SIZE, 3, side, side) for side in recipe.sides]

    def epoch() -> list[int]:
        delivered = np.zeros(max(labels) + 1)
        for images, ids in batches:
            views = images if isinstance(images, list) else [images]
            right = [view.shape for view in views] == shapes and all(
                it.dtype == torch.float32 for it in views
            )
            require(right, f"a batch is not {shapes} of float32")
            if ids.ndim == 1:
                delivered += np.bincount(ids.numpy(), minlength=len(delivered))
            else:
                # timm smooths labels by a tenth, and mixing keeps the batch's total of each class.
                delivered += ((ids.double() - 0.1 / ids.shape[1]).sum(0) / 0.9).numpy()[: len(delivered)]
        return list(delivered.round().astype(int).tolist())

    return len(labels) / timed(epoch, np.bincount(labels).tolist())
