"""Turns the ways in which torchvision takes an argument into the one that the native code does.

Whether a value is in range is checked there, for Rust programs too.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from shardpack._errors import UsageError

Interpolation: TypeAlias = Literal["nearest", "bilinear", "bicubic", "lanczos"]
PaddingMode: TypeAlias = Literal["constant", "edge", "reflect", "symmetric"]
Size: TypeAlias = int | Sequence[int]
Numbers: TypeAlias = float | Sequence[float]

# Pillow's numbers for its filters.
_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}
_MAX_FLOAT32 = 3e38


def numbers(name: str, value: Any, counts: tuple[int, ...] | None = None) -> tuple[float, ...]:
    try:
        found = tuple(map(float, items(value)))
    except (TypeError, ValueError):
        found = (math.nan,)
    if not all(abs(number) < _MAX_FLOAT32 for number in found):
        wanted = "a finite number" if counts == (1,) else "finite numbers"
        raise UsageError(f"{name} must be {wanted}, not {value!r}")
    if counts is not None and len(found) not in counts:
        how_many = "one number" if counts == (1,) else f"{' or '.join(map(str, counts))} numbers"
        raise UsageError(f"{name} must be {how_many}, not {value!r}")
    return found


def number(name: str, value: Any) -> float:
    return numbers(name, value, (1,))[0]


def whole(name: str, value: Any) -> int:
    if not hasattr(value, "__index__") or not 0 <= operator.index(value) < 2**31:
        raise UsageError(f"{name} must be a whole number from 0 up, not {value!r}")
    return operator.index(value)


def pixels(name: str, value: Any, counts: tuple[int, ...], minimum: int | None = 1) -> tuple[int, ...]:
    try:
        found = tuple(map(operator.index, items(value)))
    except TypeError:
        found = ()
    lowest = -(2**31) if minimum is None else minimum
    if len(found) not in counts or not all(lowest <= length < 2**31 for length in found):
        how_many = " or ".join(map(str, counts))
        limit = "" if minimum is None else f", from {minimum} up"
        raise UsageError(f"{name} must be {how_many} whole numbers of pixels{limit}, not {value!r}")
    return found


def pair_of_pixels(name: str, value: Size) -> tuple[int, int]:
    sides = pixels(name, value, (1, 2))
    return sides[0], sides[-1]


def edges(value: Size | None, minimum: int | None) -> tuple[int, ...]:
    """Left, top, right and bottom, from one number, two or four."""
    given = pixels("padding", 0 if value is None else value, (1, 2, 4), minimum)
    return given * (4 // len(given))


def around(name: str, value: Numbers, centre: float, counts: tuple[int, ...] = (1, 2)) -> tuple[float, ...]:
    """A range as it is given, or from its reach on either side of `centre`."""
    given = numbers(name, value, counts)
    if len(given) > 1:
        return given
    if given[0] < 0:
        raise UsageError(f"{name} must not be negative if it is one number, as {value!r} is")
    return centre - given[0], centre + given[0]


def by_channel(name: str, value: Any) -> tuple[float, ...]:
    found = numbers(name, value)
    if len(found) not in (1, 3):
        raise UsageError(f"{name} has {len(found)} values: give one, or one for each of three channels")
    return found


def colour(fill: Numbers | None) -> tuple[float, ...]:
    return () if fill is None else by_channel("fill", fill)


def filter_name(interpolation: object) -> str:
    """The name of a string, of a member of torchvision's or Pillow's enum, or of Pillow's number."""
    if isinstance(interpolation, int):
        return _FILTERS.get(interpolation, str(interpolation))
    return str(getattr(interpolation, "name", interpolation)).lower().replace("_", "-")


def interpolation_name(interpolation: object) -> str:
    name = filter_name(interpolation).removesuffix("-exact")
    return choice("interpolation", name, ("nearest", "bilinear", "bicubic", "lanczos"))


def padding_mode_name(mode: str) -> str:
    return choice("padding_mode", mode, ("constant", "edge", "reflect", "symmetric"))


def choice(name: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise UsageError(f"{name} must be {', '.join(choices[:-1])} or {choices[-1]}, not {value!r}")
    return value


def require_antialias(antialias: object) -> None:
    if not antialias:
        raise UsageError("antialias must be True: resizing here is Pillow's, which always antialiases")


def items(value: Any) -> Any:
    is_single = isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0
    return [value] if is_single else value
