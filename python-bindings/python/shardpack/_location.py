"""Locations with their storage options and providers, and caches, as the native module takes them."""

import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias

from shardpack._errors import UsageError

Location: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, str | int | float | bool | None]
CredentialProvider: TypeAlias = Callable[[], Mapping[str, object] | Awaitable[Mapping[str, object]]]

# What obstore's providers say about their store, in the attribute `config`.
_PROVIDER_SETTINGS = ("region", "account_name")


def locate(
    location: Location, options: StorageOptions | None, provider: CredentialProvider | None
) -> tuple[str, dict[str, str]] | tuple[str, dict[str, str], Any]:
    settings = {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in (options or {}).items()
        if value is not None
    }
    if provider is None:
        return os.fspath(location), settings
    if not callable(provider):
        raise TypeError(f"credential_provider is a callable, not {type(provider).__name__}")
    # Importing it with the package would slow the start of every command.
    from shardpack._provider import Provider

    config = getattr(provider, "config", None)
    for key in _PROVIDER_SETTINGS:
        if isinstance(config, Mapping) and config.get(key):
            settings.setdefault(key, str(config[key]))
    return os.fspath(location), settings, Provider(provider)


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
