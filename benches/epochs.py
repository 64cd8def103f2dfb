"""The work that the `training` suite times: whole shuffled epochs, each checked to be whole."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from shardpack import transforms as T
from subject import Subject
from turns import later_epochs, read_through, require, timed

BATCH_SIZE = 64
SIDE = 224


class Rates(NamedTuple):
    """Images a second."""

    ours: float
    theirs: float


def augmentation() -> list[T.Transform]:
    return [T.RandomResizedCrop(SIDE), T.RandomHorizontalFlip()]


def labels_of(subject: Subject) -> list[int]:
    """The label of each of `subject.files`."""
    classes = {folder.name: label for label, folder in enumerate(sorted(subject.tree.iterdir()))}
    return [classes[path.parent.name] for path in subject.files]


def compare(
    subject: Subject,
    repeats: int,
    ours: Iterable[Any],
    theirs: Iterable[Any],
    shape: tuple[int, ...],
    dtype: object,
) -> Rates:
    """Times later epochs of two sources of `(images, labels)`.

    Every pass must give images of this shape and type, and as many of each class as the tree holds.
    """
    class_sizes = np.bincount(labels_of(subject)).tolist()

    def rate(batches: Iterable[Any]) -> float:
        def epoch() -> list[int]:
            delivered = []
            for images, labels in batches:
                right = tuple(images.shape) == (len(labels), *shape) and images.dtype == dtype
                require(right, f"a batch is not {shape} of {dtype}")
                # A worker's tensor holds a file open for as long as it, or a view of it, lives.
                delivered.append(labels.numpy().copy())
            return list(np.bincount(np.concatenate(delivered)).tolist())

        return subject.samples / timed(epoch, class_sizes)

    def warm() -> None:
        read_through(subject.files)
        subject.warm_dataset()

    sources = {"ours": ours, "theirs": theirs}
    # Workers start and graphs are traced in the first epoch, which is left out.
    loaders = [{name: functools.partial(rate, batches)} for name, batches in sources.items()]
    return Rates(**later_epochs(loaders, repeats, warm))
