"""`Views`: several images of each sample, from one decoding."""

import numpy as np
import pytest
from torchvision.transforms import functional

import shardpack as sp
from shardpack import transforms as T
from shardpack.torch import Loader
from support.image_kinds import difference, oriented, photo, pillow, saved
from support.loading import numbered, only_batch, packed_once


@pytest.fixture(scope="module")
def photos():
    tree = {
        f"{n}.jpg": saved(photo(n, size), "JPEG")
        for n, size in enumerate([(300, 200), (90, 140), (1500, 1100)])
    }
    return sp.open(packed_once(tree | {"turned.jpg": oriented(photo(9, (1203, 805)), 7)}))


@pytest.mark.parametrize("sides", [(64, 16, 16), (32,), (32, 200)])
def test_each_view_is_the_crop_and_flip_that_it_reports(photos, sides):
    recipes = [[T.RandomResizedCrop(side, (0.3, 1)), T.RandomHorizontalFlip()] for side in sides]
    loader = sp.Loader(photos, 4, transform=T.Views(*recipes))
    for batch in [*loader, *loader]:
        assert [view.shape for view in batch.images] == [(4, side, side, 3) for side in sides]
        assert len({crops.tobytes() for crops in batch.crops}) == len(sides)
        for side, images, crops, flips in zip(sides, batch.images, batch.crops, batch.flips, strict=True):
            for sample, ours, crop, (is_flipped, _) in zip(batch.samples, images, crops, flips, strict=True):
                wanted = functional.resized_crop(pillow(sample.image), *crop.tolist(), [side, side])
                assert difference(ours[:, ::-1] if is_flipped else ours, wanted) < 2


@pytest.mark.parametrize("exif", [False, True])
def test_a_view_is_what_its_recipe_gives_alone(photos, exif):
    recipes = [
        [T.CenterCrop(40), T.RandomInvert(1)],
        [T.Pad((0, 0, 4000, 0), fill=7), T.CenterCrop(9)],
        [lambda image: image.resize((8, 8)), T.ToTensor()],
        [T.RandomEqualize(1), T.Resize((10, 12)), T.Grayscale()],
    ]
    views = only_batch(photos, transform=T.Views(*recipes), exif=exif).images
    for view, recipe in zip(views, recipes, strict=True):
        assert np.array_equal(view, only_batch(photos, transform=recipe, exif=exif).images)


def test_steps_before_the_views_are_shared_and_those_after_are_drawn_for_each():
    calls = []
    before = [T.RandomCrop(5), lambda image: calls.append(1) or image, T.ColorJitter(0.5)]
    first, second = only_batch(numbered(40), transform=[*before, T.Views([], T.RandomInvert(1))]).images
    assert np.array_equal(first, 255 - second) and len(calls) == 40
    first, second = only_batch(numbered(40), transform=T.Compose([T.Views([], []), T.GaussianNoise()])).images
    assert first.shape == second.shape and (first != second).any(axis=(1, 2, 3)).all()


@pytest.mark.parametrize("channels_last", [False, True])
def test_torch_gets_a_list_of_tensors(channels_last):
    views = T.Views(T.RandomCrop(4), [T.CenterCrop(5), T.ToDtype("float16", scale=True)])
    [(images, labels)] = Loader(numbered(8), 8, transform=views, channels_last=channels_last, shuffle=False)
    assert [tuple(view.shape) for view in images] == [(8, 3, 4, 4), (8, 3, 5, 5)] and len(labels) == 8
    for tensor, array in zip(images, only_batch(numbered(8), transform=views).images, strict=True):
        assert tensor.numpy().dtype == array.dtype and np.array_equal(tensor.permute(0, 2, 3, 1), array)
