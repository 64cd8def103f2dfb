"""Python steps get and return objects as their own library has them."""

import albumentations as A
import numpy as np
import pytest
from albumentations.pytorch import ToTensorV2
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import shardpack as sp
from shardpack import transforms as T
from support.recipe_objects import assert_same_objects, loader, results

BEFORE = [T.RandomHorizontalFlip(), T.Resize((50, 60))]
AFTER = [T.RandomVerticalFlip(), T.Pad(2)]


class Crop(v2.CenterCrop):
    pass


class Sanitize(v2.SanitizeBoundingBoxes):
    pass


class Flip(v2.RandomHorizontalFlip):
    pass


class Changing(v2.Transform):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, image, target):
        return image, self.change(target)


def assert_as_native(steps, native_steps) -> None:
    found = results([*BEFORE, steps, *AFTER], native=False)
    for (image, objects), (same_image, wanted) in zip(
        found, results([*BEFORE, native_steps, *AFTER]), strict=True
    ):
        assert np.array_equal(image, same_image)
        assert_same_objects(objects, wanted)


def count(transform) -> int:
    return sum(len(objects) for _, objects in results([*BEFORE, transform]))


def test_a_v2_step_moves_objects_and_drops_them_whole():
    native = [T.CenterCrop(20), T.SanitizeBoundingBoxes(12)]
    assert 0 < count(native) < count(native[:1]) < count([])
    assert_as_native(Crop(20), native[:1])
    assert_as_native([Crop(20), Sanitize(12)], native)
    assert_as_native([v2.ToImage(), Crop(20), lambda image: image, Sanitize(12), v2.ToPILImage()], native)


def test_a_v2_step_gets_tv_tensors_and_may_reorder_and_relabel():
    def change(target):
        kinds = [type(target[key]) for key in ("boxes", "masks", "keypoints")]
        assert kinds == [tv_tensors.BoundingBoxes, tv_tensors.Mask, tv_tensors.KeyPoints]
        order = list(range(len(target["labels"])))[::-1]
        target = {key: value[order] for key, value in target.items()}
        return target | {"labels": target["labels"] + 5}

    for (_, after), (_, before) in zip(results(Changing(change), native=False), results([]), strict=True):
        assert np.array_equal(after.labels[::-1], before.labels + 5)
        for name in ("boxes", "category_ids", "iscrowd", "areas", "masks", "keypoints"):
            assert np.array_equal(getattr(after, name)[::-1], getattr(before, name))


@pytest.mark.parametrize(
    ("box_format", "point_format"),
    [("pascal_voc", "xy"), ("coco", "yx"), ("yolo", "xya"), ("albumentations", "xy")],
)
def test_albumentations_moves_objects_in_its_own_formats(box_format, point_format):
    step = A.Compose(
        [A.CenterCrop(20, 20)],
        A.BboxParams(box_format, ["classes"], min_width=12, min_height=12),
        A.KeypointParams(point_format, ["parts"], remove_invisible=box_format == "albumentations"),
    )
    found = results([*BEFORE, step], native=False)
    wanted = results([*BEFORE, T.CenterCrop(20), T.SanitizeBoundingBoxes(12)])
    for (_, objects), (_, same) in zip(found, wanted, strict=True):
        assert_same_objects(objects, same)


def test_albumentations_may_end_in_tensors_and_leave_out_keypoints():
    step = A.Compose([A.HorizontalFlip(p=1), ToTensorV2()], A.BboxParams("coco"))
    found = results(step, native=False, objects=["masks"])
    for (_, objects), (_, same) in zip(found, results(T.RandomHorizontalFlip(1)), strict=True):
        np.testing.assert_allclose(objects.boxes, same.boxes, atol=1e-3)
        assert np.array_equal(objects.masks, same.masks) and objects.keypoints is None


@pytest.mark.parametrize(
    "step", [lambda image: image, T.Lambda(lambda pixels: pixels), A.Compose([A.InvertImg(p=0)])]
)
def test_objects_stay_where_they_are_in_any_other_step(step):
    assert_as_native(step, [])


@pytest.mark.parametrize(
    "flip", [Flip(1), A.Compose([A.HorizontalFlip()], A.BboxParams("coco"), A.KeypointParams("xy"))]
)
def test_a_flip_that_does_not_swap_keypoints_warns(flip):
    with pytest.warns(RuntimeWarning, match="does not swap left and right"):
        results(flip, native=False)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda image: image.reduce(2), "changed the size of the image, and objects"),
        ([T.Lambda(lambda pixels: pixels[1:]), Crop(9)], "Lambda: it changed the size"),
        (v1.ElasticTransform(), "where objects cannot follow"),
        (A.VerticalFlip(), "bbox_params"),
        (A.Compose([A.CenterCrop(9, 9)], A.BboxParams("coco")), "keypoint_params"),
        (Changing(v2.ConvertBoundingBoxFormat("XYWH")), "as XYWH"),
        (Changing(lambda target: target | {"boxes": target["boxes"][:1]}), "nothing shows which"),
        (Changing(lambda target: target | {"masks": target["masks"][:, 1:]}), "masks of the shape"),
        (Changing(lambda target: target | {"labels": target["labels"] - 9}), "count from 0"),
        (Changing(lambda _: {}), 'without "boxes"'),
        (Changing(lambda _: None), r"where \(image, target\) is needed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_step_that_objects_cannot_follow_is_refused(step, message):
    with pytest.raises(sp.UsageError, match=message):
        list(loader(step))
