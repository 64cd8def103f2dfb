"""Writes `draws/` and `draws.json`: the crops, flips and mask pixels that a seed gives.

Both were made by version 1 and must never change. The tests import `CASES` and `drawn` from here.
"""

import hashlib
import io
import json
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

import shardpack as sp
from shardpack import transforms as T

HERE = Path(__file__).parent
SIZES = [(23, 37), (37, 23), (30, 30), (12, 61), (9, 8), (41, 40)]
FLIPS = [T.RandomHorizontalFlip(), T.RandomVerticalFlip(0.3)]
CROP = T.RandomResizedCrop((7, 9))

CASES = {
    "Resize": {"transform": [T.Resize((11, 17))]},
    "Resize by the short side": {"transform": [T.Resize(14, "bicubic", max_size=30), T.CenterCrop(10)]},
    "CenterCrop": {"transform": [T.CenterCrop((13, 26))]},
    "RandomCrop": {"transform": [T.RandomCrop((8, 5))]},
    "RandomCrop with padding": {"transform": [T.RandomCrop(10, padding=(1, 2, 3, 4))]},
    "RandomCrop padded if needed": {"transform": [T.RandomCrop(25, padding=1, pad_if_needed=True)]},
    "RandomResizedCrop": {"transform": [CROP]},
    "RandomResizedCrop with ranges": {"transform": [T.RandomResizedCrop(16, (0.5, 1), (0.5, 2), "nearest")]},
    "flips last": {"transform": [CROP, *FLIPS]},
    "flips first": {"transform": [*FLIPS, T.Resize((20, 16)), T.RandomCrop(12, padding=3)]},
    "flips after Normalize": {"transform": [CROP, T.Normalize(0.5, 0.25), *FLIPS]},
    "two crops": {"transform": [T.RandomResizedCrop(20), FLIPS[0], T.RandomCrop(15), FLIPS[1], CROP]},
    "turned upright": {"transform": [CROP, *FLIPS], "exif": True},
    "weights": {"transform": [CROP, *FLIPS], "weights": [3, 0, 1, 1, 2, 1, 0, 1, 5, 1, 1, 1]},
    "substitution": {"transform": [CROP, *FLIPS], "on_error": "substitute", "split": "damaged"},
    "weights and substitution": {
        "transform": [CROP, *FLIPS],
        "weights": range(1, 13),
        "on_error": "substitute",
        "split": "damaged",
    },
}


def drawn(case):
    """A line for each sample of two epochs: its index, its crop, its flips and a hash of each mask."""
    options = dict(case)
    dataset = sp.open(HERE / "draws", options.pop("split", "train"))
    loader = sp.Loader(dataset, 5, seed=7, masks=["mask", "depth"], **options)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        batches = [*loader, *loader]
    return [_line(batch, at) for batch in batches for at in range(len(batch))]


def _line(batch, at):
    numbers = [batch.indices[at], *batch.crops[at], *batch.flips[at]]
    masks = [np.asarray(batch.masks[name][at], "<u2") for name in ("mask", "depth")]
    digests = [hashlib.sha256(mask.tobytes()).hexdigest()[:8] for mask in masks]
    return " ".join([*(str(int(number)) for number in numbers), *digests])


def _image(size, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.linear_gradient("L").resize(size[::-1]).save(content := io.BytesIO(), "PNG", exif=exif)
    return content.getvalue()


def _write_split(split, damaged):
    with sp.Writer(HERE / "draws", split) as writer:
        for number in range(12):
            size = SIZES[number % len(SIZES)]
            # Each pixel of the depth has a value of its own, so that any other choice of pixels shows.
            depth = np.arange(1, 1 + size[0] * size[1], dtype=np.uint16).reshape(size)
            image = _image(size, orientation=1 + number % 8)
            if number in damaged:
                pixels = image.index(b"IDAT") + 4
                image = image[:pixels] + b"\xff" * 8 + image[pixels + 8 :]
            fields = {"png": image, "mask.png": (depth % 251).astype(np.uint8), "depth.png": depth}
            writer.write(f"{number:02}", fields)


if __name__ == "__main__":
    _write_split("train", damaged=())
    _write_split("damaged", damaged=(2, 8, 11))
    record = {name: drawn(case) for name, case in CASES.items()}
    (HERE / "draws.json").write_text(json.dumps(record, indent=1) + "\n")
