"""`ls --class`, and `Dataset.has_field`."""

import pytest

import shardpack as sp
from support.annotated import as_version_1, coco_tree, named_boxes, voc_tree, yolo_tree
from support.cli import shardpack
from support.damage import shards_of
from support.images import png
from support.trees import class_tree


def listed(dataset, *classes: str) -> list[str]:
    flags = [word for name in classes for word in ("--class", name)]
    return shardpack("ls", dataset, *flags).text.splitlines()


def test_labels_are_found_with_no_shard(dest):
    with sp.Writer(dest, classes=["a", "b", "c, d"]) as writer:
        for key, labels in {"1": ["a"], "2": ["a", "b"], "3": ["c, d"], "4": []}.items():
            writer.write(key, {"png": png()}, labels)
    for shard in shards_of(dest):
        shard.unlink()
    assert listed(dest, "b") == ["2"] and listed(dest, "c, d", "a") == ["1", "2", "3"]


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("tree", [coco_tree, voc_tree, yolo_tree])
def test_objects_choose_their_samples(source, dest, tree, is_old):
    tree(source)
    sp.pack(source, dest, quiet=True)
    truth = named_boxes(sp.open(dest))
    wanted = [key for key, objects in truth.items() if "dog" in dict(objects)]
    assert 0 < len(wanted) < len(truth)
    assert listed(as_version_1(dest) if is_old else dest, "dog") == wanted


def test_malformed_annotations_are_not_passed_over_in_silence(source, dest):
    yolo_tree(source)
    (source / "labels/train/0004.txt").write_text("7 .5 .5 .1 .1")
    sp.pack(source, dest, quiet=True)
    assert "annotations cannot be read" in shardpack("ls", dest, "--class", "dog").stderr


def test_an_unknown_class_is_refused(packed):
    refusal = shardpack("ls", packed(class_tree()), "--class", "dogs", expect=2)
    assert 'did you mean "dog"' in refusal.stderr


def test_has_field_agrees_with_the_samples_and_reads_no_shard(dest, shard_format):
    extras = [{}, {"mask.png": png()}, {"txt": "a"}, {"mask.png": png(), "mask.txt": "b"}]
    with sp.Writer(dest, format=shard_format, classes=["a"]) as writer:
        for n, extra in enumerate(extras):
            writer.write(str(n), {"png": png(n), **extra}, 0 if n else None)
    names = ["png", "mask", "mask.png", "txt", "cls", "nothing"]
    wanted = {name: [name in sample for sample in sp.open(dest)] for name in names}
    for shard in shards_of(dest):
        shard.unlink()
    ds = sp.open(dest)
    assert {name: ds.has_field(name).tolist() for name in names} == wanted
    assert ds.select(ds.has_field("mask.png")).keys() == ["1", "3"]
    assert ds[::-1].has_field("txt").tolist() == [False, True, False, False]
