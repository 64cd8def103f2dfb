"""Images that only Pillow decodes: AVIF, HEIC, JPEG 2000, JPEG XL and the rarer kinds of TIFF."""

import functools
import io

import numpy as np
import pytest
from PIL import Image, ImageOps

import shardpack as sp
from shardpack import transforms as T
from support.cli import shardpack
from support.image_kinds import FOR_PILLOW, SIZE, difference, oriented, photo, pillow, saved
from support.loading import only_batch, packed_once, python

AVIF = FOR_PILLOW["plain.avif"]()


@functools.cache
def tree() -> dict[str, bytes]:
    return {name.replace(".", "-") + "." + name.split(".")[1]: make() for name, make in FOR_PILLOW.items()}


def content_of(key: str) -> bytes:
    return tree()[f"{key}.{key.split('-')[1]}"]


def test_the_loader_and_decode_give_pillows_pixels():
    ds = sp.open(packed_once(tree()))
    assert len(ds) == len(tree())
    batch = only_batch(ds, transform=[], stack=False)
    for key, image in zip(batch.keys, batch.images, strict=True):
        assert ds[key].image == content_of(key)
        assert np.array_equal(image, pillow(content_of(key))), key
        assert np.array_equal(ds[key].decode(), image)
    assert sp.validate(packed_once(tree()), decode=True)["ok"]


def test_explain_and_stats_show_the_python_step(packed):
    loader = sp.Loader(packed({"1.avif": AVIF, "2.jpg": saved(photo(), "JPEG")}), 2, transform=[T.Resize(8)])
    for _ in range(2):
        [row] = [line for line in loader.explain().splitlines() if line.startswith("(decoding in Pillow)")]
        assert "Python" in row
        list(loader)
    assert loader.stats()["decoded_by_pillow"] == 2 and loader.stats()["python_seconds"] > 0
    assert "Pillow" not in sp.Loader(packed({"2.jpg": saved(photo(), "JPEG")}), transform=[]).explain()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_orientation_counts_only_with_exif(packed, orientation):
    fax = photo().convert("1")
    avif = oriented(photo(), orientation, "AVIF", speed=10)
    ds = sp.open(packed({"a.avif": avif, "b.tif": oriented(fax, orientation, "TIFF", compression="group3")}))
    assert np.array_equal(ds["a"].decode(), pillow(avif))
    assert np.array_equal(ds["b"].decode(), fax.convert("RGB"))
    for key in "ab":
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(ds[key].image))).convert("RGB")
        assert np.array_equal(only_batch(ds.select([key]), transform=[], exif=True).images[0], upright)


def test_a_plugins_image_is_upright_with_exif():
    view = sp.open(packed_once(tree())).select(["turned-heif", "turned-jxl"])
    batch = only_batch(view, transform=[], exif=True)
    for key, image in zip(batch.keys, batch.images, strict=True):
        assert image.shape[:2] == SIZE
        assert np.array_equal(image, ImageOps.exif_transpose(Image.open(io.BytesIO(content_of(key)))))


def test_the_commands_shrink_them_and_draw_them(packed, tmp_path):
    ds = sp.open(packed(tree(), max_side=40, image_format="png"))
    for key in ds.keys():  # noqa: SIM118
        small = ds[key].decode()
        if "alpha" not in key:
            assert difference(small, pillow(content_of(key)).resize(small.shape[1::-1])) < 1, key
    shardpack("inspect", packed_once(tree()), "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "data:image/jpeg" in page and "cannot be decoded" not in page


def test_a_file_that_is_cut_short_is_not_packed(packed):
    whole = {name: content for name, content in tree().items() if not content.startswith(b"\xff\x0a")}
    cut = {f"{end}-{name}": content[:end] for name, content in whole.items() for end in (20, 200, -30)}
    cut = {name: content for name, content in cut.items() if not name.endswith(".tif")}
    assert list(sp.open(packed(cut | {"whole.avif": AVIF}, skip_bad=True)).keys()) == ["whole"]


@pytest.mark.parametrize("name", ["plain-avif.avif", "group3-tif.tif"])
def test_without_pillow_they_are_packed_and_the_error_says_what_to_install(source, dest, name):
    source.mkdir(exist_ok=True)
    (source / name).write_bytes(tree()[name])
    said = python(
        """
        sys.modules["PIL"] = None
        sp.pack(sys.argv[1], sys.argv[2])
        print(sp.validate(sys.argv[2], decode=True)["findings"][0]["message"])
        """,
        source,
        dest,
    )
    assert "pip install 'shardpack[pillow]'" in said


def test_a_plugin_is_loaded_when_it_is_needed_or_else_named():
    said = python(
        """
        ds = sp.open(sys.argv[1])
        sys.modules["pillow_jxl"] = None
        print(ds["plain-heic"].decode().shape)
        try:
            ds["plain-jxl"].decode()
        except sp.CorruptDataError as error:
            print(error)
        """,
        packed_once(tree()),
    )
    assert "(61, 83, 3)" in said and "pip install pillow-jxl-plugin" in said


@pytest.mark.parametrize("shard_format", ["tar", "tfrecord"])
def test_a_mask_is_not_taken_for_the_image(packed, tmp_path, shard_format):
    mask = saved(Image.new("L", SIZE, 3), "PNG")
    dataset = packed({"images/1.avif": AVIF, "masks/1.png": mask}, format=shard_format)
    assert sp.open(dataset)[0].image == AVIF
    batch = only_batch(sp.open(dataset), transform=[], masks=["mask"])
    assert np.array_equal(batch.images[0], pillow(AVIF)) and np.all(batch.masks["mask"] == 3)
    shardpack("convert", dataset, tmp_path / "same")
    shardpack("convert", dataset, tmp_path / "native", "--image-format", "jpg")
    assert sp.open(tmp_path / "same")[0].image == AVIF
    assert sp.open(tmp_path / "native")[0]["jpg"].startswith(b"\xff\xd8")


@pytest.mark.parametrize("other", ["jpg", "preview.jpg"])
def test_a_stored_sample_keeps_the_image_that_version_1_saw(dest, other):
    jpeg = saved(photo(), "JPEG")
    with sp.Writer(dest) as writer:
        writer.write("1", {"avif": AVIF, "jxl": b"anything", other: jpeg})
    assert sp.open(dest)[0].image == jpeg
    assert sp.validate(dest, decode=True)["ok"]


def test_image_folder_gives_pillows_pixels_either_way():
    from shardpack.torch import ImageFolder

    plain = ImageFolder(packed_once(tree()))
    native = ImageFolder(packed_once(tree()), transform=T.ToDtype("uint8"), native=True)
    for (image, _), (tensor, _) in zip(plain, native, strict=True):
        assert np.array_equal(image, tensor.permute(1, 2, 0))
