"""`validate` finds all damage, and reading never returns wrong bytes."""

import os
import random

import pytest

import shardpack as sp
from support.cli import OBEYING_PERMISSIONS, pack, shardpack
from support.damage import flipped, locate, shards_of
from support.images import png
from support.trees import class_tree, pngs, write_tree

TREE = class_tree(6)


@pytest.fixture
def dataset(packed, shard_format):
    """`TREE` in three shards or more."""
    return packed(TREE, format=shard_format, shard_size={"tar": 8000, "tfrecord": 1500}[shard_format])


def errors(dataset, *options) -> list[dict]:
    report = shardpack("validate", dataset, "--json", *options, expect=1).json
    assert report["ok"] is False
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


def contents(sample) -> tuple:
    return sample.key, sample.label, {name: sample[name] for name in sample.fields}


def every_way_of_reading(dataset, keys: list[str]) -> list:
    """What each way of reading gives, or None where it reports damage."""
    ways = [
        lambda ds: [contents(sample) for sample in ds],
        lambda ds: [contents(sample) for sample in ds.take(range(len(keys)))],
        lambda ds: [contents(ds[key]) for key in keys],
        lambda ds: (list(ds.keys()), ds.labels.tolist(), list(ds.classes)),
    ]
    results = []
    for way in ways:
        try:
            results.append(way(sp.open(dataset)))
        except sp.CorruptDataError:
            results.append(None)
    return results


@pytest.mark.parametrize("options", [(), ("--quick",), ("--split", "train")])
def test_a_sound_dataset_has_no_findings(dataset, options):
    report = shardpack("validate", dataset, "--json", *options).json
    assert (report["ok"], report["findings"]) == (True, [])


@pytest.mark.parametrize("pattern", ["train-000000.*", "train-g1.index", "manifest.json"])
def test_no_flipped_byte_goes_unnoticed_or_is_read(packed, shard_format, pattern):
    dataset = packed(pngs("a/1.png", "b/2.png"), format=shard_format)
    [path] = dataset.glob(pattern)
    right = every_way_of_reading(dataset, ["a/1", "b/2"])
    assert None not in right
    for offset in range(path.stat().st_size):
        with flipped(path, offset):
            assert not sp.validate(dataset)["ok"], offset
            read = every_way_of_reading(dataset, ["a/1", "b/2"])
            assert all(found in (None, wanted) for found, wanted in zip(read, right, strict=True)), offset


@pytest.mark.parametrize("offset", [-5, 30, len(TREE["cat/1.png"]) + 2], ids=["before", "image", "after"])
def test_a_flipped_byte_in_a_sample_is_traced_to_its_shard_and_key(dataset, offset):
    shard, start = locate(dataset, TREE["cat/1.png"])
    with flipped(shard, start + offset):
        [finding] = [finding for finding in errors(dataset) if finding.get("key")]
        wanted = {"code": "checksum", "split": "train", "shard": shard.name, "key": "cat/1"}
        assert wanted.items() <= finding.items() and finding["message"]
        plain = shardpack("validate", dataset, expect=1).text
        assert shard.name in plain and "cat/1" in plain
        assert shardpack("cat", dataset, "cat/1", expect=1).stdout == b""
        ds = sp.open(dataset)
        for read in (lambda: ds["cat/1"], lambda: ds.take(["dog/1", "cat/1"]), lambda: list(ds)):
            with pytest.raises(sp.CorruptDataError) as raised:
                read()
            assert shard.name in str(raised.value) and "cat/1" in str(raised.value)
        others = set(ds.keys()) - {"cat/1"}
        assert all(ds[key].image == TREE[f"{key}.png"] for key in others)


def test_a_flipped_byte_in_a_tar_trailer_names_the_shard(packed):
    dataset = packed(TREE)
    with flipped(dataset / "train-000000.tar", -1):
        assert {finding["shard"] for finding in errors(dataset)} == {"train-000000.tar"}


@pytest.mark.parametrize("options", [(), ("--quick",)])
@pytest.mark.parametrize("name", ["manifest.json", "train-g1.index"])
def test_a_damaged_index_or_manifest_is_named(packed, name, options):
    dataset = packed(TREE)
    for offset in (0, 500, -1):
        with flipped(dataset / name, offset):
            assert name in str(errors(dataset, *options))


RESIZINGS = {
    "cut": lambda path: os.truncate(path, path.stat().st_size - 1),
    "emptied": lambda path: os.truncate(path, 0),
    "grown": lambda path: os.truncate(path, path.stat().st_size + 512),
    "missing": os.unlink,
}


@pytest.mark.parametrize("change", RESIZINGS)
def test_a_shard_of_the_wrong_size_is_caught_by_quick_and_at_its_first_use(dataset, change):
    shard, _ = locate(dataset, TREE["cat/1.png"])
    RESIZINGS[change](shard)
    for options in ((), ("--quick",)):
        assert {finding["shard"] for finding in errors(dataset, *options)} == {shard.name}
    ds = sp.open(dataset)
    with pytest.raises(sp.CorruptDataError, match=shard.name):
        ds["cat/1"]


@pytest.mark.parametrize("change", RESIZINGS)
def test_an_index_of_the_wrong_size_is_caught(packed, change):
    dataset = packed(TREE)
    RESIZINGS[change](dataset / "train-g1.index")
    assert "train-g1.index" in str(errors(dataset, "--quick"))
    with pytest.raises(sp.CorruptDataError, match=r"train-g1\.index"):
        sp.open(dataset)[0]


def test_a_shard_that_is_cut_while_open_raises(dataset):
    ds = sp.open(dataset)
    shard, _ = locate(dataset, ds["cat/1"].image)
    os.truncate(shard, 10)
    with pytest.raises(sp.CorruptDataError, match=shard.name):
        ds["cat/1"]


@pytest.mark.parametrize("name", ["train-000000.tar", "train-g1.index"])
def test_a_sound_file_from_another_pack_is_caught(packed, name):
    dataset, other = packed(TREE), packed(TREE, seed=1)
    (other / name).replace(dataset / name)
    assert name in str(errors(dataset))
    with pytest.raises(sp.CorruptDataError):
        list(sp.open(dataset))


def test_all_findings_are_gathered(dataset):
    first, second, third, *_ = shards_of(dataset)
    first.unlink()
    with flipped(second, 100), flipped(third, 100):
        findings = errors(dataset)
        assert {finding["shard"] for finding in findings} == {first.name, second.name, third.name}
        assert [f for f in sp.validate(dataset)["findings"] if f["severity"] == "error"] == findings


def test_quick_reads_no_samples(dataset):
    with flipped(shards_of(dataset)[0], 100):
        assert shardpack("validate", dataset, "--quick", "--json").json["ok"]
        assert sp.validate(dataset, quick=True)["ok"]


def test_every_split_is_validated_unless_one_is_chosen(packed):
    dataset = packed(class_tree(splits=("train", "val")))
    with flipped(dataset / "val-000000.tar", 100):
        assert {finding["split"] for finding in errors(dataset)} == {"val"}
        shardpack("validate", dataset, "--split", "train")


def test_a_shard_that_may_not_be_read_is_a_storage_failure(dataset):
    shard, _ = locate(dataset, TREE["cat/1.png"])
    shard.chmod(0)
    assert shard.name in shardpack("cat", dataset, "cat/1", expect=3, under=OBEYING_PERMISSIONS).stderr
    result = shardpack("validate", dataset, expect=3, under=OBEYING_PERMISSIONS)
    assert shard.name in result.text + result.stderr


@pytest.mark.parametrize(
    ("path", "content"),
    [("cat/1.png", png(99)), ("cat/1.png", None), ("cat/new.png", png(99)), ("cat/0.json", b"[2]")],
    ids=["changed", "removed", "added", "changed field"],
)
def test_source_finds_a_file_that_differs_from_the_dataset(source, dest, shard_format, path, content):
    pack(
        write_tree(source, TREE | {"cat/0.json": b"[1]", "notes.md": b"hello"}),
        dest,
        "--format",
        shard_format,
    )
    assert sp.validate(dest, source=source)["ok"]
    if content:
        (source / path).write_bytes(content)
    else:
        (source / path).unlink()
    [finding] = errors(dest, "--source", source)
    assert path in finding["message"]


def test_source_accepts_files_that_the_pack_reported_as_skipped(source, dest):
    pack(write_tree(source, TREE | {"cat/bad.png": b"?"}), dest, "--skip-bad")
    assert sp.validate(dest, source=source)["ok"]


def test_a_missing_source_is_wrong_usage(packed, source):
    assert str(source) in shardpack("validate", packed(TREE), "--source", source, expect=2).stderr


@pytest.mark.parametrize("options", [{}, {"zstd": True}, {"format": "tfrecord"}])
def test_a_shuffled_view_gives_an_error_for_each_lost_sample_and_the_rest_whole(packed, options):
    dataset = packed(class_tree(150), shard_size=20_000, **options)
    order = random.Random(0).sample(range(300), 300)
    whole = sp.open(dataset)
    sound = [contents(whole[index]) for index in order]
    missing, damaged = shards_of(dataset)[:2]
    table = whole.to_arrow().to_pydict()
    lost = {index for index, shard in enumerate(table["shard"]) if shard == missing.name}
    lost.add(table["shard"].index(damaged.name))
    missing.unlink()
    damaged.write_bytes(b"?" + damaged.read_bytes()[1:])

    samples, kept = iter(sp.open(dataset).select(order)), []
    for index in order:
        if index in lost:
            with pytest.raises(sp.CorruptDataError, match=table["key"][index]):
                next(samples)
        else:
            kept.append(next(samples))
    assert next(samples, None) is None
    assert list(map(contents, kept)) == [
        it for index, it in zip(order, sound, strict=True) if index not in lost
    ]
