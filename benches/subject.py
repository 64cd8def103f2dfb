"""One image set under measurement: its files, the shards packed from them, and what both hold."""

import functools
import json
import shutil
from pathlib import Path

import commands
from turns import read_through, require

SHARD_SIZE = "64MiB"
_TAR_BLOCK_BYTES = 512


class Subject:
    """The tree of an image set, and a scratch folder on the same disk for what is made from it."""

    def __init__(self, tree: Path, scratch: Path, name: str = "") -> None:
        self.name = name or tree.name
        self.tree = tree
        self.scratch = scratch
        self.files = sorted(tree.glob("*/*"))
        sizes = [path.stat().st_size for path in self.files]
        self.samples = len(sizes)
        self.image_bytes = sum(sizes)
        self.min_tar_bytes = sum(_TAR_BLOCK_BYTES + size + -size % _TAR_BLOCK_BYTES for size in sizes)

    def pack(self, dest: Path) -> commands.Finished:
        """Runs the installed `pack`, and checks that it took every sample."""
        options = ("--shard-size", SHARD_SIZE, "--json", "--quiet")
        finished = commands.run(commands.installed("pack"), self.tree, dest, *options)
        samples = json.loads(finished.stdout)["splits"]["train"]["samples"]
        require(samples == self.samples, f"pack took {samples} of {self.samples} samples")
        self.require_whole_tars(dest)
        return finished

    def require_whole_tars(self, folder: Path) -> None:
        """Checks that the tars in `folder` are large enough to hold every file."""
        written = sum(path.stat().st_size for path in folder.glob("*.tar"))
        require(written >= self.min_tar_bytes, f"{folder} has {written} of {self.min_tar_bytes} bytes")

    def fresh_output(self) -> Path:
        """Returns a path in the scratch folder, having removed what was last written there."""
        path = self.scratch / "output"
        shutil.rmtree(path, ignore_errors=True)
        return path

    @functools.cached_property
    def dataset(self) -> Path:
        """The packed set. It is packed on every run, so that it comes from the build under test."""
        dest = self.scratch / "dataset"
        self.pack(dest)
        return dest

    @functools.cached_property
    def shards(self) -> list[Path]:
        return sorted(self.dataset.glob("*.tar"))

    @functools.cached_property
    def shard_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.shards)

    def warm_dataset(self) -> None:
        read_through(path for path in self.dataset.iterdir() if path.is_file())
