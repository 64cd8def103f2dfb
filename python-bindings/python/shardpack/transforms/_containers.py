"""Steps that hold others. Those may be ours, another library's, or any callables."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from shardpack._errors import UsageError
from shardpack.transforms import _arguments as parse
from shardpack.transforms._base import Transform, checked


class _Container(Transform):
    def __init__(self, transforms: Iterable[object], **arguments: object) -> None:
        if not isinstance(transforms, Iterable) or isinstance(transforms, str):
            raise UsageError(f"transforms must be a list of steps, not {transforms!r}")
        self.transforms = list(transforms)
        super().__init__(transforms=self.transforms, **arguments)


class Compose(_Container):
    """Applies steps in order, as a plain list does."""

    @checked
    def __init__(self, transforms: Iterable[object]) -> None:
        super().__init__(transforms)


class RandomApply(_Container):
    """With probability `p` applies all of the steps in order, and otherwise none."""

    @checked
    def __init__(self, transforms: Iterable[object], p: float = 0.5) -> None:
        super().__init__(transforms, p=parse.number("p", p))


class RandomChoice(_Container):
    """Applies one of the steps, drawn by the weights `p` if there are any."""

    @checked
    def __init__(self, transforms: Iterable[object], p: Sequence[float] | None = None) -> None:
        super().__init__(transforms, p=None if p is None else parse.numbers("p", p))


class RandomOrder(_Container):
    """Applies the steps in a random order."""

    @checked
    def __init__(self, transforms: Iterable[object]) -> None:
        super().__init__(transforms)


class Views(Transform):
    """Makes an image of each sample for each of the recipes, from one decoding.

    A batch's images are then a list, with one array for each view. Steps before it are drawn once for all
    views, and steps after it anew for each.
    """

    def __init__(self, *recipes: object) -> None:
        self._recipes = recipes
        super().__init__(views=recipes)


class Lambda(Transform):
    """Runs a Python function that gets and returns an (H, W, C) NumPy array.

    With `rng` it also gets a `numpy.random.Generator` that depends only on the seed, the epoch and the
    sample. It is called from several threads, and masks and objects do not follow it.
    """

    @checked
    def __init__(self, function: Callable[..., Any], rng: bool = False) -> None:
        if not callable(function):
            raise UsageError(f"function must be callable, not {function!r}")
        self._function = function
        self._takes_rng = bool(rng)
        super().__init__(function=function, rng=bool(rng))
