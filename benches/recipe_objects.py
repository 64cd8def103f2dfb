"""The recipes as their users have them, in torchvision's and timm's objects."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from timm.data import Mixup, create_transform
from torchvision import transforms
from torchvision.transforms import InterpolationMode

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Recipe:
    """One transform for each view, and the side of its result."""

    views: Sequence[Callable[[Any], Any]]
    sides: Sequence[int]
    batch_transform: Callable[[Any, Any], Any] | None = None

    def __call__(self, image: Image.Image) -> Any:
        return [view(image) for view in self.views] if len(self.views) > 1 else self.views[0](image)


def timm_default() -> Any:
    return create_transform(224, is_training=True)


def deit() -> Any:
    policy = "rand-m9-mstd0.5-inc1"
    options = {"interpolation": "bicubic", "re_prob": 0.25, "re_mode": "pixel"}
    return create_transform(224, is_training=True, color_jitter=0.3, auto_augment=policy, **options)


def resnet() -> Any:
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(176),
            transforms.RandomHorizontalFlip(),
            transforms.TrivialAugmentWide(interpolation=InterpolationMode.BILINEAR),
            transforms.PILToTensor(),
            transforms.ConvertImageDtype(torch.float32),
            transforms.Normalize(MEAN, STD),
            transforms.RandomErasing(0.1),
        ]
    )


@dataclass(frozen=True)
class ViewSettings:
    """What sets one view of a self-supervised recipe apart."""

    side: int
    scale: tuple[float, float]
    jitter: tuple[float, float, float, float]
    taps: int
    blur: float
    solarize: float = 0.0


_DINO_JITTER = (0.4, 0.4, 0.2, 0.1)
VIEWS = {
    "simclr": [ViewSettings(224, (0.08, 1), (0.8, 0.8, 0.8, 0.2), taps=23, blur=0.5)] * 2,
    "dino": [
        ViewSettings(224, (0.4, 1), _DINO_JITTER, taps=9, blur=1),
        ViewSettings(224, (0.4, 1), _DINO_JITTER, taps=9, blur=0.1, solarize=0.2),
        *[ViewSettings(96, (0.05, 0.4), _DINO_JITTER, taps=9, blur=0.5)] * 8,
    ],
}


def view(settings: ViewSettings) -> Any:
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(
                settings.side, settings.scale, interpolation=InterpolationMode.BICUBIC
            ),
            transforms.RandomHorizontalFlip(),
            transforms.RandomApply([transforms.ColorJitter(*settings.jitter)], 0.8),
            transforms.RandomGrayscale(0.2),
            transforms.RandomApply([transforms.GaussianBlur(settings.taps)], settings.blur),
            *[transforms.RandomSolarize(128, settings.solarize)] * (settings.solarize > 0),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )


@dataclass(frozen=True)
class Busy:
    """A step that holds the GIL throughout, which is the worst kind for threads."""

    turns: int

    def __call__(self, image: Any) -> Any:
        total = 0
        for turn in range(self.turns):
            total += turn
        return image


def with_python_step(files: Sequence[Path]) -> Any:
    """timm's default, with a step after the flip that takes a tenth of the whole, decoding included."""
    recipe = timm_default()
    probe = Busy(10_000)
    torch.set_num_threads(1)
    recipe_seconds = step_seconds = 0.0
    for path in files[:300]:
        start = time.perf_counter()
        recipe(Image.open(path).convert("RGB"))
        middle = time.perf_counter()
        probe(None)
        recipe_seconds += middle - start
        step_seconds += time.perf_counter() - middle
    recipe.transforms.insert(2, Busy(round(probe.turns * recipe_seconds / 9 / step_seconds)))
    return recipe


def make(name: str, files: Sequence[Path]) -> Recipe:
    if name in VIEWS:
        return Recipe(list(map(view, VIEWS[name])), [settings.side for settings in VIEWS[name]])
    if name == "python-step":
        return Recipe([with_python_step(files)], [224])
    if name == "deit-mixup":
        return Recipe([deit()], [224], Mixup(mixup_alpha=0.8, cutmix_alpha=1.0))
    transform, side = {"timm": (timm_default, 224), "deit": (deit, 224), "resnet": (resnet, 176)}[name]
    return Recipe([transform()], [side])
