"""`--with` pairs files with images, and the loader's `masks=` keeps them aligned."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps

import shardpack as sp
from shardpack import transforms as T
from support.cli import pack, shardpack
from support.image_kinds import oriented, saved
from support.images import jpeg, mask, png
from support.trees import pngs, read_tree, write_tree

SIZE = (37, 23)
FLIPS = [T.RandomHorizontalFlip(), T.RandomVerticalFlip()]


def masked(kind: str, count: int = 4) -> dict[str, bytes]:
    images = {f"images/{n}.png": png(n, SIZE) for n in range(count)}
    return images | {f"masks/{n}.png": saved(mask(kind, n), "PNG") for n in range(count)}


@pytest.mark.parametrize("suffix", ["", "_mask", "-seg", ".gt"])
def test_files_are_paired_by_stem(packer, suffix):
    tree = pngs("cat/1.jpg", "dog/1.jpg", "dog/é.jpg")
    masks = {f"m/{stem}{suffix}.png": png(n + 9) for n, stem in enumerate(["cat/1", "dog/1", "dog/e\u0301"])}
    found = packer(tree | masks, with_={"mask": "m"})
    assert found.field("mask.png") == {"cat/1": png(9), "dog/1": png(10), "dog/é": png(11)}
    assert (found.report["classes"], found.findings()) == (["cat", "dog"], set())


def test_folders_beside_the_source_are_validated_and_unpacked(tmp_path, dest):
    tree = pngs("x/1.png", "masks/1_m.png") | {"depth/1.npy": b"deep"}
    root = write_tree(tmp_path / "set", tree)
    pack("x", dest, "--with", "mask=masks", "--with", f"depth={root}/depth/", cwd=root)
    assert sp.open(dest)["1"].fields == ("depth.npy", "mask.png", "png")
    assert sp.validate(dest, source=root / "x")["findings"] == []
    shardpack("unpack", dest, tmp_path / "out")
    assert read_tree(tmp_path / "out") == {path.removeprefix("x/"): content for path, content in tree.items()}
    (root / "masks/1_m.png").write_bytes(png(5))
    assert [it["code"] for it in sp.validate(dest, source=root / "x")["findings"]] == ["source-changed"]


def test_missing_doubled_and_wrongly_sized_masks_are_reported_together(packer):
    tree = pngs(*(f"images/{name}.png" for name in ("good", "lone", "two", "small")))
    tree |= pngs("masks/good.png", "masks/two.png", "masks/two.bmp") | {"masks/small.png": png(0, (4, 3))}
    message = packer.refusal(tree)
    for words in ["lone.png: it has no mask", "masks/two.bmp, masks/two.png", "4x3, but its image is 8x6"]:
        assert words in message
    found = packer(tree, skip_bad=True)
    assert (list(found.samples), found.findings()) == (["good"], {"source-skipped"})
    assert found.skips.keys() == tree.keys() - {"images/good.png", "masks/good.png"}


@pytest.mark.parametrize(
    ("paths", "options"),
    [
        (["cat/1.png", "dog/1.png", "m/dog/1.png"], {"exclude": "dog/1.png"}),
        (["cat/1.png", "dog/2.png", "m/dog/1.png", "m/dog/2.png"], {}),
        (["cat/1.png", "cat/1_b.png", "m/1_b.png"], {"exclude": "1_b.png"}),
    ],
)
def test_an_image_never_takes_anothers_mask(packer, paths, options):
    assert "cat/1.png: it has no mask" in packer.refusal(pngs(*paths), with_="mask=m", **options)


def test_a_split_may_come_without_masks(packer):
    tree = pngs("train/1.png", "test/1.png", "m/train/1.png")
    found = packer(tree, with_="mask=m")
    assert (set(found.samples), found.field("mask")) == ({"1", "test:1"}, {"1": tree["m/train/1.png"]})


def test_a_table_labels_the_images_and_not_their_masks(packer):
    found = packer(masked("L", 2) | {"t.csv": "id,label\n0,b\n1,a\n"}, labels="t.csv", split="val")
    assert (found.labels, found.warnings) == ({"val:0": "b", "val:1": "a"}, set())


def test_a_field_never_passes_for_the_labels(packer, shard_format):
    found = packer(
        pngs("a/1.png", "b/2.png") | {"j/1.json": "[7]", "j/2.json": "[]"},
        with_="labels=j",
        format=shard_format,
    )
    assert (found.field("cls"), found.field("labels.file.json")["a/1"]) == (
        {"a/1": b"0", "b/2": b"1"},
        b"[7]",
    )


@pytest.mark.parametrize("given", ["mask=nowhere", "mask", "Mask!=masks", ["a=masks", "a=masks"]])
def test_a_wrong_with_is_refused(packer, given):
    assert packer.refusal(masked("L", 1), sp.UsageError, with_=given)


@pytest.mark.parametrize("kind", ["L", "P", "I;16", "RGB"])
def test_masks_get_the_images_crop_and_flips_with_their_values_kept(packer, kind):
    ds = sp.open(packer(masked(kind)).dest)
    loader = sp.Loader(ds, 4, transform=[T.RandomResizedCrop((16, 20)), *FLIPS], masks=["mask"])
    for batch in [batch for _ in range(5) for batch in loader]:
        for key, ours, (top, left, height, width), flips in zip(
            batch.keys, batch.masks["mask"], batch.crops, batch.flips, strict=True
        ):
            crop = mask(kind, int(key)).crop((left, top, left + width, top + height))
            theirs = np.asarray(crop.resize((20, 16), Image.Resampling.NEAREST))
            theirs = np.flip(theirs, [axis for axis, flip in zip((1, 0), flips, strict=True) if flip])
            assert ours.dtype == theirs.dtype and np.array_equal(ours, theirs)
    assert np.array_equal(ds["1"].decode("mask"), mask(kind, 1))


@pytest.mark.parametrize("transform", [[], [T.CenterCrop(30)], [*FLIPS, T.RandomCrop(9), *FLIPS]])
def test_a_mask_that_is_a_copy_of_its_image_comes_out_the_same(packer, transform):
    tree = {f"{folder}/{n}.png": png(n, SIZE) for folder in ("images", "masks") for n in range(6)}
    [batch] = sp.Loader(sp.open(packer(tree).dest), 6, transform=transform, masks="mask")
    assert np.array_equal(batch.masks["mask"], batch.images)


@pytest.mark.parametrize("max_side", [None, 20])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_masks_turn_with_their_images(packer, orientation, max_side):
    blocks = mask("RGB", size=(2, 2)).resize((40, 20), Image.Resampling.NEAREST)
    image = oriented(blocks, orientation, "PNG")
    tree = {"images/stored.png": image, "masks/stored.png": saved(blocks, "PNG")}
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(image)))
    if orientation >= 5:
        tree |= {"images/upright.png": image, "masks/upright.png": saved(upright, "PNG")}
    ds = sp.open(packer(tree, max_side=max_side).dest)
    [batch] = sp.Loader(ds, 2, transform=[], masks="mask", exif=True)
    expected = np.asarray(upright)[:: 2 if max_side else 1, :: 2 if max_side else 1]
    assert all(np.array_equal(ours, expected) for ours in batch.masks["mask"])
    assert np.array_equal(batch.images[0, 0, 0], expected[0, 0])


def test_a_mask_drawn_upright_needs_the_image_upright(packer):
    ds = sp.open(packer({"images/1.jpg": jpeg(0, (8, 6), 6), "masks/1.png": png(0, (6, 8))}).dest)
    with pytest.raises(sp.CorruptDataError, match="exif"):
        list(sp.Loader(ds, transform=[], masks="mask"))


def test_the_loader_refuses_masks_that_it_cannot_give(packer):
    ds = sp.open(packer(masked("L", 1)).dest)
    with pytest.raises(sp.ShardpackError, match=r"mask\.png"):
        list(sp.Loader(ds, transform=[], masks="depth"))
    with pytest.raises(sp.UsageError, match="transform"):
        sp.Loader(ds, masks="mask")


@pytest.mark.parametrize("kind", ["P", "I;16"])
def test_torch_gets_the_masks_as_a_third_item(packer, kind):
    from shardpack.torch import Loader

    ds, options = sp.open(packer(masked(kind)).dest), {"transform": [T.RandomCrop(8)], "masks": "mask"}
    [(images, _, masks)], [batch] = Loader(ds, 4, **options), sp.Loader(ds, 4, **options)
    assert (images.shape, masks["mask"].long().tolist()) == ((4, 3, 8, 8), batch.masks["mask"].tolist())
