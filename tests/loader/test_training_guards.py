"""What would spoil a training run in silence is an error, and `substitute` covers only bad samples."""

import shutil

import numpy as np
import pytest

import shardpack as sp
from support import services
from support.damage import flipped, locate, shards_of
from support.images import mask, png
from support.loading import flat, one_pass, only_batch
from support.trees import class_tree, write_tree

SIZE = (8, 6)
SMALL_SHARDS = {"shard_size": "16KB", "quiet": True}
GO_ON = {"shuffle": False, "on_error": "substitute"}


def written(dest, samples):
    with sp.Writer(dest) as writer:
        for number, fields in enumerate(samples):
            writer.write(f"k{number}", fields)
    return sp.open(dest)


def with_one_shard_open(location):
    """Its other shards are opened only when they are needed, so a substitute can always be found."""
    ds = sp.open(location)
    assert ds[0].image
    return ds


@pytest.fixture
def shards(source, dest):
    sp.pack(write_tree(source, class_tree(each=8)), dest, **SMALL_SHARDS)
    assert len(shards_of(dest)) > 2
    return dest


@pytest.mark.parametrize("odd", [[0], [5], [0, 1, 2]], ids=["first", "later", "most of a batch"])
def test_a_mask_of_another_mode_is_blamed_and_can_be_substituted(dest, odd):
    masks = [mask("RGB" if number in odd else "L", number, SIZE) for number in range(16)]
    ds = written(dest, [{"png": png(n), "mask.png": np.asarray(it)} for n, it in enumerate(masks)])
    options = {"batch_size": 4, "transform": [], "masks": ["mask"]}
    with pytest.raises(sp.CorruptDataError, match=rf'"k{odd[0]}".* 3 channels.*substitute'):
        list(sp.Loader(ds, shuffle=False, **options))
    with pytest.warns(RuntimeWarning) as caught:
        batches = list(sp.Loader(ds, **GO_ON, **options))
    assert [str(warning.message).split('"')[1] for warning in caught] == [f"k{number}" for number in odd]
    for batch in batches:
        assert np.array_equal(batch.masks["mask"], [np.asarray(masks[index]) for index in batch.indices])


@pytest.mark.parametrize("how", ["overwrite", "same names"])
def test_substitute_does_not_cover_a_dataset_that_was_replaced(tmp_path, shards, how):
    ds = with_one_shard_open(shards)
    if how == "same names":
        shutil.rmtree(shards)
    other = write_tree(tmp_path / "other", class_tree(each=8, classes=("ant", "bee")))
    sp.pack(other, shards, overwrite=True, **SMALL_SHARDS)
    with pytest.raises(sp.CorruptDataError, match=r"replaced after it was opened; open it again$"):
        list(sp.Loader(ds, 4, **GO_ON))


def test_substitute_does_not_cover_a_folder_that_was_removed(shards):
    ds = with_one_shard_open(shards)
    shutil.rmtree(shards)
    with pytest.raises(sp.StorageError, match="is gone"):
        list(sp.Loader(ds, 4, **GO_ON))


def test_substitute_does_not_cover_shards_that_are_all_gone(shards):
    ds = with_one_shard_open(shards)
    for shard in shards_of(shards):
        shard.unlink()
    with pytest.raises(sp.CorruptDataError, match="nor do the other shards"):
        list(sp.Loader(ds, 4, **GO_ON))


def test_substitute_does_not_cover_a_mount_that_has_ended(tmp_path, shards):
    with services.slowfs(shards, tmp_path / "mount") as mount:
        ds = sp.open(mount.path)
    with pytest.raises(sp.StorageError, match="mount its storage again"):
        list(sp.Loader(ds, 4, **GO_ON))


def test_substitute_still_covers_damage_after_an_append_and_a_change_to_another_split(tmp_path, shards):
    more = write_tree(tmp_path / "more", {"cow/1.png": png(77)})
    sp.pack(more, shards, split="val", quiet=True)
    ds = sp.open(shards, "train")
    shard, start = locate(shards, ds[3].image)
    sp.pack(more, shards, split="val", overwrite=True, max_side=4, quiet=True)
    sp.pack(more, shards, append=True, quiet=True)
    with flipped(shard, start), pytest.warns(RuntimeWarning, match="pack --repair"):
        indices = flat(one_pass(sp.Loader(ds, 4, **GO_ON)))
    assert len(indices) == len(ds) and set(range(len(ds))) - set(indices) == {3}


@pytest.mark.parametrize("bad", ['"nan"', '"inf"', '"-Infinity"', "1e39"])
def test_a_target_that_is_not_finite_is_a_bad_sample(dest, bad):
    ds = written(dest, [{"json": b'{"age": %s}' % age.encode()} for age in ("31", bad)])
    with pytest.raises(sp.CorruptDataError, match=r'"k1".*finite'):
        only_batch(ds, target="age")
    with pytest.warns(RuntimeWarning):
        assert only_batch(ds, target="age", on_error="substitute").labels.tolist() == [31, 31]


def test_a_mask_is_not_taken_for_a_missing_image(dest):
    ds = written(dest, [{"mask.png": np.full((6, 8), 7, np.uint8)}])
    with pytest.raises(sp.CorruptDataError, match="no image besides its masks"):
        only_batch(ds, transform=[], masks=["mask"])


@pytest.mark.parametrize(("image", "field"), [("photo.png", "mask.png"), ("photo.png", "png")])
def test_the_image_is_the_field_that_is_no_mask(dest, image, field):
    ds = written(dest, [{image: np.full((6, 8, 3), 200, np.uint8), field: np.full((6, 8), 7, np.uint8)}])
    batch = only_batch(ds, transform=[], masks=[field])
    assert (batch.images == 200).all() and (batch.masks[field] == 7).all()
