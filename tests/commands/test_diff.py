"""`diff` of two datasets."""

import pytest

import shardpack as sp
from support.cli import shardpack
from support.damage import shards_of
from support.foreign_shards import three_shards
from support.images import png
from support.trees import awkward_tree, class_tree, write_tree


def written(dest, samples: dict[str, tuple], classes: list[str]):
    with sp.Writer(dest, classes=classes) as writer:
        for key, (seed, text, label) in samples.items():
            writer.write(key, {"png": png(seed), "txt": text}, label)
    return dest


@pytest.mark.parametrize(
    "options", [{"format": "tfrecord", "seed": 3}, {"zstd": True, "shard_size": 9000}], ids=str
)
def test_format_order_and_shard_size_make_no_difference_and_no_shard_is_read(packed, options):
    first, second = packed(awkward_tree()), packed(awkward_tree(), **options)
    for shard in shards_of(first) + shards_of(second):
        shard.unlink()
    found = shardpack("diff", first, second, "--json").json
    assert found["same"] and found["unchanged_samples"] == len(awkward_tree()) // 3


def test_each_kind_of_change_is_listed(tmp_path):
    old = dict.fromkeys(("same", "gone", "image", "text", "label", "both"), (0, "", "cat"))
    new = {"same": (0, "", "cat"), "new\n": (0, "", "cat"), "image": (1, "", "cat"), "text": (0, "x", "cat")}
    new |= {"label": (0, "", "dog"), "both": (1, "x", None)}
    first, second = written(tmp_path / "a", old, ["cat"]), written(tmp_path / "b", new, ["dog", "cat"])
    assert shardpack("diff", first, second, expect=1).text.splitlines() == [
        "added\ttrain\tnew\\n",
        "removed\ttrain\tgone",
        "changed\ttrain\tboth\timage and other fields",
        "changed\ttrain\timage\timage",
        "changed\ttrain\ttext\tother fields",
        "relabelled\ttrain\tboth\tcat -> no label",
        "relabelled\ttrain\tlabel\tcat -> dog",
        "1 added, 1 removed, 3 changed, 2 relabelled, 1 the same. Some classes have other numbers.",
    ]


def test_other_class_ids_alone_are_a_difference(tmp_path):
    first = written(tmp_path / "a", {"x": (0, "", "cat")}, ["cat", "dog"])
    second = written(tmp_path / "b", {"x": (0, "", "cat")}, ["dog", "cat"])
    found = shardpack("diff", first, second, "--json", expect=1).json
    assert (found["same"], found["renumbered"], found["unchanged_samples"]) == (False, True, 1)
    shardpack("diff", first, written(tmp_path / "c", {"x": (0, "", "cat")}, ["cat", "dog", "eel"]))


def test_class_names_with_commas_are_not_taken_for_several(tmp_path):
    classes = ["a", "b", "a, b"]
    first = written(tmp_path / "a", {"x": (0, "", ["a", "b"])}, classes)
    second = written(tmp_path / "b", {"x": (0, "", ["a, b"])}, classes)
    assert len(shardpack("diff", first, second, "--json", expect=1).json["relabelled"]) == 1


def test_a_split_may_be_in_only_one(packed):
    first, second = packed(class_tree(1, splits=("train",))), packed(class_tree(1, splits=("train", "val")))
    added = shardpack("diff", first, second, "--json", expect=1).json["added"]
    assert [(change["split"], change["key"]) for change in added] == [("val", "cat/0"), ("val", "dog/0")]
    shardpack("diff", first, second, "--split", "train")
    assert "no split" in shardpack("diff", first, second, "--split", "test", expect=2).stderr


def test_foreign_shards_are_the_same_as_their_conversion(source, dest):
    sp.index(write_tree(source, three_shards()))
    shardpack("convert", source, dest, "--format", "tfrecord")
    assert shardpack("diff", source, dest, "--json").json["unchanged_samples"] == 12
