"""What the peers that leave decoding to their user share: the decoder and PyTorch's `DataLoader`."""

import functools
import io
import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.io import decode_image
from torchvision.transforms.v2 import functional

from peers import clock, crops
from peers.job import CORES, Batches, Job, Pass

# Of 0, 2, 3 and 4 workers on two cores, 3 did best.
WORKERS = CORES + 1

warnings.filterwarnings("ignore", "This DataLoader will create|The given buffer is not writable")


def augmentation(job: Job) -> Callable[[bytes], Any]:
    """Decodes, crops and flips, with antialiasing, in the way that is fastest on the job's set."""
    return functools.partial(_with_pillow if job.kind == "large" else _with_torchvision, job.side)


def _with_torchvision(side: int, content: bytes) -> Any:
    image = decode_image(torch.frombuffer(content, dtype=torch.uint8), mode="RGB")
    return crop_and_flip(side, image)


def crop_and_flip(side: int, image: Any) -> Any:
    image = functional.resized_crop(image, *crops.draw(*image.shape[1:]), [side, side])
    # The channels are last in memory already, so a batch of these needs no transposing.
    image = image.permute(1, 2, 0)
    return image.flip(1) if crops.flips() else image


# Pillow can scale a JPEG down as it decodes. That more than doubles the speed on the large set.
def _with_pillow(side: int, content: bytes) -> Any:
    image: Image.Image = Image.open(io.BytesIO(content))
    crop = crops.draw(image.height, image.width)
    if (factor := crop.reduction(side)) > 1:
        width = image.width
        image.draft("RGB", (width // factor, image.height // factor))
        # A PNG keeps its size.
        crop = crop.reduced(round(width / image.width))
    if image.mode != "RGB":
        image = image.convert("RGB")
    box = (crop.left, crop.top, crop.left + crop.width, crop.top + crop.height)
    image = image.resize((side, side), Image.Resampling.BILINEAR, box)
    if crops.flips():
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return torch.from_numpy(np.array(image))


def workers(count: int = WORKERS) -> dict[str, Any]:
    """The options of a `DataLoader` whose workers start once and have nothing left to import."""
    return {"num_workers": count, "persistent_workers": True, "multiprocessing_context": "fork"}


def cold_batches(make: Callable[..., Iterable[Any]], count: int) -> Batches:
    """One pass over the `DataLoader` that `make` gives for these options, without the start of its workers.

    No worker reads until all have started, and the time until then is taken off the clock.
    """
    context = multiprocessing.get_context("fork")
    all_started = context.Value("d")

    def note_the_time() -> None:
        all_started.value = time.monotonic()

    barrier = context.Barrier(count, note_the_time)
    loader = make(**workers(count), worker_init_fn=lambda _: barrier.wait())
    start = time.monotonic()
    batches = iter(loader)
    first = next(batches)
    clock.leave_out(all_started.value - start)
    yield first
    yield from batches


def cold_data_loader(dataset: Any, job: Job, count: int, **options: Any) -> Batches:
    # On slow storage no batch should wait for a worker that is behind.
    make = functools.partial(DataLoader, dataset, job.batch_size, in_order=False, **options)
    return cold_batches(make, count)


def passes(loader: Iterable[Any]) -> Pass:
    def batches() -> Batches:
        yield from loader

    return batches
