"""Images of 16 bits or more: the warnings, and the mode that keeps their values."""

import base64
import pickle
import re
import warnings
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

import shardpack as sp
from shardpack import transforms as T
from support.cli import shardpack
from support.image_kinds import KINDS, oriented, photo, pillow, png_file, saved
from support.loading import only_batch

RAMP = np.linspace(20000, 60000, 32 * 48).reshape(32, 48).astype(np.uint16)
SCAN = saved(Image.fromarray(RAMP), "PNG")
STORED = {
    "grey.png": (RAMP, "PNG"),
    "grey.tif": (RAMP, "TIFF"),
    "grey.pgm": (RAMP, "PPM"),
    "grey.jp2": (RAMP, "JPEG2000"),
    "signed.tif": (RAMP.astype(np.int32) * 100 - 3_000_000, "TIFF"),
    "fractions.tif": (RAMP.astype(np.float32) / 65535, "TIFF"),
}


@pytest.mark.parametrize("name", STORED)
def test_every_stage_warns_and_mode_f_keeps_the_values(source, dest, name):
    values, kind = STORED[name]
    source.mkdir(exist_ok=True)
    (source / name).write_bytes(saved(Image.fromarray(values), kind))
    assert "high-bit-depth" in [warning["code"] for warning in sp.pack(source, dest)["warnings"]]
    for decode in (False, True):
        assert [found["code"] for found in sp.validate(dest, decode=decode)["findings"]] == ["high-bit-depth"]
    loader = sp.Loader(dest, transform=[])
    with pytest.warns(RuntimeWarning, match='mode="F"') as caught:
        for _ in range(2):
            list(loader)
    assert len(caught) == 1 and loader.stats()["clipped"] == 2
    with pytest.warns(RuntimeWarning, match="clipped"):
        sp.open(dest)[0].decode()

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        [batch] = pickle.loads(pickle.dumps(sp.Loader(dest, transform=[], mode="F")))
    assert batch.images.dtype == np.float32 and np.array_equal(batch.images[0, ..., 0], values)


def test_values_that_fit_8_bits_give_no_warning_in_the_loader(packed):
    loader = sp.Loader(packed({"1.png": saved(Image.fromarray(RAMP >> 8), "PNG")}), transform=[])
    list(loader)
    assert loader.stats()["clipped"] == 0


def test_values_go_through_crops_resizes_flips_and_normalize(packed):
    ds = sp.open(packed({"1.png": SCAN}))
    steps = [
        T.CenterCrop(24),
        T.Resize(12),
        T.RandomHorizontalFlip(1),
        T.Grayscale(3),
        T.Normalize([4e4], [1e4]),
    ]
    small = Image.fromarray(RAMP[4:28, 12:36]).convert("F").resize((12, 12), Image.Resampling.BILINEAR)
    expected = (np.asarray(ImageOps.mirror(small))[..., None] - 4e4) / 1e4
    images = only_batch(ds, transform=steps, mode="F").images
    assert images.shape == (1, 12, 12, 3) and np.abs(images[0] - expected).max() < 1e-4


def test_a_hole_in_a_depth_map_does_not_spread(packed):
    depth = np.ones((4, 4), np.float32)
    depth[1, 1] = np.nan
    ds = sp.open(packed({"1.tif": saved(Image.fromarray(depth), "TIFF")}))
    images = only_batch(ds, transform=[T.Resize(8, interpolation="nearest")], mode="F").images
    assert np.isnan(images).sum() == 4


@pytest.mark.parametrize(
    "step",
    [T.ColorJitter(0.1), T.RandAugment(), T.RandomApply([T.RandomInvert()], 0.01), T.ToDtype("float16")],
)
def test_a_step_that_would_clip_must_follow_a_scaling(packed, step):
    ds = sp.open(packed({"1.png": SCAN}))
    for recipe in ([T.Resize(8), step], [T.Views([T.Normalize([0], [65535])], []), step]):
        with pytest.raises(sp.UsageError, match="would clip"):
            sp.Loader(ds, transform=recipe, mode="F")
    images = only_batch(ds, transform=[T.Normalize([0], [65535]), step], mode="F").images
    assert 0 <= images.min() < images.max() <= 1


def test_a_callable_gets_a_pillow_image_of_floats(packed):
    ds = sp.open(packed({"1.png": SCAN}))
    images = only_batch(ds, transform=[ImageOps.flip, T.CenterCrop((32, 2))], mode="F").images
    assert np.array_equal(images[0, ..., 0], RAMP[::-1, 23:25])


def test_images_of_8_bits_give_pillows_floats(packed):
    tree = {name: make() for name, make in KINDS.items() if "16" not in name and name.endswith("png")}
    tree["photo.jpg"] = saved(photo(), "JPEG")
    batch = only_batch(sp.open(packed(tree)), transform=[], mode="F", stack=False)
    for sample, image in zip(batch.samples, batch.images, strict=True):
        assert np.abs(image[..., 0] - pillow(sample.image).convert("F")).max() < 1e-3, sample.key


def test_colours_of_16_bits_give_their_luma_in_full(packed):
    pixel = np.array([1000, 2000, 3000], ">u2").tobytes()
    tree = {
        "1.png": png_file((1, 1), 16, 2, zlib.compress(b"\0" + pixel)),
        "2.ppm": b"P6 1 1 65535\n" + pixel,
    }
    assert only_batch(sp.open(packed(tree)), transform=[], mode="F").images.ravel().tolist() == [1815, 1815]


def test_exif_turns_floats_too(packed):
    ds = sp.open(packed({"1.png": oriented(Image.fromarray(RAMP), 6, "PNG")}))
    assert np.array_equal(
        only_batch(ds, transform=[], mode="F", exif=True).images[0, ..., 0], np.rot90(RAMP, -1)
    )


def test_pack_warns_where_a_rewrite_loses_bits(source, dest):
    source.mkdir(exist_ok=True)
    (source / "1.png").write_bytes(SCAN)
    codes = [warning["code"] for warning in sp.pack(source, dest, image_format="jpg")["warnings"]]
    assert "reduced-bit-depth" in codes and "high-bit-depth" not in codes


def test_a_thumbnail_is_not_white(packed, tmp_path):
    shardpack("inspect", packed({"1.png": SCAN}), "--html", tmp_path / "page.html")
    found = re.search(r'data:image/jpeg;base64,([^"]+)', (tmp_path / "page.html").read_text())
    least, greatest = pillow(base64.b64decode(found[1]), "L").getextrema()
    assert least < 10 and greatest > 245
