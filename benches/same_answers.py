"""Compares the top class that a pretrained ResNet-18 gives through our pipeline and through torchvision.

It downloads `timm/resnet18.a1_in1k` on first use. The 12-megapixel set goes through the reduced decoding.
"""

import tempfile
from pathlib import Path

import timm
import torch
from PIL import Image
from torchvision import transforms

import shardpack as sp
import table
from image_sets import DATA, SETS
from shardpack import transforms as T
from shardpack.torch import Loader
from turns import require

_MODEL = "resnet18.a1_in1k"
_SAMPLES = {"photos": 500, "large": 50}
_BATCH_SIZE = 50
_TARGET = 0.98


@torch.inference_mode()
def agreement(model: torch.nn.Module, name: str, scratch: Path) -> table.Row:
    settings = timm.data.resolve_model_data_config(model)  # type: ignore[attr-defined, no-untyped-call, unused-ignore]
    side = settings["input_size"][-1]
    mean = settings["mean"]
    std = settings["std"]
    resized = int(side / settings["crop_pct"])
    interpolation = transforms.InterpolationMode(settings["interpolation"])
    steps = [transforms.Resize(resized, interpolation), transforms.CenterCrop(side), transforms.ToTensor()]
    theirs = transforms.Compose([*steps, transforms.Normalize(mean, std)])
    ours = [T.Resize(resized, interpolation), T.CenterCrop(side), T.Normalize(mean, std)]

    tree = SETS[name]()
    sp.pack(tree, scratch / name, quiet=True)
    dataset = sp.open(scratch / name).select(range(_SAMPLES[name]))
    keys = iter(dataset.keys())
    same = 0
    classes = set()
    for images, _ in Loader(dataset, _BATCH_SIZE, transform=ours, shuffle=False):
        files = [Image.open(tree / f"{next(keys)}.jpg").convert("RGB") for _ in images]
        expected = model(torch.stack(list(map(theirs, files)))).argmax(1)
        same += int((model(images).argmax(1) == expected).sum())
        classes |= set(expected.tolist())
    require(len(classes) > 1, "the model gives every image the same class")
    work = f"same top class, of {len(classes)} that occur"
    return table.Row(work, name, "images", same, "all", len(dataset), _TARGET)


def main() -> None:
    model = timm.create_model(_MODEL, pretrained=True).eval()
    DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=DATA) as scratch:
        print(table.render([agreement(model, name, Path(scratch)) for name in _SAMPLES]))


if __name__ == "__main__":
    main()
