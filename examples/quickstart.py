"""Packs a small generated tree of class folders, validates it and reads it back."""

import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import shardpack as sp

COLOURS = {"blue": (0, 0, 200), "green": (0, 200, 0), "red": (200, 0, 0)}
IMAGES_PER_CLASS = 100


def encode_png(pixels: NDArray[np.uint8]) -> bytes:
    """Encodes RGB pixels, so that the example needs no imaging library."""

    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    height, width, _ = pixels.shape
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)))
    return b"\x89PNG\r\n\x1a\n" + header + data + chunk(b"IEND", b"")


def make_class_folders(root: Path) -> None:
    rng = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (root / name).mkdir(parents=True)
        for number in range(IMAGES_PER_CLASS):
            pixels = (rng.integers(0, 56, (32, 32, 3)) + colour).astype(np.uint8)
            (root / name / f"{number:03d}.png").write_bytes(encode_png(pixels))


def pack_and_read(images: Path, shards: Path) -> None:
    sp.pack(images, shards)
    print("packed into:", ", ".join(sorted(path.name for path in shards.iterdir())))
    assert sp.validate(shards)["ok"]

    ds = sp.open(shards)
    print(f"{len(ds)} samples in the classes {', '.join(ds.classes)}")
    assert len(ds) == len(COLOURS) * IMAGES_PER_CLASS

    sample = ds["red/007"]
    print(f"{sample.key}: label {sample.label}, fields {sample.fields}, {len(sample.image)} bytes of PNG")

    for sample in ds:
        source = images / f"{sample.key}.png"
        assert sample.image == source.read_bytes()
        assert sample.label == ds.classes.index(source.parent.name)
    print("every sample has the bytes and the label of its source file")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        images = Path(folder, "images")
        make_class_folders(images)
        pack_and_read(images, Path(folder, "shards"))


if __name__ == "__main__":
    main()
