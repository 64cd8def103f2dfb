"""Walks what a user gives as a transform, and sorts it into native steps and runs of Python steps."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from shardpack import transforms as T
from shardpack._errors import UsageError
from shardpack._recipes import libraries, torchvision
from shardpack._recipes.python_steps import PythonStep, python_step
from shardpack._recipes.translation import Context, Extension, Unmatched

Description: TypeAlias = dict[str, Any]
"""A step as the native code reads it."""

_RANDOM_CONTAINERS = (T.RandomApply, T.RandomChoice, T.RandomOrder)


@dataclass(frozen=True)
class Step:
    """A step of a recipe, and where it runs."""

    name: str
    native: bool
    reason: str | None = None
    """Why it runs in Python."""


@dataclass
class Run:
    """Python steps that follow each other, so that any object may pass between them."""

    steps: list[PythonStep]
    rest: list[Any] | None = None
    """The user's objects that always come after them, if all of those could run in Python too."""
    calls: int = 0
    waited: float = 0.0
    """Seconds, for the GIL."""


@dataclass
class Entry:
    step: Step
    places: range
    """Among the native code's steps. A library's step may need several, and a run of Python steps has one."""
    python: PythonStep | None = None


@dataclass
class Recipe:
    """A transform, read at one moment."""

    description: list[Description] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    runs: dict[int, Run] = field(default_factory=dict)
    """By their place."""
    has_own_steps: bool = False
    """Whether any step is from `shardpack.transforms`."""
    has_objects: bool = False

    def is_same_as(self, other: "Recipe") -> bool:
        return self.description == other.description and self._target_ids() == other._target_ids()

    def _target_ids(self) -> list[int]:
        return [id(entry.python.target) for entry in self.entries if entry.python]


def read(
    transform: object, *, mask_fill: int | None = None, for_batch: bool = False, has_objects: bool = False
) -> Recipe:
    """`mask_fill` is None if there are no masks."""
    reader = _Reader(mask_fill, for_batch, has_objects and not for_batch)
    try:
        reader.recipe.description = reader.sequence([] if transform is None else [transform], after=[])
    except RecursionError:
        raise UsageError("the transform contains itself") from None
    return reader.recipe


class _Reader:
    def __init__(self, mask_fill: int | None, for_batch: bool, has_objects: bool) -> None:
        self.recipe = Recipe(has_objects=has_objects)
        self._mask_fill = mask_fill
        self._for_batch = for_batch
        self._form: str | None = "pillow"
        self._places = 0

    def sequence(self, items: Sequence[Any], after: list[Any] | None) -> list[Description]:
        """`after` holds what follows the items, if that is always the same."""
        steps = self._flattened(items)
        described: list[Description] = []
        run: Run | None = None
        for at, step in enumerate(steps):
            rest = None if after is None else [*steps[at + 1 :], *after]
            try:
                described.append(self._native(step, rest))
                run = None
            except Unmatched as reason:
                if run is None or self._for_batch:
                    run = self.recipe.runs[self._places] = Run([])
                    described.append(self._leaf(Extension("Hosted")))
                self._add_to_run(run, step, str(reason), rest)
        return described

    def _flattened(self, items: Sequence[Any]) -> list[Any]:
        """Takes apart lists, each library's `Compose`, and Hugging Face's processors for images with text."""
        steps = []
        for item in items:
            inner = self._composed(item)
            steps += [item] if inner is None else self._flattened(inner)
        return steps

    def _composed(self, item: Any) -> Sequence[Any] | None:
        if isinstance(item, Sequence) and not isinstance(item, str | bytes) and not callable(item):
            return item
        if libraries.derives_from(item, "transformers") and hasattr(item, "image_processor"):
            return [item.image_processor]
        container = item if isinstance(item, T.Transform) else self._foreign_container(item)
        return container.transforms if isinstance(container, T.Compose) else None

    def _foreign_container(self, item: Any) -> T.Transform | None:
        try:
            known = libraries.recognise(item)
        except Unmatched:
            return None
        return known.translate(item, self._context()) if known.is_container else None

    def _native(self, step: Any, rest: list[Any] | None) -> Description:
        """Raises `Unmatched` for a step that must run in Python."""
        is_own = isinstance(step, T.Transform) and not callable(step)
        self.recipe.has_own_steps |= is_own
        if isinstance(step, T.Lambda):
            raise Unmatched("it is a Python function")
        if isinstance(step, T.Views):
            return {"name": "Views", "views": self._branches(step._recipes, rest)}
        container = step if is_own else self._foreign_container(step)
        if isinstance(container, _RANDOM_CONTAINERS):
            return self._random_container(container, rest)

        name = libraries.name_of(step)
        first = self._places
        described = self._leaf(step if is_own else self._translated(step))
        self.recipe.entries.append(Entry(Step(name, native=True), range(first, self._places)))
        return described

    def _translated(self, step: Any) -> T.Transform:
        if inspect.isclass(step):
            raise TypeError(f"{step.__name__} is a class: call it to make a step, as in {step.__name__}()")
        if not callable(step):
            raise TypeError(
                f"{step!r} cannot be a step: it is neither from shardpack.transforms nor callable"
            )
        try:
            return libraries.recognise(step).translate(step, self._context())
        except UsageError as error:
            # A Python step may have made an image that no native one takes, such as one with four channels.
            if self._form is not None:
                raise
            raise Unmatched(f"its arguments are not native: {error}") from error
        except (AttributeError, KeyError) as error:
            raise Unmatched(f"this version of its library is not known: {error}") from error

    def _leaf(self, step: T.Transform) -> Description:
        """Describes native steps, which a translation may have put into containers."""
        described: Description = step._description()
        if "transforms" in described:
            return described | {"transforms": [self._leaf(inner) for inner in described["transforms"]]}
        self._places += 1
        self._form = _form_after(described, self._form)
        return described

    def _random_container(
        self, container: T.RandomApply | T.RandomChoice | T.RandomOrder, rest: list[Any] | None
    ) -> Description:
        if isinstance(container, T.RandomApply):
            before = self._form
            inner = self.sequence(container.transforms, rest)
            self._form = before if self._form == before else None
        else:
            after = rest if isinstance(container, T.RandomChoice) else None
            branches = self._branches(container.transforms, after)
            inner = [{"name": "Compose", "transforms": branch} for branch in branches]
        return container._description() | {"transforms": inner}

    def _branches(self, branches: Sequence[Any], after: list[Any] | None) -> list[list[Description]]:
        before = self._form
        described = []
        ends = set()
        for branch in branches:
            self._form = before
            described.append(self.sequence([branch], after))
            ends.add(self._form)
        self._form = ends.pop() if len(ends) == 1 else None
        return described

    def _add_to_run(self, run: Run, step: Any, reason: str, rest: list[Any] | None) -> None:
        if self._for_batch and isinstance(step, T.Lambda):
            raise UsageError("Lambda: it works on one image at a time; for a batch, give the function itself")
        has_masks = self._mask_fill is not None and not self._for_batch
        if self.recipe.has_objects:
            torchvision.check_for_objects(step)
        python = python_step(step, has_masks=has_masks, has_objects=self.recipe.has_objects)
        run.steps.append(python)
        can_follow = rest is not None and all(callable(it) or isinstance(it, T.Lambda) for it in rest)
        # Objects cannot go on with a result that is no image.
        run.rest = rest if can_follow and not (rest and self.recipe.has_objects) else None
        places = range(self._places - 1, self._places)
        self.recipe.entries.append(Entry(Step(python.name, native=False, reason=reason), places, python))

    def _context(self) -> Context:
        return Context(self._form, self._mask_fill)


def _form_after(step: Description, before: str | None) -> str | None:
    step = step.get("step", step)
    if step["name"] == "Hosted":
        return None
    if step["name"] == "ToForm":
        return str(step["form"])
    if step["name"] in ("MaybeToTensor", "Normalize", "ToDtype", "ToTensor") and before == "pillow":
        return "tensor"
    return before
