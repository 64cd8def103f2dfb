"""Fields and objects as columns, images of different sizes, and `output=`."""

import io
import json

import numpy as np
import pytest
import torch
import torchvision

import shardpack as sp
from shardpack import transforms as T
from shardpack.torch import Loader
from support.images import jpeg, png
from support.loading import only_batch
from support.recipe_objects import coco

SIZES = [(6, 9), (11, 4), (5, 5)]


def written(dest, samples: list[dict]):
    with sp.Writer(dest) as writer:
        for number, fields in enumerate(samples):
            writer.write(str(number), fields, label=number % 2)
    return sp.open(dest)


@pytest.fixture
def ds(dest):
    def sample(number: int, size: tuple[int, int]) -> dict:
        return {
            "png": png(number, size[::-1]),
            "mask.png": np.full(size, number + 1, np.uint8),
            "depth.png": np.full((2, 3), 300 + number, np.uint16),
            "style.jpg": jpeg(number),
            "txt": f"café {number}",
            "json": {"n": number},
            "score.json": number / 2,
            "npy": np.arange(4, dtype=np.float32) + number,
            "tokens.npy": np.arange(number + 1),
        }

    return written(dest, [sample(number, size) for number, size in enumerate(SIZES)])


def test_fields_are_as_decode_gives_them_and_stacked_where_they_can_be(ds):
    stacked = ["depth", "style.jpg", "score", "npy", "cls"]
    listed = ["txt", "json", "tokens.npy", "mask"]
    batch = only_batch(ds, fields=stacked + listed)
    assert list(batch.fields) == stacked + listed and batch.images is None
    for name, column in batch.fields.items():
        assert isinstance(column, np.ndarray if name in stacked else list), name
        for value, sample in zip(column, ds, strict=True):
            np.testing.assert_equal(value, sample.decode(name))
    assert batch.fields["depth"].dtype == np.uint16 and batch.fields["npy"].dtype == np.float32


@pytest.mark.parametrize(
    ("field", "good", "bad", "cause"),
    [
        ("txt", "fine", None, 'it has no field "txt"'),
        ("txt", "fine", b"\xff\xff\xff", "its field txt cannot be decoded"),
        ("json", [1], b"{", "its field json cannot be decoded"),
        ("npy", np.zeros(2), b"\x93NUMPY", "its field npy cannot be decoded"),
    ],
)
def test_a_missing_or_malformed_field_names_its_key_and_obeys_on_error(dest, field, good, bad, cause):
    odd = {} if bad is None else {field: bad}
    ds = written(dest, [{"png": png(), field: good}, {"png": png()} | odd])
    with pytest.raises(sp.CorruptDataError, match=f'key "1".*{cause}.*on_error='):
        only_batch(ds, fields=[field])
    with pytest.warns(RuntimeWarning, match=cause):
        batch = only_batch(ds, fields=[field], on_error="substitute")
    assert batch.keys == ["0", "0"] and len(batch.fields[field]) == 2


def test_a_malformed_annotation_names_its_key_and_obeys_on_error(dest):
    good = json.loads(coco()["0003"]["json"])
    bad = json.loads(json.dumps(good))
    bad["annotations"][0]["bbox"] = [1, 2]
    ds = written(dest, [{"jpg": coco()["0003"].image, "json": each} for each in (good, bad)])
    with pytest.raises(sp.CorruptDataError, match=r'key "1".*on_error='):
        only_batch(ds, transform=[], objects=True)
    with pytest.warns(RuntimeWarning, match='key "1"'):
        batch = only_batch(ds, transform=[], objects=True, on_error="substitute")
    assert [len(objects) for objects in batch.objects] == [len(good["annotations"])] * 2


def test_images_of_different_sizes_come_as_a_list(ds):
    batch = only_batch(ds, transform=[], masks=["mask"], stack=False)
    assert batch.sizes.tolist() == list(map(list, SIZES))
    for image, mask, sample in zip(batch.images, batch.masks["mask"], ds, strict=True):
        np.testing.assert_array_equal(image, sample.decode())
        np.testing.assert_array_equal(mask, sample.decode("mask"))
    with pytest.raises(sp.UsageError, match="pass pad_to= or stack=False"):
        only_batch(ds, transform=[])


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("last_step", [[], [T.ToTensor()], [T.ToDtype("float16", scale=True)]])
def test_padding_is_at_the_bottom_and_right_also_in_memory_that_was_used_before(ds, channels_last, last_step):
    options = {"transform": last_step, "masks": ["mask"], "channels_last": channels_last, "shuffle": False}
    [(own, _, own_masks)] = Loader(ds, 3, stack=False, **options)
    assert [image.shape for image in own] == [(3, *size) for size in SIZES]
    loader = Loader(ds, 3, pad_to=8, mask_fill=255, output=("images", "mask", "sizes"), **options)
    for _ in range(3):
        [(images, masks, sizes)] = loader
        assert images.shape == (3, 3, 16, 16) and sizes.tolist() == list(map(list, SIZES))
        for at, (height, width) in enumerate(SIZES):
            margins = (0, 16 - width, 0, 16 - height)
            assert torch.equal(images[at], torch.nn.functional.pad(own[at], margins))
            assert torch.equal(masks[at], torch.nn.functional.pad(own_masks["mask"][at], margins, value=255))
        images.fill_(1)
        del images


def test_each_view_is_listed_or_padded_by_itself(ds):
    views = T.Views([T.CenterCrop(4)], [])
    listed = only_batch(ds, transform=views, stack=False)
    assert [[image.shape[:2] for image in view] for view in listed.images] == [[(4, 4)] * 3, SIZES]
    padded = only_batch(ds, transform=views, pad_to=1)
    assert [view.shape for view in padded.images] == [(3, 4, 4, 3), (3, 11, 9, 3)]


def test_output_shapes_the_batch(ds):
    def first(**options):
        return next(iter(Loader(ds, 3, transform=[T.CenterCrop(4)], shuffle=False, **options)))

    images, captions, rows = first(fields=["txt", "npy"], output=("images", "txt", "npy"))
    assert images.shape == (3, 3, 4, 4) and captions == ["café 0", "café 1", "café 2"]
    assert rows.dtype == torch.float32 and rows.shape == (3, 4)
    named = first(output={"pixel_values": "images", "labels": "labels", "where": ("keys", "indices")})
    assert torch.equal(named["pixel_values"], images) and named["labels"].tolist() == [0, 1, 0]
    assert named["where"][0] == ["0", "1", "2"] and named["where"][1].tolist() == [0, 1, 2]
    assert first(fields="txt", output=lambda b: (b.images.dim(), b.fields["txt"][0], len(b))) == (
        4,
        "café 0",
        3,
    )
    assert first(fields=["txt"])[2] == {"txt": captions}
    [(keys, labels)] = sp.Loader(ds, 3, shuffle=False, output=("keys", "labels"))
    assert keys == ["0", "1", "2"] and isinstance(labels, np.ndarray)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": ("imagse",)}, "did you mean 'images'"),
        ({"output": ("images", "txt")}, "must be in fields= or masks= too"),
        ({"output": ("objects",)}, "pass objects=True"),
        ({"output": 3}, "must be a callable, or a tuple or a dict"),
        ({"objects": True}, "it has no objects"),
        ({"objects": ["mask"]}, "did you mean 'masks'"),
        ({"pad_to": 8, "stack": False}, "pass one"),
        ({"pad_to": 0}, "pad_to must be from 1"),
        ({"stack": False, "batch_transform": T.MixUp()}, "leave out stack=False"),
    ],
)
def test_wrong_arguments_are_named(ds, options, message):
    with pytest.raises(sp.UsageError, match=message):
        sp.Loader(ds, 2, transform=[], **options)


@pytest.mark.parametrize("transform", [None, []])
def test_objects_that_no_step_moves_are_the_samples_own(transform):
    batch = only_batch(coco(), transform=transform, objects=["masks", "keypoints"], stack=False)
    for objects, sample in zip(batch.objects, batch.samples, strict=True):
        assert (objects.image_id, objects.size) == (sample.objects.image_id, sample.objects.size)
        for name in ("boxes", "labels", "category_ids", "iscrowd", "areas", "masks", "keypoints"):
            np.testing.assert_array_equal(getattr(objects, name), getattr(sample.objects, name))
    plain = only_batch(coco(), transform=transform, objects=True, stack=False).objects[0]
    assert plain.masks is None and plain.keypoints is None
    assert only_batch(coco()).objects is None


def test_targets_train_torchvisions_mask_r_cnn():
    recipe = [T.RandomHorizontalFlip(), T.ToTensor()]
    loader = Loader(coco(), 3, transform=recipe, objects=["masks"], stack=False, first_label=1, shuffle=False)
    images, targets = next(iter(loader))
    assert targets[0]["labels"].tolist() == (coco()[0].objects.labels + 1).tolist()
    assert targets[0]["image_id"] == coco()[0].objects.image_id
    backbone = torch.nn.Conv2d(3, 4, 8, stride=8)
    backbone.out_channels = 4
    model = torchvision.models.detection.MaskRCNN(
        backbone,
        len(coco().object_classes) + 1,
        min_size=48,
        max_size=64,
        rpn_anchor_generator=torchvision.models.detection.rpn.AnchorGenerator(((16,),), ((1.0,),)),
        box_batch_size_per_image=4,
    )
    assert all(loss.isfinite() for loss in model(images, targets).values())


def test_a_preview_shows_a_list_of_images_with_their_objects():
    def page(**options):
        saved = io.BytesIO()
        sp.Loader(coco(), 2, transform=[], stack=False, **options).preview(count=4).save(saved, "PNG")
        return saved.getvalue()

    assert page(objects=["masks"]) != page(objects=True) != page()
