"""`sample.objects` and `ds.object_classes`, against pycocotools where it has an answer."""

import json
import multiprocessing
import pickle

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import shardpack as sp
from support.annotated import (
    CATEGORIES,
    NAMES,
    as_version_1,
    coco_tree,
    named_boxes,
    run_lengths,
    voc_tree,
    yolo_tree,
)
from support.cli import shardpack
from support.foreign_shards import shard_of
from support.images import png
from support.trees import write_tree

# pycocotools is older than NumPy 2's rules for copies.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def written(dest, size: tuple[int, int], annotations: list[dict]) -> sp.Objects:
    with sp.Writer(dest) as writer:
        writer.write("a", {"png": np.zeros(size, np.uint8), "json": {"annotations": annotations}})
    return sp.open(dest)[0].objects


def random_polygon(rng: np.random.Generator, size: tuple[int, int]) -> list[float]:
    """It may cross itself, leave the image and repeat corners. Coarse ones hit the rounding's ties."""
    reach = rng.choice([0, 0.3, 5])
    corners = rng.uniform(-reach, 1 + reach, (rng.integers(3, 12), 2)) * size[::-1]
    corners = corners.round(rng.choice([0, 1, 2, 9]))
    return corners.repeat(rng.integers(1, 3, len(corners)), axis=0).flatten().tolist()


@pytest.mark.parametrize("size", [(1, 1), (2, 9), (37, 23), (64, 100), (301, 7)])
def test_polygons_have_the_pixels_that_pycocotools_gives(dest, size):
    rng = np.random.default_rng(size)
    shapes = [[random_polygon(rng, size) for _ in range(rng.integers(1, 4))] for _ in range(600)]
    masks = written(dest, size, [{"category_id": 1, "segmentation": shape} for shape in shapes]).masks
    expected = [coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(shape, *size))) for shape in shapes]
    assert masks.dtype == np.uint8 and 0 < masks.mean() < 1
    assert np.array_equal(masks, expected)


@pytest.mark.parametrize("size", [(1, 1), (5, 40), (90, 70)])
def test_both_kinds_of_run_lengths_give_their_pixels_and_boxes(dest, size):
    rng = np.random.default_rng(size)
    masks = [(rng.random(size) < share).astype(np.uint8) for share in (0, 0.001, 0.1, 0.5, 0.999, 1)]
    encoded = [coco_mask.encode(np.asfortranarray(mask)) for mask in masks]
    forms = [*map(run_lengths, masks), *(rle | {"counts": rle["counts"].decode()} for rle in encoded)]
    objects = written(dest, size, [{"category_id": 1, "segmentation": form} for form in forms])
    assert np.array_equal(objects.masks, masks * 2)
    boxes = coco_mask.toBbox(encoded * 2)
    assert np.array_equal(objects.boxes, np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]))


def predictions(dataset: sp.Dataset, kind: str) -> list[dict]:
    results = []
    for objects in (sample.objects for sample in dataset):
        for at, (left, top, right, bottom) in enumerate(objects.boxes.tolist()):
            result = {"image_id": objects.image_id, "category_id": int(objects.category_ids[at]), "score": 1}
            if kind == "bbox":
                result["bbox"] = [left, top, right - left, bottom - top]
            elif kind == "segm":
                result["segmentation"] = coco_mask.encode(np.asfortranarray(objects.masks[at]))
            elif objects.keypoints[at].any():
                result["keypoints"] = objects.keypoints[at].flatten().tolist()
            else:
                continue
            results.append(result)
    return results


@pytest.mark.parametrize("kind", ["bbox", "segm", "keypoints"])
def test_the_ground_truth_scores_an_ap_of_one(source, dest, kind):
    truth = COCO(coco_tree(source, keypoints=True))
    sp.pack(source, dest, quiet=True)
    evaluation = COCOeval(truth, truth.loadRes(predictions(sp.open(dest), kind)), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)


@pytest.mark.parametrize("is_old", [False, True])
def test_coco_keeps_its_ids_flags_and_areas(source, dest, shard_format, is_old):
    truth = COCO(coco_tree(source))
    sp.pack(source, dest, format=shard_format, quiet=True)
    dataset = sp.open(as_version_1(dest) if is_old else dest)
    assert dataset.object_classes == list(CATEGORIES.values())
    for sample in dataset:
        objects, expected = sample.objects, truth.imgToAnns[100 + 3 * int(sample.key)]
        assert (objects.image_id, objects.size) == (100 + 3 * int(sample.key), sample.decode().shape[:2])
        assert objects.category_ids.tolist() == [one["category_id"] for one in expected]
        assert objects.labels.tolist() == [list(CATEGORIES).index(one["category_id"]) for one in expected]
        assert objects.iscrowd.tolist() == [one["iscrowd"] for one in expected]
        assert objects.areas.tolist() == [one["area"] for one in expected]
        assert objects.keypoints is None
    assert dataset["0001"].objects.boxes.shape == (0, 4) and dataset["0001"].objects.masks.shape == (
        0,
        64,
        48,
    )


def test_keypoints_from_a_file_of_their_own_join_their_instances(source, dest, tmp_path):
    path = coco_tree(source, keypoints=True)
    sp.pack(source, tmp_path / "joined", quiet=True)
    document = json.loads(path.read_text())
    people = [one for one in document["annotations"] if one["category_id"] == 1]
    path.with_name("person_keypoints_train2017.json").write_text(
        json.dumps(document | {"annotations": people})
    )
    for record in document["annotations"] + document["categories"]:
        record.pop("keypoints", None)
    path.write_text(json.dumps(document))
    sp.pack(source, dest, quiet=True)
    for apart, joined in zip(sp.open(dest), sp.open(tmp_path / "joined"), strict=True):
        assert np.array_equal(apart.objects.keypoints, joined.objects.keypoints)


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(("tree", "classes"), [(voc_tree, sorted(NAMES)), (yolo_tree, NAMES)])
def test_voc_and_yolo_give_their_boxes_and_names(source, dest, tree, classes, is_old):
    truth = tree(source)
    sp.pack(source, dest, quiet=True)
    dataset = sp.open(as_version_1(dest) if is_old else dest)
    assert dataset.object_classes == classes and named_boxes(dataset) == truth


def test_classes_without_names_are_called_by_their_numbers(source, dest, tmp_path):
    coco_tree(source)
    sp.pack(source, dest, no_labels=True, quiet=True)
    assert sp.open(dest).object_classes == list(CATEGORIES.values())
    assert sp.open(as_version_1(dest)).object_classes == ["1", "3", "18", "90"]
    samples = {"a": {"png": png(), "txt": b"2 .5 .5 .5 .5"}, "b": {"png": png(1), "txt": b""}}
    sp.index(write_tree(tmp_path / "foreign", {"train-000000.tar": shard_of(samples)}), quiet=True)
    foreign = sp.open(tmp_path / "foreign")
    assert foreign.object_classes == ["0", "1", "2"]
    assert named_boxes(foreign) == {"a": [("2", [2, 2, 6, 4])], "b": []}


@pytest.mark.parametrize(("values", "line"), [(2, ".25 .5 -1 -1"), (3, ".25 .5 2 0 0 0")])
def test_yolos_poses_follow_its_settings(packer, values, line):
    settings = f"names: [bird]\nkpt_shape: [2, {values}]\nflip_idx: [1, 0]"
    found = packer({"images/a.png": png(), "labels/a.txt": f"0 .5 .5 1 1 {line}", "data.yaml": settings})
    [[seen, unseen]] = found.samples["a"].objects.keypoints.tolist()
    assert (seen, unseen[2]) == ([2, 3, 2], 0)
    [generation] = json.loads((found.dest / "manifest.json").read_text())["generations"]
    assert generation["objects"]["keypoints"] == {"count": 2, "values": values, "flip": [1, 0]}


def test_settings_that_describe_no_keypoints_give_a_warning(packer):
    tree = {"images/a.png": png(), "labels/a.txt": "0 .5 .5 1 1"}
    for settings in ("kpt_shape: 17", "kpt_shape: [2, 3]\nflip_idx: [0, 2]"):
        assert "bad-keypoints" in packer(tree | {"data.yaml": f"names: [a]\n{settings}"}).warnings


def test_a_dataset_without_objects_has_none_and_records_none(packer):
    labels_only = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [{"image_id": 1, "category_id": 1}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    for files in ({"a.txt": "1 cat on 2 mats"}, {"instances_train.json": json.dumps(labels_only)}):
        found = packer({"a.png": png()} | files)
        assert sp.open(found.dest).object_classes == [] and len(found.samples["a"].objects) == 0
        assert "objects" not in json.loads((found.dest / "manifest.json").read_text())["generations"][0]
        assert "objects" not in shardpack("inspect", found.dest, "--json").json["contents"]["train"]


def test_a_malformed_annotation_names_its_sample_and_spoils_no_other(source, dest):
    yolo_tree(source)
    (source / "labels/train/0003.txt").write_text("0 .5 .5 wide .1")
    (source / "labels/train/0004.txt").write_text("7 .5 .5 .1 .1")
    sp.pack(source, dest, quiet=True)
    dataset = sp.open(dest)
    for key, cause in (("0003", "line 1: `wide` is not a number"), ("0004", "its class 7 is not")):
        with pytest.raises(sp.CorruptDataError, match=f'"{key}".*{cause}'):
            len(dataset[key].objects)
    assert len(dataset["0000"].objects) > 0


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_annotations_of_the_upright_image_are_taken_to_the_stored_one(source, dest, orientation):
    stored = np.zeros((20, 30), np.uint8)
    stored[2:7, 4:12] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    source.mkdir(exist_ok=True)
    Image.fromarray(stored).save(source / "a.png", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(source / "a.png"))) // 255
    left, top, width, height = coco_mask.toBbox(coco_mask.encode(np.asfortranarray(upright))).tolist()
    corners = [left, top, left + width, top, left + width, top + height, left, top + height]
    annotations = [{"category_id": 1, "segmentation": form} for form in (run_lengths(upright), [corners])]
    (source / "a.json").write_text(
        json.dumps({"image": {"height": 30, "width": 20}, "annotations": annotations})
    )
    for max_side, mask in ((None, stored // 255), (15, stored[1::2, 1::2] // 255)):
        sp.pack(source, dest, max_side=max_side, overwrite=True, quiet=True)
        objects = sp.open(dest)[0].objects
        assert np.allclose(objects.boxes, np.array([4, 2, 12, 7]) * (max_side or 30) / 30, atol=0.5)
        assert np.abs(objects.masks.astype(int) - mask).sum() <= (10 if max_side else 0)


def describe(message: bytes) -> list:
    sample, objects = pickle.loads(message)
    return [
        (one.labels.tolist(), one.image_id, one.masks.sum(), one.size) for one in (sample.objects, objects)
    ]


@pytest.mark.parametrize("is_old", [False, True])
def test_samples_and_objects_work_in_another_process(source, dest, is_old):
    coco_tree(source)
    sp.pack(source, dest, quiet=True)
    if is_old:
        as_version_1(dest)
    # The sample's dataset has not been asked for objects, and so has not been scanned.
    objects = sp.open(dest)["0000"].objects
    message = pickle.dumps((sp.open(dest)["0000"], objects))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        there = pool.apply(pickle.loads, (message,))
    expected = (objects.labels.tolist(), 100, objects.masks.sum(), (48, 64))
    assert describe(pickle.dumps(there)) == [expected] * 2
    assert describe(pickle.dumps((there[0], objects))) == [expected] * 2
