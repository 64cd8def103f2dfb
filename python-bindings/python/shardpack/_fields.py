"""Fields as Python values, by the last part of their names. Images are the native module's work."""

import io
import json
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardpack._errors import UsageError

# The native module's limits. They are checked here too, so that nothing so large is copied first.
_MAX_BYTES = 1 << 30
_MAX_PIXELS = 178_956_970


def _text(data: bytes) -> str:
    return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")


_DECODERS: dict[str, Callable[[bytes], object]] = {
    "cls": int,
    "json": json.loads,
    "txt": _text,
    "xml": _text,
    "caption": _text,
    "npy": lambda data: np.load(io.BytesIO(data), allow_pickle=False),
}


def decode(field: str, data: bytes) -> tuple[object, str | None]:
    """The value, or else why there is none. A field of an unknown type stays bytes."""
    try:
        return _DECODERS.get(field.rpartition(".")[2], bytes)(data), None
    except (ValueError, EOFError, RecursionError) as error:
        return None, str(error)


def stack(values: list[Any]) -> Any:
    """One array of numbers, or of arrays that are alike. Anything else stays a list."""
    if all(type(value) in (int, float) for value in values):
        numbers = np.array(values)
        return values if numbers.dtype == object else numbers
    if not all(isinstance(value, np.ndarray) for value in values):
        return values
    kinds = {(value.shape, value.dtype) for value in values}
    return np.stack(values) if len(kinds) == 1 else values


def encode(field: str, value: object, key: str) -> bytes | NDArray[Any]:
    """A field's bytes, or pixels of (H, W, C) that are still to be encoded."""
    if not isinstance(field, str):
        raise TypeError(f"key {key!r}: a field's name is text, not {type(field).__name__}")
    kind = field.rpartition(".")[2]
    try:
        if isinstance(value, bytes | bytearray | memoryview):
            _check_size(memoryview(value).nbytes)
            return bytes(value)
        if kind in ("png", "jpg", "jpeg"):
            return _pixels(value)
        if kind == "json":
            return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_array_to_list).encode()
        if kind == "npy":
            saved = io.BytesIO()
            np.save(saved, _array(value), allow_pickle=False)
            return saved.getvalue()
        if isinstance(value, str):
            return value.encode()
        if kind == "cls":
            remedy = "pass that as label="
        else:
            remedy = "give bytes or text, or end its name in png, jpg, npy or json"
        raise TypeError(f"there is no rule for {type(value).__name__} there; {remedy}")
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"key {key!r}: its field {field!r} cannot be stored: {error}") from error


def _array(value: Any) -> NDArray[Any]:
    """Takes tensors too, wherever they lie."""
    array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    _check_size(array.nbytes)
    return array


def _check_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise ValueError(f"it has {size} bytes, more than a sample's limit of 1 GiB")


def _array_to_list(value: object) -> object:
    if not hasattr(value, "__array__"):
        raise TypeError(f"JSON has no {type(value).__name__}")
    return _array(value).tolist()


def _pixels(value: Any) -> NDArray[Any]:
    # As an array, such an image of Pillow's would pass for RGB or RGBA. A palette's numbers stay, for masks.
    if getattr(value, "mode", None) in ("CMYK", "YCbCr", "HSV", "LAB", "RGBX"):
        value = value.convert("RGB")
    array = _array(value)
    if array.ndim not in (2, 3) or array.size == 0:
        raise ValueError(f"an image is bytes or an array of (H, W) or (H, W, C), not of shape {array.shape}")
    if array.shape[0] * array.shape[1] > _MAX_PIXELS:
        raise ValueError(f"its shape {array.shape} is past the limit of {_MAX_PIXELS} pixels")
    if array.dtype not in (np.uint8, np.uint16):
        if array.dtype.kind not in "biu" or array.min() < 0 or array.max() > 65535:
            raise ValueError(
                f"pixels are whole numbers from 0 to 65535, not these {array.dtype}; scale them, or use npy"
            )
        array = array.astype(np.uint8 if array.max() < 256 else np.uint16)
    return np.ascontiguousarray(array.reshape(*array.shape[:2], -1))
