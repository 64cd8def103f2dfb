"""Fixtures for every test file. Helpers that need no fixture are in the modules beside this one."""

import itertools
import os
import shutil
from pathlib import Path

import pytest

# Hugging Face reads these when it is imported.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}
pytest.register_assert_rewrite("running", "other_readers")

import fashion_mnist  # noqa: E402
import shardpack as sp  # noqa: E402
from running import shardpack  # noqa: E402
from trees import Tree, write_tree  # noqa: E402

FORMATS = ("tar", "tfrecord")


@pytest.fixture(params=FORMATS)
def shard_format(request) -> str:
    """Runs the test once for each format."""
    return request.param


@pytest.fixture
def source(tmp_path) -> Path:
    """Where a test's tree goes. It does not exist yet."""
    return tmp_path / "source"


@pytest.fixture
def dest(tmp_path) -> Path:
    """Where a test's dataset goes. It does not exist yet."""
    return tmp_path / "shards"


@pytest.fixture
def packed(tmp_path):
    """`packed(tree, **options)` writes a tree, packs it with `sp.pack` and returns the dataset's folder."""
    numbers = itertools.count()

    def make(tree: Tree, **options) -> Path:
        folder = tmp_path / f"packed{next(numbers)}"
        sp.pack(write_tree(folder / "source", tree), folder / "shards", **options)
        return folder / "shards"

    return make


@pytest.fixture(scope="session")
def fashion_tree(tmp_path_factory):
    """Fashion-MNIST as 70,000 PNGs in `train/` and `test/` class folders. Tests must not change it."""
    root = tmp_path_factory.mktemp("fashion")
    yield fashion_mnist.write(root / "source")
    shutil.rmtree(root)


@pytest.fixture(scope="session")
def fashion_shards(fashion_tree) -> dict[str, Path]:
    """`fashion_tree` packed by the installed `pack`, by format. Tests must not change them."""
    datasets = {name: fashion_tree.parent / name for name in FORMATS}
    for name, folder in datasets.items():
        shardpack(
            fashion_tree, folder, "--format", name, "--shard-size", "16MiB", "--threads", 8, program="pack"
        )
    return datasets
