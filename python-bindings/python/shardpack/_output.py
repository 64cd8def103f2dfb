"""Shapes a batch as `output=` asks: a tuple or a dict of its columns, or whatever a callable makes of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from shardpack._errors import UsageError
from shardpack._keywords import nearest

Output: TypeAlias = str | Sequence[Any] | Mapping[Any, Any] | Callable[[Any], Any]

_COLUMNS = ("images", "labels", "keys", "indices", "sources", "objects", "sizes")


def check(output: Output, *, masks: Sequence[str], fields: Sequence[str], has_objects: bool) -> None:
    """Fails for a column that the batches will not have."""
    known = [*_COLUMNS, *masks, *fields]

    def check_name(name: str) -> None:
        if name == "objects" and not has_objects:
            raise UsageError("output has the column 'objects': pass objects=True")
        if name not in known:
            guess = nearest(name, known)
            hint = f"did you mean {guess!r}?" if guess else "a field must be in fields= or masks= too"
            raise UsageError(f"output has {name!r}, but the columns are {', '.join(known)}; {hint}")

    if not callable(output):
        shape(output, check_name)


def shape(output: Any, column: Callable[[str], Any]) -> Any:
    """Puts `column(name)` in the place of each name, at any depth."""
    if isinstance(output, str):
        return column(output)
    if isinstance(output, Mapping):
        return {key: shape(part, column) for key, part in output.items()}
    if isinstance(output, list | tuple):
        return tuple(shape(part, column) for part in output)
    raise UsageError(f"output must be a callable, or a tuple or a dict of columns' names, not {output!r}")


def column(batch: Any, name: str) -> Any:
    if name in _COLUMNS:
        return getattr(batch, name)
    return batch.masks[name] if name in batch.masks else batch.fields[name]


def apply(output: Output, batch: Any) -> Any:
    return output(batch) if callable(output) else shape(output, lambda name: column(batch, name))
