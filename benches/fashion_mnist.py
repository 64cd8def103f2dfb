"""Writes Fashion-MNIST (Zalando Research) as 70,000 PNGs in `train/` and `test/` class folders.

    python benches/fashion_mnist.py DEST

The images come from Debian's package `dataset-fashion-mnist`, either installed or unpacked into the virtual
environment, as `make test` does for a user who is not root.
"""

import argparse
import gzip
import struct
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

# In the order of the original labels, which is not the sorted order of the folders.
CLASSES = (
    "t-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle-boot",
)

_FILE_PREFIXES = {"train": "train", "test": "t10k"}
_PACKAGE_FOLDER = "usr/share/datasets/fashion-mnist"


def locate() -> Path:
    """Returns the folder of the original files, or raises `FileNotFoundError`."""
    folders = [root / _PACKAGE_FOLDER for root in (Path("/"), Path(sys.prefix) / "debian")]
    for folder in folders:
        if folder.is_dir():
            return folder
    raise FileNotFoundError(
        f"Fashion-MNIST is in neither {folders[0]} nor {folders[1]}: "
        "install Debian's dataset-fashion-mnist, or run `make test`"
    )


def load(split: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Returns the images (N, 28, 28) of `train` or `test`, and their labels as positions in `CLASSES`."""
    folder = locate()
    prefix = _FILE_PREFIXES[split]
    images = _read_idx(folder / f"{prefix}-images-idx3-ubyte.gz")
    labels = _read_idx(folder / f"{prefix}-labels-idx1-ubyte.gz")
    return images, labels


def write(dest: Path) -> Path:
    """Writes every image as `dest/SPLIT/CLASS/NNNNN.png`, numbered as in `load`, and returns `dest`."""
    for split in _FILE_PREFIXES:
        images, labels = load(split)
        folders = [dest / split / name for name in CLASSES]
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            Image.fromarray(image).save(folders[label] / f"{number:05d}.png")
    return dest


def _read_idx(path: Path) -> NDArray[np.uint8]:
    content = gzip.decompress(path.read_bytes())
    dimensions = content[3]
    shape = struct.unpack_from(f">{dimensions}I", content, 4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions).reshape(shape)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write Fashion-MNIST as PNGs in class folders.")
    parser.add_argument("dest", type=Path)
    write(parser.parse_args().dest)
