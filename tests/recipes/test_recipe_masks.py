"""Masks follow every step that moves pixels, with a fill of their own."""

import albumentations as A
import numpy as np
import pytest
import timm.data
from albumentations.pytorch import ToTensorV2
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import shardpack as sp
from shardpack import transforms as T
from support.loading import only_batch

COUNT, HEIGHT, WIDTH = 40, 21, 29


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    """Each image is its own mask, of values from 1 to 200. The depth is 300 times that."""
    folder = tmp_path_factory.mktemp("masked")
    with sp.Writer(folder, classes=["a", "b"]) as writer:
        for n in range(COUNT):
            pixels = np.random.default_rng(n).integers(1, 201, (HEIGHT, WIDTH, 3), np.uint8)
            depth = pixels[..., 0].astype(np.uint16) * 300
            fields = {"png": pixels, "mask.png": pixels[..., 0], "colours.png": pixels, "depth.png": depth}
            writer.write(f"{n:02}", fields, label=n % 2)
    return sp.open(folder)


def assert_aligned(images, masks, fill=255):
    assert np.array_equal(masks["colours"], images)
    assert np.array_equal(masks["mask"], images[..., 0]) and masks["mask"].dtype == np.uint8
    assert np.array_equal(
        masks["depth"], np.where(images[..., 0] == fill, fill, images[..., 0] * np.uint16(300))
    )


def masked(ds, transform, **options):
    return only_batch(
        ds, transform=transform, **{"masks": ["mask", "colours", "depth"], "mask_fill": 255} | options
    )


FLIPS = [T.RandomHorizontalFlip(), T.RandomVerticalFlip()]


@pytest.mark.parametrize(
    "steps",
    [
        [T.Pad((1, -2, 3, 4), fill=255)],
        *([T.RandomCrop(40, 3, True, 255, mode)] for mode in ("constant", "edge", "reflect", "symmetric")),
        [T.RandomRotation(180, fill=255)],
        [T.RandomRotation(90, expand=True, fill=255), T.RandomCrop(20)],
        [T.RandomAffine(30, (0.2, 0.2), (0.5, 2), 20, fill=255)],
        [T.RandomPerspective(0.8, interpolation="nearest", fill=255)],
        [v2.ToImage(), v2.RandomAffine(30, (0.2, 0.2), fill=255)],
        [T.RandomOrder([*FLIPS, T.RandomRotation(40, fill=255), T.Pad(2, fill=255)]), T.RandomCrop(15)],
        [T.RandomRotation(40, fill=255), lambda image: image, T.RandomAffine(0, (0.3, 0), fill=255)],
    ],
)
def test_a_mask_that_is_a_copy_of_its_image_stays_one(ds, steps):
    batch = masked(ds, [*FLIPS, *steps, *FLIPS])
    assert_aligned(batch.images, batch.masks)


@pytest.mark.parametrize(
    "policy",
    [
        T.RandAugment(1, 20, fill=255),
        T.TrivialAugmentWide(fill=255),
        timm.data.rand_augment_transform("rand-n1-p1.0", {"img_mean": (255,) * 3, "interpolation": 0}),
    ],
    ids=["RandAugment", "TrivialAugmentWide", "timm"],
)
def test_a_policy_moves_a_mask_or_leaves_it(ds, policy):
    batch, before = masked(ds, policy), masked(ds, [])
    is_moved = (batch.masks["mask"] != before.masks["mask"]).any(axis=(1, 2))
    assert 5 < is_moved.sum() < COUNT - 5
    assert_aligned(batch.images[is_moved], {name: it[is_moved] for name, it in batch.masks.items()})
    # What moves pixels keeps their values, and what is left changes them where they are.
    assert not any(
        ((image == 255).all(axis=2).sum(axis=0) == HEIGHT).any() for image in batch.images[~is_moved]
    )


def test_a_smooth_warp_gives_a_mask_no_new_values_and_colour_steps_leave_it(ds):
    smooth = masked(
        ds, [T.RandomRotation(40, "bicubic"), T.ColorJitter(1), T.GaussianBlur(5), T.RandomErasing(1)]
    )
    assert_aligned(masked(ds, T.RandomRotation(40, fill=255)).images, smooth.masks)


@pytest.mark.parametrize(("fill", "dtype"), [(0, np.uint8), (255, np.uint8), (65535, np.uint16)])
def test_the_fill_is_the_loaders_whatever_the_images_is(ds, fill, dtype):
    options = {"mask_fill": fill} if fill else {}
    masks = only_batch(ds, transform=[T.Pad(1, fill=9), T.CenterCrop(40)], masks="mask", **options).masks[
        "mask"
    ]
    assert masks.dtype == dtype and (masks == fill).sum() == COUNT * (40 * 40 - HEIGHT * WIDTH)


def test_each_view_has_masks_of_its_own(ds):
    batch = masked(ds, [*FLIPS, T.Views(T.RandomCrop(9), T.RandomRotation(30, fill=255))])
    for view, images in enumerate(batch.images):
        assert_aligned(images, {name: masks[view] for name, masks in batch.masks.items()})


def test_cutmix_pastes_masks_with_their_images(ds):
    batch = masked(ds, [], batch_transform=T.CutMix(alpha=50))
    assert not np.array_equal(batch.images, masked(ds, []).images)
    assert_aligned(batch.images, batch.masks)


class Flip(v2.RandomHorizontalFlip):
    pass


class ZoomOut(v2.RandomZoomOut):
    pass


@pytest.mark.parametrize(
    "step",
    [
        A.Compose([A.RandomCrop(12, 15), A.D4(), A.CenterCrop(12, 12)]),
        A.Compose([A.RandomCrop(12, 15), ToTensorV2(transpose_mask=True)]),
        A.VerticalFlip(),
        Flip(),
        ZoomOut(fill=255, side_range=(2, 2), p=1),
    ],
    ids=["Albumentations", "to a tensor", "one of its steps", "a subclass of v2", "one that pads"],
)
def test_libraries_that_know_masks_get_them(ds, step):
    batch = masked(ds, [*FLIPS, step, *FLIPS])
    assert_aligned(batch.images, batch.masks)


def test_v2s_own_fill_for_masks_is_kept(ds):
    pad = v2.Pad(2, fill={tv_tensors.Mask: 255, "others": 0})
    loaders = [sp.Loader(ds, 4, transform=pad, masks="mask", mask_fill=fill) for fill in (255, 0)]
    assert loaders[0].steps[0].native and "mask_fill=255" in loaders[1].steps[0].reason
    assert [next(iter(loader)).masks["mask"][0, 0, 0] for loader in loaders] == [255, 255]


def test_python_steps_that_masks_cannot_follow_are_refused(ds):
    with pytest.raises(sp.UsageError, match="ElasticTransform: it moves pixels"):
        sp.Loader(ds, transform=v1.ElasticTransform(), masks="mask")
    with pytest.raises(sp.UsageError, match="changed the size"):
        masked(ds, lambda image: image.reduce(2))
    with pytest.raises(sp.UsageError, match="MixUp: masks cannot be blended"):
        masked(ds, [], batch_transform=T.MixUp())
