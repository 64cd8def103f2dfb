"""With many threads, reading, padding, stacking and mixing are shared out too, with the same results."""

import threading

import numpy as np
import pytest
import torch

import shardpack as sp
from shardpack import transforms as T
from shardpack.torch import Loader
from support.image_kinds import saved
from support.images import mask, png
from support.loading import numbered, one_pass, packed_once
from support.trees import write_tree

# An image is mixed in several stripes, and some of those span two planes.
SIZE = (131, 97)
COUNT = 6


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    tree = {f"c{n}/{n}.png": png(n, SIZE) for n in range(COUNT)}
    masks = {f"c{n}/{n}.png": saved(mask("L", n, SIZE), "PNG") for n in range(COUNT)}
    folder = write_tree(tmp_path_factory.mktemp("masks"), masks)
    return sp.open(packed_once(tree, with_={"mask": folder}))


@pytest.mark.parametrize("threads", [1, 16])
@pytest.mark.parametrize("channels_last", [False, True])
def test_cutmix_gives_images_and_masks_one_rectangle_of_their_neighbours(ds, threads, channels_last):
    options = {"shuffle": False, "masks": "mask", "channels_last": channels_last, "threads": threads}
    [(images, labels, masks)] = Loader(ds, COUNT, **options)
    loader = Loader(ds, COUNT, batch_transform=T.CutMix(), **options)
    for _ in range(4):
        [(mixed, shares, mixed_masks)] = loader
        changed = (mixed != images).any(0).any(0)
        patch = changed.any(1)[:, None] & changed.any(0)
        assert 1 - patch.float().mean().item() == pytest.approx(shares[0, labels[0]].item(), abs=1e-6)
        assert torch.equal(mixed, torch.where(patch, images.roll(1, 0), images))
        assert torch.equal(mixed_masks["mask"], torch.where(patch, masks["mask"].roll(1, 0), masks["mask"]))


@pytest.mark.parametrize("threads", [1, 16])
def test_mixup_blends_every_stripe(ds, threads):
    options = {"shuffle": False, "transform": [T.ToTensor()], "threads": threads}
    [plain] = sp.Loader(ds, COUNT, **options)
    [mixed] = sp.Loader(ds, COUNT, batch_transform=T.MixUp(alpha=8), **options)
    share = mixed.labels[0, plain.labels[0]]
    assert 0.1 < share < 0.9
    assert np.allclose(
        mixed.images, share * plain.images + (1 - share) * np.roll(plain.images, 1, 0), atol=1e-6
    )


def test_padded_images_and_masks_do_not_depend_on_the_threads(ds):
    options = {
        "transform": [T.RandomShortestSize(list(range(20, 90)))],
        "masks": "mask",
        "mask_fill": 300,
        "pad_to": 32,
    }
    [one], [many] = (sp.Loader(ds, COUNT, threads=threads, **options) for threads in (1, 16))
    assert len(np.unique(one.sizes, axis=0)) > 1
    assert np.array_equal(one.images, many.images) and np.array_equal(one.masks["mask"], many.masks["mask"])


def test_the_reads_of_a_mix_that_are_shared_out_come_back_to_their_places():
    # Each sample has a shard, and so a read, of its own.
    whole = numbered(101, shard_size=1)
    views = [whole[::2], whole[::-3], whole[1::2]]
    [batch] = sp.Loader(sp.mix(views), 200, threads=16)
    wanted = [views[source][index] for source, index in zip(batch.sources, batch.indices, strict=True)]
    assert len(wanted) == 135
    assert [sample.image for sample in batch.samples] == [sample.image for sample in wanted]


def test_threads_that_a_first_batch_leaves_free_go_on_with_the_next():
    all_at_work = threading.Barrier(8, timeout=20)

    def step(image):
        all_at_work.wait()
        return image

    assert len(one_pass(sp.Loader(numbered(8), 2, transform=step, threads=8))) == 4
