"""Pack folders of small images into large standard shards, and read them fast.

import shardpack as sp

sp.pack("images", "shards")
for sample in sp.open("shards"):
    print(sample.key, sample.label, len(sample.image))
"""

from shardpack import transforms
from shardpack._api import copy, index, open, pack, validate
from shardpack._errors import CorruptDataError, NotFoundError, ShardpackError, StorageError, UsageError
from shardpack._loader import Loader
from shardpack._native import Batch, Dataset, Sample, __version__
from shardpack._writer import Writer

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
