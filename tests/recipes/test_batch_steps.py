"""`batch_transform`: MixUp and CutMix in each library's way, callables, and pinning."""

import threading

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image
from torchvision.transforms import v2

import shardpack as sp
from shardpack import transforms as T
from shardpack.torch import Loader
from support.image_kinds import saved
from support.loading import numbered, only_batch, packed_once
from support.recipes import chance_limit, distance, seed_libraries

BATCH, SIZE = 4, (13, 10)


@pytest.fixture(scope="module")
def flat():
    """Each sample is a class of its own, and a flat grey of 60 times its label."""
    tree = {f"c{n}/{n}.png": saved(Image.new("RGB", SIZE, (60 * n,) * 3), "PNG") for n in range(BATCH)}
    ds = sp.open(packed_once(tree))
    return ds.select(np.argsort(ds.labels))


def outcomes(batches) -> dict[str, np.ndarray]:
    """Numbers for each batch that tell how it was mixed."""
    images, labels = (torch.stack(column).double() for column in zip(*batches, strict=True))
    greys = images[:, :, 0]
    changed = (greys - torch.arange(BATCH)[:, None, None] * 60 / 255).abs() > 1e-4
    found = {
        "label": labels[:, 0, 0],
        "label of the partner": labels[:, 0, BATCH - 1],
        "label of another": labels[:, 1, 0],
        "labels alike in the batch": (labels[:, 0, 0] - labels[:, 1, 1]).abs(),
        "labels alike in a pair": (labels[:, 0, 0] - labels[:, -1, -1]).abs(),
        "pixels": greys[:, 0].mean((1, 2)),
        "pixels of another": greys[:, 1].mean((1, 2)),
        "pixels against the label": greys[:, 0].mean((1, 2)) - labels[:, 0, BATCH - 1] * 180 / 255,
        "rows changed": changed[:, 0].any(2).sum(1),
        "columns changed": changed[:, 0].any(1).sum(1),
        "first corner": greys[:, 0, :3, :3].mean((1, 2)),
        "last corner": greys[:, 0, -3:, -3:].mean((1, 2)),
    }
    return {name: values.numpy() for name, values in found.items()}


def timm_mixup(**options):
    return timm.data.Mixup(**{"mixup_alpha": 0.8, "cutmix_alpha": 1.0, "num_classes": BATCH} | options)


MIXERS = {
    "MixUp": lambda t: t.MixUp(alpha=0.2, num_classes=BATCH),
    "MixUp near a half": lambda t: t.MixUp(alpha=8.0, num_classes=7),
    "CutMix": lambda t: t.CutMix(alpha=1.0, num_classes=BATCH),
    "either": lambda t: t.RandomChoice([t.MixUp(num_classes=BATCH), t.CutMix(num_classes=BATCH)], [1, 3]),
    "both": lambda t: t.Compose([t.CutMix(num_classes=BATCH), t.MixUp(num_classes=BATCH)]),
    "timm": lambda _: timm_mixup(),
    "timm by chance": lambda _: timm_mixup(prob=0.6, switch_prob=0.2, label_smoothing=0.3, correct_lam=False),
    "timm in pairs": lambda _: timm_mixup(mode="pair"),
    "timm one by one": lambda _: timm_mixup(mode="elem", cutmix_alpha=0),
    "timm within limits": lambda _: timm_mixup(mixup_alpha=0, cutmix_minmax=(0.2, 0.8)),
}


@pytest.mark.parametrize("name", MIXERS)
def test_batches_are_mixed_as_by_the_library(flat, name):
    count, theirs = 1500, MIXERS[name](v2)
    [(images, labels)] = Loader(flat, BATCH, transform=T.ToTensor(), shuffle=False)
    seed_libraries()
    wanted = outcomes([theirs(images.clone(), labels) for _ in range(count)])

    def mixed(step, epochs):
        loader = Loader(flat, BATCH, transform=T.ToTensor(), batch_transform=step, shuffle=False)
        assert all(step.native for step in loader.steps)
        return [batch for _ in range(epochs) for batch in loader]

    ours = mixed(theirs, count)
    assert [(it.shape, it.dtype) for it in ours[0]] == [(it.shape, it.dtype) for it in theirs(images, labels)]
    distances = {name: distance(found, wanted[name], 1e-4) for name, found in outcomes(ours).items()}
    assert {name: far for name, far in distances.items() if far > chance_limit(count)} == {}
    torch.testing.assert_close(mixed(MIXERS[name](T), 20), ours[:20])


@pytest.mark.parametrize(
    "step", [T.MixUp(), T.CutMix(), timm_mixup(num_classes=2)], ids=["MixUp", "CutMix", "timm"]
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("uint8", 0.51), ("float16", 0.13), ("float32", 1e-4)])
@pytest.mark.parametrize("size", [1, 7, 8])
def test_every_type_layout_and_size_of_batch_is_mixed_alike(step, dtype, tolerance, size):
    ds = numbered(8)[:size]
    exact = only_batch(ds, transform=T.ToDtype("float32"), batch_transform=step)
    arrays = only_batch(ds, transform=T.ToDtype(dtype), batch_transform=step)
    [(images, labels)] = Loader(ds, size, transform=T.ToDtype(dtype), batch_transform=step, shuffle=False)
    assert (arrays.images.dtype, arrays.labels.dtype, arrays.labels.shape) == (dtype, np.float32, (size, 2))
    np.testing.assert_allclose(arrays.images, exact.images, atol=tolerance)
    np.testing.assert_allclose(arrays.labels.sum(1), 1, atol=1e-6)
    assert np.array_equal(images.permute(0, 2, 3, 1), arrays.images) and np.array_equal(labels, exact.labels)


def test_labels_have_one_shape_also_where_chance_leaves_a_batch_unmixed():
    loader = sp.Loader(numbered(200), 4, transform=[], batch_transform=T.RandomApply([T.MixUp()]))
    assert {(batch.labels.shape, batch.labels.dtype.name) for batch in loader} == {((4, 2), "float32")}


def test_lists_of_labels_and_targets_are_mixed_too(tmp_path):
    with sp.Writer(tmp_path, classes=["a", "b", "c"]) as writer:
        for n, labels in enumerate([["a", "c"], ["b"]]):
            writer.write(
                str(n), {"png": np.full((2, 2), 100 * n, np.uint8), "json": {"age": 10 + n}}, label=labels
            )
    options = {"transform": T.ToDtype("float32"), "batch_transform": T.MixUp(alpha=5)}
    lists, targets = (
        only_batch(sp.open(tmp_path), **options),
        only_batch(sp.open(tmp_path), target="age", **options),
    )
    taken = lists.images[0, 0, 0, 0] / 100
    assert 0 < taken < 1
    np.testing.assert_allclose(lists.labels[0], [1 - taken, taken, 1 - taken], atol=1e-5)
    np.testing.assert_allclose(targets.labels, [10 + taken, 11 - taken], atol=1e-5)


def test_timms_switch_takes_effect_with_the_next_epoch(flat):
    mixup = timm_mixup(label_smoothing=0.2, mixup_alpha=9, cutmix_alpha=0)
    loader = sp.Loader(flat, BATCH, transform=[], batch_transform=mixup)
    assert next(iter(loader)).labels.max() < 0.8
    mixup.mixup_enabled = False
    np.testing.assert_allclose(next(iter(loader)).labels.max(1), 0.85)


def test_a_callable_gets_the_loaders_own_kind_of_batch_on_another_thread():
    seen = []

    def look(images, labels):
        seen.append((type(images), tuple(images.shape), type(labels), threading.get_ident() == here))
        return images[:1], {"first": labels[0]}

    here = threading.get_ident()
    batch = only_batch(numbered(8), transform=[], batch_transform=look)
    [(images, labels)] = Loader(numbered(8), 8, batch_transform=look, channels_last=True)
    assert seen == [
        (np.ndarray, (8, 6, 8, 3), np.ndarray, False),
        (torch.Tensor, (8, 3, 6, 8), torch.Tensor, False),
    ]
    assert (batch.images.shape, list(batch.labels), images.shape, list(labels)) == (
        ((1, 6, 8, 3), ["first"], (1, 3, 6, 8), ["first"])
    )


@pytest.mark.parametrize("loader", [sp.Loader, Loader])
def test_native_steps_may_stand_before_and_after_a_callable(loader):
    def columns(*steps):
        [batch] = loader(numbered(8), 8, transform=T.ToTensor(), batch_transform=steps)
        return [
            np.asarray(it) for it in (batch if isinstance(batch, tuple) else (batch.images, batch.labels))
        ]

    def double(images, labels):
        return 2 * images, labels

    images, labels = columns(T.CutMix(), T.MixUp())
    for steps in [
        (double, T.CutMix(), T.MixUp()),
        (T.CutMix(), double, T.MixUp()),
        (T.CutMix(), T.MixUp(), double),
    ]:
        found = columns(*steps)
        assert np.array_equal(found[0], 2 * images) and np.array_equal(found[1], labels)


def test_a_subclass_of_timms_mixup_runs_in_python_on_tensors(flat):
    class Louder(timm.data.Mixup):
        def __call__(self, images, labels):
            images, labels = super().__call__(images, labels)
            return images, 2 * labels

    loader = sp.Loader(flat, BATCH, transform=T.ToTensor(), batch_transform=Louder(num_classes=BATCH))
    [batch] = loader
    assert [step.native for step in loader.steps] == [True, False] and batch.images.shape == (
        BATCH,
        10,
        13,
        3,
    )
    np.testing.assert_allclose(batch.labels.sum(1), 2, rtol=1e-6)


def test_a_callables_exception_names_the_batch():
    with pytest.raises(ZeroDivisionError, match=f"batch that starts with .*{numbered(8)[0].key}"):
        only_batch(numbered(8), transform=[], batch_transform=lambda *_: 1 / 0)
    with pytest.raises(sp.UsageError, match=r"\(images, labels\)"):
        only_batch(numbered(8), transform=[], batch_transform=lambda images, _: images)


def test_a_sample_without_a_label_is_named(tmp_path):
    with sp.Writer(tmp_path, classes=["a"]) as writer:
        writer.write("known", {"png": np.zeros((2, 2), np.uint8)}, label="a")
        writer.write("unknown", {"png": np.zeros((2, 2), np.uint8)})
    with pytest.raises(sp.UsageError, match=r'"unknown".*no label'):
        only_batch(sp.open(tmp_path), transform=[], batch_transform=T.MixUp())


def test_pinning_happens_on_the_loaders_threads_with_the_callers_device(monkeypatch):
    """With no GPU here, PyTorch's calls are stood in for."""
    local, pinned = threading.local(), []

    def pin_memory(tensor):
        pinned.append((tensor.shape, local.device, threading.get_ident()))
        return tensor.clone()

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: setattr(local, "device", device))
    monkeypatch.setattr(torch.Tensor, "pin_memory", pin_memory)
    options = {"transform": T.Views([], T.CenterCrop(4)), "channels_last": True}
    batches = list(Loader(numbered(8), 8, pin_memory=True, **options))
    torch.testing.assert_close(batches, list(Loader(numbered(8), 8, **options)))
    assert [(shape, device) for shape, device, _ in pinned] == [
        ((8, 3, 6, 8), 3),
        ((8, 3, 4, 4), 3),
        ((8,), 3),
    ]
    assert threading.get_ident() not in [thread for *_, thread in pinned]
