"""The recipes in Albumentations, on OpenCV. Its arithmetic is its own, and its resizing does not antialias.

It has no RandAugment, so the policies are put together from its steps, with the same chances and strengths.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# It would otherwise ask the network for its latest version.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
import numpy as np
import torch

from epochs import BATCH_SIZE
from recipe_objects import MEAN, STD, VIEWS, ViewSettings

cv2.setNumThreads(0)


def _crop_and_flip(side: int, interpolation: int, scale: tuple[float, float] = (0.08, 1)) -> list[Any]:
    return [A.RandomResizedCrop((side, side), scale, interpolation=interpolation), A.HorizontalFlip()]


def _operations(interpolation: int, degrees: float, shear: float, shift: float, change: float) -> list[Any]:
    """The thirteen that both policies have."""

    def affine(**ranges: Any) -> Any:
        return A.Affine(**ranges, interpolation=interpolation, p=1)

    return [
        affine(rotate=(-degrees, degrees)),
        affine(shear={"x": (-shear, shear), "y": (0, 0)}),
        affine(shear={"x": (0, 0), "y": (-shear, shear)}),
        affine(translate_percent={"x": (-shift, shift), "y": (0, 0)}),
        affine(translate_percent={"x": (0, 0), "y": (-shift, shift)}),
        A.RandomBrightnessContrast(change, 0, p=1),
        A.RandomBrightnessContrast(0, change, p=1),
        A.ColorJitter(0, 0, change, 0, p=1),
        A.Sharpen(p=1),
        A.Posterize((1, 4), p=1),
        A.Solarize(p=1),
        A.AutoContrast(p=1),
        A.Equalize(p=1),
    ]


def _view(settings: ViewSettings) -> list[Any]:
    return [
        *_crop_and_flip(settings.side, cv2.INTER_CUBIC, settings.scale),
        A.ColorJitter(*settings.jitter, p=0.8),
        A.ToGray(p=0.2),
        A.GaussianBlur((settings.taps, settings.taps), (0.1, 2), p=settings.blur),
        *[A.Solarize(p=settings.solarize)] * (settings.solarize > 0),
    ]


def _steps(name: str) -> list[list[Any]] | None:
    """Erasing comes before normalising here, where it is on bytes and quickest."""
    if name in VIEWS:
        return list(map(_view, VIEWS[name]))
    if name == "timm":
        return [[*_crop_and_flip(224, cv2.INTER_LINEAR), A.ColorJitter(0.4, 0.4, 0.4, 0, p=1)]]
    if name == "deit":
        operations = [*_operations(cv2.INTER_CUBIC, 27, 15, 0.4, 0.8), A.InvertImg(p=1), A.Solarize(p=1)]
        policy = [A.OneOf(operations, p=0.5)] * 2
        return [[*_crop_and_flip(224, cv2.INTER_CUBIC), *policy, A.Erasing(fill="random", p=0.25)]]
    if name == "resnet":
        operations = [*_operations(cv2.INTER_LINEAR, 135, 45, 0.18, 0.99), A.NoOp()]
        return [[*_crop_and_flip(176, cv2.INTER_LINEAR), A.OneOf(operations, p=1), A.Erasing(p=0.1)]]
    return None


class Files(torch.utils.data.Dataset[tuple[Any, int]]):
    """Gives each view as (3, H, W), but with the channels last in memory, which saves a copy."""

    def __init__(self, views: list[list[Any]], files: Sequence[Path], labels: Sequence[int]) -> None:
        self.views = [A.Compose([*steps, A.Normalize(MEAN, STD)]) for steps in views]
        self.files = files
        self.labels = labels

    def arrays(self, index: int) -> list[Any]:
        image = cv2.imread(str(self.files[index]), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
        return [view(image=image)["image"] for view in self.views]

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return list(map(torch.from_numpy, self.arrays(index))), self.labels[index]

    def __len__(self) -> int:
        return len(self.files)


def collate(items: list[Any]) -> tuple[Any, Any]:
    views, labels = torch.utils.data.default_collate(items)
    return [view.permute(0, 3, 1, 2) for view in views], labels


class Threads:
    """OpenCV lets go of the GIL, so threads can fill a batch in place, with no pickling or shared memory."""

    def __init__(self, files: Files, sides: Sequence[int], threads: int) -> None:
        self._files = files
        self._pool = ThreadPoolExecutor(threads)
        self._buffers = [
            [np.empty((BATCH_SIZE, side, side, 3), np.float32) for side in sides] for _ in range(2)
        ]

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        batches = np.random.default_rng().permutation(len(self._files)).reshape(-1, BATCH_SIZE)
        started = self._start(batches[0], self._buffers[0])
        for number, indices in enumerate(batches):
            running = started
            buffers = self._buffers[number % 2]
            if number + 1 < len(batches):
                started = self._start(batches[number + 1], self._buffers[1 - number % 2])
            list(running)
            labels = torch.tensor([self._files.labels[index] for index in indices])
            yield [torch.from_numpy(buffer).permute(0, 3, 1, 2) for buffer in buffers], labels

    def _start(self, indices: Any, buffers: list[Any]) -> Iterator[None]:
        def fill(slot: int, index: int) -> None:
            for buffer, array in zip(buffers, self._files.arrays(index), strict=True):
                buffer[slot] = array

        return self._pool.map(fill, range(BATCH_SIZE), indices)


def dataset(name: str, files: Sequence[Path], labels: Sequence[int]) -> Files | None:
    """None for a recipe that is only compared with `ImageFolder`."""
    views = _steps(name)
    return None if views is None else Files(views, files, labels)
