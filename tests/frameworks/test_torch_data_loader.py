"""A dataset in PyTorch's `DataLoader`."""

import pytest
from torch.utils.data import DataLoader

import shardpack as sp
from support.damage import flipped, locate
from support.trees import class_tree

TREE = class_tree(20)


def loaded(ds, **options) -> list[tuple]:
    batches = list(DataLoader(ds, batch_size=8, **options))
    assert all(type(batch) is list for batch in batches)
    return sorted((sample.key, sample.label, sample.image) for batch in batches for sample in batch)


def wanted(*classes: str) -> list[tuple]:
    samples = (
        (path.removesuffix(".png"), int(path.startswith("dog")), image) for path, image in TREE.items()
    )
    return sorted(sample for sample in samples if sample[0].startswith(classes))


def test_samples_are_collated_into_lists(packed, shard_format):
    assert loaded(sp.open(packed(TREE, format=shard_format)), shuffle=True) == wanted("cat", "dog")


def test_forked_workers_read_after_the_parent_has(packed, shard_format):
    ds = sp.open(packed(TREE, format=shard_format, shard_size="8KB"))
    # Whatever threads, locks and handles reading needs now exist in the parent, some of them in use.
    unfinished = iter(ds)
    assert next(unfinished).key == ds[0].key == ds.take(range(40))[0].key
    assert loaded(ds, shuffle=True, num_workers=2, multiprocessing_context="fork", timeout=60) == wanted(
        "cat", "dog"
    )
    assert len(list(unfinished)) == 39


def test_spawned_workers_read_a_view_after_the_parent_has(packed):
    ds = sp.open(packed(TREE, shard_size="8KB"))
    view = ds.select(ds.labels == 1)
    assert len(list(view)) == 20
    assert loaded(view, num_workers=2, multiprocessing_context="spawn", timeout=60) == wanted("dog")


def test_damage_found_by_a_worker_reaches_the_parent_as_our_error(packed):
    dataset = packed(TREE)
    with flipped(*locate(dataset, TREE["cat/1.png"])), pytest.raises(sp.CorruptDataError, match="cat/1"):
        loaded(sp.open(dataset), num_workers=1, multiprocessing_context="fork", timeout=60)
