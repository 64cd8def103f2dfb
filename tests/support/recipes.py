"""Runs a recipe through the loader and through its own library, and compares the results."""

import functools
import random

import numpy as np
import torch
from PIL import Image

import shardpack as sp
from shardpack.torch import Loader

from .image_kinds import photo, saved
from .loading import packed_once

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIZES = [(1, 1), (1, 2), (2, 1), (2, 2), (3, 3), (1, 9), (7, 1), (5, 8), (33, 20), (48, 48), (70, 101)]


def noise(seed: int, size: tuple[int, int]) -> Image.Image:
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8))


def dataset_of(images) -> sp.Dataset:
    """PNGs, which decode exactly. A sample's key is its place in `images`."""
    tree = {f"c{n % 3}/{n:04}.png": saved(image, "PNG") for n, image in enumerate(images)}
    ds = sp.open(packed_once(tree))
    return ds.select(sorted(ds.keys(), key=lambda key: key[3:]))


@functools.cache
def assorted() -> tuple[sp.Dataset, list[Image.Image]]:
    """Noise and photos of each size, with grey files, a flat image and one of little contrast."""
    images = [make(n, size) for n, size in enumerate(SIZES) for make in (noise, photo)]
    images += [noise(1, (1, 1)).convert("L"), photo(2, (40, 31)).convert("L")]
    images += [Image.new("RGB", (20, 19), (200, 30, 77)), photo(3, (36, 30)).point(lambda it: 90 + it // 4)]
    return dataset_of(images), images


@functools.cache
def one_photo(size: tuple[int, int] = (36, 28)) -> tuple[sp.Dataset, Image.Image]:
    """Of little contrast and with some noise, so that every operation changes it."""
    image = Image.blend(photo(5, size), noise(5, size), 0.25).point(lambda it: 20 + it * 0.8)
    return dataset_of([image]), image


def as_tensor(image) -> torch.Tensor:
    """A library's result as (C, H, W)."""
    if isinstance(image, torch.Tensor):
        return image.as_subclass(torch.Tensor)
    return torch.from_numpy(np.atleast_3d(image).copy()).permute(2, 0, 1)


def each_through_loader(ds, transform, *, native: bool = True, **options) -> list[torch.Tensor]:
    loader = Loader(ds, 1, transform=transform, shuffle=False, **options)
    assert all(step.native for step in loader.steps) == native, loader.explain()
    return [images[0] for images, *_ in loader]


def levels_apart(ours: torch.Tensor, theirs, white: float | None = None) -> float:
    """The mean difference, in 255ths of the range from black to white."""
    theirs = as_tensor(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    white = white or (1 if ours.is_floating_point() else 255)
    return float((ours.double() - theirs.double()).abs().mean()) * 255 / white


def draws(ds, transform, count: int, **options) -> torch.Tensor:
    """What a native recipe makes of a dataset's first sample, so many times."""
    view = ds.select([0] * count)
    loader = Loader(view, count, transform=transform, weights=[1] * count, **options)
    assert all(step.native for step in loader.steps), loader.explain()
    [(images, _)] = loader
    return images


def seed_libraries(seed: int = 0) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def library_draws(image, transform, count: int) -> torch.Tensor:
    seed_libraries()
    return torch.stack([as_tensor(transform(image)) for _ in range(count)])


def distance(first, second, blur: float = 0.0) -> float:
    """The Kolmogorov-Smirnov distance, leaving aside differences of up to `blur` between values."""
    first, second = np.sort(first), np.sort(second)

    def excess(ahead, behind):
        below = np.searchsorted(behind, ahead + blur, "right") / len(behind)
        return np.max(np.searchsorted(ahead, ahead, "right") / len(ahead) - below)

    return float(max(excess(first, second), excess(second, first), 0))


def chance_limit(count: int) -> float:
    """The distance that chance takes two sets of this size past once in 100,000 times."""
    return float(np.sqrt(np.log(2e5) / count))


def measures(images: torch.Tensor) -> dict[str, np.ndarray]:
    """Numbers for each image of a batch that between them show changes of colour, detail and position."""
    values = images.double()
    height, width = values.shape[2:]
    parts = {
        "left": values[..., : max(width // 4, 1)],
        "right": values[..., -max(width // 4, 1) :],
        "top": values[:, :, : max(height // 4, 1)],
        "bottom": values[:, :, -max(height // 4, 1) :],
        "corner": values[:, :, : max(height // 4, 1), : max(width // 4, 1)],
        "middle": values[:, :, height // 3 : height - height // 3, width // 3 : width - width // 3],
        "colourfulness": values.amax(1) - values.amin(1),
        "red over blue": values[:, 0] - values[:, -1],
        "detail across": values.diff(dim=3).abs(),
        "detail down": values.diff(dim=2).abs(),
        "spread": (values - values.mean((1, 2, 3), keepdim=True)).abs(),
    }
    parts |= {f"channel {channel}": values[:, channel] for channel in range(values.shape[1])}
    return {name: part.flatten(1).mean(1).numpy() for name, part in parts.items()}


def assert_alike(ours: torch.Tensor, theirs: torch.Tensor, level: float | None = None) -> None:
    """Both are draws from one distribution of images. `level` is the size of 1 of 255."""
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    level = level or (1 / 255 if ours.is_floating_point() else 1)
    wanted = measures(theirs)
    distances = {name: distance(found, wanted[name], level / 4) for name, found in measures(ours).items()}
    assert {name: far for name, far in distances.items() if far > chance_limit(len(ours))} == {}
