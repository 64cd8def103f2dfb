"""Pack folders of small images into large standard shards, and read them fast.

import shardpack as sp

sp.pack("images", "shards")
for sample in sp.open("shards"):
    print(sample.key, sample.label, len(sample.image))
"""

import importlib
import typing

from shardpack import transforms
from shardpack._api import copy, index, open, pack, validate
from shardpack._errors import CorruptDataError, NotFoundError, ShardpackError, StorageError, UsageError
from shardpack._native import Batch, Dataset, Sample, __version__

if typing.TYPE_CHECKING:
    from shardpack._loader import Loader
    from shardpack._writer import Writer
else:
    # These two need NumPy, which takes longer to import than many commands take to run.
    def __getattr__(name: str) -> type:
        if name not in ("Loader", "Writer"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"shardpack._{name.lower()}"), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Batch",
    "CorruptDataError",
    "Dataset",
    "Loader",
    "NotFoundError",
    "Sample",
    "ShardpackError",
    "StorageError",
    "UsageError",
    "Writer",
    "__version__",
    "copy",
    "index",
    "open",
    "pack",
    "transforms",
    "validate",
]
