"""`sp.open`, datasets, views and samples."""

import copy
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import shardpack as sp
from support.trees import class_tree, png_keys, pngs

TREE = class_tree(5) | {"cat/1.json": b'{"a": 1}'}
KEYS = png_keys(TREE)


@pytest.fixture
def ds(packed, shard_format):
    """`TREE` in several shards, in the order of `KEYS`."""
    size = {"tar": 8000, "tfrecord": 1500}[shard_format]
    return sp.open(packed(TREE, format=shard_format, shard_size=size, no_shuffle=True))


def keys(samples) -> list[str]:
    """The samples' keys, once each is seen to have its own image."""
    samples = list(samples)
    assert [sample.image for sample in samples] == [TREE[f"{sample.key}.png"] for sample in samples]
    return [sample.key for sample in samples]


def test_a_dataset_knows_its_size_classes_keys_and_labels(ds):
    assert (len(ds), list(ds.classes), list(ds.keys())) == (10, ["cat", "dog"], KEYS)
    assert isinstance(ds.labels, np.ndarray) and ds.labels.dtype.kind == "i"
    assert ds.labels.tolist() == [0] * 5 + [1] * 5
    assert "train" in repr(ds) and "10" in repr(ds)


def test_a_sample_has_its_key_index_label_and_fields(ds):
    sample = ds["cat/1"]
    assert (sample.key, sample.index, sample.label, list(sample.labels)) == ("cat/1", 1, 0, [0])
    assert sample.fields == ("cls", "json", "png")
    assert [sample[name] for name in sample.fields] == [b"0", TREE["cat/1.json"], TREE["cat/1.png"]]
    assert type(sample.image) is bytes and type(sample["json"]) is bytes
    assert "cat/1" in repr(sample)
    assert "json" in sample and "txt" not in sample


def test_a_sample_without_a_label_says_none(packed, shard_format):
    ds = sp.open(packed(pngs("a.png"), format=shard_format))
    assert (ds[0].label, list(ds[0].labels), ds.labels.tolist(), list(ds.classes)) == (None, [], [-1], [])


def test_a_field_is_found_by_the_part_before_its_dot(packed, shard_format):
    sample = sp.open(packed(pngs("a.png") | {"a.cls": b"7\n"}, format=shard_format, no_labels=True))[0]
    assert sample["cls"] == sample["cls.txt"] == b"7\n"


def test_a_missing_field_is_a_key_error(ds):
    for read in (ds[0].__getitem__, ds[0].view):
        with pytest.raises(KeyError, match="json"):
            read("json")


def test_a_view_of_a_field_is_read_only_shared_and_outlives_its_sample(packed, shard_format):
    ds = sp.open(packed(TREE, format=shard_format, no_shuffle=True))
    sample = ds[0]
    assert np.shares_memory(*(np.frombuffer(sample.view("png"), np.uint8) for _ in range(2)))
    views = [sample.view("png") for sample in ds]
    assert keys(ds) == KEYS
    del ds, sample
    assert all(memoryview(view).readonly for view in views)
    assert [bytes(view) for view in views] == [TREE[f"{key}.png"] for key in KEYS]


def test_iterators_give_stored_order_and_are_independent(ds):
    first, second = iter(ds), iter(ds)
    next(first)
    assert (keys(second), keys(first)) == (KEYS, KEYS[1:])
    assert [sample.index for sample in ds] == list(range(10))
    assert next(first, None) is None


def test_negative_and_numpy_indices_work(ds):
    indices = [0, -1, -10, np.int64(3), np.uint8(4), np.int32(-2), np.str_("dog/0")]
    assert keys(ds[i] for i in indices) == [KEYS[i] for i in (0, 9, 0, 3, 4, 8, 5)]
    assert ds[-1].index == 9


@pytest.mark.parametrize(
    ("wanted", "error"),
    [
        (10, IndexError),
        (-11, IndexError),
        (2**70, IndexError),
        ("bird", KeyError),
        (1.0, TypeError),
        (None, TypeError),
    ],
)
def test_what_is_not_there_raises_as_a_list_or_dict_would(packed, wanted, error):
    ds = sp.open(packed(TREE))
    for read in (lambda: ds[wanted], lambda: ds.take([0, wanted]), lambda: ds.select([wanted])):
        with pytest.raises(error):
            read()


def test_in_asks_for_a_key(ds):
    assert [key in ds for key in ("cat/1", "cat/1.png", "cat", "", None)] == [
        True,
        False,
        False,
        False,
        False,
    ]


def test_take_keeps_the_order_asked_for_and_repeats(ds):
    wanted = [9, "cat/1", 0, -1, np.int64(5), 0]
    assert keys(ds.take(wanted)) == keys(ds.__getitems__(wanted)) == [KEYS[i] for i in (9, 1, 0, 9, 5, 0)]
    assert [sample.index for sample in ds.take(wanted)] == [9, 1, 0, 9, 5, 0]
    assert keys(ds.take(np.arange(10)[::-3])) == KEYS[::-3]
    assert ds.take([]) == []


@pytest.mark.parametrize(
    "selection",
    [
        np.isin(np.arange(10), [1, 6, 9]),
        [n in (1, 6, 9) for n in range(10)],
        [1, 6, -1],
        np.array([1, 6, 9], np.uint16),
        ["cat/1", "dog/1", "dog/4"],
        np.array(["cat/1", "dog/1", "dog/4"]),
    ],
    ids=["mask", "list of bools", "indices", "array", "keys", "array of keys"],
)
def test_a_view_counts_within_itself(ds, selection):
    view = ds.select(selection)
    assert keys(view) == list(view.keys()) == ["cat/1", "dog/1", "dog/4"]
    assert (len(view), view.labels.tolist(), list(view.classes)) == (3, [0, 1, 1], ["cat", "dog"])
    assert [sample.index for sample in view] == [0, 1, 2]
    assert (view[-1].key, view["dog/1"].index, view.take([2])[0].index) == ("dog/4", 1, 2)
    assert "dog/1" in view and "cat/0" not in view
    with pytest.raises(KeyError):
        view["cat/0"]
    with pytest.raises(IndexError):
        view[3]


def test_a_view_keeps_its_order_and_can_be_narrowed(ds):
    view = ds.select([9, 0, 5, 0])
    assert keys(view) == [KEYS[i] for i in (9, 0, 5, 0)]
    assert keys(view.select(view.labels == 1)) == [KEYS[9], KEYS[5]]


def test_a_view_may_be_empty(ds):
    for view in (ds.select([]), ds.select(ds.labels == 7)):
        assert (len(view), list(view), view.labels.tolist(), list(view.keys())) == (0, [], [], [])


def test_a_mask_of_another_length_is_refused(ds):
    with pytest.raises((IndexError, ValueError)):
        ds.select(np.ones(9, bool))


def test_changing_the_labels_array_does_not_change_the_dataset(ds):
    labels = ds.labels
    if labels.flags.writeable:
        labels[:] = 7
    assert (ds.labels[0], ds[0].label) == (0, 0)


def test_the_default_split_is_the_only_one_or_else_train(packed):
    assert list(sp.open(packed(pngs("a.png"), split="val")).keys()) == ["a"]
    assert list(sp.open(packed(pngs("test/a.png", "train/b.png"))).keys()) == ["b"]
    with pytest.raises(sp.UsageError, match=r"test.*val"):
        sp.open(packed(pngs("test/a.png", "val/b.png")))


def test_errors_are_ours_and_the_built_in_ones_too(packed, dest):
    for error in (sp.CorruptDataError, sp.StorageError, sp.UsageError, sp.NotFoundError):
        assert issubclass(error, sp.ShardpackError)
        assert type(pickle.loads(pickle.dumps(error("message")))) is error
    for call in (sp.open, sp.validate):
        with pytest.raises(FileNotFoundError, match=dest.name) as raised:
            call(dest)
        assert isinstance(raised.value, sp.NotFoundError)
    with pytest.raises(ValueError, match="dev") as raised:
        sp.open(packed(TREE), split="dev")
    assert isinstance(raised.value, sp.UsageError)


def test_datasets_views_and_samples_survive_pickling(ds):
    for clone in (lambda thing: pickle.loads(pickle.dumps(thing)), copy.deepcopy):
        assert keys(clone(ds)) == KEYS
        assert keys(clone(ds.select([7, 2]))) == [KEYS[7], KEYS[2]]
        sample = clone(ds[1])
        assert (keys([sample]), sample.index, sample.label, sample["json"]) == (["cat/1"], 1, 0, b'{"a": 1}')


def test_a_pickle_does_not_grow_with_the_dataset(packed):
    small, large = (sp.open(packed(class_tree(each))) for each in (1, 200))
    assert len(large.labels) == len(list(large.keys())) == 400
    assert len(pickle.dumps(large)) <= len(pickle.dumps(small)) + 8


def test_a_pickle_refuses_a_dataset_that_was_replaced(packed):
    dataset = packed(TREE)
    pickled = pickle.dumps(sp.open(dataset))
    shutil.rmtree(dataset)
    packed(TREE, seed=1).rename(dataset)
    with pytest.raises(sp.ShardpackError):
        pickle.loads(pickled)[0]


def test_a_relative_location_survives_a_change_of_folder(packed, monkeypatch):
    monkeypatch.chdir(packed(TREE, no_shuffle=True).parent)
    ds = sp.open("shards")
    os.chdir("source")
    assert keys(ds) == keys(pickle.loads(pickle.dumps(ds))) == KEYS


def test_threads_can_share_a_dataset(ds):
    def read(seed: int) -> bool:
        order = np.random.default_rng(seed).integers(0, 10, 100)
        return (
            keys(ds[i] for i in order) == keys(ds.take(order)) == [KEYS[i] for i in order]
            and keys(ds) == KEYS
        )

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(read, range(32)))


def test_abandoned_iterators_leave_no_threads_or_files_behind(packed):
    dataset = packed(TREE, shard_size=4000)
    script = """
import os, sys, time, shardpack as sp
held = lambda: len(os.listdir("/proc/self/fd")) + len(os.listdir("/proc/self/task"))
list(sp.open(sys.argv[1]))
before = held()
for _ in range(100):
    next(iter(sp.open(sys.argv[1])))
# Threads end once they have been idle for a while.
deadline = time.monotonic() + 10
while held() > before and time.monotonic() < deadline:
    time.sleep(0.1)
print(held() - before)
# Nor may one that is still open hold up the exit.
unfinished = iter(sp.open(sys.argv[1]))
next(unfinished)
"""
    done = subprocess.run(
        [sys.executable, "-c", script, dataset], capture_output=True, check=True, timeout=60
    )
    assert int(done.stdout) <= 0
    assert done.stderr == b""


def test_importing_the_package_loads_no_framework():
    script = "import sys, shardpack; print({'torch', 'tensorflow', 'PIL'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b"set()\n"
    )


def test_the_package_ships_its_types():
    package = Path(sp.__file__).parent
    assert (package / "py.typed").exists() and list(package.glob("*.pyi"))
