"""All 70,000 images of Fashion-MNIST, through the installed `pack` and back."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

import fashion_mnist
import shardpack as sp
from support.cli import shardpack
from support.damage import shards_of
from support.other_readers import with_tensorflow, with_webdataset
from support.trees import read_tree

SAMPLES = {"train": 60_000, "test": 10_000}
CLASSES = sorted(fashion_mnist.CLASSES)


@pytest.fixture(scope="module")
def files(fashion_tree) -> dict[str, bytes]:
    return read_tree(fashion_tree)


@pytest.fixture(scope="module")
def originals(files) -> dict[str, list[tuple[str, int, bytes]]]:
    """Each split's keys, labels and images, sorted. The labels come from the original label files."""
    splits = {}
    for split, count in SAMPLES.items():
        names = [fashion_mnist.CLASSES[label] for label in fashion_mnist.load(split)[1]]
        keys = [(f"{name}/{n:05}", CLASSES.index(name)) for n, name in enumerate(names)]
        splits[split] = sorted((key, label, files[f"{split}/{key}.png"]) for key, label in keys)
        assert len(splits[split]) == count
    return splits


def test_it_validates_against_its_source(fashion_tree, fashion_shards, shard_format):
    report = shardpack("validate", fashion_shards[shard_format], "--source", fashion_tree, "--json").json
    assert report["ok"], report["findings"][:5]


@pytest.mark.parametrize("split", SAMPLES)
def test_our_reader_gives_every_sample(fashion_shards, originals, shard_format, split):
    ds = sp.open(fashion_shards[shard_format], split=split)
    assert list(ds.classes) == CLASSES
    assert sorted((sample.key, sample.label, sample.image) for sample in ds) == originals[split]
    by_key = (ds[key] for key, _, _ in originals[split])
    assert [(sample.key, sample.label, sample.image) for sample in by_key] == originals[split]


def test_the_pixels_are_the_original_ones(fashion_shards, shard_format):
    pixels, _ = fashion_mnist.load("test")
    for sample in sp.open(fashion_shards[shard_format], split="test").take(range(0, 10_000, 50)):
        assert np.array_equal(Image.open(io.BytesIO(sample.image)), pixels[int(sample.key[-5:])])


@pytest.mark.parametrize("split", SAMPLES)
def test_webdataset_gives_every_sample(fashion_shards, originals, split):
    samples = with_webdataset(shards_of(fashion_shards["tar"], split))
    assert sorted((s["__key__"], int(s["cls"]), s["png"]) for s in samples) == originals[split]


def test_tensorflow_gives_every_sample(fashion_shards, originals):
    dataset = fashion_shards["tfrecord"]
    examples = with_tensorflow(shards_of(dataset, "train") + shards_of(dataset, "test"))
    found = [(e["key"].decode(), e["image/class/label"], e["image/encoded"]) for e in examples]
    assert sorted(found[: SAMPLES["train"]]) == originals["train"]
    assert sorted(found[SAMPLES["train"] :]) == originals["test"]


def test_it_unpacks_to_the_same_tree(tmp_path, fashion_shards, files, shard_format):
    shardpack("unpack", fashion_shards[shard_format], tmp_path / "out")
    unpacked = read_tree(tmp_path / "out")
    shutil.rmtree(tmp_path / "out")
    assert [path for path in files | unpacked if files.get(path) != unpacked.get(path)] == []


def test_another_number_of_threads_gives_the_same_bytes(fashion_tree, fashion_shards, dest, shard_format):
    options = ("--format", shard_format, "--shard-size", "16MiB", "--threads", 1)
    shardpack(fashion_tree, dest, *options, program="pack")
    first, second = read_tree(fashion_shards[shard_format]), read_tree(dest)
    shutil.rmtree(dest)
    assert [name for name in first | second if first.get(name) != second.get(name)] == []
