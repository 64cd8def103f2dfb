"""One image of every format, colour type and depth that the loader decodes, and what Pillow sees in it."""

import io
import struct
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import ExifTags, Image

# Neither side is a multiple of a JPEG block, or of the pixels in a byte.
SIZE = (83, 61)


def photo(seed: int = 0, size: tuple[int, int] = SIZE) -> Image.Image:
    """Patches of colour with fine grain in brightness, so that a shift or a missing low-pass filter shows."""
    random = np.random.default_rng(seed)
    coarse = random.integers(20, 236, (size[1] // 12 + 2, size[0] // 12 + 2, 3), np.uint8)
    smooth = np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))
    grain = random.integers(-20, 21, (size[1], size[0], 1))
    return Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8))


def saved(image: Image.Image, kind: str, **options) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def pillow(content: bytes, mode: str = "RGB") -> Image.Image:
    """The image as torchvision's `ImageFolder` would load it."""
    image = Image.open(io.BytesIO(content))
    image.info.pop("transparency", None)
    return image.convert(mode)


def difference(ours, theirs) -> float:
    """The mean absolute difference of two images of one shape."""
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    assert ours.shape == theirs.shape
    return float(np.abs(ours - theirs).mean())


def oriented(image: Image.Image, orientation: int, kind: str = "JPEG", **options) -> bytes:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return saved(image, kind, exif=exif, **options)


def _chunk(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png_file(size, depth: int, colour: int, stream: bytes, interlaced=False, chunks: bytes = b"") -> bytes:
    """A PNG with sound framing around `stream`, whatever that holds."""
    header = _chunk(b"IHDR", struct.pack(">IIBBBBB", *size, depth, colour, 0, 0, interlaced))
    return b"\x89PNG\r\n\x1a\n" + header + chunks + _chunk(b"IDAT", stream) + _chunk(b"IEND", b"")


def undecodable_png(seed: int = 0, size: tuple[int, int] = (8, 6)) -> bytes:
    """Passes a check of its header and end, but its pixel data is no zlib stream."""
    return png_file(size, 8, 2, b"this is not zlib %d" % seed)


PNG_TYPES = {
    "grey": (0, 1, (1, 2, 4, 8, 16)),
    "rgb": (2, 3, (8, 16)),
    "palette": (3, 1, (1, 2, 4, 8)),
    "grey-alpha": (4, 2, (8, 16)),
    "rgb-alpha": (6, 4, (8, 16)),
}
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))


def _png(name: str, depth: int, interlaced: bool = False, transparent: bool = False) -> bytes:
    """Pillow cannot write most of these."""
    colour, channels, _ = PNG_TYPES[name]
    random = np.random.default_rng(depth)
    high = np.dstack([photo(depth), photo(1).convert("L")])[..., :channels].astype(np.uint16)
    values = (high << 8 | random.integers(0, 256, high.shape, np.uint16)) >> (16 - depth)
    if (name, depth) == ("grey", 16):
        # Pillow clips these at 255, so the full range would leave a white picture.
        values >>= 7
    rows = b""
    for left, top, across, down in _ADAM7 if interlaced else [(0, 0, 1, 1)]:
        for row in values[top::down, left::across]:
            bits = row.reshape(-1, 1) >> np.arange(depth - 1, -1, -1) & 1
            rows += b"\0" + np.packbits(bits.astype(np.uint8)).tobytes()
    chunks = _chunk(b"PLTE", random.bytes(3 << depth)) if name == "palette" else b""
    if transparent:
        chunks += _chunk(b"tRNS", b"\0\x80" if name == "palette" else values[0, 0].astype(">u2").tobytes())
    return png_file(SIZE, depth, colour, zlib.compress(rows), interlaced, chunks)


def _inks() -> Image.Image:
    """Pillow's own conversion leaves black at zero, which would hide a decoder that ignores it."""
    black = np.asarray(photo(1).convert("L")) // 2
    return Image.frombytes("CMYK", SIZE, np.dstack([255 - np.asarray(photo()), black]).tobytes())


def _ycck(**options) -> bytes:
    """Pillow stores four inverted planes as they are, and the Adobe marker then says what they mean."""
    planes = np.dstack([photo().convert("YCbCr"), 255 - np.asarray(_inks())[..., 3]])
    content = bytearray(saved(Image.frombytes("CMYK", SIZE, (255 - planes).tobytes()), "JPEG", **options))
    content[content.index(b"Adobe") + 11] = 2
    return bytes(content)


def _in_mode(kind: str, mode: str = "RGB", **options) -> Callable[[], bytes]:
    def make() -> bytes:
        image = photo().convert(mode)
        if mode.endswith("A"):
            image.putalpha(photo(1).convert("L"))
        return saved(image, kind, **options)

    return make


def _animated(kind: str) -> bytes:
    return saved(photo(), kind, save_all=True, append_images=[photo(1)])


def _text_pnm(magic: str, mode: str, top: int) -> bytes:
    values = np.asarray(photo().convert(mode), np.int64) * top // 255
    rows = "\n".join(" ".join(map(str, row.ravel())) for row in values)
    return f"{magic}\n# a comment\n{SIZE[0]} {SIZE[1]}\n{top}\n{rows}\n".encode()


KINDS: dict[str, Callable[[], bytes]] = {
    "420.jpg": _in_mode("JPEG", subsampling=2),
    "422.jpg": _in_mode("JPEG", subsampling=1),
    "444.jpg": _in_mode("JPEG", subsampling=0, quality=95),
    "progressive.jpg": _in_mode("JPEG", progressive=True),
    "restarts.jpg": _in_mode("JPEG", restart_marker_blocks=2),
    "optimised.jpg": _in_mode("JPEG", optimize=True),
    "stored-as-rgb.jpg": _in_mode("JPEG", keep_rgb=True),
    "grey.jpg": _in_mode("JPEG", "L"),
    "grey-progressive.jpg": _in_mode("JPEG", "L", progressive=True),
    "cmyk.jpg": lambda: saved(_inks(), "JPEG"),
    "cmyk-progressive.jpg": lambda: saved(_inks(), "JPEG", progressive=True),
    "ycck.jpg": _ycck,
    "ycck-subsampled.jpg": partial(_ycck, subsampling=2),
    **{
        f"{name}-{depth}{'-interlaced' * interlaced}.png": partial(_png, name, depth, interlaced)
        for name, (*_, depths) in PNG_TYPES.items()
        for depth in depths
        for interlaced in (False, True)
    },
    **{f"{name}-transparent.png": partial(_png, name, 8, False, True) for name in ("grey", "rgb", "palette")},
    "filtered.png": _in_mode("PNG"),
    "animated.png": partial(_animated, "PNG"),
    "lossy.webp": _in_mode("WEBP"),
    "lossless.webp": _in_mode("WEBP", lossless=True),
    "lossy-alpha.webp": _in_mode("WEBP", "RGBA"),
    "lossless-alpha.webp": _in_mode("WEBP", "RGBA", lossless=True),
    "animated.webp": partial(_animated, "WEBP"),
    **{f"mode-{mode}.bmp": _in_mode("BMP", mode) for mode in ("1", "L", "P", "RGB", "RGBA")},
    **{f"mode-{mode}.tif": _in_mode("TIFF", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")},
    "cmyk.tif": lambda: saved(_inks(), "TIFF"),
    **{
        f"{name}.tif": _in_mode("TIFF", compression=name) for name in ("tiff_lzw", "tiff_deflate", "packbits")
    },
    "pages.tif": partial(_animated, "TIFF"),
    "plain.gif": _in_mode("GIF", interlace=False),
    "interlaced.gif": _in_mode("GIF", interlace=True),
    "transparent.gif": _in_mode("GIF", "P", transparency=100),
    "animated.gif": partial(_animated, "GIF"),
    "bits.pbm": _in_mode("PPM", "1"),
    "grey.pgm": _in_mode("PPM", "L"),
    "colour.ppm": _in_mode("PPM"),
    "text-to-15.pgm": partial(_text_pnm, "P2", "L", 15),
    "text.ppm": partial(_text_pnm, "P3", "RGB", 255),
}


def _by_plugin(kind: str, orientation: int = 1, size: tuple[int, int] = SIZE, **options) -> bytes:
    import pillow_heif
    import pillow_jxl  # noqa: F401

    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return saved(photo(0, size), kind, exif=exif.tobytes(), **options)


# What only Pillow decodes.
FOR_PILLOW: dict[str, Callable[[], bytes]] = {
    "plain.avif": lambda: saved(photo(), "AVIF", speed=10),
    "alpha.avif": lambda: saved(photo().convert("RGBA").rotate(20), "AVIF", speed=10),
    "plain.heic": partial(_by_plugin, "HEIF"),
    "turned.heif": partial(_by_plugin, "HEIF", 6),
    "plain.jxl": partial(_by_plugin, "JXL", effort=1),
    "turned.jxl": partial(_by_plugin, "JXL", 6, effort=1),
    "ratio.jxl": partial(_by_plugin, "JXL", size=(64, 48), effort=1, use_container=True),
    "plain.jp2": lambda: saved(photo(), "JPEG2000"),
    "bare.j2k": lambda: saved(photo().convert("L"), "JPEG2000", no_jp2=True),
    "group3.tif": lambda: saved(photo().convert("1"), "TIFF", compression="group3"),
    "lzma.tif": lambda: saved(photo(), "TIFF", compression="lzma"),
}
