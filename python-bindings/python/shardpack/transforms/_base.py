"""What all steps have in common."""

import functools
from collections.abc import Callable
from typing import ParamSpec

from shardpack._errors import UsageError
from shardpack._keywords import suggesting

P = ParamSpec("P")


class Transform:
    """The base of the steps here. To add one of your own, give the loader any callable, or a `Lambda`."""

    def __init__(self, **arguments: object) -> None:
        self._arguments = arguments

    def _description(self) -> dict[str, object]:
        """The step as the native code reads it."""
        own = next(kind for kind in type(self).__mro__ if kind.__module__.startswith("shardpack."))
        return {"name": own.__name__, **self._arguments}

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._arguments.items())
        return f"{type(self).__name__}({arguments})"


def checked(initialize: Callable[P, None]) -> Callable[P, None]:
    """Makes an `__init__` name its step in an error about an argument, and suggest a mistyped keyword."""
    name = initialize.__qualname__.removesuffix(".__init__")
    suggest = suggesting(initialize)

    @functools.wraps(initialize)
    def naming(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            suggest(*args, **kwargs)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None

    return naming
