"""Aspect-ratio buckets: one a batch, each sample once, equal steps on all ranks, and resuming."""

import functools
import math
import pickle

import numpy as np
import pytest
from PIL import Image, ImageOps

import shardpack as sp
from shardpack import transforms as T
from support.digests import SmallLoader
from support.image_kinds import photo, saved
from support.images import jpeg, png
from support.loading import flat, one_pass, packed_once, ranks

BUCKETS = [(8, 8), (6, 12), (12, 6)]


@functools.cache
def shapes():
    rng = np.random.default_rng(0)
    sizes = rng.integers(6, 30, (101, 2)).tolist()
    return sp.open(packed_once({f"{w}x{h}-{n}.png": png(n, (w, h)) for n, (w, h) in enumerate(sizes)}))


def distance(key: str, bucket) -> float:
    width, height = map(int, key.partition("-")[0].split("x"))
    return abs(math.log(width / height) - math.log(bucket[1] / bucket[0]))


def loaders(world_size: int, batch_size: int, **options):
    return ranks(shapes(), world_size, batch_size=batch_size, buckets=BUCKETS, transform=[], **options)


@pytest.mark.parametrize(("world_size", "batch_size"), [(1, 1), (1, 8), (2, 4), (3, 7), (7, 2), (4, 64)])
def test_each_sample_comes_once_in_its_nearest_bucket_and_ranks_get_equally_many(world_size, batch_size):
    every_rank = loaders(world_size, batch_size)
    passes = [list(loader) for loader in every_rank]
    assert {len(batches) for batches in passes} == {len(loader) for loader in every_rank} and passes[0]
    assert len(set(map(len, passes))) == 1
    assert sorted(flat(batch.indices for batch in flat(passes))) == list(range(101))
    for batch in flat(passes):
        assert 1 <= len(batch) <= batch_size
        for key in batch.keys:
            assert distance(key, batch.images.shape[1:3]) <= min(distance(key, b) for b in BUCKETS) + 1e-9


def test_drop_last_leaves_whole_steps_of_one_bucket():
    for step in zip(*loaders(2, 8, drop_last=True), strict=True):
        assert step[0].images.shape == step[1].images.shape and len(step[0]) == 8


def test_an_image_is_resized_to_cover_its_bucket_and_cropped_before_the_transform():
    picture = photo((120, 40))
    ds = sp.open(packed_once({"a.png": saved(picture, "PNG")}))
    [batch] = sp.Loader(ds, buckets=[(20, 40), (40, 20)], transform=[T.RandomHorizontalFlip(1)])
    expected = ImageOps.mirror(picture.resize((60, 20), Image.BILINEAR).crop((10, 0, 50, 20)))
    assert np.abs(batch.images[0].astype(int) - expected).max() <= 2


def test_with_exif_the_upright_shape_counts():
    ds = sp.open(packed_once({"a.jpg": jpeg(0, (24, 12), orientation=6)}))
    for exif, size in [(False, (6, 12)), (True, (12, 6))]:
        [batch] = sp.Loader(ds, buckets=BUCKETS, transform=[], exif=exif)
        assert batch.images.shape[1:3] == size


def test_any_step_resumes_with_the_same_batches_or_on_other_ranks_with_the_same_samples():
    whole = [one_pass(loader) for loader in loaders(4, 3)]
    first = loaders(4, 3)[0]
    for done, _ in enumerate(first, start=1):
        state = first.state_dict()
        same, other = loaders(4, 3), loaders(2, 6)
        for loader in (*same, *other):
            loader.load_state_dict(state)
        assert len(same[0]) == len(whole[0]) - done
        assert list(map(one_pass, same)) == [batches[done:] for batches in whole]
        rest = flat(flat(batches[done:] for batches in whole))
        assert sorted(flat(flat(map(one_pass, other)))) == sorted(rest)


def test_resuming_with_another_step_or_other_buckets_is_refused():
    [loader] = loaders(1, 8)
    next(iter(loader))
    state = loader.state_dict()
    with pytest.raises(sp.UsageError, match="batch_size × ranks, which is 8 in the state and 12 here"):
        loaders(2, 6)[0].load_state_dict(state)
    with pytest.raises(sp.UsageError, match="order is"):
        sp.Loader(shapes(), 8, buckets=BUCKETS[:2], transform=[]).load_state_dict(state)
    assert one_pass(pickle.loads(pickle.dumps(loader))) == one_pass(loader)
    loaders(2, 6)[0].load_state_dict(loader.state_dict())


def test_reads_stay_large_across_a_network(relayed, noise, noise_on):
    place, relay = relayed(noise_on("http"))
    options = {"batch_size": 16, "buckets": BUCKETS, "transform": []}
    assert one_pass(SmallLoader(place.open(), **options)) == one_pass(SmallLoader(sp.open(noise), **options))
    assert len(relay.shard_reads()) < 1500 / 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"buckets": (8, 8)}, r"list of \(height, width\)"),
        ({"buckets": [(8, 0)]}, "a bucket's side must be from 1"),
        ({"buckets": [(2**20, 2**20)]}, "each of 1 to"),
        ({"transform": None}, "buckets resize the decoded images"),
        ({"weights": np.ones(101)}, "weights and buckets both choose the order"),
        ({"batch_size": 1, "rank": 0, "world_size": 2}, "2 ranks cannot get equally many batches"),
    ],
)
def test_wrong_arguments_are_named(options, message):
    with pytest.raises(sp.UsageError, match=message):
        sp.Loader(shapes(), **{"batch_size": 4, "buckets": BUCKETS, "transform": []} | options)
