"""An image as each kind of object that a Python step may get or return."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardpack._extras import needing

_NATIVE_TYPES = ("uint8", "float16", "float32")


class Frame(NamedTuple):
    """An image that native steps can take."""

    pixels: NDArray[Any]
    """(H, W, C), however it lies in memory."""
    form: str
    """What it is to Python: "pillow", "array", "tensor" or "tv_image"."""

    @property
    def is_tensor(self) -> bool:
        return self.form in ("tensor", "tv_image")


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_pillow(value: object) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(value, pillow.Image)


def to_object(frame: Frame) -> Any:
    """What the step would get in a `DataLoader`."""
    pixels = frame.pixels
    if frame.is_tensor:
        with needing(
            "torch", {"torch"}, "a callable after ToTensor or Normalize gets a tensor, unless in a Lambda"
        ):
            import torch
        tensor = torch.from_numpy(np.ascontiguousarray(pixels.transpose(2, 0, 1)))
        return sys.modules["torchvision.tv_tensors"].Image(tensor) if frame.form == "tv_image" else tensor
    is_float_grey = pixels.dtype == np.float32 and pixels.shape[2] == 1
    if frame.form == "pillow" and (pixels.dtype == np.uint8 or is_float_grey):
        with needing("pillow", {"PIL"}, "a callable gets a Pillow image, unless it is in a Lambda"):
            from PIL import Image
        return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return np.ascontiguousarray(pixels)


def to_frame(value: Any, *, narrowing: bool = False) -> Frame | None:
    """None for what native steps cannot take. With `narrowing` they take any floats, as float32."""
    if is_pillow(value):
        frame = Frame(np.atleast_3d(value), "pillow") if value.mode in ("RGB", "L", "F") else None
    elif is_tensor(value) and value.ndim == 3:
        frame = _tensor_to_frame(value, narrowing)
    elif isinstance(value, np.ndarray) and value.ndim in (2, 3):
        pixels = np.atleast_3d(value)
        frame = Frame(pixels if has_channels_last(pixels) else pixels.transpose(1, 2, 0), "array")
    else:
        frame = None
    if frame is None or frame.pixels.shape[2] not in (1, 3) or frame.pixels.size == 0:
        return None
    if frame.pixels.dtype in _NATIVE_TYPES:
        return frame
    if not narrowing or frame.pixels.dtype.kind != "f":
        return None
    return Frame(frame.pixels.astype(np.float32), frame.form)


def has_channels_last(image: Any) -> bool:
    """Arrays have, and tensors have not, unless the shape says otherwise."""
    first, last = (image.shape[axis] <= 4 for axis in (-3, -1))
    return bool(last if first != last else not is_tensor(image))


def size_of(image: Any) -> tuple[int, int] | None:
    """The height and width of a `Frame` or of any one image, and None for anything else."""
    if isinstance(image, Frame):
        return image.pixels.shape[0], image.pixels.shape[1]
    if is_pillow(image):
        return image.height, image.width
    if not (is_tensor(image) or isinstance(image, np.ndarray)) or image.ndim not in (2, 3):
        return None
    height, width = image.shape[:2] if image.ndim == 2 or has_channels_last(image) else image.shape[1:]
    return height, width


def describe(value: Any) -> str:
    """What a step has returned, for a message."""
    if is_pillow(value):
        return f"a Pillow image of mode {value.mode} and size {value.size}"
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{'a tensor' if is_tensor(value) else 'an array'} of {tuple(value.shape)} and {value.dtype}"
    return "None" if value is None else f"a {type(value).__name__}"


def _tensor_to_frame(tensor: Any, narrowing: bool) -> Frame | None:
    form = "tv_image" if type(tensor).__name__ == "Image" else "tensor"
    if str(tensor.dtype).removeprefix("torch.") not in _NATIVE_TYPES:
        if not (narrowing and tensor.is_floating_point()):
            return None
        tensor = tensor.float()
    pixels = tensor.numpy(force=True)
    return Frame(pixels if has_channels_last(tensor) else pixels.transpose(1, 2, 0), form)
