"""Any callable is a step: what it gets, what it may return, and what the loader says of it."""

import pickle
import threading
import time
import traceback

import albumentations as A
import numpy as np
import pytest
import torch
from albumentations.pytorch import ToTensorV2
from PIL import Image, ImageFilter
from torch.utils.data import DataLoader, default_collate
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import shardpack as sp
from shardpack import transforms as T
from shardpack.torch import ImageFolder, Loader
from support.image_kinds import photo
from support.loading import numbered, only_batch
from support.recipes import MEAN, STD, dataset_of, levels_apart


@pytest.fixture(scope="module")
def photos():
    images = [photo(n, (24, 20)) for n in range(6)]
    return dataset_of(images), images


def tensors(ds, transform, **options):
    [(images, _)] = Loader(ds, len(ds), transform=transform, shuffle=False, **options)
    return images


@pytest.mark.parametrize(
    ("before", "kind", "details"),
    [
        ([], Image.Image, "RGB"),
        ([T.Grayscale()], Image.Image, "L"),
        ([v1.ToTensor()], torch.Tensor, ((3, 20, 24), torch.float32)),
        ([T.Normalize(0, 1), T.ToDtype("float16")], torch.Tensor, ((3, 20, 24), torch.float16)),
        ([v1.PILToTensor()], torch.Tensor, ((3, 20, 24), torch.uint8)),
        ([v2.ToImage(), v2.RandomInvert()], tv_tensors.Image, ((3, 20, 24), torch.uint8)),
        ([v2.ToImage(), v2.ToPureTensor()], torch.Tensor, ((3, 20, 24), torch.uint8)),
        ([v1.ToTensor(), v1.ToPILImage()], Image.Image, "RGB"),
        ([np.array, v1.RandomHorizontalFlip()], np.ndarray, ((20, 24, 3), np.uint8)),
        ([T.Lambda(lambda it: it)], Image.Image, "RGB"),
        ([v1.ToTensor(), T.Lambda(lambda it: it)], torch.Tensor, ((3, 20, 24), torch.float32)),
    ],
)
def test_a_callable_gets_what_it_would_in_a_data_loader(photos, before, kind, details):
    seen = set()

    def look(image):
        seen.add((type(image), image.mode if kind is Image.Image else (tuple(image.shape), image.dtype)))
        return image

    only_batch(photos[0], transform=[*before, look])
    assert list(seen) == [(kind, details)]


def blur(image):
    return image.filter(ImageFilter.GaussianBlur(1))


@pytest.mark.parametrize(
    ("steps", "native"),
    [
        ([v1.CenterCrop(16), blur, v1.RandomInvert(1), v1.ToTensor()], [True, False, True, True]),
        ([v1.ToTensor(), v1.Lambda(lambda it: it * 2 - 1), v1.Normalize(MEAN, STD)], [True, False, True]),
        ([v1.ToTensor(), torch.sqrt, v2.ColorJitter((1.2, 1.2)), v2.Resize(9)], [True, False, True, True]),
        ([np.array, lambda it: it[::2, ::-1].copy(), v1.ToTensor()], [False, False, True]),
        ([lambda it: it.convert("L"), v1.ToTensor(), v1.Normalize([0.5], [0.2])], [False, True, True]),
        ([lambda it: (it, 2), lambda pair: pair[0].reduce(pair[1]), v2.ToImage()], [False, False, True]),
        ([v1.RandomApply([blur, v1.RandomInvert(1)], 1), v1.ToTensor()], [False, True, True]),
    ],
)
def test_known_steps_around_a_callable_stay_native(photos, steps, native):
    ds, images = photos
    assert [step.native for step in sp.Loader(ds, transform=steps).steps] == native
    for ours, image in zip(tensors(ds, steps), images, strict=True):
        assert levels_apart(ours, v1.Compose(steps)(image)) <= 1


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "steps",
    [
        [lambda it: [v1.ToTensor()(it), v1.PILToTensor()(it.reduce(2))]],
        [v1.ToTensor(), lambda it: {"global": [it, it + 1], "offset": 3, "flat": it.flatten()}],
        [v1.FiveCrop(8), lambda crops: torch.stack([v1.ToTensor()(crop) for crop in crops])],
        [v1.ToTensor(), lambda it: torch.cat([it, it, it])],
        [v1.ToTensor(), torch.Tensor.double],
        [v1.ToTensor(), lambda it: it[0]],
    ],
)
def test_whatever_the_last_callable_returns_is_stacked_as_by_a_data_loader(photos, steps, channels_last):
    ds, images = photos
    wanted = default_collate([v1.Compose(steps)(image) for image in images])
    torch.testing.assert_close(tensors(ds, steps, channels_last=channels_last), wanted)


def test_the_layout_is_the_loaders_whatever_a_callable_returns(photos):
    ds, images = photos
    pixels = np.stack(images)
    for last in (np.array, lambda it: np.array(it).transpose(2, 0, 1), v1.functional.pil_to_tensor):
        for step in (last, lambda it, last=last: [last(it)], lambda it, last=last: last(it) / np.float64(1)):
            ours, torchs = only_batch(ds, transform=step).images, tensors(ds, step)
            ours, torchs = (it[0] if isinstance(it, list) else it for it in (ours, torchs))
            assert isinstance(ours, np.ndarray) and np.array_equal(ours, pixels)
            assert np.array_equal(torchs.permute(0, 2, 3, 1), pixels)


def test_a_librarys_steps_take_over_what_native_ones_cannot_take(photos):
    ds, images = photos
    steps = [lambda it: it.convert("RGBA"), v1.CenterCrop(9), v1.ToTensor(), v1.Normalize([0.5] * 4, [2] * 4)]
    with pytest.warns(RuntimeWarning, match=r"mode RGBA.*the steps after it run in Python"):
        ours = tensors(ds, steps)
    assert torch.equal(ours, torch.stack([v1.Compose(steps)(image) for image in images]))
    with pytest.raises(sp.UsageError, match=r"mode RGBA.*1 or 3 channels"):
        tensors(ds, [steps[0], T.ToTensor()])


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda it: None, "returned None"),
        (lambda it: it.resize((1 + it.getpixel((0, 0))[0], 5)), "comes out 5 high"),
        (lambda it: [it.resize((1 + it.getpixel((0, 0))[0], 5))], "cannot be stacked"),
        (T.RandomApply([T.Grayscale()]), "in grey of uint8"),
        (T.RandomApply([lambda it: [it]]), "no plain image"),
    ],
)
def test_results_that_make_no_batch_are_refused(photos, step, words):
    with pytest.raises(sp.UsageError, match=words):
        only_batch(photos[0], transform=step)


def test_a_lambda_gets_an_array_that_it_may_change(photos):
    def darken(pixels):
        pixels //= 2
        return pixels

    ds, images = photos
    steps = [blur, T.Lambda(darken), T.RandomInvert(1), T.Lambda(lambda it: it / 255), T.Normalize(0, 2)]
    wanted = (255 - np.stack([blur(image) for image in images]) // 2) / 510
    np.testing.assert_allclose(only_batch(ds, transform=steps).images, wanted.astype(np.float32), rtol=1e-6)


def test_a_lambdas_generator_depends_only_on_the_seed_the_epoch_and_the_sample(photos):
    noisy = T.Lambda(lambda pixels, rng: rng.integers(0, 256, pixels.shape, np.uint8), rng=True)

    def two_epochs(**options):
        loader = sp.Loader(photos[0], transform=T.Views(noisy, noisy), shuffle=False, **options)
        return [
            np.stack(batch.images, 1)[at].tobytes()
            for _ in "12"
            for batch in loader
            for at in range(len(batch))
        ]

    first = two_epochs(batch_size=6, threads=1)
    assert first == two_epochs(batch_size=2, threads=3)
    halves = {
        it[start : start + len(it) // 2] for it in first + two_epochs(seed=1) for start in (0, len(it) // 2)
    }
    assert len(halves) == 48


@pytest.mark.parametrize("ending", [[], [A.Normalize(), ToTensorV2()]])
def test_albumentations_runs_between_native_steps(photos, ending):
    ds, images = photos
    theirs = A.Compose([A.HorizontalFlip(p=1), A.CLAHE((2, 2), p=1), *ending])
    loader = sp.Loader(ds, transform=[T.CenterCrop(16), theirs, T.RandomVerticalFlip(1)])
    assert [step.native for step in loader.steps] == [True, False, True]
    assert "Albumentations" in loader.steps[1].reason
    wanted = default_collate([theirs(image=np.array(v1.CenterCrop(16)(it)))["image"] for it in images])
    wanted = (wanted if ending else wanted.permute(0, 3, 1, 2)).flip(2)
    assert torch.equal(tensors(ds, [T.CenterCrop(16), theirs, T.RandomVerticalFlip(1)]), wanted)


class Odd(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


@pytest.mark.parametrize("on_error", ["raise", "substitute"])
def test_an_exception_arrives_with_its_type_its_traceback_and_the_key(photos, on_error):
    ds, images = photos

    def picky(image):
        if image.tobytes() == images[4].tobytes():
            raise Odd(1, 2)
        return image

    batches = iter(sp.Loader(ds, 2, transform=picky, shuffle=False, on_error=on_error))
    assert len([next(batches), next(batches)]) == 2
    with pytest.raises(Odd) as caught:
        next(batches)
    shown = "".join(traceback.format_exception(caught.value))
    assert str(caught.value) == "1 and 2"
    assert "raise Odd(1, 2)" in shown and f'"{ds[4].key}"' in shown and "step picky" in shown


@pytest.mark.parametrize("argument", ["transform", "batch_transform"])
def test_stop_iteration_does_not_end_the_epoch_in_silence(photos, argument):
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        list(sp.Loader(photos[0], **{"transform": []} | {argument: lambda *_: next(iter(()))}))


def test_a_step_may_use_shardpack_itself_and_keep_values_for_its_thread(photos):
    ds, images = photos
    local, made = threading.local(), []

    def paste(image):
        if not hasattr(local, "folder"):
            local.folder = ImageFolder(ds, [T.RandomInvert(1)], native=True)
            made.append(1)
        return np.maximum(np.maximum(ds[0].decode(), image), local.folder[0][0].permute(1, 2, 0).numpy())

    wanted = np.maximum(np.stack(images), np.maximum(images[0], 255 - np.array(images[0])))
    assert np.array_equal(only_batch(ds, transform=paste, threads=2).images, wanted)
    assert len(made) <= 2


def test_pytorch_keeps_to_one_thread_in_a_step_and_to_its_own_number_outside(photos):
    seen, before = set(), torch.get_num_threads()
    torch.set_num_threads(2)
    only_batch(photos[0], transform=lambda image: seen.add(torch.get_num_threads()) or image)
    after = torch.get_num_threads()
    torch.set_num_threads(before)
    assert (seen, after) == ({1}, 2)


def spin(image):
    deadline = time.thread_time() + 0.004
    while time.thread_time() < deadline:
        pass
    return image


def sleep(image):
    time.sleep(0.004)
    return image


def test_explain_and_stats_say_what_python_costs_and_when_the_gil_is_the_limit():
    loader = sp.Loader(
        numbered(200), 20, transform=[T.RandomCrop(4), spin, np.array, T.ToTensor()], threads=4
    )
    assert "once batches have run" in loader.explain()
    list(loader)
    stats, table = loader.stats(), loader.explain()
    assert [(it["name"], it["native"]) for it in stats["steps"]] == [
        (it.name, it.native) for it in loader.steps
    ]
    assert stats["steps"][1]["seconds"] > 0.7 * stats["python_seconds"] >= 0.7 * 200 * 0.004
    assert (stats["bottleneck"], stats["gil_bound"]) == ("python", True)
    assert "GIL" in stats["verdict"] and "ImageFolder(native=True)" in stats["verdict"] and "GIL" in table
    [line] = [line for line in table.splitlines() if line.startswith("spin")]
    assert "Python" in line and "it is a Python function" in line and int(line.split("%")[0].split()[-1]) > 70


def test_a_step_that_is_slow_by_itself_is_not_blamed_on_the_gil():
    loader = sp.Loader(numbered(200), 50, transform=sleep, threads=1)
    list(loader)
    stats = loader.stats()
    assert (stats["bottleneck"], stats["gil_bound"]) == ("python", False)
    assert "sleep" in stats["verdict"] and "GIL" not in stats["verdict"]


def test_a_native_recipe_has_a_time_for_each_step_and_none_in_python():
    steps = [T.RandomResizedCrop(64), T.RandomApply([T.GaussianBlur(9, 2)]), T.RandomInvert(0)]
    loader = sp.Loader(numbered(200), 20, transform=steps, batch_transform=T.MixUp())
    list(loader)
    stats = loader.stats()
    assert [it["seconds"] > 0 for it in stats["steps"]] == [True, True, False, True]
    assert (stats["python_seconds"], stats["gil_bound"]) == (0, False)


def test_a_loader_pickles_with_its_recipe(photos):
    loader = sp.Loader(photos[0], 6, transform=v1.Compose([v1.RandomCrop(9), blur, T.ColorJitter(0.5)]))
    copy = pickle.loads(pickle.dumps(loader))
    assert np.array_equal(next(iter(copy)).images, next(iter(loader)).images)


@pytest.mark.parametrize(
    "steps",
    [
        [v1.CenterCrop(16), blur, v1.ToTensor(), v1.Normalize(MEAN, STD)],
        [v2.ToImage(), v2.Resize(9)],
        [v1.Resize(9)],
        [np.array],
        [],
    ],
)
def test_a_native_image_folder_gives_the_items_of_a_plain_one(photos, steps):
    plain, native = (ImageFolder(photos[0], v1.Compose(steps), str, native=it) for it in (False, True))
    for (ours, our_label), (theirs, label) in zip(native.__getitems__(range(6)), plain, strict=True):
        assert (type(ours), our_label) == (type(theirs), label)
        np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), atol=1)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_native_image_folder_draws_anew_in_each_worker_and_epoch(photos, start):
    steps = [T.ColorJitter(0.9, 0.9, 0.9, 0.4), blur]
    folder = ImageFolder(photos[0].select([0] * 6), T.Views(steps, steps), native=True)
    options = {"num_workers": 2, "multiprocessing_context": start, "persistent_workers": True}
    loader = DataLoader(folder, 3, **options)
    views = torch.cat([view for _ in range(2) for views, _ in loader for view in views])
    assert (views.shape, len(views.unique(dim=0))) == ((24, 3, 20, 24), 24)


def test_a_native_image_folder_follows_pytorchs_seed_and_a_new_transform(photos):
    folder = ImageFolder(photos[0], [T.RandomResizedCrop(8), T.RandAugment()], native=True)
    first, second = ([torch.manual_seed(3), folder[1][0]][1] for _ in range(2))
    folder.transform = T.CenterCrop(5)
    assert torch.equal(first, second) and folder[1][0].shape == (3, 5, 5)
    with pytest.raises(sp.UsageError, match="native=True"):
        ImageFolder(photos[0], [T.CenterCrop(5)])
