"""The top-level functions."""

import json
import os
from typing import Any, Literal, TypeAlias

from shardpack import _native
from shardpack._errors import UsageError

Location: TypeAlias = str | os.PathLike[str]


def open(location: Location, split: str | None = None) -> _native.Dataset:
    """Opens one split of a dataset: by default the only one, or else `train`.

    It takes the same short time whatever the dataset's size.
    """
    return _native.open(location, split)


def pack(
    source: Location,
    dest: Location,
    *,
    format: Literal["tar", "tfrecord"] = "tar",
    shard_size: int | str = "256MiB",
    seed: int = 0,
    no_shuffle: bool = False,
    split: str | None = None,
    no_labels: bool = False,
    check: Literal["header", "full"] = "header",
    skip_bad: bool = False,
    dry_run: bool = False,
    threads: int | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Packs a folder of images, and returns what `pack --json` prints.

    The keywords are the command's options; `pack --help` explains them.

    Raises:
        CorruptDataError: The source has no images, or has bad files and `skip_bad` is not set.
        UsageError: The source does not exist, or the destination holds something else.
    """
    if not 0 <= seed < 2**64 or (threads is not None and threads < 1):
        raise UsageError(f"seed must be from 0 to 2**64 - 1 and threads at least 1, not {seed} and {threads}")
    keywords = {
        "format": format,
        "shard_size": str(shard_size),
        "seed": seed,
        "no_shuffle": no_shuffle,
        "split": split,
        "no_labels": no_labels,
        "check": check,
        "skip_bad": skip_bad,
        "dry_run": dry_run,
        "threads": threads,
        "quiet": quiet,
    }
    report: dict[str, Any] = json.loads(_native.pack(source, dest, keywords))
    return report


def validate(
    dataset: Location,
    *,
    split: str | None = None,
    quick: bool = False,
    decode: bool = False,
    source: Location | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Checks every byte of a dataset, and returns what `shardpack validate --json` prints.

    Damage is not raised: it is listed under `findings`, and `ok` is then false.
    """
    keywords = {"split": split, "quick": quick, "decode": decode, "source": source, "quiet": quiet}
    verdict: dict[str, Any] = json.loads(_native.validate(dataset, keywords))
    return verdict
