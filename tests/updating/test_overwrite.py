"""Packing onto a finished dataset: the same again, or `--overwrite`."""

import pytest

import shardpack as sp
from support.cli import faults, shardpack
from support.damage import flipped
from support.images import png
from support.trees import class_tree, png_keys, pngs, read_tree, write_tree
from support.updating import KINDS, assert_nothing_left_over, pack_onto, rows, verdict

OTHER = pngs("ant/7.png", "dog/8.png")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"overwrite": True}, {"skip_bad": True, "max_side": 4}], ids=str)
def test_a_finished_pack_run_again_changes_nothing(places, source, kind, options):
    bad = {"train/cat/bad.png": b"?"} if "skip_bad" in options else {}
    place = places.new(kind)
    first = pack_onto(place, write_tree(source, class_tree(splits=("train", "val")) | bad), **options)
    before, again = place.read(), pack_onto(place, source, **options)
    assert (first["unchanged"], again["unchanged"], again["packed"]["samples"]) == (False, True, 0)
    assert (again["fingerprint"], again["present_samples"]) == (first["fingerprint"], 12)
    assert again["skipped"] == first["skipped"] and place.read() == before


def test_the_command_says_that_there_is_nothing_to_do(packed):
    dataset = packed(class_tree())
    assert "up to date" in shardpack("pack", dataset.parent / "source", dataset).text


@pytest.mark.parametrize(
    ("change", "options"),
    [({"cat/0.png": png(77)}, {}), ({"cat/0.txt": b""}, {}), ({"ant/": b""}, {}), ({}, {"seed": 1})],
    ids=["same size", "new field", "new class", "other option"],
)
def test_any_difference_from_a_finished_pack_is_refused_with_the_remedies(packed, change, options):
    dataset = packed(class_tree())
    before = read_tree(dataset)
    with pytest.raises(sp.UsageError, match=r"--append.*--overwrite"):
        sp.pack(write_tree(dataset.parent / "source", change), dataset, **options)
    assert read_tree(dataset) == before


def test_a_dataset_with_a_missing_shard_is_not_called_up_to_date(packed):
    dataset = packed(class_tree())
    (dataset / "train-000000.tar").unlink()
    with pytest.raises(sp.CorruptDataError, match="--repair"):
        sp.pack(dataset.parent / "source", dataset)


def test_overwrite_replaces_a_damaged_dataset_of_the_same_source(packed):
    dataset = packed(class_tree())
    with flipped(dataset / "train-000000.tar", 600):
        damaged = read_tree(dataset)
    assert not sp.pack(dataset.parent / "source", write_tree(dataset, damaged), overwrite=True)["unchanged"]
    assert sp.validate(dataset)["findings"] == []


@pytest.mark.parametrize("kind", [*KINDS, "azure"])
def test_overwrite_removes_only_our_own_files(places, packed, source, kind, shard_format):
    strangers = {"README.md": b"mine", "train-000099.tar": b"mine", "val-g7.index": b"mine", "a/b.tar": b""}
    old = read_tree(packed(class_tree(splits=("train", "val")), shard_size="6KB"))
    place = places.new(kind, old | strangers)
    report = pack_onto(place, write_tree(source, OTHER), overwrite=True, format=shard_format)
    assert (list(report["splits"]), report["classes"]) == (["train"], ["ant", "dog"])
    assert {f"{s.key}.png": s.image for s in place.open()} == OTHER
    assert strangers.items() <= place.read().items()
    # A reader that still has the old manifest must never find new bytes under an old name.
    assert set(old) & set(place.read()) == {"manifest.json"}
    assert_nothing_left_over(place, strangers)


@pytest.mark.parametrize("kind", KINDS)
def test_overwrite_with_split_leaves_the_other_splits_and_their_class_ids(places, packed, source, kind):
    local = packed(class_tree(splits=("train", "val")))
    place = places.new(kind, read_tree(local))
    report = pack_onto(place, write_tree(source, OTHER), overwrite=True, split="val")
    assert report["classes"] == ["cat", "dog", "ant"]
    assert rows(place.open(split="train")) == rows(sp.open(local, "train"))
    assert {s.key: s.label for s in place.open(split="val")} == {"ant/7": 2, "dog/8": 1}
    assert faults(verdict(place)) == []
    assert_nothing_left_over(place)
    assert pack_onto(place, source, overwrite=True, split="val")["unchanged"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_overwrite_that_fails_keeps_the_old_dataset(places, packed, source, kind):
    old = read_tree(packed(class_tree()))
    place = places.new(kind, old)
    with pytest.raises(sp.CorruptDataError):
        pack_onto(place, write_tree(source, OTHER | {"ant/bad.png": b"?"}), overwrite=True, shard_size=1)
    assert old.items() <= place.read().items()
    pack_onto(place, source, overwrite=True, skip_bad=True)
    assert sorted(place.open().keys()) == png_keys(OTHER)
    assert_nothing_left_over(place)


def test_overwrite_never_takes_a_folder_that_is_no_dataset(source, dest):
    for mine in ({"notes.txt": b"mine"}, {"notes.txt": b"mine", "manifest.json": b"{}"}):
        with pytest.raises(sp.UsageError):
            sp.pack(write_tree(source, OTHER), write_tree(dest, mine), overwrite=True)
        assert read_tree(dest) == mine


def test_a_reader_of_the_old_dataset_is_told_that_it_was_replaced(packed, source):
    dataset = packed(class_tree())
    opened = sp.open(dataset)
    sp.pack(write_tree(source, OTHER), dataset, overwrite=True)
    with pytest.raises(sp.ShardpackError, match=r"replaced|changed"):
        opened[0]
