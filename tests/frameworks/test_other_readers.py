"""GNU tar, `tarfile`, `webdataset` and TensorFlow see every sample with the right bytes and label."""

import json
import subprocess
import tarfile
from urllib.parse import unquote

import pytest

import shardpack as sp
from support.cli import pack
from support.damage import shards_of
from support.images import jpeg
from support.other_readers import with_tensorflow, with_webdataset
from support.spec_reader import tar_stem
from support.trees import awkward_tree, png_keys, pngs, read_tree, write_tree

TREE = awkward_tree()
FIELDS = ("cls", "json", "png", "txt")


def fields_of(key: str) -> dict[str, bytes]:
    return {"cls": b"%d" % key.startswith("dog")} | {name: TREE[f"{key}.{name}"] for name in FIELDS[1:]}


MEMBERS = {
    f"{tar_stem(key, FIELDS)}.{name}": fields_of(key)[name] for key in png_keys(TREE) for name in FIELDS
}


@pytest.fixture
def dataset(packed):
    return packed(TREE, shard_size="30KB")


def test_gnu_tar_extracts_every_member_without_complaint(tmp_path, dataset):
    out = write_tree(tmp_path / "out", {})
    for shard in shards_of(dataset):
        assert subprocess.run(["tar", "-xf", shard, "-C", out], capture_output=True, check=True).stderr == b""
    assert read_tree(out) == MEMBERS


def test_tarfile_streams_every_member(dataset):
    found = []
    for shard in shards_of(dataset):
        with tarfile.open(shard, "r|") as tar:
            found += [(member.name, tar.extractfile(member).read()) for member in tar]
    assert sorted(found) == sorted(MEMBERS.items())


def test_webdataset_reads_every_sample_from_the_pattern_that_pack_prints(source, dest):
    report = pack(write_tree(source, TREE), dest, "--shard-size", "30KB")
    samples = with_webdataset(f"{dest}/{report['splits']['train']['pattern']}")
    for key, sample in zip(sp.open(dest).keys(), samples, strict=True):
        assert {name: sample[name] for name in sample if not name.startswith("__")} == fields_of(key)
        assert unquote(sample["__key__"]) == key or "%~" in sample["__key__"]
    assert len({sample["__key__"] for sample in samples}) == len(png_keys(TREE))


def test_webdataset_decodes_a_sample_with_a_dot_in_its_name(packed):
    import webdataset

    [shard] = shards_of(
        packed({"a/Track 2.0 (x).JPEG": jpeg(), "a/Track 2.0 (x).json": json.dumps([1]).encode()})
    )
    [sample] = webdataset.WebDataset(str(shard), shardshuffle=False).decode("pil")
    assert (sample["jpg"].size, sample["json"], sample["cls"]) == ((8, 6), [1], 0)


def test_webdataset_skips_no_name_as_metadata(packed):
    tree = pngs("__meta__/x.png", "__meta__.png", "__a.png")
    samples = with_webdataset(shards_of(packed(tree, no_labels=True)))
    assert sorted(sample["png"] for sample in samples) == sorted(tree.values())


def test_tensorflow_parses_every_feature(packed):
    dataset = packed(TREE | {"loose.JPEG": jpeg(size=(300, 2))}, format="tfrecord", shard_size="5KB")
    examples = with_tensorflow(shards_of(dataset))
    assert [example["key"].decode() for example in examples] == list(sp.open(dataset).keys())
    by_key = {example.pop("key").decode(): example for example in examples}
    loose = by_key.pop("loose")
    assert (loose["image/format"], loose["image/width"], loose["image/class/label"]) == (b"jpg", 300, -1)
    assert by_key == {
        key: {
            "image/encoded": TREE[f"{key}.png"],
            "image/format": b"png",
            "image/filename": f"{key}.png".encode(),
            "image/width": 8,
            "image/height": 6,
            "image/class/label": int(key.startswith("dog")),
            "image/class/text": key[:3].encode(),
            "json": TREE[f"{key}.json"],
            "txt": TREE[f"{key}.txt"],
        }
        for key in png_keys(TREE)
    }
