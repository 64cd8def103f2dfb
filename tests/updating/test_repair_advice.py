"""What a message about a damaged dataset advises does work."""

import pytest

import shardpack as sp
from support.cli import shardpack
from support.damage import shards_of
from support.images import png
from support.trees import class_tree


def test_a_damaged_manifest_comes_back_as_advised(packed):
    dataset = packed(class_tree())
    expected = [(sample.key, sample.image) for sample in sp.open(dataset)]
    manifest = dataset / "manifest.json"
    manifest.write_bytes(manifest.read_bytes()[:-9])
    assert "move it away and run `shardpack index`" in shardpack("ls", dataset, expect=1).stderr
    manifest.unlink()
    shardpack("index", dataset)
    assert [(sample.key, sample.image) for sample in sp.open(dataset)] == expected


def test_a_repair_is_not_advised_for_samples_that_have_no_source(dest):
    with sp.Writer(dest) as writer:
        writer.write("a", {"png": png()})
    shards_of(dest)[0].unlink()
    [finding] = sp.validate(dest, quiet=True)["findings"]
    assert finding["message"].endswith("or write the dataset again")
    with pytest.raises(sp.CorruptDataError, match=r"or write the dataset again$"):
        sp.open(dest)[0]
