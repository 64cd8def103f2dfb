"""Locations with their storage options, and caches, as the native module takes them."""

import os
from collections.abc import Mapping
from typing import TypeAlias

from shardpack._errors import UsageError

Location: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, str | int | float | bool | None]


def locate(location: Location, options: StorageOptions | None) -> tuple[str, dict[str, str]]:
    settings = {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in (options or {}).items()
        if value is not None
    }
    return os.fspath(location), settings


def locate_cache(cache: Location | None, size: int | str | None) -> tuple[str | None, str | None] | None:
    """The cache's folder, or None for memory, and its size."""
    if cache is None:
        if size is not None:
            raise UsageError('cache_size needs a cache; pass cache="memory" or a folder')
        return None
    if not isinstance(cache, str | os.PathLike) or not os.fspath(cache) or "://" in os.fspath(cache):
        raise UsageError('cache must be "memory" or a folder on a local disk')
    folder = None if cache == "memory" else os.path.abspath(os.path.expanduser(cache))
    return folder, None if size is None else str(size)
