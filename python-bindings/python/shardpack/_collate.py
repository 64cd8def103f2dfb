"""Lets PyTorch's `DataLoader` batch samples without a `collate_fn`."""

import sys

from shardpack._native import Sample


def register() -> None:
    """Makes the default collation give a list of samples, if this process uses PyTorch."""
    if collate := sys.modules.get("torch.utils.data._utils.collate"):
        collate.default_collate_fn_map.setdefault(Sample, lambda batch, **_: list(batch))
