"""Reads datasets into values that can be compared between kinds of storage."""

import zlib
from pathlib import Path

import shardpack as sp

from .damage import shards_of


class SmallLoader(sp.Loader):
    """Has several blocks and windows in a dataset of a few megabytes."""

    _BLOCK_BYTES = 512 << 10
    _WINDOW_BYTES = 4 << 20


def digest(samples) -> list[tuple[str, int | None, int]]:
    return [(sample.key, sample.label, zlib.crc32(sample.image)) for sample in samples]


def one_pass(loader) -> list[list[tuple[str, int | None, int]]]:
    return [digest(batch.samples) for batch in loader]


def epoch(dataset, **options):
    return one_pass(SmallLoader(dataset, 32, **options))


def shard_bytes(dataset: Path) -> int:
    return sum(shard.stat().st_size for shard in shards_of(dataset))
