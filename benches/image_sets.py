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

# Each kind of ImageNet's files, as Pillow's mode and chroma subsampling, with its share in percent.
_IMAGENET_KINDS = {
    ("RGB", "4:4:4"): 76,
    ("RGB", "4:2:0"): 20,
    ("RGB", "4:2:2"): 2,
    ("L", "4:4:4"): 1.9,
    ("CMYK", "4:4:4"): 0.1,
}
# These shares are assumed. They keep a decoder from being tuned for one scan and the standard tables alone.
_PROGRESSIVE_SHARE = 0.01
_OWN_TABLES_SHARE = 0.8


def made_once(name: str, write: Callable[[Path], object], home: Path = DATA, recipe: str = "") -> Path:
    """Returns a set's folder, which `write` fills unless that was done before with the same `recipe`.

    `recipe` describes the set's files, so it must change whenever they do.
    """
    root = home / name
    stamp = home / f"{name}.recipe"
    stamped = stamp.read_text() if stamp.exists() else ""
    if root.exists() and stamped == recipe:
        return root
    reason = ", since the one there is from another recipe" if root.exists() else ""
    print(f"making the {name} set in {root}{reason}", file=sys.stderr)
    # The renames keep an interrupted run from leaving a short set under the final name.
    partial = home / f"{name}.partial"
    stale = home / f"{name}.stale"
    shutil.rmtree(partial, ignore_errors=True)
    shutil.rmtree(stale, ignore_errors=True)
    partial.mkdir(parents=True)
    write(partial)
    if root.exists():
        root.rename(stale)
    stamp.write_text(recipe)
    partial.rename(root)
    shutil.rmtree(stale, ignore_errors=True)
    os.sync()
    return root


@dataclass(frozen=True)
class ImageSet:
    """A tree of class folders. `draw` gives one image's extension and bytes, as `recipe` describes them."""

    name: str
    samples: int
    classes: int
    draw: Callable[[random.Random], tuple[str, bytes]]
    recipe: str = ""

    def tree(self) -> Path:
        """Returns the tree, making it first if need be."""
        return made_once(self.name, self._write, recipe=self.recipe)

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


def _encode(image: Image.Image, codec: str, **options: int | str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, codec, **options)
    return buffer.getvalue()


def _crop_photo(rng: random.Random) -> Image.Image:
    return _crop(rng, rng.randint(460, 540), rng.randint(340, 410), scale=(0.7, 1.0))


def _draw_photo(rng: random.Random) -> tuple[str, bytes]:
    image = _crop_photo(rng)
    [(mode, subsampling)] = rng.choices(list(_IMAGENET_KINDS), list(_IMAGENET_KINDS.values()))
    image = image.convert(mode)
    coding = {"progressive": rng.random() < _PROGRESSIVE_SHARE, "optimize": rng.random() < _OWN_TABLES_SHARE}
    # These crops have less detail than ImageNet's photos, and would be easier at the same quality.
    for quality in (92, 96, 98, 99, 100):
        content = _encode(image, "JPEG", quality=quality, subsampling=subsampling, **coding)
        if len(content) >= _IMAGENET_MEAN_BYTES:
            break
    return "jpg", content


def _draw_web(rng: random.Random) -> tuple[str, bytes]:
    image = _crop_photo(rng)
    coding = {"progressive": rng.random() < 0.1, "optimize": rng.random() < 0.5}
    return "jpg", _encode(image, "JPEG", quality=rng.randint(75, 90), subsampling="4:2:0", **coding)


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


PHOTOS = ImageSet(
    "photos",
    samples=8_500,
    classes=10,
    draw=_draw_photo,
    recipe="76% 4:4:4, 20% 4:2:0, 2% 4:2:2, 2% grey or CMYK; quality 92 to 100; 1% progressive",
)
WEB = ImageSet(
    "web", samples=8_500, classes=10, draw=_draw_web, recipe="4:2:0; quality 75 to 90; 10% progressive"
)

# Each returns its set's tree.
SETS: dict[str, Callable[[], Path]] = {
    "photos": PHOTOS.tree,
    "web": WEB.tree,
    "tiny": ImageSet("tiny", samples=200_000, classes=200, draw=_draw_tiny).tree,
    "large": ImageSet("large", samples=128, classes=4, draw=_draw_large).tree,
    "fashion": _fashion_tree,
}
