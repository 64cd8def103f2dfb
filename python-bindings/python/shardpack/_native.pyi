from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, SupportsIndex, TypeAlias, final, overload

import numpy as np
from numpy.typing import NDArray

_Location: TypeAlias = tuple[str, dict[str, str]] | tuple[str, dict[str, str], object]
_Cache: TypeAlias = tuple[str | None, str | None]
_Items: TypeAlias = Iterable[SupportsIndex | str] | NDArray[np.bool_] | NDArray[np.integer[Any]] | slice

__version__: str

@final
class Objects:
    """The objects of one image. Row n of each array is about the same object."""

    @property
    def boxes(self) -> NDArray[np.float32]:
        """(N, 4): left, top, right and bottom, in pixels."""
    @property
    def labels(self) -> NDArray[np.int64]:
        """Positions in the dataset's `object_classes`."""
    @property
    def category_ids(self) -> NDArray[np.int64]:
        """The classes' numbers in the annotations."""
    @property
    def iscrowd(self) -> NDArray[np.bool_]: ...
    @property
    def areas(self) -> NDArray[np.float32]: ...
    @property
    def keypoints(self) -> NDArray[np.float32] | None:
        """(N, K, 3): x, y and visibility. None if there are none, or they were not asked for."""
    @property
    def masks(self) -> NDArray[np.uint8] | None:
        """(N, H, W) of 0 and 1. A sample's are drawn on first use; a batch has None unless asked for them."""
    @property
    def image_id(self) -> int | str | None:
        """What the annotations call the image."""
    @property
    def size(self) -> tuple[int, int]:
        """The height and width of the image that they lie on."""
    def __len__(self) -> int: ...

@final
class Sample:
    """One sample: a key, any labels, and named fields of bytes. Its checksum has been checked."""

    @property
    def key(self) -> str: ...
    @property
    def index(self) -> int:
        """Its position in the dataset or view that it was read from."""
    @property
    def label(self) -> int | None:
        """Its label, the first of several, or None."""
    @property
    def labels(self) -> list[int]: ...
    @property
    def image(self) -> bytes:
        """The bytes of its image, whatever the format."""
    @property
    def fields(self) -> tuple[str, ...]:
        """The names of its fields, sorted, such as `("cls", "jpg")`."""
    @property
    def objects(self) -> Objects:
        """The objects in its COCO, VOC or YOLO annotations, in the stored image's pixels.

        Each use parses them anew, and raises `CorruptDataError` if they are malformed.
        """
    def view(self, field: str | None = None) -> memoryview:
        """A field, by default the image, as a read-only view that makes no copy."""
    @overload
    def decode(self, field: None = None, *, exif: bool = False) -> NDArray[np.uint8]:
        """The image as RGB (H, W, 3), turned upright if `exif`."""
    @overload
    def decode(self, field: str, *, exif: bool = False) -> Any:
        """A field by its type: `json`, `txt`, `xml`, `cls`, `npy` or an image; any other as bytes.

        A field such as `png` or `mask.png` keeps its stored values: palette indices, 16 bits, one channel.
        """
    def _repr_png_(self) -> bytes | None: ...
    def _describe(self) -> str: ...
    def __getitem__(self, field: str, /) -> bytes:
        """A field's bytes. `"mask"` stands for `"mask.png"` if no other field starts so."""
    def __contains__(self, field: str, /) -> bool: ...

@final
class Dataset:
    """One split of a dataset, or a view of one. It can be shared among threads, forked and pickled.

    A read raises `CorruptDataError`, naming shard and key, if the bytes are not those that were packed.
    """

    @property
    def split(self) -> str: ...
    @property
    def fingerprint(self) -> str:
        """The hash that identifies the whole dataset."""
    @property
    def classes(self) -> list[str]:
        """The class names; a label is a position in this list."""
    @property
    def object_classes(self) -> list[str]:
        """The classes of objects in all splits. If the manifest lacks them, the first use scans for them."""
    @property
    def multi_label(self) -> bool:
        """Whether samples have lists of labels."""
    @property
    def labels(self) -> NDArray[np.int64]:
        """Each sample's first label, or -1 for none, as a read-only array. No shard is read."""
    def keys(self) -> list[str]:
        """All keys in order. No shard is read."""
    def has_field(self, field: str) -> NDArray[np.bool_]:
        """For each sample, whether it has this field, as an array for `select`. No shard is read."""
    def take(self, items: _Items) -> list[Sample]:
        """Reads the samples with these indices or keys together, and returns them in that order."""
    def select(self, items: _Items) -> Dataset:
        """A view of the samples chosen by a mask, indices or keys. It reads nothing."""
    def to_arrow(self) -> Any:
        """The table of its samples, as a `pyarrow.Table`. No shard is read."""
    def _repr_html_(self) -> str: ...
    def _contents(self) -> tuple[list[str], list[str], int]: ...
    def _source_paths(self) -> list[bytes]: ...
    def __getitems__(self, items: _Items) -> list[Sample]: ...
    @overload
    def __getitem__(self, item: SupportsIndex | str, /) -> Sample: ...
    @overload
    def __getitem__(self, item: slice, /) -> Dataset: ...
    def __len__(self) -> int: ...
    def __contains__(self, key: object, /) -> bool: ...
    def __iter__(self) -> Iterator[Sample]:
        """The samples in order, fetched ahead in large reads."""

@final
class Mix:
    """Several datasets that a `Loader` reads as one. `shardpack.mix` makes it."""

    def __new__(cls, datasets: list[Dataset], weights: list[float] | None, samples: int | None) -> Mix: ...
    @property
    def datasets(self) -> list[Dataset]:
        """The datasets, by which `batch.sources` counts."""
    @property
    def counts(self) -> list[int]:
        """How many samples an epoch draws from each dataset."""
    @property
    def classes(self) -> list[str]:
        """The datasets' classes, united by name in the order in which they come."""
    @property
    def object_classes(self) -> list[str]:
        """The same for the classes of their objects."""
    @property
    def multi_label(self) -> bool:
        """Whether any dataset has lists of labels."""
    def __len__(self) -> int: ...

@final
class Batch:
    """One rank's samples of one step. Its arrays are yours: they are never written again."""

    @property
    def images(self) -> Any:
        """(B, H, W, C) in the type that the transform ends in, or None without one. `Views` gives a list."""
    @property
    def labels(self) -> NDArray[Any]:
        """int64 with -1 for no label; float32 for a `target`, and as (B, classes) for lists or mixing."""
    @property
    def masks(self) -> dict[str, Any]:
        """For each name in `masks`, (B, H, W) or (B, H, W, C) of uint8 or uint16. `Views` gives lists."""
    @property
    def objects(self) -> Any:
        """Each sample's `Objects`, or None if they were not asked for. `Views` gives a list of such lists."""
    @property
    def fields(self) -> dict[str, Any]:
        """For each name in `fields`, the samples' values: stacked where they can be, and else a list."""
    @property
    def sizes(self) -> Any:
        """(B, 2) int64: each image's height and width, before any padding. `Views` gives a list."""
    @property
    def indices(self) -> NDArray[np.int64]:
        """Each sample's index in its dataset or view."""
    @property
    def sources(self) -> NDArray[np.int64]:
        """The position in a mix of each sample's dataset."""
    @property
    def keys(self) -> list[str]: ...
    @property
    def samples(self) -> list[Sample]: ...
    @property
    def crops(self) -> Any:
        """(B, 4) int64: top, left, height and width in each source image. `Views` gives a list."""
    @property
    def flips(self) -> Any:
        """(B, 2) bool: whether each image was flipped horizontally, and vertically. `Views` gives a list."""
    @property
    def _substitutions(self) -> list[str]: ...
    def __len__(self) -> int: ...

@final
class Loader:
    def __new__(
        cls,
        data: Dataset | Mix,
        settings: str,
        transforms: str,
        weights: NDArray[np.float64] | None,
        ranks: tuple[int, int],
    ) -> Loader: ...
    def set_transforms(self, transforms: str) -> None: ...
    def start(self, host: object, sampler: Iterator[Any] | None) -> Iterator[Batch]: ...
    def next_start(self) -> tuple[int, int]: ...
    def check_resumable(self, state: str) -> None: ...
    def peek(self, samples: int, stacks: bool, host: object) -> Batch: ...
    def batches(self) -> int: ...
    def batches_per_epoch(self) -> int: ...
    def set_epoch(self, epoch: int) -> None: ...
    def set_ranks(self, ranks: tuple[int, int]) -> None: ...
    def state(self) -> str: ...
    def load_state(self, state: str) -> None: ...
    def stats(self) -> str: ...
    def times(self) -> tuple[list[float], list[float], list[float]]: ...
    def expects_pillow(self) -> bool: ...
    def outlines(self) -> tuple[list[tuple[list[int] | None, int | None, str | None]], bool]: ...
    def mixed_classes(self) -> int | None: ...

@final
class Program:
    def __new__(cls, transform: str) -> Program: ...
    @property
    def has_views(self) -> bool: ...
    def run(self, sample: Sample, seed: int, host: object) -> list[tuple[Any, str | None]]: ...

@final
class Writer:
    def __new__(cls, location: _Location, keywords: Mapping[str, object]) -> Writer: ...
    def write(self, key: str, fields: list[tuple[str, bytes | NDArray[Any]]], label: object) -> None: ...
    @property
    def location(self) -> str: ...
    @property
    def is_inherited(self) -> bool: ...
    def commit(self) -> str: ...
    def abort(self) -> None: ...

def open(location: _Location, split: str | None, cache: _Cache | None) -> Dataset: ...
def reopen(
    location: _Location,
    split: str,
    cache: _Cache | None,
    fingerprint: str,
    selection: _Items | None,
    snapshot: tuple[int, int, bool, str] | None = None,
) -> Dataset: ...
def size_in_bytes(name: str, size: str) -> int: ...
def mix(
    batch_transform: str,
    place: int,
    seed: int,
    images: NDArray[Any],
    channels_first: bool,
    labels: NDArray[np.float32],
) -> None: ...
def receive_objects(message: bytes, masks: list[NDArray[np.uint8] | None]) -> Objects: ...
def receive_sample(message: bytes) -> Sample: ...
def pack(source: _Location, dest: _Location, keywords: Mapping[str, object]) -> str: ...
def validate(location: _Location, keywords: Mapping[str, object]) -> str: ...
def copy(source: _Location, dest: _Location, keywords: Mapping[str, object]) -> str: ...
def edit(dataset: _Location, keywords: Mapping[str, object]) -> str: ...
def index(folder: _Location, keywords: Mapping[str, object]) -> str: ...
def mount(
    location: _Location, folder: str, keywords: Mapping[str, object], ready: Callable[[str], None]
) -> None: ...
def unpack(location: _Location, folder: _Location, keywords: Mapping[str, object]) -> str: ...
def export(location: _Location, out: str, keywords: Mapping[str, object]) -> str: ...
def image_extension(content: bytes) -> str | None: ...
def run(args: list[str]) -> int: ...
def run_pack(args: list[str]) -> int: ...
