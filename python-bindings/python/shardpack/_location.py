"""Locations and their storage options, as the native module takes them."""

import os
from collections.abc import Mapping
from typing import TypeAlias

Location: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, str | int | float | bool | None]


def locate(location: Location, options: StorageOptions | None) -> tuple[str, dict[str, str]]:
    settings = {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in (options or {}).items()
        if value is not None
    }
    return os.fspath(location), settings
