"""Several datasets as one, for a loader."""

import operator
import os
from collections.abc import Iterable

from shardpack import _api
from shardpack._errors import UsageError
from shardpack._location import Location
from shardpack._native import Dataset, Mix


def mix(
    datasets: Iterable[Dataset | Location], weights: Iterable[float] | None = None, samples: int | None = None
) -> Mix:
    """Several datasets for one `Loader`, each with an exact share of every epoch.

    A dataset gives all its samples before it gives any again, also from one epoch to the next.

    Args:
        datasets: What `shardpack.open` gives, views, or locations to open.
        weights: Each one's share, in any unit. By default their lengths, so that each sample comes once.
        samples: The length of an epoch; by default that of all the datasets together.
    """
    if isinstance(datasets, str | os.PathLike | Dataset):
        raise TypeError("mix takes a list of datasets")
    opened = []
    for dataset in datasets:
        if isinstance(dataset, Mix):
            raise UsageError("a mix cannot hold another: list its datasets, and multiply the weights")
        opened.append(dataset if isinstance(dataset, Dataset) else _api.open(dataset))
    if samples is not None and not 0 < operator.index(samples) < 2**64:
        raise UsageError(f"samples is the length of an epoch, and must be at least 1, not {samples}")
    return Mix(opened, None if weights is None else [float(weight) for weight in weights], samples)
