"""Saving a loader's position, and going on from it."""

import itertools
import json
import pickle

import numpy as np
import pytest

import shardpack as sp
from shardpack import transforms as T
from support.loading import flat, numbered, one_pass, ranks
from support.trees import class_tree

AUGMENT = [T.RandomResizedCrop(4), T.RandomHorizontalFlip()]
ORDERS = {
    "blocks": {},
    "stored": {"shuffle": False},
    "full": {"shuffle": "full"},
    "weighted": {"weights": np.arange(101.0)},
}


class SmallWindows(sp.Loader):
    # Blocks of 4 samples in windows of 32.
    _BLOCK_BYTES, _WINDOW_BYTES = 10_000, 80_000


def seen(batches) -> list[tuple]:
    """Each sample's index with its crop, flips and pixels."""
    return [
        (int(index), crop.tolist(), flips.tolist(), image.tobytes())
        for b in batches
        for index, crop, flips, image in zip(b.indices, b.crops, b.flips, b.images, strict=True)
    ]


def stop_after(loader, count: int) -> tuple[list, dict]:
    """The first batches of a pass, and the state as it comes back from a file."""
    running = iter(loader)
    return list(itertools.islice(running, count)), json.loads(json.dumps(loader.state_dict()))


def resumed(state, ds=None, **options):
    loader = sp.Loader(numbered(101) if ds is None else ds, **{"batch_size": 10} | options)
    loader.load_state_dict(state)
    return loader


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("stop", [0, 1, 7, 10])
def test_a_resumed_pass_is_the_exact_remainder_and_later_epochs_are_whole(order, stop, drop_last):
    def make(threads):
        options = ORDERS[order] | {"drop_last": drop_last, "threads": threads}
        return SmallWindows(numbered(101), batch_size=10, transform=AUGMENT, **options)

    steady, first, second = make(2), make(1), make(4)
    epochs = [list(steady) for _ in range(3)]
    one_pass(first)
    _, state = stop_after(first, stop)
    second.load_state_dict(state)
    assert len(second) == len(epochs[1]) - stop
    assert [seen([batch]) for batch in second] == [seen([batch]) for batch in epochs[1][stop:]]
    assert len(second) == len(epochs[2])
    assert seen(second) == seen(epochs[2])


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("world_size", "batch_size"), [(1, 7), (2, 6), (3, 4), (5, 2), (8, 3)])
def test_any_number_of_ranks_goes_on_with_the_same_crops(order, world_size, batch_size):
    ds, options = numbered(101), ORDERS[order] | {"transform": AUGMENT, "threads": 1}
    whole = seen(SmallWindows(ds, batch_size=101, **options))
    stopped = [stop_after(loader, 3) for loader in ranks(ds, 4, SmallWindows, batch_size=3, **options)]
    state = stopped[0][1]
    assert all(other == state for _, other in stopped)

    loaders = ranks(ds, world_size, SmallWindows, batch_size=batch_size, **options)
    for loader in loaders:
        loader.load_state_dict(state)
    lengths = [len(loader) for loader in loaders]
    passes = [list(loader) for loader in loaders]
    assert lengths == list(map(len, passes)) == [-(-65 // (world_size * batch_size))] * world_size
    assert sorted(seen(flat(batches for batches, _ in stopped)) + seen(flat(passes))) == sorted(whole)
    assert len(flat(flat(map(one_pass, loaders)))) == 101


def test_a_run_may_be_stopped_again_and_again():
    state, indices = sp.Loader(numbered(101), batch_size=1).state_dict(), []
    for world_size, batch_size, steps in [(2, 5, 2), (3, 4, 1), (1, 9, 3), (4, 4, 3)]:
        for rank in range(world_size):
            loader = resumed(state, batch_size=batch_size, rank=rank, world_size=world_size)
            batches, later = stop_after(loader, steps)
            indices += flat(batch.indices for batch in batches)
        state = later
    assert sorted(indices) == list(range(101))


def test_the_state_is_the_same_on_every_rank_at_every_step():
    loaders = ranks(numbered(101), 4, batch_size=5)
    states = [[json.dumps(loader.state_dict()) for _ in loader] for loader in loaders]
    assert states[0] == states[1] == states[2] == states[3]
    assert len(set(states[0])) == 6


def test_the_state_is_small_even_with_weights_and_a_view():
    view = numbered(1000, classes=200, shard_size="30KB").select(np.arange(999, 0, -1))
    _, state = stop_after(sp.Loader(view, batch_size=10, weights=np.arange(999.0)), 3)
    assert len(json.dumps(state)) < 1000


def test_a_loaded_state_is_saved_unchanged():
    _, state = stop_after(sp.Loader(numbered(101), batch_size=10), 4)
    assert resumed(state, batch_size=3, transform=AUGMENT).state_dict() == state


def test_a_pickled_loader_goes_on_from_a_loaded_state():
    loader = sp.Loader(numbered(101), batch_size=10, transform=AUGMENT, weights=np.arange(101))
    wanted = seen(loader)
    loader.set_epoch(0)
    _, state = stop_after(loader, 4)
    loader.load_state_dict(state)
    assert seen(pickle.loads(pickle.dumps(loader))) == wanted[40:]


def test_a_state_saved_after_a_break_goes_on_from_there():
    loader = sp.Loader(numbered(101), batch_size=10)
    for step, _ in enumerate(loader):
        if step == 6:
            break
    assert one_pass(resumed(loader.state_dict())) == one_pass(sp.Loader(numbered(101), batch_size=10))[7:]


def test_a_state_at_the_end_of_an_epoch_depends_on_whether_the_loop_has_ended():
    loader = sp.Loader(numbered(101), batch_size=10)
    inside = [loader.state_dict() for _ in loader][-1]
    after = loader.state_dict()
    next_epoch = one_pass(loader)
    assert one_pass(resumed(after)) == next_epoch
    loader = resumed(inside)
    assert (len(loader), one_pass(loader), one_pass(loader)) == (0, [], next_epoch)


def test_set_epoch_keeps_a_loaded_position_only_in_its_own_epoch():
    steady = sp.Loader(numbered(101), batch_size=10)
    epochs = [one_pass(steady) for _ in range(3)]
    steady.set_epoch(1)
    _, state = stop_after(steady, 4)
    for epoch, wanted in enumerate([epochs[0], epochs[1][4:], epochs[2]]):
        loader = resumed(state)
        loader.set_epoch(epoch)
        assert (len(loader), one_pass(loader)) == (len(wanted), wanted)


def test_resuming_reads_nothing_that_was_already_handed_out(packed):
    dataset = packed(class_tree(20), shard_size="1KB")
    _, state = stop_after(sp.Loader(sp.open(dataset), batch_size=10, shuffle=False), 3)
    shards = sorted(dataset.glob("*.tar"))
    assert len(shards) == 40
    for shard in shards[:30]:
        shard.unlink()
    loader = resumed(state, sp.open(dataset), shuffle=False, transform=[])
    assert one_pass(loader) == [list(range(30, 40))]


def test_a_dataset_that_has_moved_is_still_the_same(packed):
    dataset = packed(class_tree(20))
    _, state = stop_after(sp.Loader(sp.open(dataset), batch_size=10), 3)
    assert len(one_pass(resumed(state, sp.open(dataset.rename(dataset.with_name("moved")))))) == 1


def test_a_remainder_smaller_than_the_ranks_is_refused_before_the_first_batch():
    _, state = stop_after(sp.Loader(numbered(101), batch_size=33), 3)
    for rank in range(4):
        with pytest.raises(sp.UsageError, match="set_epoch"):
            next(iter(resumed(state, rank=rank, world_size=4)))


def refusal(state, ds=None, **options) -> str:
    with pytest.raises(sp.UsageError) as error:
        resumed(state, ds, **options)
    return str(error.value)


def test_a_state_of_another_dataset_is_refused_with_both_fingerprints(packed):
    datasets = [packed(class_tree(5), seed=seed) for seed in (1, 2)]
    message = refusal(sp.Loader(sp.open(datasets[0]), batch_size=2).state_dict(), sp.open(datasets[1]))
    for dataset in datasets:
        assert json.loads((dataset / "manifest.json").read_bytes())["fingerprint"][:12] in message


def test_a_state_of_another_split_is_refused_with_both_names(packed):
    dataset = packed(class_tree(5, splits=("train", "test")))
    message = refusal(sp.Loader(sp.open(dataset), batch_size=2).state_dict(), sp.open(dataset, split="test"))
    assert "train" in message and "test" in message


@pytest.mark.parametrize(
    ("saved", "now", "words"),
    [
        ({"seed": 1234}, {"seed": 5678}, ["seed", "1234", "5678"]),
        ({"shuffle": "full"}, {"shuffle": False}, ["shuffle", "full", "none"]),
        ({"shuffle": "full"}, {"shuffle": True}, ["shuffle", "full", "blocks"]),
        ({"shuffle": "blocks"}, {"shuffle": True}, ["shuffle", "forced_blocks"]),
        ({"drop_last": True}, {}, ["drop_last", "true", "false"]),
        ({"weights": [1] * 101}, {}, ["weights"]),
        ({}, {"weights": [1] * 101}, ["weights"]),
        ({"weights": [1] * 101}, {"weights": [1] * 100 + [2]}, ["weights"]),
    ],
)
def test_a_state_of_other_options_is_refused_with_both_values(saved, now, words):
    _, state = stop_after(sp.Loader(numbered(101), batch_size=10, **saved), 2)
    message = refusal(state, **now)
    assert all(word in message for word in words), message


def test_a_state_of_another_view_is_refused():
    ds = numbered(101)
    _, state = stop_after(sp.Loader(ds[:53], batch_size=10), 2)
    message = refusal(state, ds)
    assert "53" in message and "101" in message
    assert "selection" in refusal(state, ds[1:54])
    assert len(resumed(state, ds.select(list(range(53))))) == 4


def test_a_damaged_state_is_refused_and_changes_nothing():
    _, state = stop_after(sp.Loader(numbered(101), batch_size=10), 2)
    loader = resumed(state)
    changes = [{"position": 102}, {"position": -1}, {"epoch": "one"}, {"version": 99}]
    for damaged in [{}, {"model": state}, *(state | change for change in changes)]:
        with pytest.raises(sp.UsageError):
            loader.load_state_dict(damaged)
    assert loader.state_dict() == state
