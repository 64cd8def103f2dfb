"""Trains a small network on Fashion-MNIST with a full recipe, through the loader and through a `DataLoader`.

Each way gets the same torchvision objects, and the same five starting weights. It takes about ten minutes.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils.data import DataLoader, default_collate
from torchvision.datasets import ImageFolder
from torchvision.transforms import InterpolationMode, v2

import fashion_mnist
import shardpack as sp
from image_sets import DATA, SETS
from shardpack.torch import Loader

BATCH_SIZE = 128
MEAN = 0.286
STD = 0.353
# What the default order comes to for photos of 130 kB. All of Fashion-MNIST would fit into one window.
PHOTO_BLOCK = 64
PHOTO_WINDOW = 4096

RECIPE = v2.Compose(
    [
        v2.Grayscale(),
        v2.RandomCrop(28, padding=2, padding_mode="reflect"),
        v2.RandomHorizontalFlip(),
        v2.TrivialAugmentWide(interpolation=InterpolationMode.BILINEAR),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([MEAN], [STD]),
        v2.RandomErasing(0.1),
    ]
)
MIXING = v2.RandomChoice([v2.MixUp(alpha=0.2, num_classes=10), v2.CutMix(alpha=1.0, num_classes=10)])


def ways(tree: Path, shards: Path) -> dict[str, Callable[[int], Any]]:
    """Each makes the batches for a seed."""
    samples = len(sp.open(shards))
    sample_bytes = sum(path.stat().st_size for path in shards.glob("*.tar")) // samples

    class AsForPhotos(Loader):
        _BLOCK_BYTES = PHOTO_BLOCK * sample_bytes
        _WINDOW_BYTES = PHOTO_WINDOW * sample_bytes

    def data_loader(_seed: int) -> Any:
        def collate(items: list[Any]) -> Any:
            return MIXING(*default_collate(items))

        options: dict[str, Any] = {"num_workers": 2, "multiprocessing_context": "fork", "collate_fn": collate}
        return DataLoader(ImageFolder(tree, RECIPE), BATCH_SIZE, shuffle=True, **options)

    recipe: dict[str, Any] = {"batch_size": BATCH_SIZE, "transform": RECIPE, "batch_transform": MIXING}
    return {
        "DataLoader": data_loader,
        "shardpack": lambda seed: Loader(shards, seed=seed, **recipe),
        'shardpack, shuffle="full"': lambda seed: Loader(shards, seed=seed, shuffle="full", **recipe),
        "shardpack, blocks as for photos": lambda seed: AsForPhotos(shards, seed=seed, **recipe),
    }


def train(batches: Any, epochs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((1, 16), (16, 32)):
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=epochs * len(batches))
    for _ in range(epochs):
        for images, labels in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.step()
    return model.eval()


def accuracy(model: nn.Module) -> float:
    """In percent, on the test split as it is published, so that no loader has a part in it."""
    pixels, labels = fashion_mnist.load("test")
    # Class folders are numbered in sorted order.
    by_name = sorted(fashion_mnist.CLASSES)
    ids = torch.tensor([by_name.index(fashion_mnist.CLASSES[label]) for label in labels])
    with torch.no_grad():
        predicted = model((torch.tensor(pixels)[:, None] / 255 - MEAN) / STD).argmax(1)
    return 100 * float((predicted == ids).double().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    tree = SETS["fashion"]()
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=DATA) as scratch:
        sp.pack(tree, scratch, quiet=True)
        print("| Through | Mean accuracy, % | Least | Greatest |\n|---|---|---|---|")
        for name, batches in ways(tree, Path(scratch)).items():
            found = []
            for seed in range(arguments.seeds):
                torch.manual_seed(seed)
                found.append(accuracy(train(batches(seed), arguments.epochs)))
                print(f"  {name}, seed {seed}: {found[-1]:.2f}", file=sys.stderr)
            print(
                f"| {name} | {statistics.fmean(found):.2f} | {min(found):.2f} | {max(found):.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
