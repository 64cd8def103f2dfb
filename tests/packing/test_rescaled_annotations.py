"""`--max-side` and the annotations of the images that it shrinks."""

import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask

import shardpack as sp
from support.annotated import coco_tree, voc_tree, voc_xml, yolo_tree
from support.cli import faults, shardpack
from support.images import png


@pytest.mark.parametrize(("tree", "tolerance"), [(coco_tree, 1e-3), (voc_tree, 0.5), (yolo_tree, 1e-3)])
def test_boxes_follow_their_images_in_pack_and_in_convert(source, dest, tmp_path, tree, tolerance):
    tree(source)
    sp.pack(source, tmp_path / "full", quiet=True)
    sp.pack(source, dest, max_side=40, quiet=True)
    shardpack("convert", tmp_path / "full", tmp_path / "converted", "--max-side=40")
    for small in (dest, tmp_path / "converted"):
        assert faults(sp.validate(small, source=source, quiet=True)) == []
        for before, after in zip(sp.open(tmp_path / "full"), sp.open(small), strict=True):
            scale = np.divide(after.objects.size, before.objects.size)[[1, 0, 1, 0]]
            assert max(after.objects.size) == 40
            assert np.allclose(after.objects.boxes, before.objects.boxes * scale, atol=tolerance)


@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
def test_cocos_masks_areas_keypoints_and_sizes_follow_too(source, dest, tmp_path):
    coco_tree(source, keypoints=True)
    sp.pack(source, tmp_path / "full", quiet=True)
    sp.pack(source, dest, max_side=40, quiet=True)
    forms = set()
    for before, after in zip(sp.open(tmp_path / "full"), sp.open(dest), strict=True):
        old, new, size = before.decode("json"), after.decode("json"), after.decode().shape[:2]
        y, x = np.divide(size, before.objects.size)
        assert new["image"] == old["image"] | {"height": size[0], "width": size[1]}
        assert np.allclose(after.objects.areas, before.objects.areas * x * y, atol=1e-3)
        assert np.allclose(after.objects.keypoints, before.objects.keypoints * [x, y, 1], atol=1e-3)
        rows, columns = (
            (2 * np.arange(to) + 1) * start // (2 * to)
            for start, to in zip(before.objects.size, size, strict=True)
        )
        for was, now, mask in zip(old["annotations"], new["annotations"], before.objects.masks, strict=True):
            assert list(now) == list(was) and all(now[name] == was[name] for name in ("id", "num_keypoints"))
            shape = now["segmentation"]
            if isinstance(shape, list):
                assert np.allclose(shape, np.array(was["segmentation"]) * ([x, y] * 4), atol=1e-3)
                continue
            forms.add(type(shape["counts"]))
            rle = coco_mask.frPyObjects(shape, *size) if isinstance(shape["counts"], list) else shape
            assert np.array_equal(coco_mask.decode(rle), mask[rows][:, columns])
    assert forms == {list, str}


@pytest.mark.parametrize(
    "files",
    [
        {"a.xml": voc_xml((6, 8), [("cat", [1, 2, "wide", 4])])},
        {"a.json": json.dumps({"annotations": [{"category_id": 1, "bbox": [1, 2]}]})},
    ],
)
def test_annotations_that_cannot_be_read_make_a_bad_file(packer, files):
    tree = {"a.png": png(), "b.png": png(1)} | files
    assert "is malformed" in packer.refusal(tree, max_side=4)
    assert packer(tree, max_side=4, skip_bad=True).skips == {"a.png": "bad-label"}
