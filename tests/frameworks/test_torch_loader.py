"""`shardpack.torch.Loader` in a plain loop."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import shardpack as sp
from shardpack import transforms as T
from shardpack.torch import Loader
from support.numbered_images import EVERY_NUMBER, joined, numbered_tree, numbers
from support.trees import class_tree


def epoch(loader) -> list[list[int]]:
    return [numbers(images) for images, _ in loader]


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("mode", "channels"), [("RGB", 3), ("L", 1)])
@pytest.mark.parametrize("normalise", [False, True])
def test_tensors_hold_the_plain_loaders_batches(packed, channels_last, mode, channels, normalise):
    shards = packed(class_tree(5))
    transform = [T.RandomResizedCrop((4, 5)), T.RandomHorizontalFlip()]
    transform += [T.Normalize([0.1, 0.2, 0.3][:channels], [0.5, 0.6, 0.7][:channels])] * normalise
    options = {"batch_size": 4, "transform": transform, "mode": mode, "seed": 3}
    layout = torch.channels_last if channels_last else torch.contiguous_format
    loader = Loader(shards, channels_last=channels_last, **options)
    for (images, labels), batch in zip(loader, sp.Loader(sp.open(shards), **options), strict=True):
        assert images.shape == (len(labels), channels, 4, 5) and images.is_contiguous(memory_format=layout)
        assert (images.dtype, labels.dtype) == (torch.float32 if normalise else torch.uint8, torch.int64)
        assert np.array_equal(images.permute(0, 2, 3, 1), batch.images)
        assert np.array_equal(labels, batch.labels)


@pytest.mark.parametrize("channels_last", [False, True])
def test_tensors_share_the_batchs_memory(packed, monkeypatch, channels_last):
    batches = []
    as_tensors = Loader._shape

    def recording(self, batch):
        batches.append(batch)
        return as_tensors(self, batch)

    monkeypatch.setattr(Loader, "_shape", recording)
    [(images, _)] = Loader(packed(class_tree()), batch_size=6, channels_last=channels_last)
    assert images.data_ptr() == batches[0].images.ctypes.data


def test_tensors_stay_whole_and_writable_after_the_loader_has_gone(packed):
    batches = list(Loader(packed(numbered_tree()), batch_size=2))
    assert sorted(joined([numbers(images.add_(1).sub_(1)) for images, _ in batches])) == EVERY_NUMBER
    assert all(labels.tolist() == [n % 2 for n in numbers(images)] for images, labels in batches)


def test_it_takes_a_split_or_a_view(packed):
    shards = packed(class_tree(splits=("train",)) | class_tree(1, splits=("val",)))
    assert len(Loader(shards, batch_size=1, split="val")) == 2
    ds = sp.open(shards)
    [(images, labels)] = Loader(ds.select(ds.labels == 1), batch_size=8)
    assert (images.shape, labels.tolist()) == ((3, 3, 6, 8), [1, 1, 1])


def test_memory_is_pinned_only_if_there_is_a_gpu(packed):
    [(images, labels)] = Loader(packed(class_tree()), batch_size=6, pin_memory=True)
    assert images.is_pinned() == labels.is_pinned() == torch.cuda.is_available()


def test_with_a_gpu_every_tensor_goes_through_pin_memory(packed, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: torch.full_like(tensor, 9))
    [batch] = Loader(packed(class_tree()), batch_size=6, pin_memory=True)
    assert [tensor.unique().tolist() for tensor in batch] == [[9], [9]]


def test_it_resumes_and_its_length_stays_a_whole_epochs(packed):
    shards = packed(numbered_tree())
    reference, stopped, resumed = (Loader(shards, batch_size=8) for _ in range(3))
    first, second = epoch(reference), epoch(reference)
    batches = iter(stopped)
    next(batches), next(batches)
    resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    assert len(resumed) == len(first) == 6
    assert (epoch(resumed), epoch(resumed)) == (first[2:], second)


def test_the_epoch_can_be_set_as_on_a_distributed_sampler(packed):
    loader = Loader(packed(numbered_tree()), batch_size=8)
    first, second = epoch(loader), epoch(loader)
    loader.set_epoch(0)
    assert epoch(loader) == first != second
    batches = iter(loader)
    loader.sampler.set_epoch(0)
    assert epoch(batches) == first


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_pickled_loader_gives_the_same_tensors(packed, channels_last):
    loader = Loader(packed(class_tree()), batch_size=4, channels_last=channels_last, pin_memory=True)
    restored = pickle.loads(pickle.dumps(loader))
    assert restored.pin_memory
    torch.testing.assert_close(list(restored), list(loader), check_stride=True)


@pytest.mark.parametrize("framework", ["torch", "tensorflow"])
def test_a_framework_is_imported_only_by_its_module_which_says_what_to_install(framework):
    program = f"""
import sys, shardpack
assert {framework!r} not in sys.modules
sys.modules[{framework!r}] = None
import shardpack.{framework}
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert done.stderr.splitlines()[-1].endswith(f"pip install 'shardpack[{framework}]'"), done.stderr
