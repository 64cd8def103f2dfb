"""The class-folder trees that benchmarks run on, made once under `benches/data/`.

`fashion` is Fashion-MNIST's training split. In the others, each image is a random crop of a real photograph,
or in the 12-megapixel set `large` a grid of such crops, so that it compresses and decodes as photographs do.
It is a function of the set's seed and its own number, so the number of processes does not change the result.
"""

import functools
import importlib.metadata
import io
import os
import random
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

import fashion_mnist

DATA = Path(__file__).resolve().parent / "data"

_PHOTOGRAPHS = {
    "scikit-image": [
        "skimage/data/astronaut.png",
        "skimage/data/chelsea.png",
        "skimage/data/coffee.png",
        "skimage/data/hubble_deep_field.jpg",
        "skimage/data/ihc.png",
        "skimage/data/motorcycle_left.png",
        "skimage/data/rocket.jpg",
    ],
    "scikit-learn": ["sklearn/datasets/images/china.jpg", "sklearn/datasets/images/flower.jpg"],
}
_IMAGENET_MEAN_BYTES = 110_000


def made_once(name: str, write: Callable[[Path], object], home: Path = DATA) -> Path:
    """Returns a set's folder, which `write` fills if it does not exist yet."""
    root = home / name
    if not root.exists():
        print(f"making the {name} set in {root}", file=sys.stderr)
        # The rename keeps an interrupted run from leaving a short set under the final name.
        partial = root.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial)
        partial.rename(root)
        os.sync()
    return root


@dataclass(frozen=True)
class ImageSet:
    """A recipe for a tree of class folders. `draw` gives one image's extension and bytes."""

    name: str
    samples: int
    classes: int
    draw: Callable[[random.Random], tuple[str, bytes]]

    def tree(self) -> Path:
        """Returns the tree, making it first if it does not exist."""
        return made_once(self.name, self._write)

    def _write(self, root: Path) -> None:
        with ProcessPoolExecutor() as pool:
            list(pool.map(functools.partial(self._write_class, root), range(self.classes)))

    def _write_class(self, root: Path, label: int) -> None:
        folder = root / f"class{label:03d}"
        folder.mkdir(parents=True)
        for number in range(label, self.samples, self.classes):
            extension, content = self.draw(random.Random(f"{self.name}/{number}"))
            (folder / f"{number:06d}.{extension}").write_bytes(content)


@functools.cache
def _photographs() -> list[Image.Image]:
    return [
        Image.open(str(importlib.metadata.distribution(package).locate_file(path))).convert("RGB")
        for package, paths in _PHOTOGRAPHS.items()
        for path in paths
    ]


def _crop(rng: random.Random, width: int, height: int, scale: tuple[float, float]) -> Image.Image:
    """Crops a random photograph; `scale` bounds the crop's side as a share of the largest that fits."""
    source = rng.choice(_photographs())
    factor = min(source.width / width, source.height / height) * rng.uniform(*scale)
    box_width = int(width * factor)
    box_height = int(height * factor)
    left = rng.randint(0, source.width - box_width)
    top = rng.randint(0, source.height - box_height)
    box = (left, top, left + box_width, top + box_height)
    return source.resize((width, height), Image.Resampling.BICUBIC, box)


def _encode(image: Image.Image, codec: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, codec, **options)
    return buffer.getvalue()


def _draw_photo(rng: random.Random) -> tuple[str, bytes]:
    image = _crop(rng, rng.randint(460, 540), rng.randint(340, 410), scale=(0.7, 1.0))
    for quality in (92, 96, 98, 99, 100):
        content = _encode(image, "JPEG", quality=quality, subsampling=0)
        if len(content) >= _IMAGENET_MEAN_BYTES:
            break
    return "jpg", content


def _draw_tiny(rng: random.Random) -> tuple[str, bytes]:
    image = _crop(rng, 64, 64, scale=(0.15, 0.5))
    if rng.random() < 0.1:
        return "png", _encode(image, "PNG")
    return "jpg", _encode(image, "JPEG", quality=93, subsampling=0)


def _draw_large(rng: random.Random) -> tuple[str, bytes]:
    # One photograph enlarged this much would be a blur, which costs little to store or decode.
    image = Image.new("RGB", (4000, 3000))
    for top in range(0, image.height, 375):
        for left in range(0, image.width, 500):
            image.paste(_crop(rng, 500, 375, scale=(0.7, 1.0)), (left, top))
    return "jpg", _encode(image, "JPEG", quality=90, subsampling=2)


def _fashion_tree() -> Path:
    root = DATA / "fashion"
    if not root.exists():
        print(f"making the fashion set in {root}", file=sys.stderr)
        partial = root.with_suffix(".partial")
        (fashion_mnist.write(partial) / "train").rename(root)
        shutil.rmtree(partial)
    return root


# Each returns its set's tree.
SETS: dict[str, Callable[[], Path]] = {
    "photos": ImageSet("photos", samples=8_500, classes=10, draw=_draw_photo).tree,
    "tiny": ImageSet("tiny", samples=200_000, classes=200, draw=_draw_tiny).tree,
    "large": ImageSet("large", samples=128, classes=4, draw=_draw_large).tree,
    "fashion": _fashion_tree,
}
