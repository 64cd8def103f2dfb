"""`--repair` brings back the very bytes that the manifest names, or leaves a file as it is."""

import pytest

import shardpack as sp
from support.backends import assert_same_files
from support.cli import shardpack
from support.damage import locate, shards_of
from support.images import jpeg, png
from support.trees import class_tree, pngs, read_tree, write_tree
from support.updating import KINDS, assert_nothing_left_over, pack_onto


def spoilt(content: bytes) -> bytes:
    return content[:40] + bytes([content[40] ^ 1]) + content[41:]


def repair(dataset, **options) -> list[str]:
    return sp.pack(dataset.parent / "source", dataset, repair=True, **options)["repaired"]


@pytest.mark.parametrize("kind", KINDS)
def test_flipped_cut_and_missing_files_get_their_bytes_back(places, packed, kind, shard_format):
    local = packed(class_tree(splits=("train", "val")), format=shard_format, shard_size=1, seed=3)
    whole, names = read_tree(local), [shard.name for shard in shards_of(local)[1:4]]
    damaged = whole | {name: spoilt(whole[name]) for name in (names[0], "val-g1.index")} | {names[1]: b"cut"}
    del damaged[names[2]]
    place, source = places.new(kind, damaged), local.parent / "source"
    assert pack_onto(place, source, repair=True, dry_run=True)["repaired"] == [*names, "val-g1.index"]
    assert_same_files(place.read(), damaged)
    assert pack_onto(place, source, repair=True)["repaired"] == [*names, "val-g1.index"]
    assert_same_files(place.read(), whole)
    assert_nothing_left_over(place)
    assert pack_onto(place, source, repair=True)["unchanged"]


def test_only_the_damaged_shard_is_written_and_only_its_files_are_needed(packed):
    tree = class_tree()
    dataset = packed(tree, shard_size=1)
    shard, _ = locate(dataset, tree["dog/1.png"])
    shard.unlink()
    others = {path: path.stat().st_ino for path in dataset.iterdir()}
    for path in set(tree) - {"dog/1.png"}:
        (dataset.parent / "source" / path).unlink()
    assert shard.name in shardpack("pack", dataset.parent / "source", dataset, "--repair").text
    assert {path: path.stat().st_ino for path in others} == others
    assert sp.validate(dataset)["ok"]


def test_each_file_of_an_appended_dataset_is_rebuilt(packed):
    dataset = packed(class_tree(), shard_size="8KB")
    for seed, more in enumerate([pngs("ant/0.png", "cat/7.png", "dog/7.png"), {"cat/0.jpg": jpeg()}]):
        sp.pack(write_tree(dataset.parent / "source", more), dataset, append=True, seed=seed + 1)
    whole = read_tree(dataset)
    for name in sorted(set(whole) - {"manifest.json"}):
        (dataset / name).unlink()
        assert repair(dataset) == [name]
        assert_same_files(read_tree(dataset), whole)


@pytest.mark.parametrize(
    "options",
    [
        {"max_side": 16},
        {"image_format": "jpg", "quality": 50},
        {"no_shuffle": True},
        {"skip_bad": True},
        {"no_labels": True},
        {"holdout": "val=0.4", "seed": 2},
        {"split": "val"},
    ],
    ids=lambda options: "+".join(options),
)
@pytest.mark.parametrize("lost", ["*.tar", "*-*"], ids=["shards", "all"])
def test_the_recorded_options_need_not_be_given_again(packed, options, lost):
    tree = class_tree() | {"cat/large.png": png(9, (40, 30)), "dog/large.jpg": jpeg(9, (30, 40))}
    dataset = packed(tree | ({"cat/bad.png": b"?"} if "skip_bad" in options else {}), **options)
    whole, names = read_tree(dataset), sorted(path.name for path in dataset.glob(lost))
    for name in names:
        (dataset / name).unlink()
    # Those that say how the source is read are needed where no index says which samples there were.
    again = options if lost == "*-*" and options.keys() & {"no_labels", "holdout", "split"} else {}
    assert repair(dataset, **again) == names
    assert_same_files(read_tree(dataset), whole)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("content", [png(77), b"?", None], ids=["changed", "bad", "removed"])
def test_a_shard_whose_source_has_changed_is_left_and_the_others_are_rebuilt(places, packed, kind, content):
    tree = class_tree(2)
    local = packed(tree, shard_size=1, no_shuffle=True)
    whole, source = read_tree(local), local.parent / "source"
    damaged = {shard.name: spoilt(whole[shard.name]) for shard in shards_of(local)}
    place = places.new(kind, whole | damaged)
    (source / "cat/1.png").unlink()
    write_tree(source, {"cat/1.png": content} if content else {})
    with pytest.raises(sp.CorruptDataError, match=r"train-000001\.tar.*cannot be rebuilt"):
        pack_onto(place, source, repair=True)
    assert_same_files(place.read(), whole | {"train-000001.tar": damaged["train-000001.tar"]})


def test_an_index_is_not_rebuilt_from_a_source_with_other_files(packed):
    dataset = packed(class_tree())
    (dataset / "train-g1.index").unlink()
    before = read_tree(dataset)
    write_tree(dataset.parent / "source", pngs(*(f"cat/new{n}.png" for n in range(9))))
    with pytest.raises(sp.CorruptDataError, match=r"train-g1\.index.*other files"):
        repair(dataset)
    assert read_tree(dataset) == before


def test_what_has_no_source_or_no_manifest_is_refused(source, dest):
    write_tree(source, class_tree())
    with pytest.raises(sp.UsageError, match="no dataset"):
        sp.pack(source, dest, repair=True)
    with sp.Writer(dest) as writer:
        writer.write("cat/0", {"png": png()})
    (dest / "train-000000.tar").unlink()
    with pytest.raises(sp.CorruptDataError, match="no source"):
        sp.pack(source, dest, repair=True)
