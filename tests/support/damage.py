"""Damages the files of a dataset, and mends them again."""

import contextlib
from pathlib import Path


@contextlib.contextmanager
def flipped(path: Path, offset: int):
    """Flips one bit of the byte at `offset` until the block ends. Negative offsets count from the end."""
    offset %= path.stat().st_size

    def flip():
        with path.open("r+b") as file:
            file.seek(offset)
            byte = file.read(1)[0]
            file.seek(offset)
            file.write(bytes([byte ^ 1 << offset % 8]))

    flip()
    try:
        yield
    finally:
        flip()


def shards_of(dataset: Path, split: str = "train") -> list[Path]:
    return sorted(dataset.glob(f"{split}-[0-9]*"))


def locate(dataset: Path, content: bytes) -> tuple[Path, int]:
    """The one shard that holds `content`, and its offset there."""
    shards = (shard for shard in shards_of(dataset, "*") if content in shard.read_bytes())
    [shard] = shards
    return shard, shard.read_bytes().index(content)
