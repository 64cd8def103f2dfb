"""Decodes with Pillow what the native code cannot. That calls `decode`, from any of its threads."""

import importlib
import importlib.util
import io
from typing import TYPE_CHECKING

from shardpack import _native

if TYPE_CHECKING:
    from PIL.Image import Image

# By a format's extension: the module that teaches Pillow to read it, and what to install for that.
_PLUGINS = {
    "avif": ("pillow_avif", "'pillow>=11.3'"),
    "heic": ("pillow_heif", "pillow-heif"),
    "jxl": ("pillow_jxl", "pillow-jxl-plugin"),
}
_NATIVE_MODES = ("L", "LA", "P", "RGB", "RGBA", "CMYK", "F")
_ORIENTATION = 274
# What undoes the turn that each orientation calls for.
_UNDOING = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_90",
    7: "TRANSVERSE",
    8: "ROTATE_270",
}


def open_image(content: bytes) -> "Image":
    """`Image.open`, with the plugin for its format if it needs one."""
    from PIL import Image, UnidentifiedImageError

    try:
        return Image.open(io.BytesIO(content))
    except UnidentifiedImageError:
        extension = _native.image_extension(content)
        if extension not in _PLUGINS:
            raise ValueError("it cannot identify the image") from None
    module, package = _PLUGINS[extension]
    if importlib.util.find_spec(module) is None:
        raise ValueError(f"it cannot identify the image; if that is sound, pip install {package}")
    plugin = importlib.import_module(module)
    # The others register themselves.
    if extension == "heic":
        plugin.register_heif_opener()
    return Image.open(io.BytesIO(content))


def has_wide_greys(image: "Image") -> bool:
    """Whether `convert("RGB")` may clip it."""
    return image.mode.startswith(("I", "F"))


def decode(content: bytes) -> tuple[str, tuple[int, int], bytes, list[int]] | None:
    """The mode, size, pixels and palette of an image as it is stored, or None if there is no Pillow."""
    try:
        from PIL import Image
    except ImportError:
        return None
    image = open_image(content)
    # Pillow turns a TIFF upright as it loads it, and no other format.
    orientation = image.getexif().get(_ORIENTATION) if image.format == "TIFF" else None
    image.load()
    if orientation in _UNDOING:
        image = image.transpose(Image.Transpose[_UNDOING[orientation]])

    if image.mode == "1":
        return "1", image.size, image.convert("L").tobytes(), []
    if has_wide_greys(image):
        image = image.convert("F")
    elif image.mode not in _NATIVE_MODES:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    palette = image.getpalette() if image.mode == "P" else None
    return image.mode, image.size, image.tobytes(), palette or []
