"""Tables with boxes, marks and vectors, in any encoding, and one for each split."""

import json

import numpy as np
import pytest

import shardpack as sp
from support.cli import pack, shardpack
from support.images import png
from support.trees import pngs

PHOTOS = {"a.png": png(1, (40, 20)), "b.png": png(2, (40, 20))}
# Each has a kite and a boat in a, and a boat in b.
BOX_TABLES = {
    "xyxy": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    "a.png,40,20,kite,4,2,20,10\na.png,40,20,boat,30,10,36,20\nb.png,40,20,boat,0,0,8,4",
    "xywh": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
    "kite,4,2,16,8,a.png,40,20\nboat,30,10,6,10,a.png,40,20\nboat,0,0,8,4,b.png,40,20",
    "xywh in a cell": (
        'image_id,label,bbox\na,kite,"[4, 2, 16, 8]"\na,boat,"[30, 10, 6, 10]"\nb,boat,"[0, 0, 8, 4]"'
    ),
    "xyxy in shares": "ImageID,LabelName,XMin,XMax,YMin,YMax\n"
    "a,kite,.1,.5,.1,.5\na,boat,.75,.9,.5,1\nb,boat,0,.2,0,.2",
    "cxcywh in shares": "file;class;x_center;y_center;w;h\n"
    "a;kite;0,3;0,3;0,4;0,4\na;boat;0,825;0,75;0,15;0,5\nb;boat;0,1;0,1;0,2;0,2",
    "xyxy with no header": "a.png,4,2,20,10,kite\na.png,30,10,36,20,boat\nb.png,0,0,8,4,boat",
}
BOXES = [[4, 2, 20, 10], [30, 10, 36, 20]]


def objects_of(found, key):
    dataset = sp.open(found.dest)
    objects = dataset[key].objects
    return [dataset.object_classes[label] for label in objects.labels], objects.boxes


@pytest.mark.parametrize("name", BOX_TABLES)
@pytest.mark.parametrize("max_side", [None, 20])
def test_a_row_for_each_box_gives_objects(packer, name, max_side):
    found = packer(PHOTOS | {"t.csv": BOX_TABLES[name]}, labels="t.csv", max_side=max_side)
    names, boxes = objects_of(found, "a")
    assert (names, found.labels) == (["kite", "boat"], {"a": "boat+kite", "b": "boat"})
    np.testing.assert_allclose(boxes, np.array(BOXES) / (2 if max_side else 1), atol=1e-4)
    assert f"({name.split()[0]})" in found.report["description"]
    assert ("shares" in found.report["description"]) == ("shares" in name)


def test_boxes_that_fit_two_formats_are_pointed_out(packer):
    tree = PHOTOS | {"t.csv": "file,label,bbox\na,kite,4 2 20 10\na,boat,30 10 36 20"}
    assert "--box-format xyxy" in json.dumps(packer(tree, labels="t.csv").report["warnings"])
    found = packer(tree, labels="t.csv", box_format="xyxy")
    assert objects_of(found, "a")[1].tolist() == BOXES and "box-format" not in found.warnings
    assert objects_of(found, "b")[0] == [] and "no-rows" in found.warnings


def test_one_box_for_each_image_keeps_single_labels_and_its_columns(packer):
    table = "file,x1,y1,x2,y2,class\na,4,2,20,10,kite\nb,0,0,8,4,boat"
    found = packer(PHOTOS | {"t.csv": table}, labels="t.csv")
    assert next(iter(sp.Loader(sp.open(found.dest), 2))).labels.shape == (2,)
    assert found.json["a"]["x2"] == 20 and objects_of(found, "a")[1].tolist() == BOXES[:1]


def test_a_box_that_is_not_numbers_names_its_line(packer):
    table = BOX_TABLES["xyxy"].replace("36", "wide")
    assert "t.csv line 3: its box is not four numbers" in packer.refusal(
        PHOTOS | {"t.csv": table}, labels="t.csv"
    )


@pytest.mark.parametrize(
    ("table", "classes"),
    [
        ("2\nBald Hat Smiling \na.png  1 -1  1\nb.png -1  1 -1\n", ["Bald", "Hat", "Smiling"]),
        ("id,Bald,Hat,Smiling\na,1,-1,1\nb,-1,1,-1", ["Bald", "Hat", "Smiling"]),
        ("a.png\t1,0,1\nb.png\t0,1,0", ["0", "1", "2"]),
        ("a.png 1 0 1\nb.png 0 1 0", ["0", "1", "2"]),
        ('file,label\na,"[1, 0, 1]"\nb,"[0, 1, 0]"', ["0", "1", "2"]),
        ('{"a.png": [1.0, 0.0, 1.0], "b.png": [0, 1, 0]}', ["0", "1", "2"]),
    ],
)
def test_marks_and_vectors_are_a_flag_for_each_class(packer, table, classes):
    found = packer(PHOTOS | {"t.txt": table}, labels="t.txt")
    assert found.report["classes"] == classes
    assert {key: list(sample.labels) for key, sample in found.samples.items()} == {"a": [0, 2], "b": [1]}


def test_minus_one_beside_zero_is_not_taken_for_no(packer):
    tree = PHOTOS | {"t.csv": "id,Edema,Effusion\na,1,-1\nb,0,1"}
    assert "where 0 or 1 is expected" in packer.refusal(
        tree, labels="t.csv", label_column=["Edema", "Effusion"]
    )


def test_nan_is_no_value_and_grouped_thousands_are_numbers(packer):
    lines = '{"file": "a.png", "label": "x", "n": NaN}\n{"file": "b.png", "label": "NaN!", "n": -Infinity}'
    found = packer(PHOTOS | {"t.jsonl": lines}, labels="t.jsonl")
    assert (found.json, found.labels["b"]) == ({"a": {"n": None}, "b": {"n": None}}, "NaN!")
    found = packer(PHOTOS | {"t.csv": "file;label;n\na;x;1.200,5\nb;y;0,5"}, labels="t.csv")
    assert found.json == {"a": {"n": 1200.5}, "b": {"n": 0.5}}


@pytest.mark.parametrize(
    ("encoding", "name"), [("shift_jis", "三毛猫"), ("gbk", "狸花猫"), ("cp1251", "кошка")]
)
def test_a_code_page_is_named_or_else_pointed_out(packer, encoding, name):
    tree = PHOTOS | {
        "t.csv": f"file,label\na,{name}\nb,x\n".encode(encoding),
        "c.txt": f"x\n{name}".encode(encoding),
    }
    [warning] = packer(tree, labels="t.csv", classes="c.txt").report["warnings"]
    assert (
        warning["code"] == "guessed-encoding"
        and "line 2" in warning["message"]
        and "--encoding" in warning["message"]
    )
    found = packer(tree, labels="t.csv", classes="c.txt", encoding=encoding)
    assert (found.report["classes"], found.warnings) == (["x", name], set())
    assert "line 2" in packer.refusal(tree, labels="t.csv", encoding="utf-8")


def test_each_split_may_have_its_own_table(packer, dest):
    tree = pngs("a.png", "b.png") | {"x.csv": "file,label\na,cat", "y.csv": "file,label\nb,dog"}
    found = packer(tree, labels={"train": "x.csv", "val": "y.csv"})
    assert found.labels == {"a": "cat", "val:b": "dog"}
    assert (
        pack(found.source, dest, "--labels", "train=x.csv", "--labels", "val=y.csv")["fingerprint"]
        == found.report["fingerprint"]
    )
    refused = shardpack("pack", found.source, dest, "--labels", "x.csv", "--labels", "y.csv", expect=2)
    assert "--labels train=" in refused.stderr


def test_one_splits_labels_may_be_numbers_in_the_order_of_its_files(packer):
    tree = pngs("train/n1/a.png", "train/n2/b.png", "val/v1.png", "val/v2.png")
    tree |= {"truth.txt": "1\n2\n", "ids.txt": "1 n2\n2 n1\n"}
    options = {"labels": {"val": "truth.txt"}}
    assert "--path-column none" in packer.refusal(tree, **options)
    options["path_column"] = "none"
    assert "--classes" in packer.refusal(tree, sp.UsageError, **options)
    found = packer(tree, classes="ids.txt", **options)
    assert found.labels == {"n1/a": "n1", "n2/b": "n2", "val:v1": "n2", "val:v2": "n1"}


def label_studio_runs(alpha):
    """Each value of the RGBA image as a run of its own."""
    values = np.repeat(alpha.ravel(), 4)
    bits = f"{len(values):032b}{7:05b}" + "0000" * 4 + "".join(f"1000{value:08b}" for value in values)
    bits += "0" * (-len(bits) % 8)
    return [int(bits[at : at + 8], 2) for at in range(0, len(bits), 8)]


def test_brushes_and_turned_boxes_become_masks_and_other_shapes_are_counted(packer):
    alpha = np.zeros((20, 40), np.uint8)
    alpha[2:5, 7:30] = 255
    size = {"original_width": 40, "original_height": 20, "from_name": "tag"}
    turned = {"x": 50, "y": 0, "width": 25, "height": 20, "rotation": 90, "rectanglelabels": ["boat"]}
    result = [
        size
        | {
            "type": "brushlabels",
            "value": {"format": "rle", "rle": label_studio_runs(alpha), "brushlabels": ["kite"]},
        },
        size | {"type": "rectanglelabels", "value": turned},
        size | {"type": "keypointlabels", "value": {"x": 5, "y": 5, "width": 1, "keypointlabels": ["bow"]}},
    ]
    tasks = [{"data": {"image": "/data/upload/1/a.png"}, "annotations": [{"result": result}]}]
    found = packer({"a.png": PHOTOS["a.png"], "export.json": json.dumps(tasks)})
    objects = found.samples["a"].objects
    np.testing.assert_array_equal(objects.masks[0], alpha // 255)
    np.testing.assert_allclose(objects.boxes[1], [16, 0, 20, 10], atol=1e-4)
    assert "keypointlabels (1)" in json.dumps(found.report["warnings"])
