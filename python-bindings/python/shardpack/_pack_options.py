"""The options of `pack` as keywords, and their way to the native module."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from shardpack._keywords import check_names, check_values
from shardpack._location import Location


class PackOptions(TypedDict, total=False):
    """The command's options, with `_` for `-`; `pack --help` explains them. `--with` is `with_`."""

    format: Literal["tar", "tfrecord"] | None
    shard_size: int | str
    zstd: bool
    seed: int
    no_shuffle: bool
    split: str | None
    layout: str | None
    include: str | Sequence[str] | None
    exclude: str | Sequence[str] | None
    ext: str | Sequence[str] | None
    list: Location | None
    holdout: Mapping[str, float] | str | Sequence[str] | None
    with_: Mapping[str, Location] | str | Sequence[str] | None
    optional: str | Sequence[str] | None
    labels: Location | Mapping[str, Location] | Sequence[str] | None
    path_column: str | int | None
    label_column: str | int | Sequence[str] | None
    label_separator: str | None
    box_format: Literal["xyxy", "xywh", "cxcywh"] | None
    encoding: str | None
    label_regex: str | None
    classes: Location | Sequence[str] | None
    no_labels: bool
    check: Literal["header", "full"]
    skip_bad: bool
    max_side: int | None
    image_format: Literal["jpg", "png"] | None
    quality: int | None
    tile_jpeg: bool
    entry_points: bool
    append: bool
    sync: bool
    trust_sizes: bool
    force: bool
    overwrite: bool
    repair: bool
    dry_run: bool
    plan_only: bool
    part: str | tuple[int, int] | None
    threads: int | None
    quiet: bool


_FLAGS = [name for name, kind in PackOptions.__annotations__.items() if kind is bool]
_DEFAULTS = {"shard_size": "256MiB", "seed": 0, "check": "header"}


def keywords(options: Mapping[str, Any]) -> dict[str, Any]:
    given = {"with_" if name == "with" else name: value for name, value in options.items()}
    check_names("pack", given, [*PackOptions.__annotations__, "storage_options", "credential_provider"])
    check_values(**given)
    found: dict[str, Any] = dict.fromkeys(PackOptions.__annotations__) | _DEFAULTS
    found |= {name: value for name, value in given.items() if value is not None}
    found |= {name: bool(found[name]) for name in _FLAGS}
    found |= {name: _texts(found[name]) for name in ("include", "exclude", "holdout", "optional")}
    found |= {name: ",".join(_texts(found[name])) or None for name in ("path_column", "label_column")}
    found["ext"] = [part for text in _texts(found["ext"]) for part in text.split(",")]
    found["with_"] = [text.partition("=")[::2] for text in _texts(found["with_"])]
    found["part"] = "/".join(_texts(found["part"])) or None
    found["shard_size"] = str(found["shard_size"])
    is_list = not isinstance(found["classes"], str | os.PathLike)
    found["class_names"] = _texts(found["classes"]) if is_list else []
    found["classes"] = None if is_list else found["classes"]
    found |= _labels(found["labels"])
    return found | {name: found[name] and os.fspath(found[name]) for name in ("list", "classes")}


def _labels(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {"labels": [], "split_labels": [(split, os.fspath(file)) for split, file in given.items()]}
    files = [given] if isinstance(given, str | os.PathLike) else given or []
    return {"labels": [os.fspath(file) for file in files], "split_labels": []}


def _texts(value: Any) -> list[str]:
    """What could be given several times on the command line."""
    if isinstance(value, Mapping):
        return [f"{name}={item}" for name, item in value.items()]
    if isinstance(value, str | int | float | os.PathLike):
        return [str(value)]
    return [] if value is None else [str(item) for item in value]
