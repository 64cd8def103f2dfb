"""Shards whose label is the name of a class."""

import io
import tarfile

import shardpack as sp
from support.cli import shardpack, warning_codes
from support.images import png


def indexed(source, suffix, labels):
    source.mkdir(exist_ok=True)
    for number, label in enumerate(labels):
        with tarfile.open(source / f"shard-{number}.tar", "w") as shard:
            for name, data in ((f"{number}.png", png(number)), (f"{number}.{suffix}", label)):
                member = tarfile.TarInfo(name)
                member.size = len(data)
                shard.addfile(member, io.BytesIO(data))
    return shardpack("index", source, "--json").json


def test_names_are_sorted_over_all_shards_and_survive_a_conversion(source, dest):
    indexed(source, "label", [b"kite", b"boat", b"kite"])
    shardpack("convert", source, dest)
    for dataset in (sp.open(source), sp.open(dest)):
        assert dataset.classes == ["boat", "kite"]
        assert [dataset[key].label for key in "012"] == [1, 0, 1]


def test_a_label_that_is_no_class_is_pointed_out(source):
    assert "bad-label" in warning_codes(indexed(source, "label.json", [b"[0.5]"]))
    assert sp.open(source)[0].label is None
