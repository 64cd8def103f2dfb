"""Decoded pixels against Pillow's, and the other fields of a sample."""

import io
import json

import numpy as np
import pytest
from PIL import Image, ImageOps

import shardpack as sp
from shardpack import transforms as T
from support.cli import faults
from support.image_kinds import KINDS, SIZE, difference, oriented, photo, pillow, saved, undecodable_png
from support.images import png
from support.loading import only_batch, packed_once, python

pytestmark = pytest.mark.filterwarnings("ignore:.*greys of 16 bits")


@pytest.fixture(scope="module")
def kinds():
    return sp.open(packed_once({name.replace(".", "-") + ".png": make() for name, make in KINDS.items()}))


@pytest.fixture(params=KINDS)
def kind(request, kinds):
    """A view of one image. Every file was named `.png`, so its format can only be told by content."""
    return kinds.select([request.param.replace(".", "-")])


def test_a_plain_decode_agrees_with_pillow(kind):
    pixels = kind[0].decode()
    assert (pixels.dtype, pixels.shape) == (np.uint8, (SIZE[1], SIZE[0], 3))
    assert difference(pixels, pillow(kind[0].image)) < 1
    assert np.array_equal(only_batch(kind, transform=[]).images, [pixels])


def test_one_channel_agrees_with_pillow(kind):
    images = only_batch(kind, transform=[], mode="L").images
    assert images.shape == (1, SIZE[1], SIZE[0], 1)
    assert difference(images[0, ..., 0], pillow(kind[0].image, "L")) < 1


def test_a_part_of_an_image_agrees_with_pillow(kind):
    whole = pillow(kind[0].image)
    loader = sp.Loader(kind, batch_size=1, transform=[T.RandomCrop((27, 35))], threads=1)
    for _ in range(4):
        [batch] = loader
        top, left, height, width = batch.crops[0].tolist()
        assert difference(batch.images[0], whole.crop((left, top, left + width, top + height))) < 1


def test_a_resized_image_agrees_with_pillow(kind):
    wanted = pillow(kind[0].image).resize((24, 20), Image.Resampling.BILINEAR)
    assert difference(only_batch(kind, transform=[T.Resize((20, 24))]).images[0], wanted) < 2


def test_every_kind_passes_the_full_checks(source, dest):
    source.mkdir()
    for name, make in KINDS.items():
        (source / name).write_bytes(make())
    assert sp.pack(source, dest, check="full")["splits"]["train"]["samples"] == len(KINDS)
    assert [finding["code"] for finding in faults(sp.validate(dest, decode=True))] == ["high-bit-depth"]


@pytest.mark.parametrize("kind_name", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM"])
def test_the_smallest_and_thinnest_images_decode(packed, kind_name):
    sizes = [(1, 1), (1, 40), (40, 1), (2, 3), (16, 16), (17, 9)]
    ds = sp.open(packed({f"{n}.png": saved(photo(n, size), kind_name) for n, size in enumerate(sizes)}))
    resized = only_batch(ds, transform=[T.Resize((8, 8))]).images
    for sample, small in zip(ds, resized, strict=True):
        assert difference(sample.decode(), pillow(sample.image)) < 1, sample.key
        assert difference(small, pillow(sample.image).resize((8, 8), Image.Resampling.BILINEAR)) < 2, (
            sample.key
        )


@pytest.mark.parametrize("kind_name", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_images_upright_only_when_asked(packed, kind_name, orientation):
    content = oriented(photo(), orientation, kind_name)
    ds = sp.open(packed({"1.jpg": content}))
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")
    assert difference(only_batch(ds, transform=[]).images[0], pillow(content)) < 1
    assert difference(ds[0].decode(), pillow(content)) < 1
    assert difference(only_batch(ds, transform=[], exif=True).images[0], upright) < 1

    batch = only_batch(ds, transform=[T.RandomResizedCrop((16, 24))], exif=True)
    top, left, height, width = batch.crops[0].tolist()
    wanted = upright.crop((left, top, left + width, top + height)).resize((24, 16), Image.Resampling.BILINEAR)
    assert difference(batch.images[0], wanted) < 2


def test_fields_are_decoded_by_their_type(packed, shard_format):
    notes = {"boxes": [[1, 2.5]], "name": "猫"}
    tree = {"cat/1.png": png(), "dog/2.png": png(1), "dog/2.json": json.dumps(notes).encode()}
    sample = sp.open(packed(tree | {"dog/2.txt": "a café\n".encode()}, format=shard_format))["dog/2"]
    assert sample.decode("json") == notes
    assert sample.decode("txt") == "a café\n"
    assert (type(sample.decode("cls")), sample.decode("cls")) == (int, 1)
    assert np.array_equal(sample.decode("png"), pillow(png(1)))
    with pytest.raises(KeyError, match="mask"):
        sample.decode("mask")


def test_a_decoded_image_is_the_callers_to_change(packed):
    sample = sp.open(packed({"1.png": png()}))[0]
    pixels = sample.decode()
    assert pixels.flags.c_contiguous
    pixels[:] = 0
    assert np.array_equal(sample.decode(), pillow(png()))


@pytest.mark.parametrize("field", [None, "json", "txt"])
def test_a_field_that_will_not_decode_names_its_sample(packed, field):
    ds = sp.open(packed({"cat/1.png": undecodable_png(), "cat/1.json": b"{oops", "cat/1.txt": b"caf\xe9"}))
    with pytest.raises(sp.CorruptDataError, match="cat/1"):
        ds[0].decode(field) if field else ds[0].decode()


def test_a_thread_with_a_small_stack_decodes_a_jpeg(packed):
    script = """
        import threading
        threading.stack_size(256 << 10)
        thread = threading.Thread(target=lambda: print(sp.open(sys.argv[1])[0].decode().shape))
        thread.start()
        thread.join()
    """
    assert python(script, packed({"a.jpg": saved(photo(0, (40, 30)), "JPEG")})) == "(30, 40, 3)\n"
