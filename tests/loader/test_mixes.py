"""`sp.mix`: exact shares, no repeats within a cycle, united classes, resuming, and large reads."""

import json
import pickle
from collections import Counter

import pytest

import shardpack as sp
from shardpack import transforms as T
from shardpack.torch import Loader
from support.annotated import coco_tree, voc_tree
from support.digests import SmallLoader, shard_bytes
from support.images import png
from support.loading import flat, numbered, packed_once, ranks


def picks(batches) -> list[tuple[int, int]]:
    return flat(zip(batch.sources.tolist(), batch.indices.tolist(), strict=True) for batch in batches)


@pytest.fixture
def pair():
    return [numbered(90), numbered(14)]


@pytest.mark.parametrize("shuffle", [True, False, "full"])
def test_without_weights_every_sample_of_each_comes_once_across_the_ranks(pair, shuffle):
    loaders = ranks(sp.mix(pair), 3, batch_size=4, shuffle=shuffle)
    for _ in range(2):
        passes = [list(loader) for loader in loaders]
        assert {len(batches) for batches in passes} == {len(loaders[0])}
        assert sorted(picks(flat(passes))) == [(0, n) for n in range(90)] + [(1, n) for n in range(14)]
    for batch in flat(passes):
        assert batch.keys == [pair[source].keys()[index] for source, index in picks([batch])]


def test_shares_are_exact_and_a_dataset_is_used_up_before_it_begins_again(pair):
    mixed = sp.mix(pair, weights=[0.7, 0.3], samples=100)
    assert (len(mixed), mixed.counts) == (100, [70, 30])
    loader = sp.Loader(mixed, 1)
    epochs = [picks(loader) for _ in range(3)]
    for epoch in epochs:
        assert Counter(source for source, _ in epoch) == {0: 70, 1: 30}
        assert all(abs(sum(source for source, _ in epoch[:end]) - 0.3 * end) <= 1 for end in range(100))
    for source, ds in enumerate(pair):
        drawn = [index for own, index in flat(epochs) if own == source]
        cycles = [drawn[start : start + len(ds)] for start in range(0, len(drawn), len(ds))]
        assert all(len(set(cycle)) == len(cycle) for cycle in cycles)
        assert cycles[0] != cycles[1]


def test_a_sample_that_comes_again_is_augmented_anew():
    mixed = sp.mix([numbered(14)[:1]], samples=16)
    [batch] = sp.Loader(mixed, 16, transform=[T.RandomResizedCrop(4)])
    assert len({tuple(crop) for crop in batch.crops}) > 8


def test_a_small_state_resumes_on_any_number_of_ranks(pair):
    def loaders(world_size, batch_size):
        return ranks(sp.mix(pair, [2, 1], 120), world_size, batch_size=batch_size, seed=3)

    before = loaders(2, 6)
    for loader in before:
        loader.set_epoch(2)
    passes = [iter(loader) for loader in before]
    for batches in passes:
        next(batches), next(batches)
    state = json.loads(json.dumps(before[0].state_dict()))
    assert state == before[1].state_dict() and state["version"] == 2 and len(json.dumps(state)) < 400
    after = loaders(5, 3)
    for loader in after:
        loader.load_state_dict(state)
    assert sorted(picks(flat(after))) == sorted(picks(flat(passes)))


def test_a_state_of_another_mix_or_of_one_dataset_is_refused(pair):
    state = sp.Loader(sp.mix(pair, [2, 1])).state_dict()
    for other in (sp.mix(pair, [1, 2]), sp.mix([pair[0], pair[1][::-1]], [2, 1]), pair[0]):
        with pytest.raises(sp.UsageError, match="order is"):
            sp.Loader(other).load_state_dict(state)
    assert sp.Loader(pair[0]).state_dict()["version"] == 1


def test_classes_are_united_by_name_and_lists_of_labels_spread(dest):
    first = sp.open(packed_once({"cat/a.png": png(0), "dog/b.png": png(1)}))
    second = sp.open(packed_once({"ant/c.png": png(2), "cat/d.png": png(3)}))
    mixed = sp.mix([first, second])
    assert mixed.classes == ["cat", "dog", "ant"]
    [batch] = sp.Loader(mixed, 4)
    assert [mixed.classes[label] for label in batch.labels] == [key[:3] for key in batch.keys]

    with sp.Writer(dest, classes=["owl", "dog"]) as writer:
        writer.write("both", {"png": png(4)}, label=["owl", "dog"])
    mixed = sp.mix([first, dest])
    [batch] = sp.Loader(mixed, 3)
    assert mixed.multi_label and mixed.classes == ["cat", "dog", "owl"]
    rows = dict(zip(batch.keys, batch.labels.tolist(), strict=True))
    assert rows == {"cat/a": [1, 0, 0], "dog/b": [0, 1, 0], "both": [0, 1, 1]}


def test_the_classes_of_objects_are_united_too(tmp_path):
    coco_tree(tmp_path / "coco", 4)
    voc_tree(tmp_path / "voc", 4)
    for name in ("coco", "voc"):
        sp.pack(tmp_path / name, tmp_path / f"{name}-shards", quiet=True)
    mixed = sp.mix([tmp_path / "coco-shards", tmp_path / "voc-shards"])
    [batch] = sp.Loader(mixed, 8, objects=True)
    for source, sample, objects in zip(batch.sources, batch.samples, batch.objects, strict=True):
        own = mixed.datasets[source].object_classes
        assert [mixed.object_classes[n] for n in objects.labels] == [own[n] for n in sample.objects.labels]


def test_a_bad_sample_is_replaced_from_its_own_dataset(dest, pair):
    with sp.Writer(dest) as writer:
        for n in range(6):
            writer.write(str(n), {"png": png(n)} if n else {"txt": "no image"})
    loader = sp.Loader(sp.mix([pair[1], dest]), 20, transform=[], on_error="substitute")
    with pytest.warns(RuntimeWarning, match='key "0"'):
        [batch] = loader
    assert Counter(batch.sources.tolist()) == {0: 14, 1: 6}


def test_a_mix_goes_to_pytorch_and_through_a_pickle(pair):
    loader = Loader(sp.mix(pair, [1, 1], 20), 20, output=("images", "sources"))
    [(images, sources)] = pickle.loads(pickle.dumps(loader))
    assert images.shape == (20, 3, 6, 8) and sources.sum() == 10


@pytest.mark.parametrize("world_size", [1, 2])
def test_reads_stay_large_across_a_network(relayed, noise, noise_on, world_size):
    place, relay = relayed(noise_on("http"))

    def mixed(ds):
        return sp.mix([ds[:900], ds[900:1400], ds[1400:]])

    remote = picks(flat(ranks(mixed(place.open()), world_size, SmallLoader, batch_size=16)))
    assert remote == picks(flat(ranks(mixed(sp.open(noise)), world_size, SmallLoader, batch_size=16)))
    assert len(relay.shard_reads()) < 1500 / 8
    assert relay.shard_bytes() < 1.5 * shard_bytes(noise)


def test_a_hundred_datasets_of_unequal_shares_come_across_a_network_as_from_a_disk(noise, noise_on):
    def epoch(ds):
        mixed = sp.mix([ds[start : start + 15] for start in range(0, 1500, 15)], [1] * 99 + [30])
        return picks(SmallLoader(mixed, 16))

    assert epoch(noise_on("http").open()) == epoch(sp.open(noise))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": [1]}, "1 weights for 2 datasets"),
        ({"weights": [0, 0]}, "not all 0"),
        ({"weights": [1, float("nan")]}, "must be finite"),
        ({"samples": 0}, "at least 1"),
        ({"samples": 2**60}, "from 1 to"),
    ],
)
def test_wrong_arguments_are_named(pair, arguments, message):
    with pytest.raises(sp.UsageError, match=message):
        sp.mix(pair, **arguments)


def test_what_cannot_be_mixed_is_refused(pair):
    with pytest.raises(sp.UsageError, match="dataset 1 of the mix has no samples"):
        sp.mix([pair[0], pair[1][:0]], [1, 1])
    with pytest.raises(sp.UsageError, match="needs a dataset"):
        sp.mix([])
    with pytest.raises(sp.UsageError, match="a mix and a sampler both choose the order"):
        sp.Loader(sp.mix(pair), sampler=[0])
    assert sp.mix([pair[0], pair[1][:0]]).counts == [90, 0]
