"""Times one recipe through each loader, into normalised float32 tensors."""

import functools
import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Subset, default_collate
from torchvision.datasets import ImageFolder

import recipe_objects
import recipes_albumentations
import recipes_dali
import shardpack as sp
from epochs import BATCH_SIZE
from peers import usage
from recipe_objects import Recipe
from shardpack import transforms as T
from shardpack.torch import Loader
from subject import Subject
from turns import Contender, later_epochs, read_through, require, timed

# An epoch is of at most so many photos: whole batches, and equally many for each of 2, 3 or 4 workers.
_SAMPLES = 60 * BATCH_SIZE
_SAMPLES_FOR_VIEWS = 24 * BATCH_SIZE
_CORES = os.cpu_count() or 1
_WORKERS = (_CORES, _CORES + 1, _CORES + 2)


def compare(subject: Subject, repeats: int, name: str) -> dict[str, float]:
    """The images a second in later epochs, of ours and of each rival's fastest ways, and in our first."""
    recipe = recipe_objects.make(name, subject.files)
    folder = ImageFolder(subject.tree, recipe)
    count = _SAMPLES if len(recipe.views) == 1 else _SAMPLES_FOR_VIEWS
    count = min(count, len(folder) // BATCH_SIZE * BATCH_SIZE)
    require(count > 0, f"a recipe needs {BATCH_SIZE} images, and {subject.name} has {len(folder)}")
    chosen = np.sort(np.random.default_rng(0).choice(len(folder), count, replace=False)).tolist()
    files = [subject.tree / folder.samples[index][0] for index in chosen]
    labels = [folder.targets[index] for index in chosen]
    keys = [path.relative_to(subject.tree).with_suffix("").as_posix() for path in files]

    def ours() -> Loader:
        return _ours(sp.open(subject.dataset).select(keys), recipe)

    def turn(make: Callable[..., Iterable[Any]], *arguments: object) -> Contender:
        """The loader is made at its first turn, so that workers are forked before any other has threads."""
        made = functools.cache(lambda: make(*arguments))
        return lambda: _rate(made(), recipe, labels)

    def ways(title: str, counts: Iterable[int], *how: Any) -> dict[str, Contender]:
        return {title.format(count): turn(*how, count) for count in counts}

    collate = functools.partial(_collate, recipe)
    loaders = [ways("ImageFolder, {} workers", _WORKERS, _data_loader, Subset(folder, chosen), collate)]
    if dataset := recipes_albumentations.dataset(name, files, labels):
        in_workers = (_data_loader, dataset, recipes_albumentations.collate)
        in_threads = (recipes_albumentations.Threads, dataset, recipe.sides)
        loaders.append(ways("Albumentations, {} workers", _WORKERS[:2], *in_workers))
        loaders.append(ways("Albumentations, {} threads", _WORKERS[:2], *in_threads))
    if name in recipes_dali.GRAPHS:
        loaders.append({"DALI": turn(recipes_dali.Batches, name, files, labels)})
    loaders.append({"ours": turn(ours)})
    loaders.append({"ours, first epoch": lambda: _rate(ours(), recipe, labels)})

    def warm() -> None:
        read_through(files)
        subject.warm_dataset()
        usage.wait_until_idle()

    return later_epochs(loaders, repeats, warm)


def _ours(dataset: sp.Dataset, recipe: Recipe) -> Loader:
    transform = T.Views(*recipe.views) if len(recipe.views) > 1 else recipe.views[0]
    loader = Loader(dataset, BATCH_SIZE, transform=transform, batch_transform=recipe.batch_transform)
    require(all(step.native or step.name == "Busy" for step in loader.steps), loader.explain())
    return loader


def _collate(recipe: Recipe, items: list[Any]) -> Any:
    """Mixes in the workers, where it holds nothing up."""
    batch = default_collate(items)
    return batch if recipe.batch_transform is None else recipe.batch_transform(*batch)


def _data_loader(dataset: Any, collate: Any, workers: int) -> DataLoader[Any]:
    warnings.filterwarnings("ignore", "This DataLoader will create")
    options: dict[str, Any] = {"persistent_workers": True, "multiprocessing_context": "fork"}
    return DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=workers, collate_fn=collate, **options)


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
