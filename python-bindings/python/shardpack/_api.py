"""The top-level functions."""

import json
from typing import Any, Literal, Unpack

from shardpack import _native
from shardpack._keywords import suggesting
from shardpack._location import Location, StorageOptions, locate, locate_cache
from shardpack._pack_options import PackOptions, keywords


@suggesting
def open(
    location: Location,
    split: str | None = None,
    *,
    cache: Literal["memory"] | Location | None = None,
    cache_size: int | str | None = None,
    storage_options: StorageOptions | None = None,
) -> _native.Dataset:
    """Opens one split of a dataset. It takes the same short time whatever the dataset's size.

    Args:
        location: A folder, or a URL such as `s3://bucket/shards`.
        split: By default the only one, or else `train`.
        cache: "memory", or a folder on a local disk, in which to keep the shards' bytes as they are read.
        cache_size: The most that the cache holds, such as "50GB"; by default half of what is free.
        storage_options: Settings for an object store, by `object_store`'s configuration keys.
    """
    checked_cache = locate_cache(cache, cache_size)
    return _native.open(locate(location, storage_options), split, checked_cache)


def pack(
    source: Location,
    dest: Location,
    *,
    storage_options: StorageOptions | None = None,
    **options: Unpack[PackOptions],
) -> dict[str, Any]:
    """Packs a folder or an archive of images, and returns what `pack --json` prints.

    The keywords are the command's options; `pack --help` explains them. Those that can be repeated take a
    list, `holdout` and `with_` also a dictionary, and `classes` also a list of names.

    Raises:
        CorruptDataError: The source has no images, or has bad files and `skip_bad` is not set.
        NotFoundError: The source does not exist.
        UsageError: Options clash, or the destination holds something else.
        StorageError: The storage failed or refused. Calling it again keeps the shards that were finished.
    """
    places = locate(source, storage_options), locate(dest, storage_options)
    report: dict[str, Any] = json.loads(_native.pack(*places, keywords(options)))
    return report


@suggesting
def validate(
    location: Location,
    *,
    split: str | None = None,
    quick: bool = False,
    decode: bool = False,
    source: Location | None = None,
    strict: bool = False,
    quiet: bool = False,
    storage_options: StorageOptions | None = None,
) -> dict[str, Any]:
    """Checks every byte of a dataset, and returns what `shardpack validate --json` prints.

    Damage is not raised: it is listed under `findings`, and `ok` is then false.

    Args:
        split: Check only this one.
        quick: Check the manifest, the index and the shards' sizes, but read no shard.
        decode: Also decode every image.
        source: Also compare with the folder or archive that was packed.
        strict: Let warnings make `ok` false too.
        quiet: Show no progress.
    """
    tree = None if source is None else locate(source, storage_options)
    flags = {"quick": bool(quick), "decode": bool(decode), "strict": bool(strict), "quiet": bool(quiet)}
    options = {"split": split, "source": tree, **flags}
    verdict: dict[str, Any] = json.loads(_native.validate(locate(location, storage_options), options))
    return verdict


@suggesting
def copy(
    source: Location, dest: Location, *, quiet: bool = False, storage_options: StorageOptions | None = None
) -> dict[str, Any]:
    """Copies a dataset, checking every byte, and returns what `shardpack copy --json` prints.

    Calling it again after a failure keeps the files that were finished.
    """
    places = locate(source, storage_options), locate(dest, storage_options)
    copied: dict[str, Any] = json.loads(_native.copy(*places, bool(quiet)))
    return copied


@suggesting
def index(
    folder: Location,
    *,
    out: Location | None = None,
    number_keys: bool = False,
    skip_bad: bool = False,
    quiet: bool = False,
    storage_options: StorageOptions | None = None,
) -> dict[str, Any]:
    """Indexes tar or TFRecord shards where they lie, and returns what `shardpack index --json` prints.

    Args:
        out: Write the manifest and the index here, and not beside the shards.
        number_keys: Key each sample by its shard and its number there, for shards whose own keys repeat.
        skip_bad: Leave out damaged shards, and accept gaps in their numbers.
        quiet: Show no progress.
    """
    elsewhere = None if out is None else locate(out, storage_options)
    flags = {"number_keys": bool(number_keys), "skip_bad": bool(skip_bad), "quiet": bool(quiet)}
    options = {"out": elsewhere, **flags}
    indexed: dict[str, Any] = json.loads(_native.index(locate(folder, storage_options), options))
    return indexed
