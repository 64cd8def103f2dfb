"""The top-level functions."""

import json
import os
from collections.abc import Iterable
from typing import Any, Literal, Unpack

from shardpack import _native
from shardpack._checks import chosen_classes, names
from shardpack._keywords import suggesting
from shardpack._location import CredentialProvider, Location, StorageOptions, locate, locate_cache
from shardpack._pack_options import PackOptions, keywords


@suggesting
def open(
    location: Location,
    split: str | None = None,
    *,
    cache: Literal["memory"] | Location | None = None,
    cache_size: int | str | None = None,
    storage_options: StorageOptions | None = None,
    credential_provider: CredentialProvider | None = None,
) -> _native.Dataset:
    """Opens one split of a dataset. It takes the same short time whatever the dataset's size.

    Args:
        location: A folder, or a URL such as `s3://bucket/shards`.
        split: By default the only one, or else `train`.
        cache: "memory", or a folder on a local disk, in which to keep the shards' bytes as they are read.
        cache_size: The most that the cache holds, such as "50GB"; by default half of what is free.
        storage_options: Settings for an object store, by `object_store`'s configuration keys.
        credential_provider: A callable that gives an object store's credentials, as for `obstore`.
    """
    checked_cache = locate_cache(cache, cache_size)
    return _native.open(locate(location, storage_options, credential_provider), split, checked_cache)


def pack(
    source: Location,
    dest: Location,
    *,
    storage_options: StorageOptions | None = None,
    credential_provider: CredentialProvider | None = None,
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
    origin = locate(source, storage_options, credential_provider)
    target = locate(dest, storage_options, credential_provider)
    report: dict[str, Any] = json.loads(_native.pack(origin, target, keywords(options)))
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
    fail_on: Iterable[str] | str | None = None,
    ignore: Iterable[str] | str | None = None,
    quiet: bool = False,
    storage_options: StorageOptions | None = None,
    credential_provider: CredentialProvider | None = None,
) -> dict[str, Any]:
    """Checks every byte of a dataset, and returns what `shardpack validate --json` prints.

    Damage is not raised: it is listed under `findings`, and `ok` is then false.

    Args:
        split: Check only this one.
        quick: Check the manifest, the index and the shards' sizes, but read no shard.
        decode: Also decode every image.
        source: Also compare with the folder or archive that was packed.
        strict: Let warnings make `ok` false too.
        fail_on: The codes of findings to make errors, such as `["split-leak", "label-conflict"]`.
        ignore: The codes of findings to leave out, also with `strict`. Those of damage are refused.
        quiet: Show no progress.
    """
    tree = None if source is None else locate(source, storage_options, credential_provider)
    flags = {"quick": bool(quick), "decode": bool(decode), "strict": bool(strict), "quiet": bool(quiet)}
    codes = {"fail_on": names(fail_on or ()), "ignore": names(ignore or ())}
    options = {"split": split, "source": tree, **flags, **codes}
    place = locate(location, storage_options, credential_provider)
    verdict: dict[str, Any] = json.loads(_native.validate(place, options))
    return verdict


@suggesting
def copy(
    source: Location,
    dest: Location,
    *,
    sync: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
    storage_options: StorageOptions | None = None,
    credential_provider: CredentialProvider | None = None,
) -> dict[str, Any]:
    """Copies a dataset, checking every byte, and returns what `shardpack copy --json` prints.

    Calling it again after a failure keeps the files that were finished.

    Args:
        sync: Bring an earlier state of the dataset up to date, moving only the files that it lacks.
        dry_run: Say what would be copied, and write nothing.
        quiet: Show no progress.
    """
    origin = locate(source, storage_options, credential_provider)
    target = locate(dest, storage_options, credential_provider)
    flags = {"sync": bool(sync), "dry_run": bool(dry_run), "quiet": bool(quiet)}
    copied: dict[str, Any] = json.loads(_native.copy(origin, target, flags))
    return copied


@suggesting
def edit(
    dataset: Location,
    *,
    drop: Location | None = None,
    labels: Location | None = None,
    split: str | None = None,
    encoding: str | None = None,
    clear: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
    storage_options: StorageOptions | None = None,
    credential_provider: CredentialProvider | None = None,
) -> dict[str, Any]:
    """Drops or relabels samples in place, and returns what `shardpack edit --json` prints.

    Args:
        drop: A file of keys to drop, one a line or in a column called `key`.
        labels: A table of keys and their new classes, such as `export`'s. Other samples stay as they are.
        split: Edit only this one.
        encoding: That of the two files, such as "shift_jis".
        clear: Forget the earlier edits, so that the next `pack(..., sync=True)` undoes them.
        dry_run: Say what would change, and write nothing.
        quiet: Show no progress.
    """
    files = {"drop": drop and os.fspath(drop), "labels": labels and os.fspath(labels)}
    flags = {"clear": bool(clear), "dry_run": bool(dry_run), "quiet": bool(quiet)}
    options = {"split": split, "encoding": encoding, **files, **flags}
    place = locate(dataset, storage_options, credential_provider)
    edited: dict[str, Any] = json.loads(_native.edit(place, options))
    return edited


@suggesting
def index(
    folder: Location,
    *,
    out: Location | None = None,
    number_keys: bool = False,
    skip_bad: bool = False,
    entry_points: bool = False,
    quiet: bool = False,
    storage_options: StorageOptions | None = None,
    credential_provider: CredentialProvider | None = None,
) -> dict[str, Any]:
    """Indexes tar or TFRecord shards where they lie, and returns what `shardpack index --json` prints.

    Args:
        out: Write the manifest and the index here, and not beside the shards.
        number_keys: Key each sample by its shard and its number there, for shards whose own keys repeat.
        skip_bad: Leave out damaged shards, and accept gaps in their numbers.
        entry_points: Keep entry points into the JPEGs in the index, so that random crops decode faster from
            the first epoch on. This also adds them to a packed dataset. One that has them keeps them.
        quiet: Show no progress.
    """
    elsewhere = None if out is None else locate(out, storage_options, credential_provider)
    flags = {"number_keys": bool(number_keys), "skip_bad": bool(skip_bad), "quiet": bool(quiet)}
    options = {"out": elsewhere, "entry_points": bool(entry_points), **flags}
    place = locate(folder, storage_options, credential_provider)
    indexed: dict[str, Any] = json.loads(_native.index(place, options))
    return indexed


@suggesting
def unpack(
    location: Location,
    folder: Location,
    *,
    split: str | None = None,
    classes: str | Iterable[str] | None = None,
    by_label: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
    storage_options: StorageOptions | None = None,
    credential_provider: CredentialProvider | None = None,
) -> dict[str, Any]:
    """Restores the packed files, replacing none, and returns what `shardpack unpack --json` prints.

    Calling it again after a failure keeps the files that were finished.

    Args:
        split: Only this one.
        classes: Only the samples that have one of these classes, as a label or as an object.
        by_label: Lay the files out as `<split>/<class>/<name>`, by the labels that they have now.
        dry_run: Say what would be written, and write nothing.
        quiet: Show no progress.
    """
    flags = {"by_label": bool(by_label), "dry_run": bool(dry_run), "quiet": bool(quiet)}
    options = {"split": split, "classes": chosen_classes(classes), **flags}
    origin = locate(location, storage_options, credential_provider)
    target = locate(folder, storage_options, credential_provider)
    unpacked: dict[str, Any] = json.loads(_native.unpack(origin, target, options))
    return unpacked


@suggesting
def export(
    location: Location,
    out: Location,
    *,
    to: Literal["parquet", "arrow", "csv", "coco", "dali", "wids"] | None = None,
    split: str | None = None,
    dry_run: bool = False,
    quiet: bool = False,
    storage_options: StorageOptions | None = None,
    credential_provider: CredentialProvider | None = None,
) -> dict[str, Any]:
    """Writes the table of samples, their objects or another reader's index, as `shardpack export` does.

    It returns what that prints with `--json`.

    Args:
        out: The file to write, or a folder for "dali", and for "coco" or "wids" with a file for each split.
        to: What to write; by default, what `out` ends in.
        split: Only this one.
        dry_run: Say what would be written, and write nothing.
        quiet: Show no progress.
    """
    options = {"to": to, "split": split, "dry_run": bool(dry_run), "quiet": bool(quiet)}
    place = locate(location, storage_options, credential_provider)
    exported: dict[str, Any] = json.loads(_native.export(place, os.fspath(out), options))
    return exported
