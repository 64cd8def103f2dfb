"""Transforms against torchvision's, by way of the crops and flips that batches report."""

import numpy as np
import pytest
import torch
from torchvision import transforms as theirs
from torchvision.transforms import functional

import shardpack as sp
from shardpack import transforms as T
from support.image_kinds import difference, photo, pillow, saved
from support.loading import numbered, only_batch, packed_once
from support.recipes import MEAN, STD, distance

SIZES = [(83, 61), (61, 83), (64, 64), (500, 375), (333, 500), (50, 47), (700, 90)]


@pytest.fixture(scope="module")
def photos():
    kinds = {"420": {}, "444": {"subsampling": 0, "quality": 95}, "progressive": {"progressive": True}}
    tree = {f"png-{w}x{h}.png": saved(photo(w, (w, h)), "PNG") for w, h in SIZES}
    for name, options in kinds.items():
        tree |= {f"{name}-{w}x{h}.jpg": saved(photo(w, (w, h)), "JPEG", **options) for w, h in SIZES}
    return sp.open(packed_once(tree))


def one_by_one(ds, transform, epochs=1, **options):
    """Yields each batch of one with the image that Pillow decodes."""
    loader = sp.Loader(ds, batch_size=1, transform=transform, **options)
    for _ in range(epochs):
        for batch in loader:
            yield batch, pillow(ds[int(batch.indices[0])].image, options.get("mode", "RGB"))


def flipped(image, flips):
    image = functional.hflip(image) if flips[0] else image
    return functional.vflip(image) if flips[1] else image


FIXED = {
    "shorter side": lambda t: [t.Resize(32)],
    "both sides": lambda t: [t.Resize((30, 45))],
    "enlarged": lambda t: [t.Resize((150, 130))],
    "even centre": lambda t: [t.CenterCrop(32)],
    "odd centre": lambda t: [t.CenterCrop((31, 45))],
    "padded centre": lambda t: [t.CenterCrop((70, 75))],
    "evaluation": lambda t: [t.Resize(73), t.CenterCrop(64)],
    "evaluation at full size": lambda t: [t.Resize(256), t.CenterCrop(224)],
    "crop then resize": lambda t: [t.CenterCrop(45), t.Resize(20)],
    "flip then crop": lambda t: [t.RandomHorizontalFlip(1), t.RandomVerticalFlip(1), t.CenterCrop((31, 32))],
    "longer side capped": lambda t: [t.Resize(40, max_size=50)],
    "nearest": lambda t: [t.Resize((30, 45), theirs.InterpolationMode.NEAREST)],
    "bicubic": lambda t: [t.Resize((30, 45), theirs.InterpolationMode.BICUBIC)],
    "lanczos": lambda t: [t.Resize((30, 45), theirs.InterpolationMode.LANCZOS)],
    "two flips": lambda t: [t.RandomHorizontalFlip(1), t.RandomHorizontalFlip(1), t.CenterCrop(40)],
}


@pytest.mark.parametrize("name", FIXED)
def test_transforms_without_chance_agree_with_torchvision(photos, name):
    compose = theirs.Compose(FIXED[name](theirs))
    limit = 2 if any(isinstance(step, theirs.Resize) for step in compose.transforms) else 1
    for batch, image in one_by_one(photos, FIXED[name](T)):
        assert difference(batch.images[0], compose(image)) < limit, batch.keys


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("size", [(16, 16), (40, 56), (224, 224)])
def test_reported_crops_and_flips_reproduce_the_pixels(photos, size, mode):
    transform = [T.RandomResizedCrop(size), T.RandomHorizontalFlip(), T.RandomVerticalFlip()]
    flips = set()
    for batch, image in one_by_one(photos, transform, epochs=2, mode=mode):
        top, left, height, width = batch.crops[0].tolist()
        assert 0 <= top < top + height <= image.height and 0 <= left < left + width <= image.width
        wanted = flipped(functional.resized_crop(image, top, left, height, width, size), batch.flips[0])
        assert difference(batch.images[0], np.atleast_3d(wanted)) < 2, (batch.keys, batch.crops)
        flips.add(tuple(batch.flips[0].tolist()))
    assert len(flips) == 4


def test_a_crop_is_reported_in_the_source_even_after_a_flip(photos):
    for batch, image in one_by_one(photos, [T.RandomHorizontalFlip(), T.RandomCrop((40, 33))], epochs=2):
        wanted = flipped(functional.crop(image, *batch.crops[0].tolist()), batch.flips[0])
        assert difference(batch.images[0], wanted) < 1, (batch.keys, batch.crops)


def test_without_a_crop_the_whole_image_is_reported(photos):
    for batch, image in one_by_one(photos, [T.Resize((8, 8))]):
        assert batch.crops.tolist() == [[0, 0, image.height, image.width]]
        assert batch.flips.tolist() == [[False, False]]


@pytest.mark.parametrize(("mode", "mean", "std"), [("RGB", MEAN, STD), ("L", (0.3,), (0.4,))])
def test_normalize_agrees_with_torchvision(photos, mode, mean, std):
    plain = only_batch(photos, transform=[T.Resize((20, 27))], mode=mode).images
    images = only_batch(photos, transform=[T.Resize((20, 27)), T.Normalize(mean, std)], mode=mode).images
    wanted = functional.normalize(torch.tensor(plain).permute(0, 3, 1, 2) / 255, mean, std)
    assert images.dtype == np.float32
    np.testing.assert_allclose(images, wanted.permute(0, 2, 3, 1), atol=1e-5)


def drawn(size, transform, count=2000):
    """The crops and flips of `count` draws on images of `size`."""
    content = saved(photo(0, size), "PNG")
    ds = sp.open(packed_once({f"{n}.png": content for n in range(50)}))
    loader = sp.Loader(ds, batch_size=50, transform=transform)
    batches = [batch for _ in range(count // 50) for batch in loader]
    return np.concatenate([b.crops for b in batches]), np.concatenate([b.flips for b in batches])


@pytest.mark.parametrize(
    ("size", "scale", "ratio"),
    [
        ((80, 60), (0.08, 1.0), (3 / 4, 4 / 3)),
        ((60, 80), (0.5, 0.9), (0.5, 2.0)),
        # Most tries do not fit in these, so they reach the centred fallback.
        ((160, 16), (0.08, 1.0), (3 / 4, 4 / 3)),
        ((16, 160), (0.08, 1.0), (3 / 4, 4 / 3)),
    ],
)
def test_resized_crops_are_distributed_as_torchvisions(size, scale, ratio):
    ours, _ = drawn(size, [T.RandomResizedCrop(4, scale=scale, ratio=ratio)])
    torch.manual_seed(0)
    image = torch.empty(3, size[1], size[0])
    wanted = np.array([theirs.RandomResizedCrop.get_params(image, scale, ratio) for _ in ours])
    measures = {
        "top": lambda c: c[:, 0],
        "left": lambda c: c[:, 1],
        "height": lambda c: c[:, 2],
        "width": lambda c: c[:, 3],
        "area": lambda c: c[:, 2] * c[:, 3],
        "ratio": lambda c: c[:, 3] / c[:, 2],
    }
    for name, measure in measures.items():
        # Chance takes two sets of 2,000 past this once in 10,000 times.
        assert distance(measure(ours), measure(wanted)) < 0.07, name


def test_a_random_crop_takes_every_position_equally_often():
    crops, _ = drawn((12, 10), [T.RandomCrop(8)])
    positions, counts = np.unique(crops, axis=0, return_counts=True)
    assert positions.tolist() == [[top, left, 8, 8] for top in range(3) for left in range(5)]
    assert counts.min() > 90 and counts.max() < 180


@pytest.mark.parametrize("chance", [0, 0.2, 0.5, 1])
def test_flips_have_their_chance_and_are_independent(chance):
    _, flips = drawn((4, 4), [T.RandomHorizontalFlip(chance), T.RandomVerticalFlip()])
    assert flips[:, 0].mean() == pytest.approx(chance, abs=0.04 if 0 < chance < 1 else 0)
    assert flips[:, 1].mean() == pytest.approx(0.5, abs=0.04)
    assert flips.all(axis=1).mean() == pytest.approx(chance / 2, abs=0.04)


def test_a_random_crop_larger_than_the_image_is_refused_by_name():
    ds = numbered(8)
    with pytest.raises(sp.ShardpackError, match=ds[0].key):
        only_batch(ds.select([0]), transform=[T.RandomCrop(9)])


@pytest.mark.parametrize("options", [{"padding": 2}, {"padding": (1, 3)}, {"padding": (1, 2, 0, 1)}])
def test_a_padded_random_crop_gives_the_same_images_as_torchvisions(options):
    ds, crop = numbered(8)[:1], theirs.RandomCrop((6, 8), **options)
    [batch] = sp.Loader(
        ds.select([0] * 600), 600, weights=[1] * 600, transform=[T.RandomCrop((6, 8), **options)]
    )
    torch.manual_seed(0)
    image = pillow(ds[0].image)
    assert {pixels.tobytes() for pixels in batch.images} == {crop(image).tobytes() for _ in range(600)}


@pytest.mark.parametrize(
    "make",
    [
        lambda: T.Resize(0),
        lambda: T.CenterCrop(-1),
        lambda: T.RandomCrop((1, 2, 3)),
        lambda: T.RandomResizedCrop(4, scale=(0.9, 0.1)),
        lambda: T.RandomResizedCrop(4, ratio=(0, 1)),
        lambda: T.RandomHorizontalFlip(1.5),
        lambda: T.RandomVerticalFlip(float("nan")),
        lambda: T.Normalize(MEAN, (1, 0, 1)),
        lambda: T.Normalize((0.5, 0.5), (1, 1)),
    ],
)
def test_a_transform_that_cannot_work_is_refused(make):
    with pytest.raises(sp.UsageError):
        only_batch(numbered(8), transform=[make()])
