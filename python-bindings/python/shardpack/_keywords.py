"""Checks keywords and their values, and suggests the one that was meant."""

import functools
import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

from shardpack._errors import UsageError

P = ParamSpec("P")
R = TypeVar("R")

# What other libraries call it.
_ALIASES = {"num_workers": "threads", "workers": "threads"}
_FOR_OPEN = ("split", "cache", "cache_size", "storage_options", "credential_provider")
# Keywords that are no typing errors, but belong to another function or to a `DataLoader`.
_HINTS = {
    "Loader": {
        **dict.fromkeys(_FOR_OPEN, "pass it to shardpack.open(), and give the loader that dataset"),
        **dict.fromkeys(("prefetch_factor", "persistent_workers"), "leave it out: there are no workers"),
        "collate_fn": "use output= to shape a batch, batch_transform= to mix it, or pad_to= to pad it",
    }
}
_RANGES = {"seed": (0, 2**64 - 1), "threads": (1, 1024), "max_side": (1, 2**32 - 1), "quality": (1, 100)}
_CHOICES = {"format": ("tar", "tfrecord"), "check": ("header", "full"), "image_format": ("jpg", "png")}


def check_names(function: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            advice = _HINTS.get(function, {}).get(name) or _advice(name, known)
            raise TypeError(f"{function} has no keyword {name!r}; {advice}")


def suggesting(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function suggest a keyword for a mistyped one, as Python itself does only from 3.13 on."""
    code = function.__code__
    known = [name for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if name != "self"]

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        check_names(function.__qualname__.removesuffix(".__init__"), kwargs, known)
        return function(*args, **kwargs)

    return checked


def check_values(**given: Any) -> None:
    """Checks those of a pack's or a writer's options that are numbers or choices, unless they are None."""
    for name, value in given.items():
        if value is None:
            continue
        if name in _RANGES:
            minimum, maximum = _RANGES[name]
            if not hasattr(value, "__index__"):
                raise TypeError(f"{name} must be a whole number, not {value!r}")
            if not minimum <= operator.index(value) <= maximum:
                raise UsageError(f"{name} must be from {minimum} to {maximum}, not {value}")
        if name in _CHOICES:
            word = str(value).lower().lstrip(".").replace("jpeg", "jpg")
            if word not in _CHOICES[name]:
                raise UsageError(f"{name} cannot be {value!r}; {_advice(word, _CHOICES[name])}")


def no_attribute(module: str, name: str, known: Collection[str], hints: Mapping[str, str]) -> AttributeError:
    """The error for a module's `__getattr__`."""
    guess = None if name.startswith("_") else nearest(name, known)
    hint = hints.get(name) or (guess and f"did you mean {guess!r}?")
    return AttributeError(f"module {module!r} has no attribute {name!r}" + (f"; {hint}" if hint else ""))


def nearest(word: str, known: Collection[str]) -> str | None:
    import difflib  # Only mistakes need it, and every command's start would pay for it.

    if _ALIASES.get(word) in known:
        return _ALIASES[word]
    by_lower = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return by_lower[matches[0]] if matches else None


def _advice(word: str, known: Collection[str]) -> str:
    guess = nearest(word, known)
    return f"did you mean {guess!r}?" if guess else f"choose one of {', '.join(known)}"
