"""What an epoch holds, and how the ranks share it."""

import numpy as np
import pytest

import shardpack as sp
from shardpack import transforms as T
from support.damage import flipped, locate
from support.images import png
from support.loading import flat, numbered, one_pass, only_batch, ranks

SHUFFLES = [True, False, "full"]
AUGMENT = [T.RandomResizedCrop(4), T.RandomHorizontalFlip(), T.RandomVerticalFlip()]


def can_be_shared(samples: int, world_size: int, batch_size: int) -> bool:
    """Whether the fewest steps that hold the samples leave no rank's batch empty."""
    return -(-samples // (world_size * batch_size)) * world_size <= samples


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize("batch_size", [1, 2, 5, 64])
@pytest.mark.parametrize("world_size", [1, 2, 3, 4, 7])
def test_each_sample_comes_once_and_ranks_have_equal_counts(world_size, batch_size, shuffle):
    whole = numbered(101, shard_size="16KB")
    for samples in (1, 2, 3, 7, 8, 9, 15, 16, 21, 36, 101):
        ds, options = whole[:samples], {"batch_size": batch_size, "shuffle": shuffle, "threads": 1}
        if not can_be_shared(samples, world_size, batch_size):
            for rank in range(world_size):
                with pytest.raises(sp.UsageError):
                    next(iter(sp.Loader(ds, rank=rank, world_size=world_size, **options)))
            continue
        loaders = ranks(ds, world_size, **options)
        lengths = [len(loader) for loader in loaders]
        passes = [one_pass(loader) for loader in loaders]
        assert lengths == list(map(len, passes)) == [-(-samples // (world_size * batch_size))] * world_size
        assert sorted(flat(flat(passes))) == list(range(samples))
        assert all(1 <= len(batch) <= batch_size for batch in flat(passes))
        assert all(len(batch) == batch_size for batches in passes for batch in batches[:-2])


@pytest.mark.parametrize("shard_size", ["1KB", "16KB", "1GB"])
@pytest.mark.parametrize(("samples", "world_size", "batch_size"), [(101, 4, 5), (8, 4, 1), (8, 2, 3)])
def test_ranks_share_samples_whatever_the_shards(shard_format, shard_size, samples, world_size, batch_size):
    ds = numbered(samples, format=shard_format, shard_size=shard_size)
    passes = [list(loader) for loader in ranks(ds, world_size, batch_size=batch_size, threads=4)]
    assert len(set(map(len, passes))) == 1
    assert sorted(flat(batch.keys for batch in flat(passes))) == sorted(ds.keys())


@pytest.mark.parametrize(
    ("samples", "batch_size", "remedies"), [(3, 2, ["ranks"]), (9, 1, ["drop_last", "batch"])]
)
def test_an_impossible_share_names_the_counts_and_the_remedies(samples, batch_size, remedies):
    with pytest.raises(sp.UsageError) as refusal:
        next(iter(sp.Loader(numbered(101)[:samples], batch_size=batch_size, rank=0, world_size=4)))
    assert all(word in str(refusal.value) for word in [str(samples), "4", *remedies]), refusal.value


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize(("world_size", "batch_size"), [(1, 10), (4, 5), (4, 1), (3, 7), (1, 101)])
def test_drop_last_gives_only_whole_batches(world_size, batch_size, shuffle):
    loaders = ranks(numbered(101), world_size, batch_size=batch_size, shuffle=shuffle, drop_last=True)
    steps = 101 // (world_size * batch_size)
    assert {len(loader) for loader in loaders} == {steps}
    passes = [one_pass(loader) for loader in loaders]
    assert [list(map(len, batches)) for batches in passes] == [[batch_size] * steps] * world_size
    assert len(set(flat(flat(passes)))) == steps * world_size * batch_size


def test_drop_last_drops_other_samples_each_epoch():
    loader = sp.Loader(numbered(101), batch_size=10, drop_last=True)
    assert set(flat(flat(one_pass(loader) for _ in range(3)))) == set(range(101))


def test_without_shuffling_every_epoch_is_in_stored_order():
    loader = sp.Loader(numbered(101), batch_size=10, shuffle=False)
    assert flat(one_pass(loader)) == flat(one_pass(loader)) == list(range(101))
    passes = [one_pass(loader) for loader in ranks(numbered(101), 3, batch_size=4, shuffle=False)]
    assert flat(flat(zip(*passes, strict=True))) == list(range(101))


@pytest.mark.parametrize("shuffle", [True, "full"])
def test_epochs_and_seeds_differ_and_reproduce(shuffle):
    def epochs(seed):
        loader = sp.Loader(numbered(101), batch_size=10, shuffle=shuffle, seed=seed)
        return [tuple(flat(one_pass(loader))) for _ in range(3)]

    assert epochs(0) == epochs(0)
    assert len({*epochs(0), *epochs(1), *epochs(2**64 - 1)}) == 9


def test_set_epoch_chooses_the_next_pass():
    loader = sp.Loader(numbered(101), batch_size=10)
    epochs = [one_pass(loader) for _ in range(3)]
    loader.set_epoch(1)
    assert [one_pass(loader), one_pass(loader)] == epochs[1:]
    loader.set_epoch(0)
    assert one_pass(loader) == epochs[0]


def test_a_pass_uses_up_its_epoch_with_its_first_batch():
    steady, loader = (sp.Loader(numbered(101), batch_size=10) for _ in range(2))
    epochs = [one_pass(steady) for _ in range(2)]
    iter(loader)
    assert next(iter(loader)).indices.tolist() == epochs[0][0]
    assert len(loader) == 11
    assert one_pass(loader) == epochs[1]


def test_a_pass_that_fails_before_its_first_batch_does_not_use_up_its_epoch(packed):
    dataset = packed({f"{n}.png": png(n) for n in range(20)})
    wanted = one_pass(sp.Loader(sp.open(dataset), batch_size=20))
    loader = sp.Loader(sp.open(dataset), batch_size=20)
    with flipped(*locate(dataset, png(3))), pytest.raises(sp.CorruptDataError):
        next(iter(loader))
    assert one_pass(loader) == wanted


def test_threads_change_neither_length_nor_order_nor_pixels():
    def run(threads):
        loader = sp.Loader(numbered(101, shard_size="16KB"), batch_size=8, transform=AUGMENT, threads=threads)
        return len(loader), [(batch.indices.tolist(), batch.images.tobytes()) for batch in loader]

    assert run(1) == run(2) == run(16) == run(None)


def test_augmentation_follows_the_seed_epoch_and_sample_but_not_the_rank():
    def augmented(world_size, batch_size, epoch=0, **options):
        found = {}
        for loader in ranks(numbered(101), world_size, batch_size=batch_size, transform=AUGMENT, **options):
            loader.set_epoch(epoch)
            for b in loader:
                found |= zip(b.keys, np.hstack([b.crops, b.flips]).tolist(), strict=True)
        return found

    first = augmented(1, 10)
    assert first == augmented(3, 4) == augmented(2, 7, shuffle=False)
    for other in (augmented(1, 10, epoch=1), augmented(1, 10, seed=1)):
        assert sum(first[key] == other[key] for key in first) < 10


def test_global_batches_do_not_depend_on_the_number_of_ranks():
    def steps(world_size):
        passes = map(one_pass, ranks(numbered(101), world_size, batch_size=12 // world_size))
        return [sorted(flat(step)) for step in zip(*passes, strict=True)][:-2]

    assert steps(1) == steps(2) == steps(3) == steps(6)


def test_the_rank_comes_from_the_launchers_environment_unless_given(monkeypatch):
    ds = numbered(8)
    wanted = [one_pass(loader) for loader in ranks(ds, 4, batch_size=1)]
    monkeypatch.setenv("WORLD_SIZE", "4")
    for rank in range(4):
        monkeypatch.setenv("RANK", str(rank))
        assert one_pass(sp.Loader(ds, batch_size=1)) == wanted[rank]
    assert len(sp.Loader(ds, batch_size=1, rank=0, world_size=1)) == 8


@pytest.mark.parametrize("options", [{}, {"no_shuffle": True}], ids=["mixed", "stored by class"])
def test_batches_mix_the_classes_from_the_first(options):
    class SmallWindows(sp.Loader):
        # Blocks of 16 samples in windows of 256.
        _BLOCK_BYTES, _WINDOW_BYTES = 40_000, 600_000

    ds = numbered(1000, classes=200, shard_size="30KB", **options)
    # A uniform draw of 64 from 200 classes of five has 56.4 different ones on average.
    epoch = [len(set(batch.labels)) for batch in SmallWindows(ds, batch_size=64, drop_last=True)]
    firsts = [len(set(next(iter(SmallWindows(ds, batch_size=64, seed=seed))).labels)) for seed in range(20)]
    assert np.mean(epoch) >= 53 and np.mean(firsts) >= 53


@pytest.mark.parametrize("shuffle", [True, "full"])
def test_stored_neighbours_do_not_stay_together(shuffle):
    batches = one_pass(
        sp.Loader(numbered(1000, classes=200, shard_size="30KB"), batch_size=50, shuffle=shuffle)
    )
    step = {index: n for n, batch in enumerate(batches) for index in batch}
    assert sum(step[index] == step[index + 1] for index in range(999)) < 100
    assert max(batches[0]) - min(batches[0]) > 800


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_a_view_is_loaded_by_its_own_indices(shuffle):
    ds = numbered(101, shard_size="16KB")
    for view in (ds.select(ds.labels == 1), ds.select([90, 3, 40, 3, 7]), ds[10:60].select([9, 2, 30, 31])):
        batches = flat(ranks(view, 2, batch_size=3, shuffle=shuffle))
        assert sorted(flat(batch.indices for batch in batches)) == list(range(len(view)))
        for batch in batches:
            assert list(batch.keys) == [view[index].key for index in batch.indices]
            assert batch.labels.tolist() == view.labels[batch.indices].tolist()


def test_a_view_reads_no_shard_that_it_does_not_need(packed):
    tree = {f"{name}/{n}.png": png(n) for name in "abcd" for n in range(10)}
    dataset = packed(tree, no_shuffle=True, shard_size="8KB")
    ds = sp.open(dataset)
    for shard in dataset.glob("*.tar"):
        if b"b/" not in {shard.read_bytes()[at : at + 2] for at in range(0, shard.stat().st_size, 512)}:
            shard.unlink()
    batches = sp.Loader(ds.select(ds.labels == 1), batch_size=4, transform=[])
    assert sorted(flat(batch.keys for batch in batches)) == [f"b/{n}" for n in range(10)]


def test_weights_balance_classes_of_89_to_11():
    ds = numbered(1000, classes=200, shard_size="30KB")
    rare = ds.labels < 22
    loaders = ranks(ds, 3, batch_size=50, weights=np.where(rare, 1 / 11, 1 / 89))
    assert {len(loader) for loader in loaders} == {7}
    first, second = (flat(flat(map(one_pass, loaders))) for _ in range(2))
    assert len(first) == len(second) == 1000 and sorted(first) != sorted(second)
    assert rare[first + second].mean() == pytest.approx(0.5, abs=0.04)


def test_a_weight_of_zero_is_never_drawn_and_repeats_get_crops_of_their_own():
    weights = np.zeros(101)
    weights[[1, 50]] = 1e-300, 3e-300
    [batch] = sp.Loader(numbered(101), batch_size=101, weights=weights, transform=AUGMENT)
    assert set(batch.indices.tolist()) == {1, 50}
    assert len(np.unique(batch.crops[batch.indices == 50], axis=0)) > 10


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"batch_size": -1},
        {"rank": 2, "world_size": 2},
        {"rank": -1, "world_size": 2},
        {"rank": 0, "world_size": 0},
        {"threads": 0},
        {"seed": -1},
        {"shuffle": "yes"},
        {"on_error": "skip"},
        {"mode": "CMYK"},
        {"weights": [1] * 7},
        {"weights": [0] * 8},
        {"weights": [1] * 7 + [-1]},
        {"weights": [1] * 7 + [float("nan")]},
        {"weights": [1] * 7 + [float("inf")]},
    ],
    ids=str,
)
def test_options_that_cannot_work_are_refused(options):
    with pytest.raises(sp.UsageError):
        next(iter(sp.Loader(numbered(8), **{"batch_size": 2} | options)))


def test_the_parts_of_a_batch_belong_together(shard_format):
    ds = numbered(101, format=shard_format, shard_size="16KB")
    for batch in sp.Loader(ds, batch_size=16, transform=[]):
        samples = ds.take(batch.indices)
        assert list(batch.keys) == [sample.key for sample in samples]
        assert batch.labels.dtype == np.int64
        assert batch.labels.tolist() == [sample.label for sample in samples]
        assert [(s.index, s.image) for s in batch.samples] == [(s.index, s.image) for s in samples]
        assert np.array_equal(batch.images, [sample.decode() for sample in samples])


def test_without_a_transform_nothing_is_decoded_and_no_label_is_minus_one(packed):
    batch = only_batch(sp.open(packed({"1.png": png(1, (3, 3)), "2.png": png(2, (5, 4))})))
    assert batch.images is None
    assert batch.labels.tolist() == [-1, -1]


def test_target_takes_labels_from_the_json(packed, shard_format):
    tree = {f"{n}.png": png(n) for n in range(6)} | {f"{n}.json": b'{"age": %g}' % (n / 2) for n in range(6)}
    batch = only_batch(sp.open(packed(tree, format=shard_format)), target="age")
    assert batch.labels.dtype == np.float32
    assert batch.labels.tolist() == [int(key) / 2 for key in batch.keys]


@pytest.mark.parametrize("notes", [None, b"{}", b'{"age": "old"}', b'{"age": null}', b"[1]", b"{oops"])
def test_a_missing_target_names_the_sample(packed, notes):
    ds = sp.open(packed({"person.png": png()} | ({"person.json": notes} if notes else {})))
    with pytest.raises(sp.ShardpackError, match="person") as error:
        only_batch(ds, target="age")
    assert ("not JSON" if notes == b"{oops" else '"age"') in str(error.value)
