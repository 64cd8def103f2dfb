"""`sampler=` and `batch_sampler=`, with PyTorch's samplers and with plain iterables."""

import itertools

import pytest
import torch
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, RandomSampler

import shardpack as sp
from shardpack import transforms as T
from shardpack.torch import Loader
from support.loading import flat, numbered, one_pass
from support.services import wait_until


@pytest.fixture
def ds():
    return numbered(50)


@pytest.mark.parametrize("drop_last", [False, True])
def test_the_batches_are_those_of_a_data_loader_and_are_not_split_again(ds, drop_last):
    sampler = DistributedSampler(ds, num_replicas=2, rank=1, seed=4)
    loader = sp.Loader(ds, 8, sampler=sampler, drop_last=drop_last, rank=1, world_size=2)
    epochs = [one_pass(loader) for _ in range(2)]
    assert epochs[0] != epochs[1]
    for epoch, found in enumerate(epochs):
        sampler.set_epoch(epoch)
        expected = DataLoader(range(50), 8, sampler=sampler, drop_last=drop_last)
        assert found == [batch.tolist() for batch in expected] and len(loader) == len(expected)


def test_a_batch_sampler_makes_the_batches_and_its_sampler_learns_the_epoch(ds):
    batches = [[3, 1], torch.tensor([7]), (49, 0, 0, -1)]
    assert one_pass(sp.Loader(ds, batch_sampler=batches)) == [[3, 1], [7], [49, 0, 0, 49]]
    sampler = DistributedSampler(ds, num_replicas=1, rank=0)
    loader = Loader(ds, batch_sampler=BatchSampler(sampler, 16, drop_last=False), output="indices")
    loader.sampler.set_epoch(5)
    found = [indices.tolist() for indices in loader]
    assert sampler.epoch == 5 and flat(found) == list(sampler) and len(loader) == len(found) == 4


def test_a_sampler_draws_from_pytorchs_generator_as_in_a_plain_loop(ds):
    torch.manual_seed(1)
    expected = list(RandomSampler(ds))
    torch.manual_seed(1)
    assert flat(one_pass(sp.Loader(ds, 7, sampler=RandomSampler(ds)))) == expected


def test_an_endless_sampler_is_read_only_a_little_ahead(ds):
    numbers = itertools.count()
    loader = sp.Loader(ds, 10, sampler=(number % 50 for number in numbers), threads=2)
    assert flat(one_pass(itertools.islice(loader, 12))) == [number % 50 for number in range(120)]
    assert 130 < next(numbers) <= 200
    with pytest.raises(TypeError, match="no length"):
        len(loader)


def test_an_index_that_comes_twice_is_augmented_in_two_ways_also_on_two_ranks(ds):
    def crops(rank: int) -> list:
        options = {"transform": [T.RandomResizedCrop(4)], "rank": rank, "world_size": 2}
        return [batch.crops.tolist() for batch in sp.Loader(ds, 8, sampler=[5] * 16, **options)]

    first, second = crops(0)
    assert len(set(map(tuple, first))) > 3 and first != second
    assert crops(0) == [first, second] != crops(1)


@pytest.mark.parametrize("kind", ["sampler", "batch_sampler"])
def test_a_checkpoint_goes_on_after_the_items_that_were_handed_out(ds, kind):
    def make():
        sampler = DistributedSampler(ds, num_replicas=1, rank=0)
        given = {"batch_size": 8, "sampler": sampler}
        if kind == "batch_sampler":
            given = {"batch_sampler": BatchSampler(sampler, 8, drop_last=False)}
        return sp.Loader(ds, transform=[T.RandomResizedCrop(4)], **given)

    def seen(batches) -> list:
        return [(batch.indices.tolist(), batch.crops.tolist()) for batch in batches]

    loader, resumed = make(), make()
    loader.set_epoch(3)
    batches = iter(loader)
    next(batches), next(batches)
    resumed.load_state_dict(loader.state_dict())
    assert len(resumed) == 5
    assert seen(resumed) == seen(batches)
    assert seen(resumed) == seen(loader) and len(resumed) == 7
    with pytest.raises(sp.UsageError, match=f'order is "{kind}" in the state'):
        sp.Loader(ds).load_state_dict(loader.state_dict())


def test_a_sampler_is_read_ahead_across_a_network(relayed, noise, noise_on):
    place, relay = relayed(noise_on("http"))
    order = [n * 7 % 1500 for n in range(300)]
    batches = iter(sp.Loader(place.open(), 4, sampler=order))
    found = [next(batches)]
    wait_until(lambda: relay.shard_bytes() > 290 * 8000, "the reads did not run ahead")
    keys = sp.open(noise).keys()
    assert flat(batch.keys for batch in [*found, *batches]) == [keys[index] for index in order]


def test_a_hung_read_ends_in_an_error_while_the_sampler_is_waited_for(relayed, noise_on):
    place, relay = relayed(noise_on("http"))
    ds = place.given(read_timeout="1s", retry_timeout="2s").open()
    relay.answer = relay.hang
    with pytest.raises(sp.StorageError):
        next(iter(sp.Loader(ds, 512, sampler=itertools.repeat(0))))


def test_a_samplers_faults_reach_the_loop(ds):
    def failing():
        yield 1
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        list(sp.Loader(ds, sampler=failing()))
    with pytest.raises(IndexError, match="index 50 is out of range for 50 samples"):
        list(sp.Loader(ds, sampler=[0, 50]))
    with pytest.raises(sp.UsageError, match="empty batch"):
        list(sp.Loader(ds, batch_sampler=[[0], []]))
    with pytest.raises(sp.UsageError, match="leave out sampler, batch_size and drop_last"):
        sp.Loader(ds, 4, batch_sampler=[[0]])
    with pytest.raises(TypeError, match="sampler must be an iterable, not int"):
        sp.Loader(ds, sampler=5)
    assert list(sp.Loader(ds, sampler=[])) == []
