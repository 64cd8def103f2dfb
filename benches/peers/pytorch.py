"""What the peers that leave decoding to their user share: the decoder and PyTorch's `DataLoader`."""

import functools
import io
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision.io import decode_image
from torchvision.transforms.v2 import functional

from peers import crops
from peers.job import CORES, Batches, Job, Pass

# Of 0, 2, 3 and 4 workers on two cores, 3 did best.
WORKERS = CORES + 1

warnings.filterwarnings("ignore", "This DataLoader will create|The given buffer is not writable")


def augmentation(job: Job) -> Callable[[bytes], Any]:
    """Decodes, crops and flips, with antialiasing, in the way that is fastest on the job's set."""
    return functools.partial(_with_pillow if job.image_set == "large" else _with_torchvision, job.side)


def _with_torchvision(side: int, content: bytes) -> Any:
    image = decode_image(torch.frombuffer(content, dtype=torch.uint8), mode="RGB")
    image = functional.resized_crop(image, *crops.draw(*image.shape[1:]), [side, side])
    return image.flip(-1) if crops.flips() else image


# Pillow can scale a JPEG down as it decodes. That more than doubles the speed on the large set.
def _with_pillow(side: int, content: bytes) -> Any:
    image: Image.Image = Image.open(io.BytesIO(content))
    crop = crops.draw(image.height, image.width)
    if (factor := crop.reduction(side)) > 1:
        image.draft("RGB", (image.width // factor, image.height // factor))
        crop = crop.reduced(factor)
    box = (crop.left, crop.top, crop.left + crop.width, crop.top + crop.height)
    image = image.resize((side, side), Image.Resampling.BILINEAR, box)
    if crops.flips():
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return torch.from_numpy(np.array(image))


def workers(count: int = WORKERS) -> dict[str, Any]:
    """The options of a `DataLoader` whose workers start once and have nothing left to import."""
    return {"num_workers": count, "persistent_workers": True, "multiprocessing_context": "fork"}


def cold_workers(count: int) -> dict[str, Any]:
    """The same for slow storage, where no batch should wait for a worker that is behind."""
    return workers(count) | {"in_order": False}


def passes(loader: Iterable[Any]) -> Pass:
    def batches() -> Batches:
        yield from loader

    return batches
