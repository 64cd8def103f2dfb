"""`pack` reads what CVAT, Label Studio, Roboflow, FiftyOne and Ultralytics export."""

import json

import numpy as np
import pytest

import shardpack as sp
from support.tool_exports import EXPORTS, UNPACKABLE

# These need the options that `pack` suggests for them.
NEEDS_HINT = {
    "fiftyone-csv": {"labels": "labels.csv"},
    "fiftyone-segmentation-unlabelled": {"optional": "mask"},
}
# These give no objects, or keep a class for images that have none, and say what to do about it.
WARNED_OF = {
    "cvat-imagenet-untagged": "--exclude no_label",
    "fiftyone-directory-tree-unlabelled": "--exclude _unlabeled",
    "fiftyone-kitti": "--with labels=labels",
    "roboflow-yolo-v5-obb": "labelTxt",
}


def role(split):
    """The same word for every spelling of a split. CVAT's `default` is all that there is to train on."""
    name = split.lower()
    for word in ("train", "val", "test"):
        if name.startswith(word):
            return word
    return "train" if name == "default" else name


def sample_of(dataset, scene):
    matches = [sample for sample in dataset if scene.stem in sample.key]
    assert len(matches) == 1, f"{scene.stem} among {dataset.keys()}"
    return matches[0]


def check_labels(dataset, sample, names):
    assert sorted(dataset.classes[label] for label in sample.labels) == sorted(names)


def check_objects(dataset, sample, scene, task):
    objects = sample.objects
    assert [dataset.object_classes[label] for label in objects.labels] == scene.names
    for position, box in enumerate(scene.boxes):
        assert objects.boxes[position].tolist() == pytest.approx(box.corners, abs=0.01)
        if task == "polygons":
            _, _, width, height = box.xywh
            assert objects.masks[position].sum() == pytest.approx(width * height / 2, rel=0.15)
        if task == "poses":
            np.testing.assert_allclose(objects.keypoints[position], box.keypoints, atol=0.01)


def check_mask(sample, scene, expected, report):
    if scene.stem in expected.bare:
        assert "mask" not in sample
        return
    assert "mask" in sample, sample.fields
    mask = sample.decode("mask")
    values = scene.mask(expected.classes)
    if expected.colors and mask.ndim == 3:
        # Colours are no class values, so a pack that keeps them has to say so.
        assert expected.legend in json.dumps(report["warnings"]), "masks in colour gave no warning"
        values = np.array(expected.colors)[values]
    np.testing.assert_array_equal(mask, values)


def build(builder, tmp_path):
    source = tmp_path / "export"
    source.mkdir()
    return source, builder(source)


def complaints(source, dest):
    try:
        return json.dumps(sp.pack(source, dest)["warnings"])
    except sp.ShardpackError as error:
        return str(error)


@pytest.mark.parametrize("name", WARNED_OF)
def test_an_export_that_is_not_understood_says_so(name, tmp_path):
    source, _ = build(EXPORTS[name], tmp_path)
    assert WARNED_OF[name] in complaints(source, tmp_path / "out")


@pytest.mark.parametrize("name", sorted(EXPORTS.keys() - WARNED_OF.keys()))
def test_an_export_packs_as_it_was_labelled(name, tmp_path):
    source, expected = build(EXPORTS[name], tmp_path)
    options = NEEDS_HINT.get(name, {})
    for option, value in options.items():
        assert f"--{option} {value}" in complaints(source, tmp_path / "first")
    report = sp.pack(source, tmp_path / "out", **options)

    assert sorted(map(role, report["splits"])) == sorted(map(role, expected.splits))
    packed = {role(split): split for split in report["splits"]}
    for split, scenes in expected.splits.items():
        dataset = sp.open(tmp_path / "out", packed[role(split)])
        assert len(dataset) == len(scenes), dataset.keys()
        for scene in scenes:
            sample = sample_of(dataset, scene)
            if expected.task == "mask":
                check_mask(sample, scene, expected, report)
            elif expected.task == "label":
                check_labels(dataset, sample, scene.names[:1])
            elif expected.task == "labels":
                check_labels(dataset, sample, scene.names)
            else:
                check_objects(dataset, sample, scene, expected.task)

        if expected.classes and expected.task != "mask":
            classifies = expected.task in ("label", "labels")
            assert (dataset.classes if classifies else dataset.object_classes) == expected.classes


@pytest.mark.parametrize("name", UNPACKABLE)
def test_an_export_without_images_is_not_packed_in_silence(name, tmp_path):
    source, _ = build(UNPACKABLE[name], tmp_path)
    try:
        report = sp.pack(source, tmp_path / "out")
    except sp.ShardpackError:
        assert not (tmp_path / "out" / "manifest.json").exists()
    else:
        assert report["warnings"]
