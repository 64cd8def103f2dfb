"""Decodes the fields that are not images, by the last part of their names."""

import io
import json
from collections.abc import Callable

import numpy as np

from shardpack._errors import CorruptDataError


def _text(data: bytes) -> str:
    return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")


_DECODERS: dict[str, Callable[[bytes], object]] = {
    "cls": int,
    "json": json.loads,
    "txt": _text,
    "xml": _text,
    "npy": lambda data: np.load(io.BytesIO(data), allow_pickle=False),
}


def decode(field: str, data: bytes, sample: str) -> object:
    """A field of an unknown type stays bytes."""
    try:
        return _DECODERS.get(field.rpartition(".")[2], bytes)(data)
    except (ValueError, EOFError, RecursionError) as error:
        remedy = f"sample[{field!r}] gives its bytes"
        raise CorruptDataError(f"{sample}: its field {field} cannot be decoded: {error}; {remedy}") from error
