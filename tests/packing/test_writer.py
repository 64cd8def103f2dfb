"""What `sp.Writer` makes of keys, fields and labels."""

import io
import json

import numpy as np
import pytest
from PIL import Image

import shardpack as sp
from support import spec_reader
from support.cli import faults, shardpack
from support.damage import shards_of
from support.images import jpeg, png
from support.loading import flat, one_pass
from support.other_readers import with_webdataset
from support.trees import AWKWARD_STEMS, class_tree, read_tree

NOISE = np.random.default_rng(0).integers(0, 256, (6, 8, 4), np.uint8)
TEXT = {"txt": "x"}


def pillow(content: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(content)))


def stored(dest, fields: dict, **options):
    with sp.Writer(dest, **options) as writer:
        writer.write("a", fields)
    assert {finding["code"] for finding in sp.validate(dest, decode=True)["findings"]} <= {"high-bit-depth"}
    return sp.open(dest)["a"]


PIXELS = {
    "grey": NOISE[..., 0],
    "one channel": NOISE[..., :1],
    "grey and alpha": NOISE[..., :2],
    "rgb": NOISE[..., :3],
    "rgba": NOISE,
    "strided": NOISE[::-1, ::2, :3].transpose(1, 0, 2),
    "16 bits": NOISE[..., 0].astype(np.uint16) * 257,
    "big-endian": (NOISE[..., 0].astype(np.uint16) * 251).astype(">u2"),
    "argmax": NOISE[..., 0].astype(np.int64),
    "many classes": NOISE[..., 0].astype(np.int32) * 9,
    "bool": NOISE[..., 0] > 99,
    "pillow": Image.fromarray(NOISE),
}


@pytest.mark.parametrize("name", PIXELS)
def test_an_array_becomes_a_png_of_the_same_values(dest, name):
    assert np.array_equal(pillow(stored(dest, {"png": PIXELS[name]})["png"]), np.squeeze(PIXELS[name]))


def test_an_image_in_another_colour_space_keeps_its_colours(dest):
    image = Image.fromarray(NOISE[..., :3])
    assert np.array_equal(pillow(stored(dest, {"png": image.convert("CMYK")})["png"]), image)


@pytest.mark.parametrize("channels", [0, slice(3)], ids=["grey", "rgb"])
def test_an_array_becomes_a_jpeg_of_the_quality_asked_for(tmp_path, channels):
    smooth = np.stack([*np.mgrid[0:128:2, 0:192:2], np.full((64, 96), 200)], axis=2)[..., channels]
    low, high = (stored(tmp_path / str(q), {"jpg": smooth}, quality=q)["jpg"] for q in (20, 95))
    assert len(low) < len(high) and np.abs(pillow(high) - smooth).mean() < 1.5


def test_every_other_type_of_field_comes_back(dest, shard_format):
    depth = np.linspace(0, 1, 12, dtype=np.float16).reshape(3, 4)
    note = {"iou": np.float32(0.5), "box": np.arange(2), "name": "猫"}
    fields = {"jpg": jpeg(), "mask.png": NOISE[..., 0], "depth.npy": depth, "json": note, "txt": "猫"}
    sample = stored(dest, fields | {"bin": bytearray(b"\0"), "wav": memoryview(b"")}, format=shard_format)
    assert (sample.image, sample["bin"], sample["wav"], sample.decode("txt")) == (jpeg(), b"\0", b"", "猫")
    assert sample.decode("json") == {"iou": 0.5, "box": [0, 1], "name": "猫"}
    assert np.array_equal(pillow(sample["mask"]), NOISE[..., 0])
    assert sample.decode("depth").dtype == np.float16 and np.array_equal(sample.decode("depth"), depth)


@pytest.mark.parametrize(
    ("fields", "label", "words"),
    [
        ({}, None, "fields"),
        ({"png": NOISE / 255}, None, "float64"),
        ({"png": -NOISE.astype(int)}, None, "0 to 65535"),
        ({"png": np.zeros((3, 6, 8), np.uint8)}, None, "channels"),
        ({"png": np.zeros((0, 8), np.uint8)}, None, "shape"),
        ({"png": b"text"}, None, "no image"),
        ({"jpg": NOISE}, None, "alpha"),
        ({"json": {"iou": float("nan")}}, None, "json"),
        ({"npy": [object()]}, None, "npy"),
        ({"depth": NOISE}, None, "npy"),
        ({"cls": 1}, None, "label="),
        ({"cls": b"1"}, None, "label"),
        ({"../A": b""}, None, "name"),
        (TEXT, 1.5, "label"),
        (TEXT, -2, "label"),
        (TEXT, 1, "none of the 1 classes"),
        (TEXT, ["cat", "dog"], "list"),
    ],
)
def test_a_sample_that_cannot_be_stored_is_refused_by_its_own_call(dest, fields, label, words):
    with sp.Writer(dest) as writer:
        writer.write("first", TEXT, "cat")
        with pytest.raises(sp.UsageError, match=f"second.*{words}"):
            writer.write("second", fields, label)
        writer.write("second", TEXT)
    assert (list(sp.open(dest).keys()), list(sp.open(dest).classes)) == (["first", "second"], ["cat"])


@pytest.mark.parametrize(
    "arguments", [(1, TEXT), ("a", NOISE), ("a", {1: b""})], ids=["key", "fields", "name"]
)
def test_arguments_of_the_wrong_type_are_named(dest, arguments):
    with pytest.raises(TypeError, match=", not "), sp.Writer(dest) as writer:
        writer.write(*arguments)


@pytest.mark.parametrize(
    ("classes", "labels", "found_classes", "ids"),
    [
        (None, ["dog", "cat", None, "dog", 1], ["dog", "cat"], [[0], [1], [], [0], [1]]),
        (None, [2, np.int64(0), -1, np.array(1.0)], ["0", "1", "2"], [[2], [0], [], [1]]),
        (["a", "b", "c"], ["b", 0], ["a", "b", "c"], [[1], [0]]),
        (["a", "b", "c"], [["c", 0, "a"], [], "b", None], ["a", "b", "c"], [[0, 2], [], [1], []]),
        (None, [None, np.array([1, -1, 0])], ["0", "1"], [[], [0, 1]]),
    ],
)
def test_a_label_is_a_name_an_id_or_a_list(dest, shard_format, classes, labels, found_classes, ids):
    with sp.Writer(dest, classes=classes, format=shard_format) as writer:
        for key, label in enumerate(labels):
            writer.write(str(key), {"png": png()}, label)
    dataset = sp.open(dest)
    assert (list(dataset.classes), [list(sample.labels) for sample in dataset]) == (found_classes, ids)
    assert [sample.labels for sample in spec_reader.Split(dest, "train").samples] == ids
    assert faults(sp.validate(dest)) == []


def test_a_refused_list_leaves_no_class_behind(dest):
    with sp.Writer(dest) as writer:
        with pytest.raises(sp.UsageError):
            writer.write("a", TEXT, ["cat", 9])
        writer.write("a", TEXT, ["dog", "cat"])
    assert list(sp.open(dest).classes) == ["dog", "cat"]


def test_the_writers_classes_get_the_ids_of_the_dataset(packed):
    dataset = packed(class_tree())
    with sp.Writer(dataset, "test", classes=["dog", "ant"]) as writer:
        for key, label in enumerate([0, 1, "dog"]):
            writer.write(str(key), TEXT, label)
        with pytest.raises(sp.UsageError, match="bee"):
            writer.write("3", TEXT, "bee")
    test = sp.open(dataset, "test")
    assert (list(test.classes), test.labels.tolist()) == (["cat", "dog", "ant"], [1, 2, 1])


def test_a_repeated_key_is_an_error_also_across_generations(dest):
    stored(dest, TEXT)
    with sp.Writer(dest, append=True) as writer:
        writer.write("b", TEXT)
        for key in "ab":
            with pytest.raises(sp.UsageError, match=f'"{key}".*already'):
                writer.write(key, {"txt": "again"})
    assert [(sample.key, sample["txt"]) for sample in sp.open(dest)] == [("a", b"x"), ("b", b"x")]


def test_the_order_is_kept_and_neither_threads_nor_a_reused_array_reach_the_output(tmp_path, shard_format):
    for threads in (1, 5):
        mask = np.empty((4, 4), np.uint16)
        with sp.Writer(
            tmp_path / str(threads), format=shard_format, shard_size="50KB", threads=threads
        ) as out:
            for n in reversed(range(900)):
                mask[:] = n
                out.write(str(n), {"png": mask})
    dataset, sizes = sp.open(tmp_path / "5"), [shard.stat().st_size for shard in shards_of(tmp_path / "5")]
    assert [(s.key, pillow(s.image)[0, 0]) for s in dataset] == [(str(n), n) for n in reversed(range(900))]
    assert read_tree(tmp_path / "1") == read_tree(tmp_path / "5")
    assert min(sizes[:-1]) > 45_000 and max(sizes) <= 50_000
    assert sorted(flat(one_pass(sp.Loader(dataset, 64)))) == list(range(900))


def test_webdataset_reads_what_was_written(dest):
    with sp.Writer(dest, shard_size="20KB") as writer:
        for n, key in enumerate(AWKWARD_STEMS):
            writer.write(key, {"png": png(n), "json": n}, n % 2)
    found = [(s["png"], json.loads(s["json"]), int(s["cls"])) for s in with_webdataset(shards_of(dest))]
    assert found == [(png(n), n, n % 2) for n in range(len(AWKWARD_STEMS))]
    assert tuple(sp.open(dest).keys()) == AWKWARD_STEMS


def test_unpack_names_files_by_key_and_field(tmp_path, dest, shard_format):
    with sp.Writer(dest, format=shard_format) as writer:
        writer.write("cat/1", {"png": png(1), "mask.png": png(2), "txt": "a cat"})
    shardpack("unpack", dest, tmp_path / "out")
    assert read_tree(tmp_path / "out") == {
        "cat/1.png": png(1),
        "cat/1.mask.png": png(2),
        "cat/1.txt": b"a cat",
    }


@pytest.mark.parametrize("key", ["../escaped", "{}/escaped"])
def test_unpack_writes_no_key_outside_its_folder(tmp_path, dest, key):
    with sp.Writer(dest) as writer:
        writer.write(key.format(tmp_path), TEXT)
    assert "escaped" in shardpack("unpack", dest, tmp_path / "out", expect=1).stderr
    assert not (tmp_path / "escaped.txt").exists()


@pytest.mark.parametrize(
    "options",
    [
        {"split": "a/b"},
        {"format": "zip"},
        {"shard_size": 0},
        {"quality": 0},
        {"threads": 0},
        {"classes": "cat"},
        {"classes": ["a", "a"]},
        {"append": True, "overwrite": True},
    ],
    ids=str,
)
def test_a_wrong_option_is_refused_before_anything_is_written(dest, options):
    with pytest.raises(sp.UsageError):
        sp.Writer(dest, **options)
    assert not dest.exists()


def test_the_repr_says_where_how_much_and_whether_it_is_committed(dest):
    with sp.Writer(dest, "val") as writer:
        writer.write("a", TEXT)
        assert repr(writer) == f"<shardpack.Writer of {dest}, split val: 1 sample, open>"
    writer.abort()
    assert repr(writer).endswith("committed>")
    with pytest.raises(KeyError), sp.Writer(dest, "test") as writer:
        raise KeyError
    assert repr(writer).endswith("0 samples, aborted>")
