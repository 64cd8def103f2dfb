"""Who takes part."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Contender:
    """A loader with its settings.

    Attributes:
        name: What `--peers` and the results call it.
        loader: Its module in `loaders`. For a peer, also its environment and its file in `requirements`.
        checks: Whether its reads notice a flipped byte.
        decodes: What its decoded rows read: its packed dataset, the tree, or a copy packed for them alone.
        lacks: The rows that it has no way to do, each with the reason.
        options: Passed on as `Job.options`.
    """

    name: str
    title: str
    loader: str
    checks: bool = False
    decodes: Literal["dataset", "tree", "copy"] = "dataset"
    lacks: dict[str, str] = field(default_factory=dict)
    options: dict[str, int] = field(default_factory=dict)

    @property
    def is_peer(self) -> bool:
        return self.loader != "shardpack"


_STREAMS = {"random": "no reads by index"}

OURS = Contender("shardpack", "shardpack", "shardpack", checks=True)
TILED = Contender(
    "tile-jpeg", "shardpack --tile-jpeg", "shardpack", checks=True, decodes="copy", options={"tile_jpeg": 1}
)
ONE_THREAD = Contender("one-thread", "shardpack, 1 thread", "shardpack", checks=True, options={"threads": 1})
TWO_THREADS = Contender(
    "two-threads", "shardpack, 2 threads", "shardpack", checks=True, options={"threads": 2}
)
IMAGE_FOLDER = Contender(
    "imagefolder", "ImageFolder", "imagefolder", decodes="tree", lacks={"pack": "reads loose files"}
)
PEERS = [
    IMAGE_FOLDER,
    Contender("webdataset", "webdataset", "webdataset"),
    Contender("tfdata", "tf.data", "tfdata", checks=True, decodes="tree", lacks=_STREAMS),
    Contender("ffcv", "FFCV", "ffcv", decodes="copy"),
    Contender("dali", "DALI on CPU", "dali", decodes="tree", lacks=_STREAMS),
    Contender("litdata", "LitData", "litdata"),
    Contender("mosaic", "Mosaic Streaming", "mosaic"),
    Contender("grain", "Grain with ArrayRecord", "grain", checks=True),
    Contender("huggingface", "Hugging Face datasets", "huggingface"),
]
LOADERS = [OURS, TILED, *PEERS]
