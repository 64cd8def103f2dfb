"""A loader learns entry points into JPEGs, or takes them from the index. They change no pixel."""

import numpy as np
import pytest

import shardpack as sp
from shardpack import transforms as T
from support import spec_entry_points
from support.image_kinds import oriented, photo, pillow, saved
from support.loading import packed_once
from support.stored_entry_points import replace_points, stored

IMAGE = photo(1, (333, 251))
BASELINE = {
    **{f"sub{n}.jpg": saved(IMAGE, "JPEG", quality=97, subsampling=n) for n in (0, 1, 2)},
    "optimised.jpg": saved(IMAGE, "JPEG", quality=100, subsampling=0, optimize=True),
    "grey.jpg": saved(IMAGE.convert("L"), "JPEG", quality=97),
    "turned.jpg": oriented(IMAGE, 6, quality=97),
}
OTHERS = {
    "progressive.jpg": saved(IMAGE, "JPEG", progressive=True),
    "markers.jpg": saved(IMAGE, "JPEG", quality=97, restart_marker_rows=1),
    "drawing.png": saved(IMAGE, "PNG"),
}
CROP = [T.RandomResizedCrop(40), T.RandomHorizontalFlip()]
RECIPES = {
    "crop": CROP,
    "reduced": [T.RandomResizedCrop(8, scale=(0.5, 1.0))],
    "views": [T.Views(CROP, [T.CenterCrop(20)])],
}


@pytest.fixture(scope="module")
def plain():
    return sp.open(packed_once(BASELINE | OTHERS))


@pytest.fixture(scope="module")
def indexed():
    return packed_once(BASELINE | OTHERS, entry_points=True)


def pixels(loader, epoch: int) -> list[bytes]:
    loader.set_epoch(epoch)
    [batch] = loader
    views = batch.images if isinstance(batch.images, list) else [batch.images]
    return [view.tobytes() for view in views]


@pytest.mark.parametrize("recipe", RECIPES)
def test_later_epochs_and_the_indexs_points_give_the_pixels_of_a_first_epoch(plain, indexed, recipe):
    def loader(ds):
        return sp.Loader(ds, batch_size=len(ds), transform=RECIPES[recipe], exif=True)

    learning, told = loader(plain), loader(sp.open(indexed))
    for epoch in range(8):
        assert pixels(learning, epoch) == pixels(told, epoch) == pixels(loader(plain), epoch)
    assert learning.stats()["entry_point_bytes"] > 0
    assert told.stats()["entry_point_bytes"] == 0


def test_a_later_epochs_crops_are_pillows(plain):
    loader = sp.Loader(plain, batch_size=len(plain), transform=[T.RandomCrop((90, 120))], exif=False)
    for _ in range(4):
        [batch] = loader
        for sample, image, (top, left, height, width) in zip(
            batch.samples, batch.images, batch.crops, strict=True
        ):
            whole = np.asarray(pillow(sample.image))
            assert np.array_equal(image, whole[top : top + height, left : left + width]), sample.key


def test_they_are_learned_once_and_take_about_a_hundredth_of_the_images(plain):
    loader = sp.Loader(plain, batch_size=2, transform=CROP)
    held = []
    for _ in range(2):
        list(loader)
        held.append(loader.stats()["entry_point_bytes"])
    image_bytes = sum(map(len, BASELINE.values()))
    assert image_bytes / 200 < held[0] == held[1] < image_bytes / 100 + 100 * len(BASELINE)


def test_each_is_what_the_specification_says(indexed):
    values = stored(indexed)
    assert [values[image] for image in OTHERS.values()] == [b""] * len(OTHERS)
    for image in BASELINE.values():
        points = spec_entry_points.parse(values[image], image)
        walked = spec_entry_points.of_every_mcu(image)
        assert len(points) >= 8 and points == [walked[mcu] for mcu, *_ in points]
        assert len(values[image]) <= len(image) / 100


@pytest.mark.parametrize("fault", ["swapped", "flipped", "cut"])
def test_wrong_ones_in_a_sound_index_change_no_pixel(packed, fault):
    dataset = packed(BASELINE, entry_points=True)

    def epochs():
        loader = sp.Loader(sp.open(dataset), batch_size=len(BASELINE), transform=CROP)
        return [pixels(loader, epoch) for epoch in range(4)]

    expected = epochs()
    values = list(stored(dataset).values())
    wrong = {
        "swapped": values[::-1],
        "flipped": [value[:3] + bytes([value[3] ^ 4]) + value[4:] for value in values],
        "cut": [value[:-9] for value in values],
    }
    replace_points(dataset, wrong[fault])
    assert epochs() == expected
