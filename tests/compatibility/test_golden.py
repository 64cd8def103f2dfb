"""The golden datasets pin the format's bytes."""

import json
import re
from pathlib import Path

import pytest
from blake3 import blake3

import shardpack as sp
from support import spec_order, spec_reader
from support.cli import faults, pack, shardpack
from support.paths import GOLDEN
from support.trees import read_tree

SHARD_BYTES = {"tar": 8000, "tfrecord": 1000}


@pytest.fixture
def expected() -> dict:
    return json.loads((GOLDEN / "expected.json").read_bytes())


def summary(content: bytes) -> dict:
    return {"bytes": len(content), "blake3": blake3(content).hexdigest()}


def test_packing_the_source_gives_exactly_the_golden_bytes(dest, shard_format):
    report = pack(
        GOLDEN / "source", dest, "--format", shard_format, "--shard-size", SHARD_BYTES[shard_format]
    )
    assert report["splits"]["train"]["shards"] >= 3
    assert read_tree(dest) == read_tree(GOLDEN / shard_format)


def test_the_spec_reader_finds_what_is_expected(expected, shard_format):
    manifest = spec_reader.read_manifest(GOLDEN / shard_format)
    splits = {
        name: [
            {
                "key": sample.key,
                "labels": sample.labels,
                "fields": {name: summary(content) for name, content in sample.fields.items()},
                "image": {
                    name: getattr(sample, name) for name in ("format", "width", "height", "orientation")
                },
                "sources": {source.field: source.path.decode() for source in sample.sources},
            }
            for sample in spec_reader.Split(GOLDEN / shard_format, name).samples
        ]
        for name in manifest["splits"]
    }
    assert {"classes": manifest["classes"], "splits": splits} == expected


def test_our_reader_finds_what_is_expected(expected, shard_format):
    for split, samples in expected["splits"].items():
        ds = sp.open(GOLDEN / shard_format, split=split)
        assert list(ds.classes) == expected["classes"]
        found = [(s.key, list(s.labels), {name: summary(s[name]) for name in s.fields}) for s in ds]
        assert found == [(s["key"], s["labels"], s["fields"]) for s in samples]


def test_the_golden_datasets_validate_against_their_source(shard_format):
    assert shardpack("validate", GOLDEN / shard_format, "--source", GOLDEN / "source", "--json").json["ok"]


def by_both_readers(dataset: Path) -> list[tuple]:
    ours = [(s.key, list(s.labels), {name: s[name] for name in s.fields}) for s in sp.open(dataset)]
    assert ours == [(s.key, s.labels, s.fields) for s in spec_reader.Split(dataset, "train").samples]
    assert faults(sp.validate(dataset)) == []
    return ours


def test_the_appended_golden_dataset_opens(expected):
    assert list(sp.open(GOLDEN / "appended").classes) == ["dog", "cat"]
    wanted = []
    for label, name in enumerate(("dog/", "cat/")):
        for sample in (s for s in expected["splits"]["train"] if s["key"].startswith(name)):
            wanted.append((sample["key"], [label], sample["fields"] | {"cls": summary(b"%d" % label)}))
    found = by_both_readers(GOLDEN / "appended")
    assert [(key, ids, {n: summary(v) for n, v in fields.items()}) for key, ids, fields in found] == wanted


def test_the_written_golden_dataset_opens():
    given = json.loads((GOLDEN / "written.json").read_bytes())
    assert list(sp.open(GOLDEN / "written").classes) == given["classes"]
    for (key, labels, fields), sample in zip(
        by_both_readers(GOLDEN / "written"), given["samples"], strict=True
    ):
        assert (key, labels, fields["txt"].decode()) == (sample["key"], sample["labels"], sample["txt"])
        assert json.loads(fields["labels.json"]) == labels
        assert fields["png"] == (GOLDEN / "source" / "train" / sample["image"]).read_bytes()


def test_a_loader_goes_on_from_the_golden_checkpoint():
    saved, dataset = json.loads((GOLDEN / "checkpoint.json").read_bytes()), sp.open(GOLDEN / "appended")
    loader = sp.Loader(dataset, **saved["options"])
    loader.load_state_dict(saved["state"])
    assert [list(batch.keys) for batch in loader] == saved["remaining"] != []
    grain = {name: saved["state"][name] for name in ("block", "window")}
    segments = [{"samples": count, "mixed": True} for count in (4, 3)]
    steps = spec_order.batches(n=7, batch=2, seed=7, epoch=1, start=4, segments=segments, **grain)
    assert [[dataset[index].key for index in batch] for [batch] in steps] == saved["remaining"]


def test_the_example_in_the_specification_is_the_start_of_a_golden_index():
    page = (GOLDEN.parent / "index.md").read_text()
    rows = re.findall(r"^ +(\d+)  ((?:[0-9a-f]{2} )+)", page.partition("## Example")[2], re.MULTILINE)
    index = (GOLDEN / "tar" / "train-g1.index").read_bytes()
    assert len(rows) >= 5
    for offset, digits in rows:
        assert index[int(offset) :].startswith(bytes.fromhex(digits)), offset
