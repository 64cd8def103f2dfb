"""Reads our shards with other people's packages."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from .paths import SCRIPTS


def with_webdataset(shards: list[Path] | str) -> list[dict]:
    """Undecoded samples from a list of shards or a brace pattern."""
    import webdataset

    urls = shards if isinstance(shards, str) else list(map(str, shards))
    return list(webdataset.WebDataset(urls, shardshuffle=False))


def with_tensorflow(shards: list[Path]) -> list[dict]:
    """Examples by feature name. A feature that is absent reads as empty or -1."""
    with tempfile.NamedTemporaryFile() as out:
        program = SCRIPTS / "read_with_tensorflow.py"
        done = subprocess.run([sys.executable, program, out.name, *shards], capture_output=True, timeout=300)
        assert done.returncode == 0, done.stderr.decode()
        return pickle.load(out)


def with_hugging_face(dataset: Path, cache: Path) -> dict[str, list[dict]]:
    """The rows of each split as `load_dataset` names it, with images as their bytes."""
    import datasets

    splits = {}
    for name, split in datasets.load_dataset(str(dataset), cache_dir=str(cache)).items():
        images = [column for column, kind in split.features.items() if isinstance(kind, datasets.Image)]
        for column in images:
            split = split.cast_column(column, datasets.Image(decode=False))
        splits[name] = [
            row | {column: row[column] and row[column]["bytes"] for column in images} for row in split
        ]
    return splits
