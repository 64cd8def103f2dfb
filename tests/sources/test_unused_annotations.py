"""What looks like annotation and goes unused gets a warning, whose hint works when it is followed."""

import json
import re
import shlex

import pytest

import shardpack as sp
from support.cli import pack
from support.packing import Outcome
from support.trees import pngs

FLAT = pngs("photo1.png", "photo2.png")
PETS = pngs("cat/photo1.png", "cat/photo2.png", "dog/photo3.png", "dog/photo4.png")
COCO = {
    "images": [{"id": 1, "file_name": "photo1.png"}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 2, 2]}],
    "categories": [{"id": 1, "name": "kite"}],
}
TWO = {"photo1": "cat", "photo2": "dog"}


def fields(found):
    return {key: " ".join(sample.fields) for key, sample in found.samples.items()}


def labels(found):
    return found.labels


# The tree, what to look at once the hint is followed, and what that should be.
CASES = {
    "a table": (FLAT | {"my table.csv": "file,label\nphoto1,cat\nphoto2,dog"}, labels, TWO),
    "JSON that names images": (FLAT | {"x.json": json.dumps(TWO)}, labels, TWO),
    "a table with a row too few": (
        FLAT | pngs("photo3.png") | {"t.csv": "file,label\nphoto1,cat\nphoto2,dog"},
        labels,
        TWO,
    ),
    "a table with no clear label": (
        FLAT | {"t.csv": "file,age,city\nphoto1,3,Ulm\nphoto2,4,Rom"},
        lambda found: found.json["photo1"],
        {"age": 3, "city": "Ulm"},
    ),
    "a table for each split": (
        pngs("train/1.png", "val/1.png") | {"train.csv": "id,label\n1,cat", "val.csv": "id,label\n1,dog"},
        labels,
        {"1": "cat", "val:1": "dog"},
    ),
    "split lists": (
        PETS | {"meta/Train.txt": "cat/photo1\ndog/photo3", "meta/Test.txt": "cat/photo2\ndog/photo4"},
        labels,
        {"cat/photo1": "cat", "dog/photo3": "dog", "test:cat/photo2": "cat", "test:dog/photo4": "dog"},
    ),
    "a class list": (
        PETS | {"classes.txt": "dog\ncat\n"},
        lambda found: found.report["classes"],
        ["dog", "cat"],
    ),
    "labels in the order of the files": (
        FLAT | {"ground_truth.txt": "7\n3\n"},
        labels,
        {"photo1": "7", "photo2": "3"},
    ),
    "twins": (
        FLAT | pngs("photo1_depth.png", "photo2_depth.png"),
        fields,
        {"photo1": "depth.png png", "photo2": "depth.png png"},
    ),
    "masks for a few": (
        FLAT | pngs("photo3.png", "photo1-mask.png"),
        fields,
        {"photo1": "mask.png png", "photo2": "png", "photo3": "png"},
    ),
    "masks that pass for a class": (
        pngs("photos/1.png", "photos/2.png", "masks/1.png", "masks/2.png"),
        lambda found: ["mask.png" in sample.fields for sample in found.samples.values()],
        [True, True],
    ),
    "files beside images": (
        FLAT | {"photo1.pts": "1 2"},
        fields,
        {"photo1": "png pts.pts", "photo2": "png"},
    ),
    "a folder of text": (
        FLAT | {"gt/photo1.txt": "a", "gt/photo2.txt": "b"},
        fields,
        {"photo1": "gt.txt png", "photo2": "gt.txt png"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_hint_works_when_it_is_followed(packer, dest, name):
    tree, look, expected = CASES[name]
    first = packer(tree)
    [hint] = re.findall(
        r"to change that, pass (.*)", "\n".join(w["message"] for w in first.report["warnings"])
    )
    followed = Outcome(first.source, dest, pack(first.source, dest, *shlex.split(hint)))
    assert look(followed) == expected
    assert not followed.warnings & {"unused-annotations", "overlooked-labels"}


@pytest.mark.parametrize(
    "extra",
    [
        {"README.txt": "photo1.png and photo2.png show cats", "LICENSE": "", "config.json": "{}"},
        {"sample_submission.csv": "id,label\nphoto1,cat"},
        {"classes.txt": "cat\ndog\n"},
        {"all.txt": "\n".join(PETS)},
        {"labels.csv": "".join(f"{path},{path[:3]}\n" for path in PETS)},
    ],
    ids=lambda extra: next(iter(extra)),
)
def test_a_file_that_says_nothing_new_gets_no_warning(packer, extra):
    assert packer(PETS | extra).warnings == set()


def test_a_file_that_no_option_reads_is_still_named(packer):
    [warning] = packer(FLAT | {"via.yaml": "photo1.png: [1, 2]\nphoto2.png: [3, 4]"}).report["warnings"]
    assert warning["code"] == "unused-annotations" and "via.yaml" in warning["message"]


def test_a_split_that_lacks_what_another_has_is_named_unless_it_is_for_testing(packer):
    tree = pngs("train/photo2.png", "val/photo1.png", "test/photo3.png")
    warnings = packer(tree | {"annotations/instances_val.json": json.dumps(COCO)}).report["warnings"]
    [message] = [warning["message"] for warning in warnings if warning["code"] == "unannotated-split"]
    assert message.startswith("no sample of train has")


def test_one_folder_for_two_splits_is_pointed_out(packer):
    tree = pngs(*(f"images/x/{n}.png" for n in range(5))) | {"labels/x/0.txt": "0 .5 .5 .1 .1"}
    tree |= {"d.yaml": "train: images/x\nval: images/x\nnames: [ant]"}
    assert "--holdout val=0.2" in json.dumps(packer(tree).report["warnings"])
    assert set(packer(tree, holdout="val=0.2").report["splits"]) == {"train", "val"}


def test_folders_that_are_named_as_splits_do_not_become_classes(packer):
    tree = pngs("seg_train/sea/1.png", "seg_test/sea/2.png")
    assert "look like splits" in packer.refusal(tree, sp.UsageError)
    assert packer(tree, layout="classes").report["classes"] == ["seg_test", "seg_train"]


def test_twins_pair_and_one_that_is_missing_stops_the_pack_unless_it_is_optional(packer):
    tree = pngs("1_sat.png", "1_mask.png", "2_sat.png", "2_mask.png", "3_sat.png")
    assert "--optional mask" in packer.refusal(tree)
    assert set(packer(tree, optional="mask").field("mask")) == {"1_sat", "2_sat"}
    assert len(packer(tree, layout="folders").samples) == 5


def test_a_class_may_have_no_masks_at_all(packer):
    tree = pngs("train/good/0.png", "test/good/0.png", "test/crack/0.png", "ground_truth/crack/0_mask.png")
    assert "--with mask=ground_truth" in packer.refusal(tree, sp.UsageError)
    found = packer(tree, with_="mask=ground_truth")
    assert set(found.field("mask")) == {"test:crack/0"} and len(found.samples) == 3
    assert "unpaired" in found.warnings
    assert "--optional" in packer.refusal(tree | pngs("test/crack/1.png"), with_="mask=ground_truth")


@pytest.mark.parametrize("twin", ["CAT", "cat.", "\uff43\uff41\uff54"])
def test_classes_that_differ_by_accident_are_pointed_out(packer, twin):
    table = f"file,label\nphoto1,cat\nphoto2,{twin}"
    assert "similar-classes" in packer(FLAT | {"t.csv": table}, labels="t.csv").warnings
