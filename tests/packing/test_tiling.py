"""`--tile-jpeg` changes the bytes of a JPEG, and none of its pixels or metadata."""

import io
import json

import numpy as np
import pytest
from PIL import ExifTags, Image

import shardpack as sp
from shardpack import transforms as T
from support.cli import faults, pack, shardpack, warning_codes
from support.image_kinds import photo, pillow, saved
from support.images import png
from support.loading import only_batch
from support.trees import read_tree, write_tree

RESTART_INTERVAL, BASELINE_FRAME, START_OF_SCAN = b"\xff\xdd\x00\x04", b"\xff\xc0\x00", b"\xff\xda"


def kinds():
    tree = {}
    for n, size in enumerate([(203, 151), (64, 64), (17, 9), (1, 1)]):
        image = photo(n, size)
        forms = {f"sub{s}": (image, {"subsampling": s, "quality": 95}) for s in (0, 1, 2)}
        forms |= {mode: (image.convert(mode), {}) for mode in ("L", "CMYK")}
        forms["rgb"] = (image, {"keep_rgb": True})
        for name, (picture, options) in forms.items():
            tree[f"a/{name}-{n}.jpg"] = saved(picture, "JPEG", **options)
            tree[f"b/{name}-{n}.jpg"] = saved(picture, "JPEG", progressive=True, **options)
    return tree


def test_every_kind_becomes_baseline_with_tiles_and_keeps_its_pixels(packed, shard_format):
    tree = kinds()
    for sample in sp.open(packed(tree, tile_jpeg=True, format=shard_format)):
        original = tree[f"{sample.key}.jpg"]
        assert RESTART_INTERVAL in sample.image and BASELINE_FRAME in sample.image, sample.key
        assert Image.open(io.BytesIO(sample.image)).tobytes() == Image.open(io.BytesIO(original)).tobytes()


@pytest.mark.parametrize("size", [1, 8, 33, 151])
def test_crops_are_those_of_a_whole_decode_up_to_every_edge(packed, size):
    tree = {path: content for path, content in kinds().items() if path.endswith("-0.jpg")}
    ds = sp.open(packed(tree, tile_jpeg=True))
    wholes = [sample.decode() for sample in sp.open(packed(tree))]
    for seed in range(25):
        batch = only_batch(ds, transform=[T.RandomCrop(size)], seed=seed)
        for image, whole, (top, left, _, _) in zip(batch.images, wholes, batch.crops, strict=True):
            assert np.array_equal(image, whole[top : top + size, left : left + size])


def test_metadata_and_what_follows_the_image_are_kept_byte_for_byte(packed):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Artist] = 6, "someone"
    extras = {"exif": exif, "icc_profile": bytes(range(256)) * 300, "comment": "hi", "dpi": (300, 150)}
    original = saved(photo(1, (90, 70)), "JPEG", xmp=b"<x/>", **extras) + b"a video"
    [sample] = sp.open(packed({"a.jpg": original}, tile_jpeg=True))
    metadata = original[: original.index(b"\xff\xdb\x00\x43")]
    assert len(metadata) > 76_800 and RESTART_INTERVAL in sample.image
    assert sample.image.startswith(metadata) and sample.image.endswith(b"\xff\xd9a video")


def test_files_that_cannot_be_rewritten_are_stored_as_they_were_and_counted(source, dest):
    image = photo(2, (90, 70))
    plain, progressive = saved(image, "JPEG"), saved(image, "JPEG", progressive=True)
    kept = {
        "stray.jpg": plain[:-2] + b"abc\xff\xd9",
        "damaged.jpg": plain[:-200] + b"\xff\xd9",
        "stereo.jpg": saved(image, "MPO", save_all=True, append_images=[image]),
        # Pillow smooths the blocks of a file that lacks its last scans.
        "coarse.jpg": progressive[: progressive.rindex(START_OF_SCAN)] + b"\xff\xd9",
    }
    tree = kept | {"fine.jpg": plain, "other.png": png()}
    report = pack(write_tree(source, tree), dest, "--tile-jpeg")
    assert report["packed"]["untiled_samples"] == 4 and "untiled-jpeg" in warning_codes(report)
    assert {sample.key for sample in sp.open(dest) if sample.image not in tree.values()} == {"fine"}


def test_the_manifest_records_it_and_validate_and_repair_use_the_source(source, dest):
    write_tree(source, kinds())
    assert pack(source, dest, "--tile-jpeg")["packed"]["untiled_samples"] == 0
    assert json.loads((dest / "manifest.json").read_text())["generations"][0]["options"]["tile_jpeg"] is True
    assert faults(sp.validate(dest, source=source, decode=True)) == []
    whole = read_tree(dest)
    (dest / "train-000000.tar").unlink()
    assert sp.pack(source, dest, repair=True)["repaired"] == ["train-000000.tar"] and read_tree(dest) == whole
    (source / "a/L-1.jpg").write_bytes((source / "a/L-2.jpg").read_bytes())
    assert [fault["key"] for fault in faults(sp.validate(dest, source=source))] == ["a/L-1"]


def test_convert_tiles_as_pack_does_and_a_second_time_changes_nothing(packed, tmp_path):
    tree = {path: content for path, content in kinds().items() if "/sub" in path}
    plain, once, twice = packed(tree), tmp_path / "once", tmp_path / "twice"
    shardpack("convert", plain, once, "--tile-jpeg")
    shardpack("convert", once, twice, "--tile-jpeg")
    folders = (packed(tree, tile_jpeg=True), once, twice)
    images = [{sample.key: sample.image for sample in sp.open(folder)} for folder in folders]
    assert images[0] == images[1] == images[2]
    assert faults(sp.validate(twice, source=plain.parent / "source")) == []


def test_images_that_are_resized_or_converted_are_tiled_afterwards(packed):
    tree, options = {"a.png": saved(photo(1, (300, 200)), "PNG")}, {"max_side": 120, "image_format": "jpg"}
    [plain], [tiled] = sp.open(packed(tree, **options)), sp.open(packed(tree, tile_jpeg=True, **options))
    assert RESTART_INTERVAL in tiled.image and pillow(tiled.image).tobytes() == pillow(plain.image).tobytes()


def test_it_does_not_go_with_png(packed):
    with pytest.raises(sp.UsageError, match="--tile-jpeg is for JPEG"):
        packed({"a.png": png()}, tile_jpeg=True, image_format="png")
