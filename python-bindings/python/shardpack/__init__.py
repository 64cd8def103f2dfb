"""Pack folders of small images into large standard shards, and read them fast.

import shardpack as sp

sp.pack("images", "shards")
for sample in sp.open("shards"):
    print(sample.key, sample.label, len(sample.image))
"""

import importlib
import typing

from shardpack import transforms
from shardpack._api import copy, edit, export, index, open, pack, unpack, validate
from shardpack._errors import CorruptDataError, NotFoundError, ShardpackError, StorageError, UsageError
from shardpack._keywords import no_attribute
from shardpack._mix import mix
from shardpack._mount import Mount, mount
from shardpack._native import Batch, Dataset, Mix, Objects, Sample, __version__

_ELSEWHERE = {name: f"import shardpack.{name} first" for name in ("ray", "tensorflow", "torch")} | {
    name: f"run the command `shardpack {name}`" for name in ("convert", "diff", "doctor", "inspect")
}

if typing.TYPE_CHECKING:
    from shardpack._loader import Loader
    from shardpack._writer import Writer
else:

    def __getattr__(name: str) -> object:
        # These two need NumPy, which takes longer to import than many commands take to run.
        if name in ("Loader", "Writer"):
            return getattr(importlib.import_module(f"shardpack._{name.lower()}"), name)
        raise no_attribute(__name__, name, __all__, _ELSEWHERE)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Batch",
    "CorruptDataError",
    "Dataset",
    "Loader",
    "Mix",
    "Mount",
    "NotFoundError",
    "Objects",
    "Sample",
    "ShardpackError",
    "StorageError",
    "UsageError",
    "Writer",
    "__version__",
    "copy",
    "edit",
    "export",
    "index",
    "mix",
    "mount",
    "open",
    "pack",
    "transforms",
    "unpack",
    "validate",
]
