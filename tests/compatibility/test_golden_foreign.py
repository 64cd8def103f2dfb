"""The golden datasets that are compressed or have other programs' shards must open in every release."""

import pytest

import shardpack as sp
from support import spec_reader
from support.foreign_shards import samples_of
from support.paths import GOLDEN

CAT, DOG = ((GOLDEN / "source" / "train" / path).read_bytes() for path in ("cat/1.png", "dog/1.jpg"))
FOREIGN = {
    "foreign-tar": {"cat/1": {"cls": b"0\n", "png": CAT}, f"dog/{'犬' * 40}": {"cls": b"1", "jpg": DOG}},
    "foreign-tfrecord": {
        "1": {"cls": b"0", "image/channels.json": b"[3]", "image/filename": b"1.JPEG", "png": CAT},
        "train-00000-of-00001/1": {"cls": b"1", "jpg": DOG},
    },
}


@pytest.mark.parametrize("split", ["train", "val"])
def test_the_compressed_one_holds_what_the_plain_one_does(split):
    assert (
        spec_reader.Split(GOLDEN / "zstd", split).samples == spec_reader.Split(GOLDEN / "tar", split).samples
    )
    assert samples_of(GOLDEN / "zstd", split) == samples_of(GOLDEN / "tar", split)


@pytest.mark.parametrize("name", FOREIGN)
def test_the_foreign_ones_open(name):
    assert samples_of(GOLDEN / name) == FOREIGN[name]
    assert sp.open(GOLDEN / name).labels.tolist() == [0, 1] and sp.validate(GOLDEN / name, decode=True)["ok"]
