"""Whole recipes of other libraries run natively, and give what they give in a `DataLoader`."""

import pickle

import numpy as np
import open_clip
import pytest
import timm.data
import torch
import transformers
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import shardpack as sp
from shardpack import transforms as T
from shardpack.torch import Loader
from support.image_kinds import photo
from support.loading import numbered_shards, python
from support.recipes import (
    MEAN,
    STD,
    assert_alike,
    dataset_of,
    draws,
    each_through_loader,
    levels_apart,
    library_draws,
    one_photo,
)

COUNT = 1500
# The size of 1 of 255 once ImageNet's or CLIP's statistics have been taken out.
LEVEL = 1 / 255 / 0.27


@pytest.fixture(scope="module")
def photos():
    images = [photo(n, size) for n, size in enumerate([(83, 61), (61, 84), (50, 50), (20, 131), (27, 14)])]
    return dataset_of(images), images


def assert_same_pixels(photos, transform, reference=None):
    ds, images = photos
    for ours, image in zip(each_through_loader(ds, transform), images, strict=True):
        white = 255 if ours.dtype == torch.uint8 or ours.max() > 20 else 255 * LEVEL
        assert levels_apart(ours, (reference or transform)(image), white) <= 1, image.size


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "interpolation": "random",
            "vflip": 0.3,
            "color_jitter": (0.2, 0.3, 0.4, 0.1),
            "color_jitter_prob": 0.7,
        },
        {"grayscale_prob": 0.3, "gaussian_blur_prob": 0.5, "scale": (0.5, 1), "ratio": (0.5, 1)},
        {
            "auto_augment": "rand-m9-mstd0.5-inc1",
            "interpolation": "bicubic",
            "re_prob": 0.25,
            "re_mode": "pixel",
        },
        {"auto_augment": "rand-m7-n3-mstd101-mmax15-p0.8", "interpolation": "random"},
        {"auto_augment": "rand-m12-mmax20-mstd2-inc1-n2-p1.0", "hflip": 0, "scale": (1, 1)},
        {"auto_augment": "rand-m6-n3-t3aw", "scale": (1, 1)},
        {"auto_augment": "rand-m6-tweights-p1.0", "scale": (1, 1)},
        *(
            {"auto_augment": name, "scale": (1, 1)}
            for name in ("v0", "v0r", "original-mstd1", "originalr", "3a")
        ),
        {"auto_augment": "augmix-m5-w4", "scale": (1, 1)},
        {"auto_augment": "augmix-m8-d2-a0.5", "scale": (1, 1)},
        {"re_prob": 0.9, "re_mode": "rand", "re_count": 3, "color_jitter": None, "scale": (1, 1)},
        {"re_prob": 0.6, "color_jitter": None, "scale": (1, 1)},
        {"train_crop_mode": "rkrc", "color_jitter": None},
        {"train_crop_mode": "rkrr", "color_jitter": None, "interpolation": "random", "scale": (0.8, 3)},
        {"use_prefetcher": True, "re_prob": 0.5},
        {"normalize": False},
    ],
    ids=str,
)
def test_timms_training_recipes(options):
    ds, image = one_photo()
    transform = timm.data.create_transform(24, is_training=True, **options)
    ours = draws(ds, pickle.loads(pickle.dumps(transform)), COUNT)
    assert_alike(ours, library_draws(image, transform, COUNT), LEVEL if ours.is_floating_point() else 1)


def test_timms_recipe_in_separate_parts():
    ds, _ = one_photo()
    whole, parts = (timm.data.create_transform(24, is_training=True, separate=it) for it in (False, True))
    assert torch.equal(draws(ds, parts, 20), draws(ds, whole, 20))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"input_size": (3, 24, 37), "interpolation": "bicubic", "crop_pct": 0.95},
        {"crop_mode": "squash", "interpolation": "lanczos"},
        {"crop_mode": "border", "crop_pct": 1.0, "interpolation": "nearest"},
        {"crop_border_pixels": 3},
        {"use_prefetcher": True},
        {"is_training": True, "no_aug": True},
    ],
    ids=str,
)
def test_timms_recipes_without_chance(photos, options):
    assert_same_pixels(photos, timm.data.create_transform(**{"input_size": 32} | options))


def test_timms_patches_stay_in_python_and_come_as_a_data_loader_gives_them():
    ds, image = one_photo()
    transform = timm.data.create_transform(32, naflex=True, patchify=True, patch_size=4, max_seq_len=30)
    loader = Loader(ds, transform=transform)
    [(ours, _)] = loader
    theirs = torch.utils.data.default_collate([transform(image)])
    assert [step.native for step in loader.steps] == [False, True, True, False]
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("size", [32, (24, 37)])
@pytest.mark.parametrize("resize_mode", ["shortest", "longest", "squash"])
def test_open_clips_evaluation(photos, resize_mode, size):
    assert_same_pixels(photos, open_clip.image_transform(size, False, resize_mode=resize_mode, fill_color=77))


@pytest.mark.parametrize(
    "settings",
    [
        None,
        {"color_jitter": (0.3, 0.3, 0.3, 0.1), "color_jitter_prob": 0.8, "gray_scale_prob": 0.2},
        {"use_timm": True, "re_prob": 0.5, "scale": (0.4, 1)},
    ],
)
def test_open_clips_training(settings):
    ds, image = one_photo()
    transform = open_clip.image_transform(24, True, aug_cfg=settings)
    assert_alike(draws(ds, transform, COUNT), library_draws(image, transform, COUNT), LEVEL)


SMALL_CROP = {"size": {"shortest_edge": 37}, "crop_size": {"height": 32, "width": 29}}
PROCESSORS = [
    *((model, {}) for model in ("ViT", "Siglip", "Blip", "DeiT", "Beit", "CLIP", "Bit")),
    *((model, SMALL_CROP) for model in ("CLIP", "Bit", "MobileNetV1", "MobileNetV2")),
    ("CLIP", {"do_resize": False, "crop_size": {"height": 55, "width": 40}}),
    ("ViT", {"size": {"height": 30, "width": 41}, "do_normalize": False}),
    ("ViT", {"size": {"height": 30, "width": 41}, "do_rescale": False, "image_mean": 9, "image_std": 1}),
    ("ViT", {"size": {"height": 30, "width": 41}, "do_rescale": False, "do_normalize": False}),
    ("ConvNext", {}),
    ("ConvNext", {"size": {"shortest_edge": 33}, "crop_pct": 0.9}),
]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((f"{model}ImageProcessor{end}", options) for model, options in PROCESSORS for end in ("", "Pil")),
        ("DINOv3ViTImageProcessor", {}),
        ("DINOv3ViTImageProcessor", {"resample": 3}),
    ],
    ids=str,
)
def test_hugging_faces_processors(photos, name, options):
    processor = getattr(transformers, name)(**options)
    assert_same_pixels(
        photos, processor, lambda image: processor(image, return_tensors="pt")["pixel_values"][0]
    )


def test_a_processor_for_images_with_text_gives_its_part_for_images(photos):
    images = transformers.CLIPImageProcessor(**SMALL_CROP)
    both = transformers.CLIPProcessor(images, transformers.CLIPTokenizer())
    assert_same_pixels(photos, both, lambda image: both(images=image, return_tensors="pt")["pixel_values"][0])


def test_another_processor_runs_in_python(photos):
    ds, images = photos
    processor = transformers.LevitImageProcessor()
    for ours, image in zip(each_through_loader(ds, processor, native=False), images, strict=True):
        assert torch.equal(ours, processor(image, return_tensors="pt")["pixel_values"][0])


def test_libraries_and_our_steps_share_a_list(photos):
    mixed = [
        T.Resize(40),
        v2.Compose([T.CenterCrop(32), v1.RandomInvert(1)]),
        torch.nn.Sequential(v1.Grayscale(3)),
    ]
    wanted = [v1.Resize(40), v1.CenterCrop(32), v1.RandomInvert(1), v1.Grayscale(3), v1.ToTensor()]
    mixed += [v1.ToTensor(), T.Normalize(MEAN, STD)]
    assert_same_pixels(photos, mixed, v1.Compose([*wanted, v1.Normalize(MEAN, STD)]))
    steps = sp.Loader(photos[0], transform=mixed).steps
    assert [step.name for step in steps] == [type(it).__name__ for it in wanted] + ["Normalize"]
    assert {(step.native, step.reason) for step in steps} == {(True, None)}


class Sharper(v1.RandomAdjustSharpness):
    def forward(self, image):
        return super().forward(super().forward(image))


def with_hook():
    step = v1.RandomInvert(1)
    step.register_forward_hook(lambda _module, given, _result: given[0])
    return step


def with_new_method():
    step = v1.RandomInvert(1)
    step.forward = lambda image: image.rotate(180)
    return step


def with_new_policy():
    step = v1.AutoAugment()
    step.policies = [(("Invert", 1.0, None), ("Equalize", 0.0, None))]
    return step


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([Sharper(2, 1)], "subclass of RandomAdjustSharpness"),
        ([with_hook()], "hooks"),
        ([with_new_method()], "forward has been replaced"),
        ([with_new_policy()], "policy has been changed"),
        ([v2.JPEG((50, 50))], "no native form"),
        ([v1.Resize((20, 20), v1.InterpolationMode.BOX)], "box filter"),
        ([v2.Resize(None, max_size=20)], "size=None"),
        ([v2.ToImage(), v2.Resize((20, 20), antialias=False)], "antialias=False"),
        ([v2.ToImage(), v2.Resize((20, 20), v1.InterpolationMode.NEAREST)], "nearest-exact"),
        ([v2.ToImage(), v2.ToDtype(torch.float64, scale=True)], "float64"),
        ([v1.Resize((4, 4)), v1.ToTensor(), v1.Normalize(torch.ones(3, 4, 4), [2.0])], "for each pixel"),
        ([v2.ToImage(), v2.ToDtype(torch.bfloat16)], "bfloat16"),
        ([v1.PILToTensor(), v1.RandomRotation((90, 90), expand=True)], "quarter turn"),
    ],
)
def test_what_is_not_matched_runs_in_python_and_says_why(photos, steps, reason):
    ds, images = photos
    assert reason in sp.Loader(ds, transform=steps).steps[-1].reason
    for ours, image in zip(each_through_loader(ds, steps, native=False), images, strict=True):
        assert levels_apart(ours, v1.Compose(steps)(image)) <= (1 if "each pixel" in reason else 0)


def test_arguments_that_pillow_ignores_stay_native(photos):
    with pytest.warns(UserWarning, match="ntialias"):
        assert_same_pixels(photos, v2.Resize((20, 20), antialias=False))


@pytest.mark.parametrize("start", [[], [v2.ToImage()], [v2.PILToTensor()]])
def test_a_fill_for_each_type_goes_by_the_type_at_that_step(photos, start):
    pad = v2.Pad(3, fill={tv_tensors.Image: (9, 99, 199), "others": 50})
    assert_same_pixels(photos, v2.Compose([*start, pad]))


def test_an_object_that_is_changed_between_epochs_takes_effect():
    ds, _ = one_photo()
    steps = [v1.RandomResizedCrop(8)]
    loader = sp.Loader(ds, transform=steps)
    steps.append(T.ToTensor())
    before = next(iter(loader)).images
    steps[0].size = (12, 12)
    after = next(iter(loader)).images
    assert (before.shape, after.shape, after.dtype) == ((1, 8, 8, 3), (1, 12, 12, 3), np.uint8)
    assert loader.stats()["batches"] == 2


def test_our_own_recipes_import_no_library():
    script = """
        steps = [T.RandAugment(), T.Lambda(lambda it: it[::-1]), T.Normalize(0.5, 0.5)]
        views = [T.Resize((8, 8)), T.Views(steps, steps)]
        loader = sp.Loader(sys.argv[1], 4, transform=views, batch_transform=T.MixUp())
        list(loader), loader.explain()
        libraries = {"torch", "torchvision", "timm", "open_clip", "transformers", "albumentations", "PIL"}
        print(libraries & sys.modules.keys())
    """
    assert python(script, numbered_shards(8)) == "set()\n"
