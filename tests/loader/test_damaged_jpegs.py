"""JPEGs that libjpeg decodes in spite of damage, held against Pillow."""

import contextlib
import warnings

import numpy as np
import pytest

import shardpack as sp
from shardpack import transforms as T
from support.damaged_jpegs import DAMAGES, END, sound_jpegs
from support.image_kinds import difference, photo, pillow, saved
from support.loading import only_batch, packed_once

pytestmark = pytest.mark.filterwarnings("ignore:a damaged image")

SOUND = saved(photo(2, (160, 120)), "JPEG")
SHORT = SOUND[:-22] + END


def damaged(kind: str) -> dict[str, bytes]:
    """Those that Pillow decodes."""
    random = np.random.default_rng(0)
    tree = {}
    for name, sound in sound_jpegs().items():
        for number in range(3):
            content = DAMAGES[kind](sound, random)
            with contextlib.suppress(OSError):
                pillow(content)
                if content != sound and content not in tree.values():
                    tree[f"{name}-{number}.jpg"] = content
    return tree


@pytest.mark.parametrize("kind", DAMAGES)
def test_pixels_are_pillows_and_do_not_depend_on_the_crop(packed, kind):
    tree = damaged(kind)
    ds = sp.open(packed(tree))
    loader = sp.Loader(ds, len(tree), transform=[], shuffle=False)
    [whole] = loader
    assert loader.stats()["decoded_by_pillow"] == 0
    # Where garbage overflows the inverse DCT, libjpeg's own kernels disagree with each other.
    errors = [
        difference(image, pillow(tree[f"{key}.jpg"]))
        for key, image in zip(whole.keys, whole.images, strict=True)
    ]
    assert np.count_nonzero(errors) <= len(errors) // 10 and max(errors) < 8
    for top, left, bottom, right in [(0, 0, 9, 9), (20, 30, 40, 50), (50, 70, 61, 83), (33, 0, 61, 10)]:
        crop = T.Pad((-left, -top, right - 83, bottom - 61))
        batch = only_batch(ds, transform=[crop])
        assert np.array_equal(batch.images, whole.images[:, top:bottom, left:right])


@pytest.mark.parametrize("kind", ["last-bytes-lost", "restart-renumbered", "one-id", "zeros-for-the-end"])
def test_shrinking_and_tiling_store_pillows_pixels(packed, kind):
    tree = damaged(kind)
    small = sp.open(packed(tree, max_side=40, image_format="png"))
    tiled = sp.open(packed(tree, tile_jpeg=True))
    for name, content in tree.items():
        key = name.removesuffix(".jpg")
        assert difference(small[key].decode(), pillow(content).resize((40, 29))) < 1
        assert np.array_equal(pillow(tiled[key].image), pillow(content))


def test_the_loader_counts_each_time_and_warns_once():
    loader = sp.Loader(packed_once({"short.jpg": SHORT, "sound.jpg": SOUND}), 2, transform=[T.Resize(20)])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            list(loader)
    [warning] = caught
    [description] = loader.stats()["damages"]
    assert "short.jpg" in description and "ends early" in description and description in str(warning.message)
    assert (loader.stats()["damaged"], loader.stats()["substituted"]) == (3, 0)


def test_validate_and_decode_name_the_file(packed):
    dataset = packed({"short.jpg": SHORT, "sound.jpg": SOUND})
    verdict = sp.validate(dataset, decode=True)
    [finding] = verdict["findings"]
    assert verdict["ok"] and finding["code"] == "irregular-image" and "short.jpg" in finding["message"]
    with pytest.warns(RuntimeWarning, match=r"short\.jpg"):
        assert np.array_equal(sp.open(dataset)["short"].decode(), pillow(SHORT))


@pytest.mark.parametrize(
    ("content", "options"),
    [(SHORT, {"check": "full"}), (SHORT, {"max_side": 50}), (SOUND[:-2] + bytes(50), {})],
    ids=["checked", "shrunk", "padded"],
)
def test_pack_warns_of_the_damage_that_it_sees(source, dest, content, options):
    source.mkdir(exist_ok=True)
    (source / "odd.jpg").write_bytes(content)
    found = {warning["code"]: warning["message"] for warning in sp.pack(source, dest, **options)["warnings"]}
    assert "odd.jpg" in found["irregular-image"]
