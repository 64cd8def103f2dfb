"""Each step's random parameters have the distribution that they have in its own library."""

import collections

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

import shardpack as sp
from shardpack import transforms as T
from support.recipes import (
    MEAN,
    STD,
    assert_alike,
    chance_limit,
    dataset_of,
    distance,
    draws,
    library_draws,
    one_photo,
)

COUNT = 3000
BILINEAR = v1.InterpolationMode.BILINEAR

RECIPES = {
    "brightness": lambda t: [t.ColorJitter(brightness=1.3)],
    "contrast": lambda t: [t.ColorJitter(contrast=0.5)],
    "saturation": lambda t: [t.ColorJitter(saturation=(0.2, 1.1))],
    "hue": lambda t: [t.ColorJitter(hue=0.3)],
    "all of the jitter": lambda t: [t.ColorJitter(0.8, 0.8, 0.8, 0.2)],
    "grey": lambda t: [t.RandomGrayscale(0.3)],
    "blur": lambda t: [t.GaussianBlur((9, 3))],
    "each by its own chance": lambda t: [
        t.RandomSolarize(150, 0.2),
        t.RandomPosterize(2, 0.3),
        t.RandomInvert(0.4),
        t.RandomEqualize(0.25),
        t.RandomAutocontrast(0.7),
        t.RandomAdjustSharpness(3),
    ],
    "rotation": lambda t: [t.RandomRotation((-20, 70), fill=255)],
    "shifts": lambda t: [t.RandomAffine(0, translate=(0.3, 0.1))],
    "affine": lambda t: [t.RandomAffine(15, (0.1, 0.2), (0.6, 1.3), (-5, 20, 0, 10), BILINEAR)],
    "perspective": lambda t: [t.RandomPerspective(0.6, 0.8)],
    "reflected crop": lambda t: [t.RandomCrop(24, padding=(8, 2, 0, 5), padding_mode="reflect")],
    "filled crop": lambda t: [t.RandomCrop((40, 30), padding=1, pad_if_needed=True, fill=(255, 9, 99))],
    "RandAugment": lambda t: [t.RandAugment()],
    "strong RandAugment": lambda t: [t.RandAugment(3, 8, 10, BILINEAR, fill=128)],
    "TrivialAugmentWide": lambda t: [t.TrivialAugmentWide(interpolation=BILINEAR)],
    **{f"AutoAugment {it.name}": lambda t, it=it: [t.AutoAugment(it)] for it in v1.AutoAugmentPolicy},
    "erasing": lambda t: [t.ToTensor(), t.Normalize(MEAN, STD), t.RandomErasing(0.7, value=(3, -3, 0))],
    "erasing with noise": lambda t: [t.ToTensor(), t.RandomErasing(0.7, (0.1, 0.6), (0.2, 2), "random")],
    "apply": lambda t: [t.RandomApply([t.RandomInvert(1), t.RandomGrayscale(0.5)], 0.3)],
    "choice": lambda t: [
        t.RandomChoice([t.RandomInvert(1), t.Grayscale(3), t.RandomPosterize(1, 1)], [1, 5, 2])
    ],
    "order": lambda t: [t.RandomOrder([t.RandomInvert(1), t.RandomSolarize(99, 1), t.RandomPosterize(1, 1)])],
}


@pytest.mark.parametrize("name", RECIPES)
def test_our_steps_draw_as_torchvisions(name):
    ds, image = one_photo()
    assert_alike(
        draws(ds, RECIPES[name](T), COUNT), library_draws(image, v1.Compose(RECIPES[name](v1)), COUNT)
    )


@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
@pytest.mark.parametrize("name", RECIPES)
def test_both_versions_of_torchvision_become_our_steps(name):
    ds, _ = one_photo()
    ours = draws(ds, RECIPES[name](T), 60)
    for library in (v1, v2):
        assert torch.equal(draws(ds, library.Compose(RECIPES[name](library)), 60), ours)


@pytest.mark.parametrize(
    "steps",
    [
        [v2.ToImage(), v2.RandAugment(interpolation=BILINEAR)],
        [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.TrivialAugmentWide()],
        [v2.ToImage(), v2.RandomPerspective(0.7, 1, fill=200)],
        [v2.ToImage(), v2.RandomErasing(1, value="random")],
        [v2.RandomResize(10, 60), v2.CenterCrop(30)],
        [v2.RandomCrop(24, padding=(-3, 2, 9, 5), padding_mode="edge")],
        [v1.RandomCrop((60, 70), padding=3, pad_if_needed=True, padding_mode="reflect")],
        [v2.RandomCrop((60, 70), padding=3, pad_if_needed=True, padding_mode="reflect")],
    ],
)
def test_what_only_torchvision_has_draws_as_it_does_there(steps):
    ds, image = one_photo()
    assert_alike(draws(ds, steps, 1500), library_draws(image, v2.Compose(steps), 1500))


@pytest.mark.parametrize(
    "policy",
    [
        v1.RandAugment(1, 17),
        v1.RandAugment(1, 30, fill=99),
        v1.TrivialAugmentWide(7),
        v1.TrivialAugmentWide(4, BILINEAR),
    ],
)
def test_a_policy_gives_the_images_that_torchvisions_does_and_as_often(policy):
    ds, image = one_photo()
    ours, theirs = draws(ds, policy, COUNT), library_draws(image, policy, COUNT)
    possible, counts = theirs.unique(dim=0, return_counts=True)
    apart = torch.cdist(ours.flatten(1).float(), possible.flatten(1).float(), p=1) / ours[0].numel()
    assert apart.amin(1).max() <= 1
    found = torch.bincount(apart.argmin(1), minlength=len(possible))
    assert ((found - counts).abs() <= 4.5 * (found + counts).sqrt()).all()


@pytest.mark.parametrize("clip", [True, False])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_noise_is_torchvisions(dtype, clip):
    image = Image.new("L", (200, 150), 200).convert("RGB")
    steps = v2.Compose([v2.ToImage(), v2.ToDtype(dtype, scale=True), v2.GaussianNoise(0.05, 0.15, clip)])
    ours, theirs = draws(dataset_of([image]), steps, 2), library_draws(image, steps, 2)
    assert distance(ours.flatten().numpy(), theirs.flatten().numpy(), 1e-6) < chance_limit(ours.numel())


def test_noise_has_no_pattern_and_the_tails_of_a_normal():
    ds = dataset_of([Image.new("RGB", (300, 200))])
    noise = draws(ds, [T.ToTensor(), T.GaussianNoise(0, 1, clip=False)], 8).double()
    for axis in range(4):
        assert abs((noise * noise.roll(1, axis)).mean()) < 0.004
        assert abs((noise**2 * noise.roll(1, axis) ** 2).mean() - 1) < 0.02
    assert [(noise**power).mean().item() for power in (1, 2, 4)] == pytest.approx([0, 1, 3], abs=0.03)
    assert (noise.abs() > 3.5).double().mean().item() == pytest.approx(4.65e-4, rel=0.2)


def test_steps_and_views_draw_independently():
    ds = dataset_of([Image.new("L", (1, 1), 0b0101_0000)])
    invert = T.RandomInvert()
    first, second = draws(ds, T.Views(invert, invert), COUNT)
    pairs = collections.Counter(
        zip(first[:, 0].flatten().tolist(), second[:, 0].flatten().tolist(), strict=True)
    )
    assert len(pairs) == 4 and min(pairs.values()) > COUNT / 4 * 0.87
    twice = draws(ds, [invert, invert], COUNT)
    assert (twice == 0b0101_0000).double().mean().item() == pytest.approx(0.5, abs=0.04)


def test_adding_a_step_leaves_the_draws_of_the_others():
    ds, _ = one_photo()
    crop, flip, jitter = T.RandomResizedCrop(16), T.RandomHorizontalFlip(), T.ColorJitter(0.5, 0.5)
    more = [
        T.RandomInvert(0),
        crop,
        T.RandomApply([T.Lambda(lambda it: it)]),
        flip,
        T.RandomEqualize(0),
        jitter,
    ]
    plain, longer = (
        sp.Loader(ds.select([0] * 30), 30, transform=it, weights=[1] * 30)
        for it in ([crop, flip, jitter], more)
    )
    assert np.array_equal(next(iter(plain)).images, next(iter(longer)).images)
