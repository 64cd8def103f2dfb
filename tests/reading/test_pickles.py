"""An open dataset, also a pickled one, outlives an append and a new split, but not its replacement."""

import pickle

import pytest

import shardpack as sp
from support.loading import one_pass
from support.trees import class_tree, pngs, write_tree

SMALL_SHARDS = {"shard_size": "16KB", "quiet": True}


@pytest.fixture
def shards(source, dest):
    sp.pack(write_tree(source, class_tree(each=8)), dest, **SMALL_SHARDS)
    return dest


def described(ds):
    samples = [(sample.key, sample.labels, sample.image) for sample in ds]
    return samples, ds.classes, ds.fingerprint, ds.multi_label, ds.labels.tolist()


CHANGES = {
    "append": {"append": True},
    "new split": {"split": "val"},
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_open_or_pickled_dataset_stays_as_it_was(tmp_path, shards, change):
    ds = sp.open(shards)
    view, loader = ds[3:9], sp.Loader(ds, 4)
    expected, pickles = [described(ds), described(view)], [pickle.dumps(it) for it in (ds, view, loader)]
    sp.pack(write_tree(tmp_path / "more", pngs("ant/1.png", "dog/99.png")), shards, **CHANGES[change])
    assert sp.open(shards).classes == ["cat", "dog", "ant"]

    ds_again, view_again, loader_again = map(pickle.loads, pickles)
    assert [described(ds), described(view)] == expected == [described(ds_again), described(view_again)]
    assert loader_again.state_dict() == loader.state_dict() and one_pass(loader_again) == one_pass(loader)
    assert pickle.dumps(ds_again) == pickles[0] and len(pickles[0]) < 1024


def test_a_pickled_image_folder_outlives_an_append(tmp_path, shards):
    from shardpack.torch import ImageFolder

    folder = ImageFolder(shards)
    sp.pack(write_tree(tmp_path / "more", pngs("ant/1.png", "dog/99.png")), shards, append=True)
    again = pickle.loads(pickle.dumps(folder))
    assert (again.samples, again.classes, again[5]) == (folder.samples, folder.classes, folder[5])


def test_a_pickle_is_refused_once_the_dataset_was_replaced(source, shards):
    pickled = pickle.dumps(sp.open(shards))
    (source / "dog").rename(source / "dot")
    sp.pack(source, shards, overwrite=True, **SMALL_SHARDS)
    with pytest.raises(sp.CorruptDataError, match=r"replaced.*open it again"):
        pickle.loads(pickled)


def test_a_pickle_of_version_1_loads_while_the_dataset_is_unchanged(source, shards):
    ds = sp.open(shards)
    reopen, _ = ds.__reduce__()
    arguments = (str(shards), {}), "train", None, ds.fingerprint, None
    assert described(reopen(*arguments)) == described(ds)
    sp.pack(source, shards, split="val", quiet=True)
    with pytest.raises(sp.CorruptDataError, match="fingerprint"):
        reopen(*arguments)
