"""Datasets as they are downloaded, packed with no options."""

import json

import pytest

import shardpack as sp
from support.cli import shardpack
from support.images import png
from support.trees import pngs, read_tree

TINY = pngs("train/n2/images/a.png", "train/n1/images/b.png", "val/images/v0.png", "test/images/t.png") | {
    "train/n1/n1_boxes.txt": "b.png\t0\t0\t1\t1\n",
    "val/val_annotations.txt": "v0.png\tn2\t0\t0\t5\t5\n",
    "wnids.txt": "n2\nn1\n",
}
KAGGLE = pngs(*(f"ILSVRC/Data/CLS-LOC/{p}.JPEG" for p in ("train/n1/a", "train/n3/b", "val/v", "test/t"))) | {
    "LOC_val_solution.csv": "ImageId,PredictionString\nv,n3 1 2 3 4 n3 5 6 7 8 \n",
    "LOC_synset_mapping.txt": "n1 tench, Tinca\nn2 goldfish\nn3 shark\n",
}
CUB = pngs("images/001.Tern/a.jpg", "images/002.Auk/b.jpg") | {
    "images.txt": "1 002.Auk/b.jpg\n2 001.Tern/a.jpg\n",
    "image_class_labels.txt": "2 1\n1 2\n",
    "classes.txt": "1 001.Tern\n2 002.Auk\n",
    "train_test_split.txt": "1 0\n2 1\n",
}
BOXES = [
    {"id": 1, "image_id": 9, "category_id": 90, "bbox": [1.5, 2, 3, 4], "segmentation": [[1, 2, 3, 4]]},
    {
        "id": 2,
        "image_id": 9,
        "category_id": 2,
        "iscrowd": 1,
        "segmentation": {"counts": [9, 39], "size": [6, 8]},
    },
]
PICTURES = [{"id": 9, "file_name": "1.jpg"}, {"id": 1, "file_name": "2.jpg"}]
CATEGORIES = [{"id": 90, "name": "brush"}, {"id": 2, "name": "cycle"}, {"id": 10, "name": "light"}]


def coco(images=PICTURES, annotations=BOXES, categories=CATEGORIES) -> str:
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


COCO = pngs("train2017/1.jpg", "train2017/2.jpg", "val2017/1.jpg", "test2017/3.jpg") | {
    "annotations/instances_train2017.json": coco(),
    "annotations/instances_val2017.json": coco(PICTURES[:1], BOXES[:1]),
}
VOC = pngs("JPEGImages/a.jpg", "JPEGImages/b.jpg", "SegmentationClass/b.png") | {
    "Annotations/a.xml": "<annotation><bndbox/></annotation>",
    "Annotations/b.xml": "<annotation/>",
    "ImageSets/Main/train.txt": "a\n",
    "ImageSets/Main/val.txt": "b\r\n",
}
YOLO = pngs("images/train/a.jpg", "images/train/empty.jpg", "images/val/a.jpg") | {
    "labels/train/a.txt": "1 .5 .5 .1 .1\n",
    "labels/val/a.txt": "0 .5 .5 .2 .2\n",
    "data.yaml": "path: ../set\ntrain: images/train\nval: images/val\nnames:\n  1: ant\n  0: no\n",
}
CITY = {
    f"{top}/{split}/ulm/ulm_1_{ending}": png(len(split + ending)) if ending.endswith("png") else "{}"
    for split in ("train", "val")
    for top, ending in [
        ("leftImg8bit", "leftImg8bit.png"),
        *(
            ("gtFine", f"gtFine_{end}")
            for end in ("labelIds.png", "instanceIds.png", "color.png", "polygons.json")
        ),
    ]
}
HUB = pngs("train/1.png", "train/2.png", "test/1.png") | {
    "train/metadata.csv": "file_name,label,text\n1.png,dog,A dog\n2.png,cat,A cat\n",
    "test/metadata.jsonl": '{"file_name": "1.png", "label": "cat", "objects": {"n": [1]}}\n',
}
MASKS = pngs("train/1.jpg", "train_masks/1_mask.png", "test/1.jpg")
CAPTIONS = pngs("5_cat/a.png", "10_dog/b.png") | {"5_cat/a.txt": "a cat", "10_dog/b.txt": "a dog"}

# The tree, its classes, and each sample's labels.
KNOWN = {
    "tiny-imagenet": (
        TINY,
        ["n1", "n2"],
        {"n2/images/a": "n2", "n1/images/b": "n1", "val:images/v0": "n2", "test:images/t": ""},
    ),
    "kaggle-imagenet": (
        KAGGLE,
        ["n1", "n2", "n3"],
        {"n1/a": "n1", "n3/b": "n3", "val:v": "n3", "test:t": ""},
    ),
    "cub": (CUB, ["001.Tern", "002.Auk"], {"001.Tern/a": "001.Tern", "test:002.Auk/b": "002.Auk"}),
    "coco": (
        COCO,
        ["cycle", "light", "brush"],
        {"1": "cycle+brush", "2": "", "val:1": "brush", "test:3": ""},
    ),
    "voc": (VOC, [], {"a": "", "val:b": ""}),
    "yolo": (YOLO, ["no", "ant"], {"a": "", "empty": "", "val:a": ""}),
    "cityscapes": (CITY, [], {"ulm/ulm_1_leftImg8bit": "", "val:ulm/ulm_1_leftImg8bit": ""}),
    "huggingface": (HUB, ["cat", "dog"], {"1": "dog", "2": "cat", "test:1": "cat"}),
    "masks": (MASKS, [], {"1": "", "test:1": ""}),
    "captions": (CAPTIONS, ["cat", "dog"], {"5_cat/a": "cat", "10_dog/b": "dog"}),
}


@pytest.mark.parametrize("layout", KNOWN)
def test_a_known_layout_is_recognised_validated_and_unpacked(packer, tmp_path, layout):
    tree, classes, labels = KNOWN[layout]
    found = packer(tree)
    assert (found.report["layout"], found.report["classes"], found.labels) == (layout, classes, labels)
    assert found.findings() <= {"source-skipped"}
    shardpack("unpack", found.dest, tmp_path / "out")
    restored, original = read_tree(tmp_path / "out"), read_tree(found.source)
    assert restored.items() <= original.items()
    assert all(
        path.endswith((".txt", ".csv", ".json", ".jsonl", ".yaml")) for path in original.keys() - restored
    )


@pytest.mark.parametrize("layout", sorted(KNOWN.keys() - {"captions"}))
def test_a_layout_is_recognised_inside_the_folder_that_it_was_unpacked_to(packer, layout):
    tree, _, labels = KNOWN[layout]
    assert packer({f"download/{path}": content for path, content in tree.items()}).labels == labels


def test_a_dry_run_shows_the_layout_and_examples(packer, dest):
    shown = shardpack("pack", packer(TINY).source, dest, "--dry-run").text
    assert "Tiny-ImageNet" in shown and "images/v0" in shown and "n2" in shown
    assert not dest.exists()


def test_one_option_overrides_the_guess(packer):
    assert packer(MASKS, layout="classes").report["classes"] == ["test", "train", "train_masks"]
    assert "needs" in packer.refusal(MASKS, sp.UsageError, layout="voc")
    assert 'did you mean "cityscapes"?' in packer.refusal(MASKS, sp.UsageError, layout="city")
    unlike_any = packer.refusal(MASKS, sp.UsageError, layout="zzz")
    assert "cityscapes" in unlike_any and "did you mean" not in unlike_any


def test_folders_that_name_no_class_never_become_classes(packer):
    assert packer(pngs("images/1.png") | {"annotations/1.xml": "<a/>"}).report["classes"] == []
    tree = pngs("images/1.png", "extra/2.png")
    assert "--layout classes" in packer.refusal(tree, sp.UsageError)
    assert packer(tree, layout="classes").report["classes"] == ["extra", "images"]
    assert packer(pngs("with_mask/1.png", "without_mask/1.png")).report["classes"] == [
        "with_mask",
        "without_mask",
    ]


def test_tiny_imagenets_own_order_is_one_option_away(packer):
    assert packer(TINY, classes="wnids.txt").samples["val:images/v0"].label == 0


def test_coco_annotations_go_into_the_json_unchanged(packer):
    captions = [{"id": 5, "image_id": 1, "caption": "é"}]
    found = packer(COCO | {"annotations/captions_train2017.json": coco(annotations=captions, categories=[])})
    assert found.json["1"] == {"image": PICTURES[0], "annotations": BOXES, "captions": []}
    assert found.json["2"] == {"image": PICTURES[1], "annotations": [], "captions": captions}


def test_coco_ids_match_whatever_their_type_and_the_file_its_encoding(packer):
    text = coco(annotations=[{"image_id": "9", "category_id": 90.0}, {"image_id": 1.0, "category_id": "2"}])
    found = packer(
        pngs("valid/1.jpg", "valid/2.jpg") | {"valid/_annotations.coco.json": text.encode("utf-16")}
    )
    assert found.labels == {"valid:1": "brush", "valid:2": "cycle"}


def test_cocos_lists_of_unlabelled_images_overlap_and_stay_out_of_training(packer):
    tree = COCO | pngs("unlabeled2017/4.jpg")
    for name, image in [("test2017", "3.jpg"), ("test-dev2017", "3.jpg"), ("unlabeled2017", "4.jpg")]:
        listed = {"images": [{"id": 3, "file_name": image}], "categories": CATEGORIES}
        tree[f"annotations/image_info_{name}.json"] = json.dumps(listed)
    splits = packer(tree).report["splits"]
    assert {name: it["samples"] for name, it in splits.items()} == {
        "train": 2,
        "val": 1,
        "test": 1,
        "unlabeled": 1,
    }


def test_voc_and_yolo_annotations_stay_as_they_are(packer):
    voc = packer(VOC | {"Annotations/a.xml": '<!DOCTYPE a [<!ENTITY e "&e;&e;">]><a>&e;'})
    assert voc.field("xml")["a"].endswith(b"<a>&e;")
    assert voc.field("mask") == {"val:b": VOC["SegmentationClass/b.png"]}
    texts = packer(YOLO | {"ci.yml": "a: &x [1\n"}).field("txt")
    assert texts == {"a": b"1 .5 .5 .1 .1\n", "empty": b"", "val:a": b"0 .5 .5 .2 .2\n"}


def test_yolo_takes_lists_for_splits_and_names_in_either_unicode_form(packer):
    tree = pngs("images/e\u0301.jpg", "images/b.jpg") | {"labels/é.txt": "0 1 1 1 1"}
    tree |= {
        "d.yaml": "train: t.txt\nval: [v.txt]\nnames: [x]",
        "t.txt": "./images/b.jpg",
        "v.txt": "images/é.jpg",
    }
    assert packer(tree).field("txt") == {"b": b"", "val:e\u0301": b"0 1 1 1 1"}


def test_cityscapes_pairs_every_annotation(packer):
    sample = packer(CITY).samples["val:ulm/ulm_1_leftImg8bit"]
    assert sample.fields == ("color.png", "instances.png", "json", "mask.png", "png")
    assert sample["mask"] == CITY["gtFine/val/ulm/ulm_1_gtFine_labelIds.png"]


def test_cityscapes_may_have_only_instances(packer):
    tree = {path: data for path, data in CITY.items() if path.endswith(("8bit.png", "instanceIds.png"))}
    assert packer(tree).samples["val:ulm/ulm_1_leftImg8bit"].fields == ("instances.png", "png")


def test_vocs_own_ids_name_its_images_and_not_their_masks(packer):
    found = packer(VOC | {"mine.txt": "b\n"}, list="mine.txt")
    assert found.field("mask") == {"val:b": VOC["SegmentationClass/b.png"]}


def test_cocos_dialects_are_read(packer):
    ids = [3**79, 3**79 + 1]
    images = [
        {"id": ids[0], "coco_url": "http://host.invalid/val/1.jpg"},
        {"id": ids[1], "filename": "2.jpg"},
    ]
    box = {"image_id": ids[1], "category_id": 2, "bbox": [1, 1, "2.5", "2"], "area": float("nan")}
    found = packer(pngs("images/1.jpg", "images/2.jpg") | {"set.json": coco(images, [box])})
    assert found.labels == {"1": "", "2": "cycle"}
    assert found.samples["2"].objects.boxes.tolist() == [[1, 1, 3.5, 3]]


def test_hugging_faces_other_columns_and_images_become_fields(packer):
    assert packer(HUB).json == {
        "1": {"text": "A dog"},
        "2": {"text": "A cat"},
        "test:1": {"objects": {"n": [1]}},
    }
    tree = pngs("a.png", "b.png", "c.png") | {
        "metadata.csv": "in_file_name,out_file_name\na.png,b.png\nb.png,c.png"
    }
    assert packer(tree).field("out") == {"a": tree["b.png"], "b": tree["c.png"]}


def test_a_row_of_one_split_never_labels_another_splits_image(packer):
    tree = {path: HUB[path] for path in HUB.keys() - {"train/1.png", "test/metadata.jsonl"}}
    found = packer(tree, skip_bad=True)
    assert (found.labels, found.skips) == ({"2": "cat", "test:1": ""}, {"train/metadata.csv": "bad-row"})


def test_class_folders_that_metadata_silences_are_pointed_out(packer):
    tree = pngs("cat/1.png", "dog/2.png") | {"metadata.csv": "file_name,text\ncat/1.png,a\ndog/2.png,b\n"}
    assert "overlooked-labels" in packer(tree).warnings
    assert packer(tree, label_regex="([^/]+)/[^/]+$").labels == {"cat/1": "cat", "dog/2": "dog"}


@pytest.mark.parametrize(
    ("tree", "words"),
    [
        (TINY | pngs("val/images/v1.png"), "v1.png: it has no line"),
        (TINY | {"val/val_annotations.txt": "v0.png\tn2\nv0.png\tn1\n"}, "disagree"),
        (KAGGLE | {"LOC_val_solution.csv": "ImageId,PredictionString\nv,n3 1\nw,n1 1\n"}, "line 3"),
        (CUB | {"image_class_labels.txt": "2 1\n1 2\n1 1\n"}, "b.jpg"),
        (CUB | {"images.txt": "1 002.Auk/b.jpg\n2 002.Auk/b.jpg\n"}, "several lines"),
        (COCO | {"annotations/instances_val2017.json": coco()}, "image 2: there is no file 2.jpg"),
        (COCO | {"annotations/instances_val2017.json": coco()[:-9]}, "not valid COCO"),
        (COCO | {"annotations/instances_train2017.json": coco(PICTURES[1:])}, "no image with the id 9"),
        (COCO | {"annotations/instances_train2017.json": coco(categories=CATEGORIES[:1])}, "category 2"),
        (COCO | {"annotations/instances_val2017.json": ""}, "not valid COCO"),
        (VOC | {"ImageSets/Main/val.txt": "b\nc\n"}, "line 2: there is no file c"),
        (YOLO | {"data.yaml": "names: {0: a, 2: b}"}, "no gap"),
        (YOLO | {"data.yaml": "nc: 3\nnames: [a, b]"}, "nc is 3, but it has 2 names"),
        (YOLO | {"data.yaml": "names: {0: a, 1: }"}, "class 1 has no name"),
        (YOLO | {"data.yaml": "names: [a, a]"}, '"a" twice'),
        (YOLO | {"data.yaml": "train: images\nnc: 4000000000"}, "limit"),
        (KAGGLE | {"LOC_val_solution.csv": "ImageId,PredictionString\nv,\n"}, "gives it no class"),
        (TINY | {"val/val_annotations.txt": "v0.png\t\t0\t0\t5\t5\n"}, "gives it no class"),
        (
            COCO | {"annotations/instances_train2017.json": coco(annotations=[*BOXES, {"id": 3}])},
            "annotation 3: missing field `image_id`;",
        ),
        (YOLO | {"data.yaml": "a: &a [x, x]\nnames: [*a, *a]"}, "alias"),
        (YOLO | {"data.yaml": "names: " + "[" * 100 + "]" * 100}, "limit of 64"),
        (CITY | pngs("leftImg8bit/val/ulm/ulm_2_leftImg8bit.png"), "ulm_2_gtFine_labelIds.png"),
        (HUB | pngs("train/3.png"), "3.png: it has no row"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_annotations_that_do_not_match_up_stop_the_pack(packer, tree, words):
    assert words in packer.refusal(tree)


@pytest.mark.parametrize(
    "table",
    [
        "v,n3 1 2 3 4\n",
        "ImageId;PredictionString\nv;n3 1 2 3 4\n",
        "sep=,\nSolutions\n,\nImageId,PredictionString\nv , n3 1 2 3 4\n,\n",
    ],
)
def test_a_datasets_own_list_is_read_as_a_spreadsheet_saves_it(packer, table):
    assert packer(KAGGLE | {"LOC_val_solution.csv": table}).labels["val:v"] == "n3"


def test_vocs_masks_need_no_lists_but_trainval_and_test(packer):
    tree = pngs("JPEGImages/a.jpg", "JPEGImages/b.jpg", "SegmentationClass/a.png")
    tree |= {"ImageSets/Segmentation/trainval.txt": "a\n", "ImageSets/Segmentation/test.txt": "b\n"}
    assert set(packer(tree).samples) == {"a", "test:b"}


@pytest.mark.parametrize(
    ("path", "settings", "classes"),
    [
        ("set/d.yaml", "train: images/x\nvalidation: images/y\nnames: [ant]", ["ant"]),
        ("set/d.yaml", "train: images/x\nval: images/y\nnc: 2", ["0", "1"]),
        ("d.yaml", "path: /home/me/set\ntrain: images/x\nval: images/y\nnames: [ant]", ["ant"]),
        ("set/config/d.yaml", "path: ..\ntrain: images/x\nval: images/y\nnames: [ant]", ["ant"]),
    ],
)
def test_yolos_settings_are_read_as_ultralytics_reads_them(packer, path, settings, classes):
    tree = pngs("set/images/x/a.jpg", "set/images/y/b.jpg") | {"set/labels/x/a.txt": "0 1 1 1 1"}
    found = packer(tree | {"a-model.yaml": "nc: 80\nbackbone: []", path: settings})
    assert (set(found.samples), found.report["classes"]) == ({"x/a", "val:y/b"}, classes)


def test_an_image_that_yolos_list_leaves_out_is_not_trained_on(packer):
    found = packer(YOLO | {"data.yaml": "train: t.txt\nnames: [x]", "t.txt": "./images/train/a.jpg"})
    assert (set(found.samples), found.skips["images/train/empty.jpg"]) == ({"a", "val:a"}, "unused")


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("metadata.jsonl", '{"file_name": "a.png", "view_file_names": ["b.png", "c d.png"]}'),
        ("metadata.jsonl", '{"view_file_names": ["b.png", "c d.png"], "file_name": "a.png"}'),
        ("metadata.csv", "file_name,view_file_names\na.png,\"['b.png', 'c d.png']\""),
        ("metadata.csv", "file_name,view_0_file_name,view_1_file_name\na.png,b.png,c d.png"),
    ],
)
def test_hugging_faces_lists_of_files_become_numbered_fields(packer, name, table):
    tree = pngs("a.png", "b.png", "c d.png")
    found = packer(tree | {name: table})
    [sample] = found.samples.values()
    assert {field: sample[field] for field in sample.fields} == {
        "png": tree["a.png"],
        "view_0.png": tree["b.png"],
        "view_1.png": tree["c d.png"],
    }
    assert found.findings() == set()


def test_the_first_of_a_list_is_the_image_where_no_other_column_gives_one(packer):
    tree = pngs("a.png", "b.png", "c.png")
    found = packer(tree | {"metadata.jsonl": '{"file_names": ["a.png", "b.png"]}\n{"file_names": ["c.png"]}'})
    assert found.field("png") == {"a": tree["a.png"], "c": tree["c.png"]}
    assert found.field("images_1") == {"a": tree["b.png"]}


def test_hugging_faces_columns_may_name_files_that_are_no_images(packer):
    row = '{"audio_file_name": "s/a.wav", "image_file_name": "a.png", "mask_file_name": ""}'
    found = packer(pngs("a.png") | {"s/a.wav": b"RIFF", "metadata.jsonl": row})
    assert (found.samples["a"].fields, found.field("audio")) == (("audio.wav", "png"), {"a": b"RIFF"})
    assert found.findings() == set()


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"file_name": "a.png", "x_file_names": ["gone.png"]}, "line 1: there is no file gone.png"),
        ({"file_names": []}, "line 1: it names no file"),
        ({"file_names": ["a.png"] * 300}, "255"),
    ],
    ids=["missing", "empty", "too long"],
)
def test_a_list_of_files_that_cannot_be_fields_stops_the_pack(packer, row, words):
    assert words in packer.refusal(pngs("a.png") | {"metadata.jsonl": json.dumps(row)})
