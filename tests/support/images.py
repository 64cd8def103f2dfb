"""Small images for tests. Different seeds give different bytes, so a mix-up of samples shows."""

import io

import numpy as np
from PIL import ExifTags, Image


def encode(kind: str, seed: int = 0, size: tuple[int, int] = (8, 6), **options) -> bytes:
    """Noise of `size` (width, height), saved by Pillow as `kind`."""
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    saved = io.BytesIO()
    Image.fromarray(pixels).save(saved, kind, **options)
    return saved.getvalue()


def png(seed: int = 0, size: tuple[int, int] = (8, 6)) -> bytes:
    return encode("PNG", seed, size)


def jpeg(seed: int = 0, size: tuple[int, int] = (8, 6), orientation: int | None = None) -> bytes:
    exif = Image.Exif()
    if orientation is not None:
        exif[ExifTags.Base.Orientation] = orientation
    return encode("JPEG", seed, size, exif=exif if exif else b"")


def mask(kind: str, seed: int = 0, size: tuple[int, int] = (37, 23)) -> Image.Image:
    """Noise in one of Pillow's modes: L, P, I;16 or RGB."""
    shape = (*size[::-1], 3) if kind == "RGB" else size[::-1]
    dtype = np.uint16 if kind == "I;16" else np.uint8
    image = Image.fromarray(np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype))
    if kind == "P":
        image.putpalette(np.random.default_rng(1).bytes(768))
    return image
