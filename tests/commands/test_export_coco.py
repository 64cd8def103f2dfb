"""`export --to coco`, held against `pycocotools` and against `pack` of the result."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import shardpack as sp
from support.annotated import KEYPOINTS, coco_tree, named_boxes, voc_tree, yolo_tree
from support.cli import shardpack
from support.images import png
from support.trees import class_tree, pngs, write_tree


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.json"


def table_tree(root, _images):
    rows = b"filename,class,xmin,ymin,xmax,ymax\n0.png,cat,1,1,4,5\n0.png,dog,2,0,8,3\n1.png,dog,0,2,3,6\n"
    write_tree(root, pngs("0.png", "1.png") | {"_annotations.csv": rows})


def test_a_coco_source_keeps_its_ids_boxes_masks_and_keypoints(source, dest, out):
    original = COCO(coco_tree(source, keypoints=True))
    sp.pack(source, dest)
    assert shardpack("export", dest, out, "--to", "coco", "--json").json["written"] == [str(out)]
    exported = COCO(out)
    assert exported.cats == original.cats and exported.cats[1]["keypoints"] == KEYPOINTS
    assert exported.imgs.keys() == original.imgs.keys()
    for image_id, image in original.imgs.items():
        name = f"train2017/{image['file_name']}"
        assert exported.imgs[image_id] == image | {"file_name": name, "split": "train"}
        for before, after in zip(original.imgToAnns[image_id], exported.imgToAnns[image_id], strict=True):
            assert np.array_equal(original.annToMask(before), exported.annToMask(after))
            anew = {"id": None, "segmentation": None}
            assert before | anew == after | anew

    results = [it | {"score": 1.0} for it in original.anns.values() if not it["iscrowd"]]
    for kind in ("bbox", "segm", "keypoints"):
        scoring = COCOeval(exported, exported.loadRes(json.loads(json.dumps(results))), kind)
        scoring.evaluate()
        scoring.accumulate()
        scoring.summarize()
        assert scoring.stats[0] == pytest.approx(1)


@pytest.mark.parametrize("make", [coco_tree, voc_tree, yolo_tree, table_tree])
def test_the_current_objects_fit_the_unpacked_files_and_pack_again(make, tmp_path, source, dest):
    make(source, 6)
    sp.pack(source, dest, max_side=40)
    (tmp_path / "drop.txt").write_text(f"{min(sp.open(dest).keys())}\n")
    sp.edit(dest, drop=tmp_path / "drop.txt")
    shardpack("unpack", dest, tmp_path / "unpacked")
    (written,) = sp.export(dest, tmp_path / "again" / "annotations", to="coco")["written"]
    assert written.endswith("instances_train.json")
    for image in COCO(written).imgs.values():
        path = tmp_path / "unpacked" / image["file_name"]
        with Image.open(path) as picture:
            assert picture.size == (image["width"], image["height"])
        write_tree(tmp_path / "again", {image["file_name"]: path.read_bytes()})

    sp.pack(tmp_path / "again", tmp_path / "repacked")
    before, after = sp.open(dest), sp.open(tmp_path / "repacked")
    assert after.object_classes == before.object_classes
    assert {key.split("/")[-1]: boxes for key, boxes in named_boxes(after).items()} == named_boxes(before)


def test_images_keep_their_ids_unless_those_clash(tmp_path, source, dest, out):
    annotations = coco_tree(source, 3)
    annotations.write_text(annotations.read_text().replace('id": 100', 'id": 1'))
    shutil.copytree(source / "train2017", source / "val2017")
    shutil.copy(annotations, annotations.with_name("instances_val2017.json"))
    write_tree(source, pngs("test2017/unlabelled.png"))
    sp.pack(source, dest)
    sp.export(dest, out, to="coco")
    merged = COCO(out)
    ids = {image["file_name"]: image["id"] for image in merged.dataset["images"]}
    assert len(set(ids.values())) == 7
    assert [ids[f"train2017/{number:04}.jpg"] for number in range(3)] == [1, 103, 106]
    boxes = {name: [it["bbox"] for it in merged.imgToAnns[id_]] for name, id_ in ids.items()}
    assert boxes["val2017/0000.jpg"] == boxes["train2017/0000.jpg"] != boxes["test2017/unlabelled.png"] == []

    assert len(sp.export(dest, tmp_path / "splits", to="coco")["written"]) == 3
    assert sorted(COCO(tmp_path / "splits" / "instances_val.json").imgs) == [1, 103, 106]


def test_a_malformed_annotation_stops_it_and_leaves_the_earlier_file(dest, out):
    with sp.Writer(dest) as writer:
        for key, box in {"good": [1, 1, 2, 2], "broken": [1, 1]}.items():
            writer.write(key, {"png": png(), "json": {"annotations": [{"category_id": 1, "bbox": box}]}})
    out.write_text("earlier")
    assert "broken" in shardpack("export", dest, out, "--to", "coco", expect=1).stderr
    assert out.read_text() == "earlier"


def test_a_dataset_with_no_objects_is_pointed_to_the_table(packed, out):
    assert "--to csv" in shardpack("export", packed(class_tree()), out, "--to", "coco", expect=2).stderr


@pytest.mark.parametrize("to", ["coco", "csv", "parquet", "dali", "wids"])
def test_a_dry_run_names_the_files_and_writes_none(to, tmp_path, source, dest):
    yolo_tree(source, 2)
    sp.pack(source, dest)
    planned = sp.export(dest, tmp_path / "out", to=to, dry_run=True)
    assert not (tmp_path / "out").exists()
    assert sp.export(dest, tmp_path / "out", to=to) == planned | {"dry_run": False}
