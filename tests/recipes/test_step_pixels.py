"""Each step with fixed parameters is within 1 of 255 of what its own library makes from the same input."""

import numpy as np
import pytest
import timm.data.auto_augment as timm_policies
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

from shardpack import transforms as T
from support.recipes import (
    MEAN,
    STD,
    assorted,
    dataset_of,
    draws,
    each_through_loader,
    levels_apart,
    one_photo,
)

NEAREST, BILINEAR, BICUBIC = (v1.InterpolationMode[name] for name in ("NEAREST", "BILINEAR", "BICUBIC"))

# Each makes a step of a library's, given its module and the value of white.
STEPS = {
    "darker": lambda t, white: t.ColorJitter(brightness=(0.6, 0.6)),
    "brighter": lambda t, white: t.ColorJitter(brightness=(1.37, 1.37)),
    "less contrast": lambda t, white: t.ColorJitter(contrast=(0.3, 0.3)),
    "more contrast": lambda t, white: t.ColorJitter(contrast=(1.8, 1.8)),
    "paler": lambda t, white: t.ColorJitter(saturation=(0.25, 0.25)),
    "more colour": lambda t, white: t.ColorJitter(saturation=(1.7, 1.7)),
    "hue up": lambda t, white: t.ColorJitter(hue=(0.11, 0.11)),
    "hue down": lambda t, white: t.ColorJitter(hue=(-0.5, -0.5)),
    "grey": lambda t, white: t.Grayscale(),
    "grey in three": lambda t, white: t.Grayscale(3),
    "grey by chance": lambda t, white: t.RandomGrayscale(1),
    "slight blur": lambda t, white: t.GaussianBlur(3, 0.4),
    "wide blur": lambda t, white: t.GaussianBlur(23, 2.0),
    "cut blur": lambda t, white: t.GaussianBlur((5, 1), 3.0),
    "solarize": lambda t, white: t.RandomSolarize(0.41 * white, 1),
    "posterize": lambda t, white: t.RandomPosterize(3, 1),
    "invert": lambda t, white: t.RandomInvert(1),
    "equalize": lambda t, white: t.RandomEqualize(1),
    "autocontrast": lambda t, white: t.RandomAutocontrast(1),
    "sharper": lambda t, white: t.RandomAdjustSharpness(1.9, 1),
    "smoother": lambda t, white: t.RandomAdjustSharpness(0, 1),
    "turn": lambda t, white: t.RandomRotation((23.5, 23.5)),
    "turn smoothly": lambda t, white: t.RandomRotation((-40, -40), BILINEAR, fill=0.4 * white),
    "turn by a cubic": lambda t, white: t.RandomRotation((11, 11), BICUBIC),
    "turn and grow": lambda t, white: t.RandomRotation((31, 31), BILINEAR, expand=True),
    "quarter turn": lambda t, white: t.RandomRotation((90, 90), expand=True),
    "half turn": lambda t, white: t.RandomRotation((180, 180), BILINEAR),
    "turn off centre": lambda t, white: t.RandomRotation((17, 17), BILINEAR, center=(2, 5)),
    "scale": lambda t, white: t.RandomAffine(0, scale=(1.37, 1.37)),
    "shear": lambda t, white: t.RandomAffine((9, 9), None, (0.8, 0.8), (12, 12, -7, -7), fill=white),
    "shear smoothly": lambda t, white: t.RandomAffine((-5, -5), shear=(20, 20), interpolation=BILINEAR),
    "no perspective": lambda t, white: t.RandomPerspective(0, 1),
    "pad": lambda t, white: t.Pad((1, 2, 3, 4), fill=0.6 * white),
    "pad by the edge": lambda t, white: t.Pad(3, padding_mode="edge"),
    "reflect": lambda t, white: t.Pad((4, 2), padding_mode="reflect"),
    "mirror": lambda t, white: t.Pad((1, 6, 3, 0), padding_mode="symmetric"),
    "cut and reflect": lambda t, white: t.Pad((-2, 3, 4, -1), padding_mode="reflect"),
    "shrink": lambda t, white: t.Resize((5, 6)),
    "enlarge": lambda t, white: t.Resize(90, BICUBIC, max_size=120),
    "centre": lambda t, white: t.CenterCrop((6, 23)),
}
# What a library does not offer, or what stays in Python. Its limits on small images are found as they come.
LACKING = {
    ("v1", "float", "posterize"),
    ("v1", "float", "equalize"),
    *((version, form, "turn by a cubic") for version in ("v1", "v2") for form in ("bytes", "float")),
    *(("v1", form, "quarter turn") for form in ("bytes", "float")),
}
FORMS = {
    "pillow": lambda t: [],
    "bytes": lambda t: [t.PILToTensor()],
    "float": lambda t: [t.PILToTensor(), t.ConvertImageDtype(torch.float32)],
}


def assert_within_a_level(transform, reference, mode):
    """Leaves out the images that the library refuses, such as those too small to reflect."""
    ds, images = assorted()
    wanted = {}
    for at, image in enumerate(images):
        try:
            wanted[at] = reference(image.convert(mode))
        except (RuntimeError, ValueError, IndexError):
            assert min(image.size) <= 11
    wanted = {
        at: it for at, it in wanted.items() if np.prod(it.size if isinstance(it, Image.Image) else it.shape)
    }
    ours = each_through_loader(ds.select(list(wanted)), transform, mode=mode)
    apart = {
        (at, images[at].size): levels_apart(found, wanted[at]) for at, found in zip(wanted, ours, strict=True)
    }
    assert len(apart) >= 9
    assert {image: levels for image, levels in apart.items() if levels > 1} == {}


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(
    ("version", "form", "name"),
    sorted({(version, form, name) for version in ("v1", "v2") for form in FORMS for name in STEPS} - LACKING),
)
def test_torchvisions_steps(version, form, name, mode):
    library = {"v1": v1, "v2": v2}[version]
    compose = library.Compose([*FORMS[form](library), STEPS[name](library, 1 if form == "float" else 255)])
    assert_within_a_level(compose, compose, mode)


@pytest.mark.parametrize("name", STEPS)
def test_our_steps_take_the_same_arguments(name):
    assert_within_a_level(STEPS[name](T, 255), STEPS[name](v2, 255), "RGB")


@pytest.mark.parametrize(
    "make",
    [
        lambda t: [t.Pad(2, fill=(255, 0, 90))],
        lambda t: [t.RandomRotation((30, 30), BICUBIC, fill=(9, 200, 90))],
        lambda t: [t.Grayscale(3), t.RandomAffine((30, 30), fill=(9, 200, 90))],
        lambda t: [t.RandomHorizontalFlip(1), t.RandomRotation((30, 30)), t.RandomVerticalFlip(1)],
        lambda t: [t.RandomHorizontalFlip(1), t.RandomInvert(1), t.Pad((1, 2, 3, 4)), t.CenterCrop(7)],
        lambda t: [t.RandomSolarize(99, 1), t.RandomPosterize(5, 1), t.RandomEqualize(1), t.RandomInvert(1)],
        lambda t: [t.CenterCrop(5), t.RandomInvert(1), t.RandomAutocontrast(1), t.Pad(2), t.Grayscale()],
        lambda t: [t.Pad(30, fill=77), t.CenterCrop(40), t.Pad((0, 0, -36, 0)), t.RandomInvert(1)],
        lambda t: [t.ToTensor(), t.Normalize(MEAN, STD), t.Pad(2), t.RandomHorizontalFlip(1)],
        lambda t: [t.ToTensor(), t.Normalize((0.5,), (2,)), t.Normalize(MEAN, (1, 2, 3))],
    ],
)
def test_steps_in_a_row(make):
    assert_within_a_level(make(T), v1.Compose(make(v1)), "RGB")


@pytest.mark.parametrize(
    "steps",
    [
        [v2.ToImage(), v2.ToDtype(torch.float32)],
        [v2.ToImage(), v2.ToDtype(torch.float16, scale=True), v2.ToPureTensor()],
        [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.ToDtype(torch.uint8, scale=True)],
        [v2.ToImage(), v2.ToDtype({"others": None})],
        [v2.ToDtype(torch.float32, scale=True), v2.PILToTensor()],
        [v1.ToTensor(), v1.ToPILImage()],
        [v1.Grayscale(), v2.RGB(), v1.ToTensor()],
    ],
)
def test_types_and_ranges_are_torchvisions(steps):
    assert_within_a_level(v2.Compose(steps), v2.Compose(steps), "RGB")


@pytest.mark.parametrize("shift", [0.004, -0.23])
def test_the_hue_of_every_fourth_colour_is_pillows(shift):
    colours = np.arange(2**22, dtype="<u4") * 4 + np.random.default_rng(0).integers(0, 4, 2**22, np.uint32)
    image = Image.fromarray(np.ascontiguousarray(colours.view(np.uint8).reshape(2048, 2048, 4)[..., :3]))
    step = v1.ColorJitter(hue=(shift, shift))
    [ours] = each_through_loader(dataset_of([image]), step)
    assert np.abs(ours.permute(1, 2, 0).numpy().astype(np.int16) - step(image)).max() <= 1


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(
    "resample", [Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC]
)
@pytest.mark.parametrize("name", sorted(timm_policies.NAME_TO_OP.keys() - {"GaussianBlurRand"}))
def test_timms_operations(name, resample, mode, monkeypatch):
    """The sign of most is random, so ours must be one of the two."""
    fill = (124, 116, 104) if mode == "RGB" else (90,)
    settings = {"translate_const": 7, "img_mean": fill, "interpolation": resample}
    policy = timm_policies.AutoAugment([[timm_policies.AugmentOp(name, 1, 7.3, settings)]])
    ds, images = assorted()
    for ours, image in zip(each_through_loader(ds, policy, mode=mode), images, strict=True):
        apart = []
        for sign in (1, -1):
            monkeypatch.setattr(timm_policies, "_randomly_negate", lambda value, sign=sign: sign * value)
            apart.append(levels_apart(ours, policy(image.convert(mode))))
        assert min(apart) <= 1, image.size


@pytest.mark.parametrize("interpolation", [NEAREST, BILINEAR, BICUBIC])
def test_a_perspective_is_one_that_torchvision_can_give(interpolation):
    """At this distortion each corner has four places."""
    ds, image = one_photo((9, 11))
    corners = [[0, 0], [8, 0], [8, 10], [0, 10]]
    inwards = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
    moves = np.unpackbits(np.arange(256, dtype=np.uint8)).reshape(256, 4, 2)
    ends = (corners + moves * inwards).tolist()
    possible = [v1.functional.perspective(image, corners, end, interpolation, 50) for end in ends]
    possible = torch.tensor(np.stack(possible)).permute(0, 3, 1, 2).float()
    ours = draws(ds, v1.RandomPerspective(0.3, 1, interpolation, 50), 300).float()
    apart = torch.cdist(ours.flatten(1), possible.flatten(1), p=1) / ours[0].numel()
    assert apart.amin(1).mean() <= 1
    assert len(apart.argmin(1).unique()) > 150
