"""FFCV, whose dataset is one file.

Its decoder takes only images that it wrote itself. So the decoded rows read a copy that is encoded anew, at
its default JPEG quality of 90 with subsampled chroma, and that is far smaller than the photos. It can also
store raw or shrunk pixels, but that would not be the same work. The other rows keep the files' bytes.
"""

from pathlib import Path
from typing import Any

import numpy as np
from ffcv.fields import BytesField, IntField, RGBImageField
from ffcv.fields.decoders import BytesDecoder, IntDecoder, RandomResizedCropRGBImageDecoder
from ffcv.loader import Loader, OrderOption
from ffcv.transforms import RandomHorizontalFlip
from ffcv.writer import DatasetWriter
from PIL import Image

from peers.job import CORES, Batches, Job, Pass

_NAME = "dataset.beton"


class _Source:
    def __init__(self, job: Job) -> None:
        self._files = job.files()
        self._as_pixels = job.options["for_decoding"]

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> tuple[object, ...]:
        file = self._files[index]
        if self._as_pixels:
            return np.asarray(Image.open(file.path).convert("RGB")), file.label
        content = np.frombuffer(file.read(), np.uint8)
        return content, len(content), file.label


def pack(job: Job) -> None:
    # Bytes are delivered in rows as long as the longest, so their size is a field too.
    stored = {"image": BytesField(), "size": IntField()}
    fields = {"image": RGBImageField("jpg")} if job.options["for_decoding"] else stored
    writer = DatasetWriter(str(job.dataset / _NAME), fields | {"label": IntField()}, num_workers=CORES)
    writer.from_indexed_dataset(_Source(job), chunksize=job.batch_size)


def _loader(path: Path, job: Job, order: Any, **options: Any) -> Any:
    if job.row == "decoded":
        fields = {"image": [RandomResizedCropRGBImageDecoder((job.side, job.side)), RandomHorizontalFlip()]}
    else:
        fields = {"image": [BytesDecoder()], "size": [IntDecoder()]}
    options |= {"pipelines": fields | {"label": [IntDecoder()]}, "drop_last": False}
    return Loader(str(path), job.batch_size, num_workers=CORES, order=order, **options)


def _undecoded(loader: Any) -> Batches:
    for rows, sizes, labels in loader:
        yield [len(row[:size]) for row, size in zip(rows, sizes[:, 0].tolist(), strict=False)], labels[:, 0]


def sequential(job: Job) -> Pass:
    loader = _loader(job.dataset / _NAME, job, OrderOption.SEQUENTIAL)
    return lambda: _undecoded(loader)


def random(job: Job) -> Pass:
    """It has no call that reads by index, but a loader goes through the indices that it is given."""
    indices = job.indices(len(job.files()))
    loader = _loader(job.dataset / _NAME, job, OrderOption.SEQUENTIAL, indices=indices)
    return lambda: _undecoded(loader)


def decoded(job: Job) -> Pass:
    loader = _loader(job.dataset / _NAME, job, OrderOption.RANDOM)
    return lambda: ((images, labels[:, 0]) for images, labels in loader)


def cold(job: Job) -> Pass:
    # A loader compiles its pipeline in its first pass. So it makes that pass on the local file, and is then
    # led to the mount by a link, which spares it reading its index there.
    link = Path.home() / _NAME
    link.unlink(missing_ok=True)
    link.symlink_to(job.dataset / _NAME)
    loader = _loader(link, job, OrderOption.QUASI_RANDOM, os_cache=False)
    for _ in loader:
        pass
    link.unlink()
    link.symlink_to(job.mount / _NAME)
    return lambda: _undecoded(loader)
