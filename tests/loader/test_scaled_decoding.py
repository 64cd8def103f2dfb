"""A JPEG that shrinks four times or more is decoded at a smaller size, which must hardly show."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from torchvision import transforms as theirs
from torchvision.transforms import functional

import shardpack as sp
from shardpack import transforms as T
from support.image_kinds import difference, photo, saved
from support.loading import only_batch, packed_once

# Neither side is a multiple of 8, so that the smaller image has a part of a pixel to spare.
SIZE = (1001, 739)


def oriented(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.fixture(scope="module")
def tree():
    image = photo(3, SIZE)
    tree = {f"sub{s}.jpg": saved(image, "JPEG", subsampling=s, quality=92) for s in (0, 1, 2)}
    tree |= {f"turn{n}.jpg": saved(image, "JPEG", exif=oriented(n)) for n in range(2, 9)}
    return tree | {"grey.jpg": saved(image.convert("L"), "JPEG")}


@pytest.fixture(scope="module")
def ds(tree):
    return sp.open(packed_once(tree))


def upright(sample):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(sample.image))).convert("RGB")


@pytest.mark.parametrize("side", [160, 80, 40])
@pytest.mark.parametrize("name", ["BILINEAR", "BICUBIC"])
def test_whole_images_agree_with_torchvision_at_every_reduction(ds, side, name):
    interpolation = theirs.InterpolationMode[name]
    batch = only_batch(ds, transform=[T.Resize((side, side), interpolation)], exif=True)
    for image, sample in zip(batch.images, batch.samples, strict=True):
        expected = functional.resize(upright(sample), [side, side], interpolation)
        assert difference(image, expected) < 1.5, sample.key


@pytest.mark.parametrize("side", [48, 16])
def test_random_crops_agree_with_torchvision(ds, side):
    for seed in range(4):
        batch = only_batch(ds, transform=[T.RandomResizedCrop(side)], exif=True, seed=seed)
        for image, sample, crop in zip(batch.images, batch.samples, batch.crops.tolist(), strict=True):
            expected = functional.resized_crop(upright(sample), *crop, [side, side])
            assert difference(image, expected) < 1.5, (sample.key, crop)


def test_padding_before_the_resize_stays_black(ds):
    batch = only_batch(ds, transform=[T.CenterCrop(1200), T.Resize(60)], exif=True)
    for image, sample in zip(batch.images, batch.samples, strict=True):
        assert difference(image, functional.resize(functional.center_crop(upright(sample), 1200), 60)) < 1


def test_tiles_change_no_pixel(tree, ds):
    tiled, transform = sp.open(packed_once(tree, tile_jpeg=True)), [T.RandomResizedCrop(32)]
    for seed in range(4):
        ours, plain = (only_batch(one, transform=transform, seed=seed).images for one in (tiled, ds))
        assert np.array_equal(ours, plain)
