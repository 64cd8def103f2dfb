"""The golden vectors of mixes and buckets, a model of their specification and the loader all agree."""

import functools
import json

import pytest

import shardpack as sp
from support import spec_mixes
from support.images import png
from support.loading import numbered_shards, packed_once, ranks
from support.paths import SPECIFICATION

GOLDEN = json.loads((SPECIFICATION / "golden" / "mixes.json").read_bytes())


def mean_bytes(dataset) -> int:
    return sum(shard.stat().st_size for shard in dataset.glob("*.tar")) // len(sp.open(dataset))


def by_step(data, read, block_bytes, window_bytes, *, batch, epoch=0, start=0, **options) -> list:
    class Loader(sp.Loader):
        _BLOCK_BYTES, _WINDOW_BYTES = block_bytes, window_bytes

    loaders = ranks(data, options.pop("ranks", 1), Loader, batch_size=batch, threads=1, **options)
    for loader in loaders:
        loader.load_state_dict(loader.state_dict() | {"epoch": epoch, "position": start})
    passes = ([read(batch) for batch in loader] for loader in loaders)
    return list(map(list, zip(*passes, strict=True)))


@pytest.mark.parametrize("case", GOLDEN["mixes"])
def test_the_model_and_the_loader_give_the_golden_mixes(case):
    assert spec_mixes.mix_batches(**case["given"]) == case["batches"]
    given = dict(case["given"])
    shards = numbered_shards(300)
    views = [sp.open(shards)[:length] for length in given.pop("lengths")]
    mixed = sp.mix(views, given.pop("weights", None), given.pop("samples", None))
    mean = given.pop("mean")
    sizes = [given.pop(name) // mean * mean_bytes(shards) for name in ("block_bytes", "window_bytes")]

    def read(batch) -> list:
        return list(map(list, zip(batch.sources.tolist(), batch.indices.tolist(), strict=True)))

    assert by_step(mixed, read, *sizes, **given) == case["batches"]


@functools.cache
def of_sizes(sizes: tuple):
    """A dataset whose samples have these sizes, in stored order."""
    names = [f"{n:03}.png" for n in range(len(sizes))]
    stored = sp.open(packed_once(dict.fromkeys(names, png()))).keys()
    return packed_once({f"{key}.png": png(0, size[::-1]) for key, size in zip(stored, sizes, strict=True)})


@pytest.mark.parametrize("case", GOLDEN["buckets"])
def test_the_model_and_the_loader_give_the_golden_buckets(case):
    assert spec_mixes.bucket_batches(**case["given"]) == case["batches"]
    given = dict(case["given"])
    shards = of_sizes(tuple(map(tuple, given.pop("sizes"))))
    sizes = [given.pop(name) * mean_bytes(shards) for name in ("block", "window")]
    found = by_step(sp.open(shards), lambda batch: batch.indices.tolist(), *sizes, transform=[], **given)
    assert found == case["batches"]
