"""Who takes part."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Contender:
    """A loader with its settings.

    Attributes:
        name: What `--peers` and the results call it.
        loader: Its module in `loaders`.
        environment: Its environment and its file in `requirements`, or "" for the package under test.
        checks: Whether its reads notice a flipped byte.
        decodes: What its decoded rows read: its packed dataset, the tree, or a copy packed for them alone.
        rows: The only rows that it is in. In the others it would repeat another contender.
        takes_tiny: Whether its settings matter for tiny images.
        lacks: The rows that it has no way to do, each with the reason.
        options: Passed on as `Job.options`.
    """

    name: str
    title: str
    loader: str
    environment: str = ""
    checks: bool = False
    decodes: Literal["dataset", "tree", "copy"] = "dataset"
    rows: tuple[str, ...] = ("pack", "sequential", "random", "decoded", "cold")
    takes_tiny: bool = True
    lacks: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_peer(self) -> bool:
        return self.loader != "shardpack"


OURS = Contender("shardpack", "shardpack", "shardpack", checks=True)


def _ours(name: str, title: str, row: str = "decoded", **fields: Any) -> Contender:
    return dataclasses.replace(OURS, name=name, title=title, rows=(row,), **fields)


def _peer(name: str, title: str, loader: str = "", **fields: Any) -> Contender:
    return Contender(name, title, loader or name, environment=loader or name, **fields)


FIRST_EPOCH = _ours("first-epoch", "shardpack, first epoch", options={"first_epoch": True})
ENTRY_POINTS = _ours(
    "entry-points",
    "shardpack --entry-points, first epoch",
    decodes="copy",
    takes_tiny=False,
    options={"first_epoch": True, "pack": {"entry_points": True}},
)
PIXEL_CACHE = _ours("pixel-cache", "shardpack with pixel_cache", options={"loader": {"pixel_cache": "20GB"}})
TILED = _ours(
    "tile-jpeg",
    "shardpack --tile-jpeg",
    decodes="copy",
    takes_tiny=False,
    options={"pack": {"tile_jpeg": True}},
)
VERSION_1 = _ours("version-1", "shardpack version 1", environment="version-1")
ONE_THREAD = _ours("one-thread", "shardpack, 1 thread", "threads", options={"loader": {"threads": 1}})
TWO_THREADS = _ours("two-threads", "shardpack, 2 threads", "threads", options={"loader": {"threads": 2}})

_STREAMS = {"random": "no reads by index"}
_LOOSE = {"pack": "reads loose files"}

IMAGE_FOLDER = _peer("imagefolder", "ImageFolder", decodes="tree", lacks=_LOOSE)
PEERS = [
    IMAGE_FOLDER,
    _peer("torchcodec", "TorchCodec in a DataLoader", decodes="tree", rows=("decoded",)),
    _peer("webdataset", "webdataset"),
    _peer("tfdata", "tf.data", checks=True, decodes="tree", lacks=_STREAMS),
    _peer("ffcv", "FFCV", decodes="copy"),
    _peer("dali", "DALI on CPU", decodes="tree", lacks=_STREAMS),
    _peer("spdl", "SPDL", decodes="tree", rows=("decoded", "cold"), lacks=_LOOSE),
    _peer("litdata", "LitData"),
    _peer(
        "litdata-threads",
        "LitData on threads",
        "litdata",
        rows=("decoded", "cold"),
        options={"threads": True},
    ),
    _peer("mosaic", "Mosaic Streaming"),
    _peer("grain", "Grain with ArrayRecord", checks=True),
    _peer("huggingface", "Hugging Face datasets"),
]
LOADERS = [OURS, FIRST_EPOCH, ENTRY_POINTS, PIXEL_CACHE, TILED, VERSION_1, *PEERS]
