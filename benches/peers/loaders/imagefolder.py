"""torchvision's `ImageFolder`, on the loose files."""

from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from peers import pytorch
from peers.job import Batches, Job, Pass, in_batches, measured, read

# Each worker waits for one file at a time.
_COLD_WORKERS = 48


def random(job: Job) -> Pass:
    folder = ImageFolder(job.tree, loader=read)
    order = job.indices(len(folder))
    return lambda: in_batches((folder[index] for index in order), job)


sequential = random


def decoded(job: Job) -> Pass:
    folder = ImageFolder(job.tree, pytorch.augmentation(job), loader=read)
    return pytorch.passes(DataLoader(folder, job.batch_size, shuffle=True, **pytorch.workers()))


def cold(job: Job) -> Pass:
    def batches() -> Batches:
        folder = ImageFolder(job.mount, loader=read)
        yield from pytorch.cold_data_loader(folder, job, _COLD_WORKERS, shuffle=True, collate_fn=measured)

    return batches
