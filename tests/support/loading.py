"""Small datasets for the loader, passes over them as plain lists, and scripts that use them."""

import contextlib
import functools
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import shardpack as sp

from .cli import TIMEOUT_SECONDS
from .images import png
from .trees import Tree, write_tree

_FOLDER = tempfile.TemporaryDirectory(prefix="shardpack-tests-")


def packed_once(tree: Tree, **options) -> Path:
    """Packs a tree into a folder that lasts as long as the test run."""
    folder = Path(tempfile.mkdtemp(dir=_FOLDER.name))
    sp.pack(write_tree(folder / "source", tree), folder / "shards", quiet=True, **options)
    return folder / "shards"


@functools.cache
def numbered_shards(samples: int, classes: int = 2, **options) -> Path:
    """Different 8x6 PNGs of one length, a class after another. Tests must not change them."""
    tree = {f"c{n * classes // samples:03}/{n:05}.png": png(n) for n in range(samples)}
    return packed_once(tree, **options)


def numbered(samples: int, classes: int = 2, **options):
    return sp.open(numbered_shards(samples, classes, **options))


def one_pass(loader) -> list[list[int]]:
    """The indices in each batch."""
    return [batch.indices.tolist() for batch in loader]


def ranks(ds, world_size: int, loader=sp.Loader, **options) -> list:
    """A loader for each rank."""
    return [loader(ds, rank=rank, world_size=world_size, **options) for rank in range(world_size)]


def flat(lists) -> list:
    return [item for items in lists for item in items]


def only_batch(ds, **options):
    """The whole dataset in stored order."""
    [batch] = sp.Loader(ds, batch_size=len(ds), shuffle=False, **options)
    return batch


@contextlib.contextmanager
def python_started(script: str, *args):
    """A script that has `os`, `sys`, `sp` and `T`. It runs beside the test, and never outlives it."""
    imports = "import os, sys\nimport shardpack as sp\nfrom shardpack import transforms as T\n"
    line = [sys.executable, "-u", "-c", imports + textwrap.dedent(script), *map(str, args)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def python(script: str, *args) -> str:
    """What a script prints. It must succeed and leave stderr empty."""
    with python_started(script, *args) as process:
        stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert (process.returncode, stderr) == (0, ""), f"exit {process.returncode}: {stderr}"
    return stdout
