"""The manifest's tables of objects, through every job that makes one dataset of another."""

import json

import pytest

import shardpack as sp
from support.annotated import NAMES, as_version_1, coco_tree, named_boxes, voc_tree, yolo_tree
from support.cli import shardpack, warning_codes
from support.images import png


def tables(dest) -> list[dict | None]:
    generations = json.loads((dest / "manifest.json").read_text())["generations"]
    return [generation.get("objects") for generation in generations]


def test_the_manifest_has_cocos_categories_and_keypoints(source, dest):
    categories = json.loads(coco_tree(source, keypoints=True).read_text())["categories"]
    sp.pack(source, dest, quiet=True)
    keypoints = {"count": 17, "values": 3, "names": categories[0].pop("keypoints")}
    assert tables(dest) == [{"formats": ["coco"], "categories": categories, "keypoints": keypoints}]


@pytest.mark.parametrize("tree", [coco_tree, voc_tree, yolo_tree])
def test_parts_repairs_copies_and_conversions_keep_the_table(source, dest, tmp_path, tree):
    tree(source)
    fingerprint = sp.pack(source, dest, shard_size="16KB", quiet=True)["fingerprint"]
    expected = tables(dest)
    assert expected[0]["categories"]

    for step in ({"plan_only": True}, {"part": "0/2"}, {"part": "1/2"}, {}):
        report = sp.pack(source, tmp_path / "parts", shard_size="16KB", quiet=True, **step)
    assert report["fingerprint"] == fingerprint and report["resumed_shards"] > 1
    (dest / "train-000000.tar").unlink()
    assert sp.pack(source, dest, repair=True, quiet=True)["fingerprint"] == fingerprint
    (dest / "train-g1.index").unlink()
    sp.index(dest, quiet=True)
    shardpack("copy", dest, tmp_path / "copy")
    assert tables(tmp_path / "copy")[:1] == expected
    shardpack("convert", dest, tmp_path / "new", "--format=tfrecord")
    shardpack("convert", as_version_1(dest), tmp_path / "old")
    assert tables(tmp_path / "new") == tables(tmp_path / "old") == expected


@pytest.mark.parametrize("is_old", [False, True])
def test_an_append_may_number_its_classes_anew_and_a_writer_goes_by_the_last(source, dest, tmp_path, is_old):
    truth = yolo_tree(source)
    sp.pack(source, dest, quiet=True)
    if is_old:
        as_version_1(dest)
    (source / "data.yaml").write_text("train: images/train\nnames: [ant, cat]")
    (source / "images/train/new.png").write_bytes(png(0, (8, 8)))
    (source / "labels/train/new.txt").write_text("0 .5 .5 1 1\n1 .5 .5 .5 .5")
    sp.pack(source, dest, append=True, quiet=True)
    with sp.Writer(dest, append=True) as writer:
        writer.write("written", {"png": png(1, (8, 8)), "txt": "1 .5 .5 1 1\n2 .5 .5 1 1"})
    whole = [0, 0, 8, 8]
    truth |= {"new": [("ant", whole), ("cat", [2, 2, 6, 6])], "written": [("cat", whole), ("2", whole)]}
    dataset = sp.open(dest)
    assert dataset.object_classes == [*NAMES, "ant", "2"] and named_boxes(dataset) == truth

    report = shardpack("convert", dest, tmp_path / "mixed", "--json").json
    assert "category-clash" in warning_codes(report)
    with pytest.raises(sp.CorruptDataError, match="its class 0 is not"):
        len(sp.open(tmp_path / "mixed")["new"].objects)


def test_a_conversion_unites_formats_and_classes(tmp_path):
    for split, tree in (("train", coco_tree), ("val", voc_tree)):
        tree(tmp_path / f"{split}-source")
        sp.pack(tmp_path / f"{split}-source", tmp_path / split, split=split, quiet=True)
    shardpack("convert", tmp_path / "train", tmp_path / "val", tmp_path / "both")
    for split in ("train", "val"):
        united = sp.open(tmp_path / "both", split)
        assert united.object_classes == ["person", "car", "dog", "brush", "bird", "cat"]
        assert named_boxes(united) == named_boxes(sp.open(tmp_path / split))


def test_only_an_overwrite_gives_an_old_dataset_its_table(source, dest):
    yolo_tree(source)
    sp.pack(source, dest, quiet=True)
    expected = tables(dest)
    assert sp.pack(source, as_version_1(dest), quiet=True)["unchanged"]
    assert not sp.pack(source, dest, overwrite=True, quiet=True)["unchanged"] and tables(dest) == expected
