"""`--max-side`, `--image-format` and `--quality`."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image

import shardpack as sp
from support.cli import shardpack
from support.image_kinds import difference, oriented, photo, saved, undecodable_png
from support.images import jpeg, mask, png
from support.trees import read_tree


def opened(content: bytes) -> Image.Image:
    return Image.open(io.BytesIO(content))


def npy(*shape: int) -> bytes:
    content = io.BytesIO()
    np.save(content, np.zeros(shape))
    return content.getvalue()


@pytest.mark.parametrize(
    ("kind", "mode", "field", "max_difference"),
    [
        ("JPEG", "RGB", "jpg", 5),
        ("JPEG", "L", "jpg", 3),
        ("WEBP", "RGB", "jpg", 5),
        ("PNG", "RGB", "png", 1),
        ("PNG", "RGBA", "png", 1),
        ("PNG", "L", "png", 1),
        ("BMP", "RGB", "png", 1),
    ],
)
def test_images_shrink_as_pillow_shrinks_them(packer, kind, mode, field, max_difference):
    content = saved(photo(size=(200, 120)).convert(mode), kind)
    ours = opened(packer({"a.png": content}, max_side=75).field(field)["a"])
    assert (ours.size, ours.mode) == ((75, 45), mode)
    theirs = opened(content).resize((75, 45), Image.Resampling.BICUBIC)
    theirs = opened(saved(theirs, ours.format, quality=90))
    assert difference(np.asarray(ours), np.asarray(theirs)) <= max_difference


def test_nothing_is_enlarged_and_what_does_not_change_keeps_its_bytes(packer):
    tree = {"small.jpg": jpeg(), "exact.jpg": jpeg(1, (10, 16)), "thin.jpg": jpeg(2, (1, 90))}
    images = packer(tree, max_side=16, image_format="jpg").field("jpg")
    assert (images["small"], images["exact"]) == (tree["small.jpg"], tree["exact.jpg"])
    assert opened(images["thin"]).size == (1, 16)


def test_formats_are_converted_but_never_those_of_masks(packer):
    tree = {"images/a.png": png(), "images/b.jpg": jpeg(), "masks/a.png": png(1), "masks/b.png": png(2)}
    as_jpeg, as_png = packer(tree, image_format="jpg"), packer(tree, image_format="png")
    assert opened(as_jpeg.field("jpg")["a"]).format == "JPEG"
    assert as_jpeg.field("mask.png") == {"a": png(1), "b": png(2)}
    assert as_png.field("png")["a"] == png()
    assert difference(np.asarray(opened(as_png.field("png")["b"])), np.asarray(opened(jpeg()))) <= 1


@pytest.mark.parametrize("quality", [30, 95])
def test_quality_is_libjpegs_and_leaves_pngs_alone(packer, quality):
    found = packer({"a.jpg": jpeg(), "b.png": png()}, quality=quality)
    theirs = opened(saved(photo(), "JPEG", quality=quality))
    assert (opened(found.field("jpg")["a"]).quantization, found.field("png")) == (
        theirs.quantization,
        {"b": png()},
    )


@pytest.mark.parametrize("image_format", ["jpg", "png"])
def test_the_orientation_is_carried_over(packer, image_format):
    found = packer({"a.jpg": oriented(photo(size=(80, 40)), 6)}, max_side=20, image_format=image_format)
    ours = opened(found.field(image_format)["a"])
    assert (ours.size, ours.getexif()[ExifTags.Base.Orientation]) == ((20, 10), 6)


@pytest.mark.parametrize("kind", ["L", "P", "I;16", "RGB"])
def test_masks_shrink_by_nearest_neighbour_and_keep_their_values(packer, kind):
    original = mask(kind)
    found = packer(
        {"images/a.jpg": jpeg(0, original.size), "masks/a.png": saved(original, "PNG")}, max_side=16
    )
    ours, size = opened(found.field("mask")["a"]), opened(found.field("jpg")["a"]).size
    assert (size, ours.mode, ours.getpalette()) == ((16, 10), kind, original.getpalette())
    assert np.array_equal(ours, original.resize(size, Image.Resampling.NEAREST))


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"a.json": '{"objects": [{"bbox" : [1, 2, 3, 4]}]}'}, {}),
        ({"a.json": '{"shapes": [{"Points": [[1, 2]]}]}'.encode("utf-16")}, {}),
        ({"a.xml": "<object><robndbox></robndbox></object>"}, {}),
        ({"t.csv": "id,label,x1,y1,x2,y2\na,car,1,2,3,4\n"}, {"labels": "t.csv"}),
        ({"t.csv": "id,label,bbox_x,bbox_y\na,car,1,2\n"}, {"labels": "t.csv"}),
        ({"d/a.npy": npy(6, 8)}, {"with_": "depth=d"}),
    ],
)
def test_shrinking_from_under_pixel_measures_is_refused_by_name(packer, files, options):
    tree = {"a.png": png()} | files
    message = packer.refusal(tree, sp.UsageError, max_side=4, skip_bad=True, **options)
    assert "--max-side" in message and "a.png" in message and "its field" in message
    assert packer(tree, max_side=8, **options).field("png") == {"a": png()}


def test_relative_boxes_captions_and_embeddings_do_not_stand_in_the_way(packer):
    tree = {"images/a.png": png(), "labels/a.txt": "0 .5 .5 .1 .1", "images/a.json": '{"kind": "box"}'}
    found = packer(tree | {"e/a.npy": npy(8)}, max_side=4, with_="embedding=e")
    assert (opened(found.field("png")["a"]).size, found.field("txt")) == ((4, 3), {"a": b"0 .5 .5 .1 .1"})


def test_an_image_that_will_not_decode_is_a_bad_file(packer):
    tree = {"a.png": png(), "b.png": undecodable_png()}
    assert "b.png" in packer.refusal(tree, max_side=4)
    assert packer(tree, max_side=4, skip_bad=True).skips == {"b.png": "bad-image"}


def test_threads_do_not_change_the_bytes(packer, shard_format):
    tree = {f"{n}.jpg": jpeg(n, (40, 30)) for n in range(20)}
    one, many = (packer(tree, max_side=16, threads=n, format=shard_format) for n in (1, 8))
    assert one.report["fingerprint"] == many.report["fingerprint"]


def test_validate_compares_with_the_originals_and_unpack_gives_what_is_stored(packer, tmp_path):
    found = packer({"a.jpg": jpeg(), "a.txt": "one"}, max_side=4)
    assert found.findings() == {"source-rewritten"}
    shardpack("unpack", found.dest, tmp_path / "out")
    assert read_tree(tmp_path / "out") == {"a.jpg": found.field("jpg")["a"], "a.txt": b"one"}
    (found.source / "a.txt").write_text("two")
    assert found.findings() == {"source-changed"}
    (found.source / "a.txt").write_text("one")
    (found.source / "a.jpg").write_bytes(jpeg(1))
    assert found.findings() == {"source-changed"}


@pytest.mark.parametrize("options", [{"max_side": 0}, {"quality": 101}, {"image_format": "webp"}])
def test_a_setting_out_of_range_is_refused(packer, options):
    assert str(*options.values()) in packer.refusal({"a.png": png()}, sp.UsageError, **options)
