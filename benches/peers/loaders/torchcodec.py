"""TorchCodec's image decoder, in the place of torchvision's in an `ImageFolder`."""

from typing import Any

import torch
from torch.utils.data import DataLoader
from torchcodec.decoders import decode_jpeg, decode_png
from torchvision.datasets import ImageFolder

from peers import pytorch
from peers.job import Job, Pass, read


def _decode(path: str) -> Any:
    # Handing it a tensor, and naming the format, spares it a look at the header and at Python's warnings.
    content = torch.frombuffer(read(path), dtype=torch.uint8)
    return decode_png(content) if path.endswith(".png") else decode_jpeg(content)


def decoded(job: Job) -> Pass:
    # It cannot scale a JPEG down as it decodes.
    folder = ImageFolder(job.tree, lambda image: pytorch.crop_and_flip(job.side, image), loader=_decode)
    return pytorch.passes(DataLoader(folder, job.batch_size, shuffle=True, **pytorch.workers()))
