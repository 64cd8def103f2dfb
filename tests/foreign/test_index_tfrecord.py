"""`index` and `convert` on what TensorFlow wrote."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import shardpack as sp
from support.cli import shardpack, warning_codes
from support.foreign_shards import classes_by_key, labelled, samples_of
from support.images import jpeg, png
from support.paths import SCRIPTS, environment_with_support


@pytest.fixture(scope="module")
def written(tmp_path_factory) -> Path:
    root = tmp_path_factory.mktemp("tensorflow")
    line = [sys.executable, SCRIPTS / "write_with_tensorflow.py", root]
    done = subprocess.run(line, env=environment_with_support(), capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    return root


@pytest.fixture
def case(written, source):
    return lambda name: shutil.copytree(written / name, source)


def test_classic_imagenet_gives_images_labels_and_splits(case, dest):
    folder = case("classic")
    report = sp.index(folder)
    assert {name: split["samples"] for name, split in report["splits"].items()} == {
        "train": 4,
        "validation": 1,
    }
    assert (report["format"], report["classes"]) == ("tfrecord", ["0", "n00", "n01"])
    assert warning_codes(report) == {"labels-from-one"}
    wanted = {f"n0{n % 2}_{n}": (png(n) if n == 3 else jpeg(n), n % 2 + 1) for n in range(4)}
    ds = sp.open(folder)
    assert {sample.key: (sample.image, sample.label) for sample in ds} == wanted
    assert ds["n01_3"]["png"] == png(3) and ds[0]["image/colorspace"] == b"RGB"
    [batch] = sp.Loader(ds, batch_size=4, transform=[], shuffle=False)
    assert batch.images.shape == (4, 6, 8, 3) and batch.labels.tolist() == [1, 2, 1, 2]
    assert sp.validate(folder, decode=True)["ok"]

    shardpack("convert", folder, dest, "--format", "tar")
    assert {sample.key: (sample.image, sample.label) for sample in sp.open(dest)} == wanted
    assert sp.open(dest)["n00_0"]["image_colorspace"] == b"RGB"


def test_tfds_names_are_known_and_minus_one_is_no_label(case):
    folder = case("tfds")
    (folder / "dataset_info.json").write_text("{}")
    sp.index(folder)
    assert [(s.key, s.image, s.label) for s in sp.open(folder)] == [
        (f"s00{n}", png(n), n % 3) for n in range(4)
    ]
    assert classes_by_key(folder, "test") == {"s004": None, "s005": None}


def test_any_features_are_fields_and_no_image_is_needed(case):
    folder = case("any")
    sp.index(folder)
    first, second = sp.open(folder)
    assert (first.key, first["text"], second.key, second["text"]) == ("data/0", b"hi", "data/1", b"")
    assert {name: json.loads(first[name]) for name in first.fields if name != "text"} == {
        "scores.json": [0.5, -2.0],
        "ids.json": [-1, 2**62],
        "words.json": ["a", {"base64": "/w=="}],
        "nothing.json": [],
    }


def test_an_image_is_known_by_its_content_and_labels_may_be_lists(case, dest):
    folder = case("lists")
    sp.index(folder)
    shardpack("convert", folder, dest, "--no-shuffle")
    for dataset in (folder, dest):
        ds = sp.open(dataset)
        assert [(s.image, list(s.labels)) for s in ds] == [(png(0), [2]), (png(1), [0, 1]), (png(2), [])]
        [batch] = sp.Loader(ds, batch_size=3, shuffle=False)
        assert batch.labels.tolist() == [[0, 0, 1], [1, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_compressed_records_are_refused_by_index_and_taken_by_convert(case, dest, compression):
    folder = case(compression)
    with pytest.raises(sp.CorruptDataError, match=f"train.*compressed with {compression}.*shardpack convert"):
        sp.index(folder)
    assert shardpack("convert", folder, dest, "--json").json["format"] == "tfrecord"
    wanted = {
        key: fields | {"file_name": f"{key}.png".encode()} for key, fields in labelled(range(6)).items()
    }
    assert samples_of(dest) == wanted
