"""Checks a loader's arguments, and puts them in the form that the native loader reads."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from shardpack import _native
from shardpack._errors import UsageError
from shardpack._keywords import nearest

_OBJECT_PARTS = ("masks", "keypoints")


def whole_number(name: str, value: int, minimum: int, bits: int = 64) -> int:
    if not minimum <= operator.index(value) < 2**bits:
        maximum = "2**64 - 1" if bits == 64 else 2**bits - 1
        raise UsageError(f"{name} must be from {minimum} to {maximum}, not {value}")
    return operator.index(value)


def size_in_bytes(name: str, size: float | str | None) -> int | None:
    if size is None or size is False:
        return None
    if size is True:
        raise UsageError(f'{name} needs a size, such as "20GB"')
    return 0 if size in (0, "0") else _native.size_in_bytes(name, str(size))


def choice(name: str, value: object, choices: Mapping[Any, object]) -> object:
    if value not in choices:
        guess = nearest(str(value), [choice for choice in choices if isinstance(choice, str)])
        hint = f"; did you mean {guess!r}?" if guess else ""
        raise UsageError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}{hint}")
    return choices[value]


def names(given: Iterable[str] | str) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def chosen_classes(classes: Iterable[str] | str | None) -> list[str]:
    """The names, or none to stand for all."""
    if classes is None:
        return []
    if chosen := names(classes):
        return chosen
    raise UsageError("classes is empty; name at least one, or pass None for all")


def object_parts(objects: bool | Iterable[str] | str | None) -> dict[str, bool] | None:
    if objects is None or objects is False:
        return None
    asked = [] if objects is True else names(objects)
    for part in asked:
        choice("a part of objects", part, dict.fromkeys(_OBJECT_PARTS))
    return {part: part in asked for part in _OBJECT_PARTS}


def stacking(stack: bool, pad_to: int | None) -> object:
    if pad_to is None:
        return "stack" if stack else "list"
    if not stack:
        raise UsageError("pad_to stacks images of different sizes, and stack=False lists them: pass one")
    return {"pad_to": whole_number("pad_to", pad_to, minimum=1, bits=16)}


def buckets(given: Iterable[tuple[int, int]] | None) -> list[list[int]]:
    if given is None:
        return []
    sizes = list(given)
    if not sizes or not all(hasattr(size, "__len__") and len(size) == 2 for size in sizes):
        raise UsageError(f"buckets must be a list of (height, width), such as [(512, 512)], not {sizes!r}")
    return [[whole_number("a bucket's side", side, minimum=1, bits=32) for side in size] for size in sizes]
