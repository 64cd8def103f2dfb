"""`shardpack.torch.ImageFolder` beside torchvision's."""

import copy
import io
import pickle
import tracemalloc

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms

import shardpack as sp
from shardpack.torch import ImageFolder
from support.images import jpeg, png
from support.trees import awkward_tree, class_tree, pngs, read_tree

# Sorting whole paths, keys, or paths part by part would each give another order than torchvision's.
NESTED = pngs(
    *(f"{name}/0.png" for name in ("10", "2", "Z", "a b", "a-b", "é")),
    *(f"a/{name}.png" for name in ("z", "B", "10", "2", "x", "x-1", "x.a", "x 1")),
    *(f"a/{folder}/0.png" for folder in ("b", "b/c", "b-c", "b c", "b.c", "b0", "A", "b/c/d")),
    "a/b/z.png",
    "a/UPPER.PNG",
) | {"a/x.jpg": jpeg(1), "a/turned.JPEG": jpeg(2, orientation=6)}


def in_mode(mode: str, kind: str) -> bytes:
    saved = io.BytesIO()
    Image.open(io.BytesIO(png())).convert(mode).save(saved, kind)
    return saved.getvalue()


MODES = {
    f"{kind}/{mode}.{kind}": in_mode(mode, kind)
    for kind, modes in {"png": ("1", "L", "LA", "P", "RGBA"), "jpeg": ("L", "CMYK"), "bmp": ("RGB",)}.items()
    for mode in modes
}


def both(shards, **options):
    return ImageFolder(shards, **options), torchvision.datasets.ImageFolder(
        shards.parent / "source", **options
    )


def plain(items) -> list[tuple]:
    return [(image.mode, image.size, image.tobytes(), label) for image, label in items]


@pytest.mark.parametrize("tree", [NESTED, awkward_tree(), MODES], ids=["nested", "awkward", "modes"])
def test_it_gives_what_torchvision_gives_in_the_same_order(packed, shard_format, tree):
    ours, theirs = both(packed(tree, format=shard_format))
    assert (ours.classes, ours.class_to_idx) == (theirs.classes, theirs.class_to_idx)
    assert ours.targets == theirs.targets
    relative = [(path.removeprefix(f"{theirs.root}/"), label) for path, label in theirs.samples]
    assert ours.samples == ours.imgs == relative
    assert plain(ours) == plain(ours.__getitems__(range(len(ours)))) == plain(theirs)


def test_indices_work_as_on_a_list(packed):
    ours, theirs = both(packed(class_tree()))
    indices = [-1, np.int32(2), torch.tensor(3), 2]
    wanted = plain(theirs[index] for index in indices)
    assert plain(ours[index] for index in indices) == plain(ours.__getitems__(indices)) == wanted
    assert type(ours[0][1]) is type(ours.__getitems__([0])[0][1]) is int
    assert ours.__getitems__([]) == []
    with pytest.raises(IndexError):
        ours[6]


@pytest.mark.parametrize("start", [None, "fork", "spawn"])
def test_a_data_loader_gives_the_same_transformed_batches(packed, start):
    ours, theirs = both(packed(NESTED), transform=transforms.ToTensor(), target_transform=float)
    workers = {"num_workers": 1, "multiprocessing_context": start, "timeout": 120} if start else {}
    torch.testing.assert_close(
        list(DataLoader(ours, 5, **workers)), list(DataLoader(theirs, 5)), rtol=0, atol=0
    )


def test_it_takes_a_split_a_view_or_root(packed):
    shards = packed(class_tree(splits=("train", "val")))
    assert ImageFolder(root=shards).samples[0] == ("train/cat/0.png", 0)
    assert ImageFolder(shards, split="val").samples[0] == ("val/cat/0.png", 0)
    ds = sp.open(shards)
    assert plain(ImageFolder(ds.select(ds.labels == 1))) == plain(ImageFolder(shards))[3:]
    with pytest.raises(sp.UsageError, match=r"val.*train"):
        ImageFolder(ds, split="val")
    with pytest.raises(TypeError, match="one location"):
        ImageFolder()


def test_a_subclass_changes_the_items_of_batches_too(packed):
    class WithPaths(ImageFolder):
        def __getitem__(self, index):
            return super().__getitem__(index)[1], self.imgs[index][0]

    labels, paths = next(iter(DataLoader(WithPaths(packed(class_tree(1))), 2)))
    assert (labels.tolist(), list(paths)) == ([0, 1], ["cat/0.png", "dog/0.png"])


def test_assigning_samples_filters_and_relabels(packed):
    ours, theirs = both(packed(class_tree()))
    for folder in (ours, theirs):
        folder.samples = [(path, 7) for path, label in reversed(folder.samples) if label == 1]
    assert plain(ours) == plain(pickle.loads(pickle.dumps(ours))) == plain(theirs)
    assert ours.targets == [7, 7, 7]
    with pytest.raises(sp.UsageError, match=r"cow/0\.png"):
        ours.samples = [("cow/0.png", 0)]


def test_changing_samples_in_place_is_refused_not_ignored(packed):
    folder = ImageFolder(packed(class_tree()))
    with pytest.raises(TypeError, match="assign a new list"):
        folder.samples[0] = folder.samples[1]
    assert copy.copy(folder.samples).pop() == ("dog/2.png", 1)


def test_its_pickle_does_not_grow_with_the_samples(packed):
    sizes = []
    for each in (2, 300):
        folder = ImageFolder(packed(class_tree(each)))
        listed = (folder.samples, folder.targets)
        pickled = pickle.dumps(folder)
        restored = pickle.loads(pickled)
        assert (restored.samples, restored.targets) == listed
        sizes.append(len(pickled))
    assert sizes[0] == sizes[1]


def test_it_keeps_no_python_object_for_each_sample(packed):
    # A worker that counts a reference to an object copies the page that the object is on.
    shards = packed(class_tree(1000))
    ImageFolder(shards)
    tracemalloc.start()
    try:
        folder = ImageFolder(shards)
        held_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held_bytes < 24 * len(folder)


def test_an_image_that_will_not_decode_is_named(packed):
    broken = bytearray(png(99))
    start = broken.index(b"IDAT") + 4
    broken[start : start + 20] = bytes(20)
    folder = ImageFolder(packed(class_tree() | {"cat/broken.png": bytes(broken)}))
    for read in (lambda: folder[3], lambda: folder.__getitems__([0, 3])):
        with pytest.raises(sp.CorruptDataError) as raised:
            read()
        message = str(raised.value)
        assert "train-000000.tar" in message and "cat/broken.png" in message
        assert "cat/broken" in message.replace("cat/broken.png", "")


def test_it_shows_no_secret_of_its_location(places, packed):
    place = places.new("http", read_tree(packed(class_tree())))
    folder = ImageFolder(f"{place.url}?token=SECRET")
    with pytest.raises(sp.UsageError) as raised:
        folder.samples = [("cow/0.png", 0)]
    for text in (repr(folder), str(raised.value)):
        assert place.url in text and "SECRET" not in text
