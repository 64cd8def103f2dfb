"""Objects follow every native step, and the detection steps do what torchvision v2's do."""

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import shardpack as sp
from shardpack import transforms as T
from support.recipe_objects import assert_same_objects, coco, loader, results, v2_sample
from support.recipes import assert_alike, chance_limit, distance, draws, library_draws, one_photo

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

EXACT = "nearest-exact"

FIXED = {
    "nothing": lambda t: [t.RandomHorizontalFlip(0)],
    "resize": lambda t: [t.Resize((30, 101), EXACT)],
    "crop": lambda t: [t.CenterCrop((20, 25))],
    "padding": lambda t: [t.Pad((3, -9, -14, 5))],
    "crop, then padding": lambda t: [t.CenterCrop(20), t.Pad(15)],
    "two flips and a crop": lambda t: [t.RandomHorizontalFlip(1), t.CenterCrop(31), t.RandomVerticalFlip(1)],
    "rotation": lambda t: [t.RandomRotation((33, 33))],
    "expanding rotation": lambda t: [t.RandomRotation((-70, -70), expand=True)],
    "affine": lambda t: [t.RandomAffine((20, 20), None, (1.3, 1.3), (10, 10, -5, -5), center=(9, 30))],
    "scale jitter": lambda t: [t.ScaleJitter((90, 70), (1.37, 1.37), EXACT)],
    "shortest size": lambda t: [t.RandomShortestSize([77], 120, EXACT)],
    "sanitising": lambda t: [t.CenterCrop(36), t.SanitizeBoundingBoxes(9, 200)],
}


def assert_as_v2(objects: sp.Objects, image, target) -> None:
    """For a target whose keypoints have not been filtered or mirrored an odd number of times."""
    boxes = target["boxes"].numpy()
    kept = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    assert objects.size == (image.height, image.width)
    assert objects.category_ids.tolist() == target["labels"][kept].tolist()
    np.testing.assert_allclose(objects.boxes, boxes[kept], atol=1)
    # After an expanding rotation, v2's masks may be a pixel smaller than its own Pillow image.
    if target["masks"].shape[1:] == objects.size:
        differing = objects.masks != target["masks"].numpy()[kept]
        assert differing.sum() <= 0.05 * objects.masks.sum()
    if len(target["keypoints"]) == len(kept):
        shown = objects.keypoints[..., 2] != 0
        assert np.array_equal(
            objects.keypoints[shown, 2], np.reshape(target["visibility"], (-1, 17))[kept][shown]
        )
        np.testing.assert_allclose(objects.keypoints[shown, :2], target["keypoints"][kept][shown], atol=1.001)
        assert not objects.keypoints[~shown].any()


@pytest.mark.parametrize("name", FIXED)
def test_objects_move_as_in_torchvision(name):
    theirs = v2.Compose(FIXED[name](v2))
    own = results(FIXED[name](T))
    for index, (image, objects) in enumerate(results(theirs)):
        assert_same_objects(objects, own[index][1])
        assert image.shape[:2] == objects.size
        if len(v2_sample(index)[1]["boxes"]):
            assert_as_v2(objects, *theirs(*v2_sample(index)))


def test_with_no_step_masks_are_pycocotools_and_the_rest_is_as_stored():
    for index, (_, objects) in enumerate(results([])):
        assert np.array_equal(objects.masks, v2_sample(index)[1]["masks"])
        stored = coco()[index].objects
        for name in ("boxes", "labels", "areas", "iscrowd", "keypoints"):
            assert np.array_equal(getattr(objects, name), getattr(stored, name))


def test_left_and_right_keypoints_swap_in_a_flip():
    twins = [0, *(np.arange(1, 17).reshape(8, 2)[:, ::-1].flatten())]
    for (_, before), (_, after) in zip(results([]), results(T.RandomHorizontalFlip(1)), strict=True):
        wanted = before.keypoints[:, twins]
        wanted[..., 0] = np.where(wanted[..., 2] != 0, before.size[1] - wanted[..., 0], 0)
        assert np.array_equal(after.keypoints, wanted)


@pytest.mark.parametrize(
    "step",
    [
        T.RandomPerspective(0.6, 1),
        T.RandAugment(1, 25),
        T.TrivialAugmentWide(),
        timm.data.rand_augment_transform("rand-n1-p1.0", {}),
        T.RandomResizedCrop(50, (0.5, 1)),
        T.RandomZoomOut(p=1),
        T.RandomIoUCrop(),
        T.Letterbox((70, 50)),
    ],
    ids=lambda step: type(step).__name__,
)
def test_after_a_random_step_boxes_and_areas_still_fit_their_masks(step):
    made = loader([T.RandomHorizontalFlip(), step])
    areas = []
    for batch in [batch for _ in range(5) for batch in made]:
        for objects in batch.objects:
            for box, mask, area in zip(objects.boxes, objects.masks, objects.areas, strict=True):
                centres = np.argwhere(mask)[:, ::-1] + 0.5
                assert (centres > box[:2] - 0.6).all() and (centres < box[2:] + 0.6).all()
                areas.append((area, mask.sum()))
    stated, counted = np.transpose(areas)
    assert len(areas) > 50 and np.median(np.abs(stated - counted) / stated) < 0.1


def test_each_view_has_objects_of_its_own():
    recipes = [T.CenterCrop(25), [T.Resize((40, 40)), T.RandomVerticalFlip(1)]]
    [batch] = loader([T.RandomHorizontalFlip(1), T.Views(*recipes)])
    for of_view, recipe in zip(batch.objects, recipes, strict=True):
        for objects, (_, alone) in zip(of_view, results([T.RandomHorizontalFlip(1), recipe]), strict=True):
            assert_same_objects(objects, alone)


def geometry(size, boxes) -> list[float]:
    return [*size, len(boxes), *np.sum(boxes, axis=0)]


@pytest.mark.parametrize(
    "make",
    [
        lambda t: t.ScaleJitter((90, 40), (0.3, 2)),
        lambda t: t.RandomShortestSize([20, 33, 60], 70),
        lambda t: t.RandomZoomOut(side_range=(1.2, 3), p=0.7),
        lambda t: t.Compose([t.RandomIoUCrop(trials=4), t.SanitizeBoundingBoxes()]),
    ],
    ids=["ScaleJitter", "RandomShortestSize", "RandomZoomOut", "RandomIoUCrop"],
)
def test_detection_steps_draw_as_torchvision_does(make):
    count = 500
    drawn = results(make(v2), coco().select([0] * count), objects=True, weights=[1] * count, shuffle=True)
    ours = [geometry(objects.size, objects.boxes) for _, objects in drawn]
    image, target = v2_sample(0)
    step = make(v2)
    torch.manual_seed(0)
    moved = [step(image, {key: target[key] for key in ("boxes", "labels")})[1] for _ in range(count)]
    theirs = [geometry(it["boxes"].canvas_size, it["boxes"].numpy()) for it in moved]
    assert len(set(map(tuple, ours))) > 2
    for found, wanted in zip(np.transpose(ours), np.transpose(theirs), strict=True):
        assert distance(found, wanted, blur=0.01) < chance_limit(count)


def test_photometric_distortion_draws_as_torchvision_does():
    ds, image = one_photo()
    assert_alike(
        draws(ds, T.RandomPhotometricDistort(), 400),
        library_draws(image, v2.RandomPhotometricDistort(), 400),
    )


def test_photometric_distortion_shuffles_channels_in_every_way():
    ds, image = one_photo()
    step = T.RandomPhotometricDistort((1, 1), (1, 1), (1, 1), (0, 0), p=1)
    planes = v2.functional.pil_to_tensor(v2.functional.adjust_hue(image, 0)).float()
    gaps = (draws(ds, step, 60).float()[:, :, None] - planes).abs().mean((3, 4))
    assert gaps.amin(2).max() < 1 and len(set(map(tuple, gaps.argmin(2).tolist()))) == 6


@pytest.mark.parametrize(
    ("options", "size", "corner"),
    [
        ({}, (75, 100), (12, 0)),
        ({"center": False}, (75, 100), (0, 0)),
        ({"scale_up": False}, (48, 64), (26, 18)),
    ],
)
def test_a_letterbox_fits_and_pads(options, size, corner):
    image, target = v2_sample(0)
    pixels, objects = results(T.Letterbox(100, **options))[0]
    wanted = Image.new("RGB", (100, 100), (114,) * 3)
    wanted.paste(image.resize(size[::-1], Image.Resampling.BILINEAR), corner[::-1])
    assert np.abs(pixels - np.asarray(wanted, float)).mean() < 1
    np.testing.assert_allclose(objects.boxes, target["boxes"].numpy() * size[0] / 48 + corner[::-1] * 2)


def test_the_presets_of_torchvisions_references_are_native():
    fill = {tv_tensors.Image: (123, 117, 104), "others": 0}
    recipe = [
        v2.ToImage(),
        v2.RandomPhotometricDistort(),
        v2.RandomZoomOut(fill, (2, 2), p=1),
        v2.RandomIoUCrop(sampler_options=[1]),
        v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
        v2.ConvertBoundingBoxFormat(tv_tensors.BoundingBoxFormat.XYXY),
        v2.ClampBoundingBoxes(),
        v2.SanitizeBoundingBoxes(labels_getter=lambda sample: sample[1]["labels"]),
        v2.ToPureTensor(),
    ]
    for image, _ in results(recipe):
        np.testing.assert_allclose(image[-1, -1] * 255, (123, 117, 104), atol=1e-3)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (T.Pad(3, padding_mode="reflect"), "Pad: .*copies of objects"),
        (timm.data.auto_augment.augment_and_mix_transform("augmix-m3", {}), "AugMixAugment: .*moved apart"),
        (v2.ConvertBoundingBoxFormat("CXCYWH"), "ConvertBoundingBoxFormat: .*always XYXY"),
        (v2.SetClampingMode(None), "SetClampingMode: .*always cut"),
        (v2.SanitizeKeyPoints(), "SanitizeKeyPoints: .*visibility of 0"),
        (T.ScaleJitter(9, (2, 1)), "ScaleJitter: scale_range"),
        (T.RandomShortestSize([]), "RandomShortestSize: min_size"),
        (T.RandomIoUCrop(max_scale=2), "RandomIoUCrop: min_scale and max_scale"),
        (T.RandomZoomOut(side_range=(0.5, 2)), "RandomZoomOut: side_range"),
        (T.RandomPhotometricDistort(hue=(0, 1)), "RandomPhotometricDistort: hue"),
        (T.SanitizeBoundingBoxes(0), "SanitizeBoundingBoxes: min_size"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_step_that_would_leave_objects_wrong_is_refused_when_the_loader_is_made(step, message):
    with pytest.raises(sp.UsageError, match=message):
        loader(step)


def test_an_iou_crop_needs_objects():
    with pytest.raises(sp.UsageError, match=r"RandomIoUCrop: .*objects=True"):
        sp.Loader(coco(), transform=T.RandomIoUCrop())


def test_a_preview_draws_boxes_then_masks_then_keypoints():
    recipe = [T.Resize((120, 160)), T.Grayscale(3)]
    pages = [
        np.asarray(loader(recipe, objects=objects).preview(count=1))[6:126, 6:166].astype(int)
        for objects in (False, True, ["masks"], ["masks", "keypoints"])
    ]
    boxes, masks, keypoints = (np.diff(pages, axis=0) != 0).any(axis=3)
    _, objects = results(recipe)[0]
    for _, top, right, bottom in objects.boxes.astype(int):
        assert boxes[top:bottom, min(right, 159)].all()
    assert masks.sum() > 0.5 * objects.masks.any(axis=0).sum() and not masks[~objects.masks.any(axis=0)].any()
    x, y = objects.keypoints[objects.keypoints[..., 2] != 0][:, :2].astype(int).T
    assert len(x) and keypoints[y, x].mean() > 0.8 and keypoints.sum() < 30 * len(x)
