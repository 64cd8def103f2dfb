"""Pack folders of small images into large standard shards, and read them fast.

import shardpack as sp

sp.pack("images", "shards")
for sample in sp.open("shards"):
    print(sample.key, sample.label, len(sample.image))
"""

import importlib

from shardpack._errors import CorruptDataError, NotFoundError, ShardpackError, StorageError, UsageError
from shardpack._native import Batch, Dataset, Mix, Objects, Sample, __version__

# Every command imports this module first, and needs none of these. NumPy, or even `typing`, takes longer to
# import than many commands take to run.
_MODULE_OF = {
    **dict.fromkeys(("copy", "edit", "export", "index", "open", "pack", "unpack", "validate"), "_api"),
    **dict.fromkeys(("Mount", "mount"), "_mount"),
    "mix": "_mix",
    "Loader": "_loader",
    "Writer": "_writer",
}
_ELSEWHERE = {name: f"import shardpack.{name} first" for name in ("ray", "tensorflow", "torch")} | {
    name: f"run the command `shardpack {name}`" for name in ("convert", "diff", "doctor", "inspect")
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from shardpack import transforms
    from shardpack._api import copy, edit, export, index, open, pack, unpack, validate
    from shardpack._loader import Loader
    from shardpack._mix import mix
    from shardpack._mount import Mount, mount
    from shardpack._writer import Writer
else:

    def __getattr__(name: str) -> object:
        if name == "transforms":
            return importlib.import_module("shardpack.transforms")
        if name not in _MODULE_OF:
            from shardpack._keywords import no_attribute

            raise no_attribute(__name__, name, __all__, _ELSEWHERE)
        module = importlib.import_module(f"shardpack.{_MODULE_OF[name]}")
        globals()[name] = getattr(module, name)
        return globals()[name]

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
