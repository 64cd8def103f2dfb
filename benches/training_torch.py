"""Epochs into PyTorch tensors: `shardpack.torch.Loader` beside torchvision's `ImageFolder`.

The peer's settings are the fastest of those tried on two cores; the comments say which were.
"""

import os
import warnings
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, default_collate
from torchvision.datasets import ImageFolder
from torchvision.io import decode_image
from torchvision.transforms import v2

import epochs
from shardpack import transforms as T
from shardpack.torch import Loader
from subject import Subject

_MEAN = [0.286] * 3
_STD = [0.353] * 3


def photos(subject: Subject, repeats: int) -> epochs.Rates:
    ours = Loader(subject.dataset, batch_size=epochs.BATCH_SIZE, transform=epochs.augmentation())
    # Decoding to tensors and resizing those beat doing both in Pillow.
    transform = v2.Compose([v2.RandomResizedCrop(epochs.SIDE), v2.RandomHorizontalFlip()])
    theirs = _data_loader(ImageFolder(subject.tree, transform, loader=_decode))
    return epochs.compare(subject, repeats, ours, theirs, (3, epochs.SIDE, epochs.SIDE), torch.uint8)


def fashion(subject: Subject, repeats: int) -> epochs.Rates:
    ours = Loader(subject.dataset, batch_size=epochs.BATCH_SIZE, transform=[T.Normalize(_MEAN, _STD)])
    # Decoding to tensors beat Pillow here too, and normalising whole batches beat doing so for each image.
    theirs = _data_loader(ImageFolder(subject.tree, loader=_decode), collate_fn=_collate_and_normalise)
    return epochs.compare(subject, repeats, ours, theirs, (3, 28, 28), torch.float32)


def _decode(path: str | Path) -> Any:
    return decode_image(path, mode="RGB")


def _collate_and_normalise(items: list[Any]) -> tuple[torch.Tensor, torch.Tensor]:
    images, labels = default_collate(items)
    return v2.functional.normalize(images.float().div_(255), _MEAN, _STD, inplace=True), labels


def _data_loader(folder: Any, **options: Any) -> DataLoader[Any]:
    # Of 0, 2, 3 and 4 workers, 3 did best on photos and as well as any on fashion. That is one more than
    # the cores, which PyTorch warns about.
    warnings.filterwarnings("ignore", "This DataLoader will create")
    workers = (os.cpu_count() or 1) + 1
    # Spawned workers would still be importing PyTorch when the first turn begins.
    options |= {"num_workers": workers, "persistent_workers": True, "multiprocessing_context": "fork"}
    return DataLoader(folder, epochs.BATCH_SIZE, shuffle=True, **options)
