"""What holds for every recipe: bad ones are refused by name, good ones resume, and `preview` shows them."""

import io
import pickle

import numpy as np
import pytest
import timm.data
from IPython.core.formatters import DisplayFormatter
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

import shardpack as sp
from shardpack import transforms as T
from shardpack.torch import Loader
from support.image_kinds import saved
from support.loading import numbered, only_batch, packed_once, ranks
from support.recipes import MEAN, STD

NAN = float("nan")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: T.ColorJitter(-1), "ColorJitter: brightness"),
        (lambda: T.ColorJitter(contrast=(2, 1)), "ColorJitter: contrast"),
        (lambda: T.ColorJitter(hue=0.6), "ColorJitter: hue"),
        (lambda: T.ColorJitter(saturation="much"), "ColorJitter: saturation"),
        (lambda: T.Grayscale(2), "Grayscale: num_output_channels"),
        (lambda: T.RandomGrayscale(NAN), "RandomGrayscale: p"),
        (lambda: T.GaussianBlur(4), "GaussianBlur: kernel_size"),
        (lambda: T.GaussianBlur(10**9 + 1), "GaussianBlur: kernel_size"),
        (lambda: T.GaussianBlur(3, 0), "GaussianBlur: sigma"),
        (lambda: T.GaussianNoise(sigma=-1), "GaussianNoise: sigma"),
        (lambda: [T.ToTensor(), T.RandomSolarize(128)], "RandomSolarize: threshold"),
        (lambda: T.RandomPosterize(9), "RandomPosterize: bits"),
        (lambda: T.RandomPosterize(2.5), "RandomPosterize: bits"),
        (lambda: T.RandomInvert(2), "RandomInvert: p"),
        (lambda: T.RandomAdjustSharpness(-1), "RandomAdjustSharpness: sharpness_factor"),
        (lambda: T.RandomRotation(-5), "RandomRotation: degrees"),
        (lambda: T.RandomRotation(5, "lanczos"), "RandomRotation: interpolation"),
        (lambda: T.RandomRotation(5, center=(1, 2, 3)), "RandomRotation: center"),
        (lambda: T.RandomAffine(0, translate=(2, 0)), "RandomAffine: translate"),
        (lambda: T.RandomAffine(0, scale=(0, 1)), "RandomAffine: scale"),
        (lambda: T.RandomAffine(0, shear=(1, 2, 3)), "RandomAffine: shear"),
        (lambda: T.RandomPerspective(1.5), "RandomPerspective: distortion_scale"),
        (lambda: T.Pad(1, padding_mode="wrap"), "Pad: padding_mode"),
        (lambda: T.Pad(1, fill=(1, 2)), "Pad: fill"),
        (lambda: T.Pad(2**30), "Pad: padding"),
        (lambda: [T.Grayscale(), T.RandomCrop(4, fill=(1, 2, 3))], "RandomCrop: fill has 3 values"),
        (lambda: T.Resize(4, antialias=False), "Resize: antialias"),
        (lambda: T.RandAugment(magnitude=31), "RandAugment: magnitude"),
        (lambda: T.RandAugment(10**9), "RandAugment: num_ops"),
        (lambda: T.TrivialAugmentWide(1), "TrivialAugmentWide: num_magnitude_bins"),
        (lambda: T.AutoAugment("mnist"), "AutoAugment: policy"),
        (lambda: T.RandomErasing(scale=(0, 2)), "RandomErasing: scale"),
        (lambda: T.RandomErasing(value="noise"), "RandomErasing: value"),
        (lambda: T.ToDtype(np.int64), "ToDtype: dtype"),
        (lambda: [T.Grayscale(), T.Normalize(MEAN, STD)], "Normalize: mean has 3 values"),
        (lambda: T.RandomApply([], 1.5), "RandomApply: p"),
        (lambda: T.RandomApply(T.ToTensor()), "RandomApply: transforms"),
        (lambda: T.RandomChoice([]), "RandomChoice: there is nothing"),
        (lambda: T.RandomChoice([T.ToTensor()], [1, 2]), "RandomChoice: p has 2"),
        (lambda: T.RandomChoice([T.ToTensor()], [0]), "RandomChoice: p"),
        (lambda: T.RandomChoice([[], T.RandomInvert(-1)], [1, 0]), "RandomInvert: p"),
        (lambda: T.Views(), "Views: give"),
        (lambda: T.Views(T.Views([])), "Views: it can come only once"),
        (lambda: T.RandomApply([T.Views([])]), "Views: it can come only once"),
        (lambda: T.Lambda(3), "Lambda: function"),
        (lambda: T.MixUp(), "MixUp: .*batch_transform"),
        (lambda: v1.RandomHorizontalFlip(7), "RandomHorizontalFlip: p"),
        (lambda: v2.RandAugment(magnitude=99), "RandAugment: magnitude"),
        (lambda: v1.Normalize(MEAN, (1, 0, 1)), "Normalize: std"),
        (lambda: [v1.ToTensor(), timm.data.auto_augment_transform("v0")], "AutoAugment: it needs 8-bit"),
    ],
)
def test_a_bad_argument_is_refused_with_the_steps_name_before_any_batch(make, words):
    with pytest.raises(sp.UsageError, match=words):
        sp.Loader(numbered(8), transform=make())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_transform": T.MixUp(0)}, "MixUp: alpha"),
        ({"batch_transform": T.CutMix(num_classes=1)}, "CutMix: num_classes is 1.*label 1"),
        ({"batch_transform": [T.CutMix(), T.MixUp(num_classes=5)]}, "MixUp: num_classes is 5, but 2"),
        ({"batch_transform": v2.RandomHorizontalFlip()}, "RandomHorizontalFlip: .*one image at a time"),
        ({"batch_transform": T.MixUp(), "transform": None}, "MixUp: .*give a transform"),
        ({"batch_transform": timm.data.Mixup(0, 0)}, "Mixup: mixup_alpha"),
        ({"mask_fill": -1}, "mask_fill"),
        ({"mask_fill": 65536}, "mask_fill"),
    ],
)
def test_a_bad_batch_step_or_fill_is_refused_too(options, words):
    with pytest.raises(sp.UsageError, match=words):
        sp.Loader(numbered(8), **{"transform": []} | options)


@pytest.mark.parametrize(
    ("step", "words"), [(T.ToTensor, r"ToTensor\(\)"), ("flip", "'flip'"), (None, "None")]
)
def test_what_is_no_step_is_refused(step, words):
    with pytest.raises(TypeError, match=words):
        sp.Loader(numbered(8), transform=[step])


def test_a_recipe_that_contains_itself_is_refused():
    compose = v1.Compose([])
    compose.transforms.append(compose)
    with pytest.raises(sp.UsageError, match="contains itself"):
        sp.Loader(numbered(8), transform=compose)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([T.Pad(-3)], "too small for a Pad"),
        ([T.Pad(10**5)], "too large"),
        ([T.Pad(10**5), T.RandomInvert(1), T.CenterCrop(4)], "too large"),
    ],
)
def test_a_step_that_an_image_is_too_small_or_large_for_names_it(steps, words):
    with pytest.raises(sp.CorruptDataError, match=f"{numbered(8)[0].key}.*{words}"):
        only_batch(numbered(8), transform=steps)


def test_only_the_part_that_is_kept_counts_against_the_limit_on_pixels():
    ds = sp.open(packed_once({"thin.png": saved(Image.new("RGB", (3000, 1), (9, 8, 7)), "PNG")}))
    images = only_batch(ds, transform=[T.Resize(256), T.CenterCrop(224)]).images
    assert images.shape == (1, 224, 224, 3) and (images == (9, 8, 7)).all()


FULL = [
    T.RandomResizedCrop(12),
    T.RandomHorizontalFlip(),
    T.RandomOrder([T.RandAugment(), T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)]), T.GaussianNoise()]),
    timm.data.rand_augment_transform("rand-m9-mstd0.5-inc1"),
    T.Normalize(MEAN, STD),
    T.RandomErasing(value="random"),
]


def test_a_sample_comes_out_the_same_whatever_the_batch_the_threads_and_the_ranks():
    def by_key(loaders):
        return {
            key: image.tobytes()
            for it in loaders
            for b in it
            for key, image in zip(b.keys, b.images, strict=True)
        }

    alone = by_key([sp.Loader(numbered(60), 60, transform=FULL, threads=1)])
    assert alone == by_key(ranks(numbered(60), 3, batch_size=7, transform=FULL, threads=4, shuffle="full"))


def test_a_resumed_run_gives_the_same_mixed_batches():
    def make():
        return sp.Loader(
            numbered(60), 8, transform=FULL, batch_transform=T.RandomChoice([T.MixUp(), T.CutMix()])
        )

    def contents(batches):
        return [(batch.images.tobytes(), batch.labels.tobytes()) for batch in batches]

    first, second = make(), make()
    batches = iter(first)
    next(batches), next(batches)
    second.load_state_dict(first.state_dict())
    assert contents([*batches, *first]) == contents([*second, *second])


def test_a_loader_that_version_1_pickled_goes_on():
    steps = [T.RandomCrop(4, padding=1), T.RandomHorizontalFlip()]
    today = sp.Loader(numbered(8), 8, transform=steps)
    state = {name: value for name, value in today.__getstate__().items() if "transform" not in name}
    described = [
        {"name": "RandomCrop", "size": (4, 4), "padding": (1, 1, 1, 1), "pad_if_needed": False},
        {"name": "RandomHorizontalFlip", "p": 0.5},
    ]
    state["_settings"] = {name: it for name, it in state["_settings"].items() if name != "mask_fill"}
    state["_settings"]["transform"] = described
    old = sp.Loader.__new__(sp.Loader)
    old.__setstate__(state)
    assert np.array_equal(next(iter(pickle.loads(pickle.dumps(old)))).images, next(iter(today)).images)


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    """Flat images, whose masks mark their left half."""
    folder = tmp_path_factory.mktemp("colours")
    mask = np.repeat([[3, 0]], 20, axis=1).repeat(30, axis=0).astype(np.uint8)
    with sp.Writer(folder, classes=["<b>\n犬", "a name that is much too long for the cell " * 9]) as writer:
        for n in range(20):
            writer.write(
                str(n),
                {"png": np.full((30, 40, 3), (10 * n, 99, 200), np.uint8), "mask.png": mask},
                label=n % 2,
            )
    return sp.open(folder)


def shown_colours(page) -> set:
    return {colour for count, colour in page.getcolors(2**24) if count > 2000} - {(255, 255, 255)}


@pytest.mark.parametrize("loader", [sp.Loader, Loader])
@pytest.mark.parametrize(
    "steps",
    [
        [],
        [T.ToTensor()],
        [T.ToDtype("float16")],
        [v1.Compose([v1.ToTensor(), v1.Normalize(MEAN, STD)])],
        [T.Views(T.Normalize(MEAN, STD), T.Normalize(0.5, 0.5))],
        [lambda image: {"views": [image, image]}],
    ],
)
def test_a_preview_shows_the_next_samples_in_their_true_colours(colours, loader, steps):
    made = loader(colours, 4, transform=[T.RandomInvert(1), *steps])
    made.set_epoch(3)
    plain = sp.Loader(colours, 6, transform=T.RandomInvert(1))
    plain.set_epoch(3)
    assert shown_colours(made.preview(count=6)) == {
        tuple(it[0, 0].tolist()) for it in next(iter(plain)).images
    }


def test_a_preview_uses_up_no_batch_and_is_saved_and_shown(colours, tmp_path):
    loader, other = (
        sp.Loader(colours, 4, transform=T.RandAugment(), batch_transform=T.CutMix()) for _ in "12"
    )
    batches, others = iter(loader), iter(other)
    next(batches), next(others)
    state, page = loader.state_dict(), loader.preview(tmp_path / "batch.png")
    assert (loader.state_dict(), loader.stats()["batches"]) == (state, 1)
    assert np.array_equal(next(batches).images, next(others).images)
    in_notebook = Image.open(io.BytesIO(DisplayFormatter().format(page)[0]["image/png"]))
    assert np.array_equal(Image.open(tmp_path / "batch.png"), page) and np.array_equal(in_notebook, page)


def test_a_preview_tints_masks_and_writes_labels(colours):
    first, second = (sp.Loader(colours.select([at]), transform=[], masks="mask").preview() for at in (0, 1))
    assert len(shown_colours(first) - {(0, 99, 200)}) == 1 and (0, 99, 200) in shown_colours(first)
    captions = [np.asarray(page)[-24:] for page in (first, second)]
    assert first.size == second.size and captions[0].min() < 99 and not np.array_equal(*captions)
    with pytest.raises(sp.UsageError, match="transform=None"):
        sp.Loader(colours).preview()
