"""The options of `pack`, its summary and its JSON."""

import subprocess
import sys

import pytest

import shardpack as sp
from support import spec_reader
from support.cli import pack, shardpack, skips
from support.damage import shards_of
from support.images import png
from support.trees import class_tree, png_keys, pngs, read_tree, write_tree


def test_the_json_describes_the_files_that_were_written(source, dest, shard_format):
    write_tree(source, class_tree(splits=("train", "val")) | {"notes.md": b"hello"})
    report = pack(source, dest, "--format", shard_format)
    splits = ("train", "val")
    assert set(read_tree(dest)) == {"manifest.json"} | {
        name for split in splits for name in (f"{split}-000000.{shard_format}", f"{split}-g1.index")
    }
    assert not (dest / ".work").exists()
    assert (report["format"], report["classes"], report["dry_run"]) == (shard_format, ["cat", "dog"], False)
    assert report["fingerprint"] == spec_reader.read_manifest(dest)["fingerprint"]
    assert report["layout"] == "folders" and "class folders" in report["description"]
    assert [set(skip) for skip in report["skipped"]] == [{"path", "code", "reason"}]
    for split in splits:
        wanted = {"samples": 6, "shards": 1, "bytes": shards_of(dest, split)[0].stat().st_size}
        wanted["pattern"] = f"{split}-{{000000..000000}}.{shard_format}"
        assert wanted.items() <= report["splits"][split].items()


def test_the_manifest_records_what_was_skipped(packed):
    [generation] = spec_reader.read_manifest(packed(class_tree() | {"notes.md": b"hello"}))["generations"]
    assert (skips(generation), generation["skipped_counts"]) == ({"notes.md": "not-image"}, {"not-image": 1})


def test_pack_is_a_command_of_its_own_and_a_python_function(tmp_path, source):
    write_tree(source, class_tree())
    report = pack(source, tmp_path / "a", "--seed", 5)
    alone = shardpack(source, tmp_path / "b", "--seed", 5, "--json", program="pack").json
    returned = sp.pack(str(source), str(tmp_path / "c"), seed=5)
    assert read_tree(tmp_path / "a") == read_tree(tmp_path / "b") == read_tree(tmp_path / "c")
    assert report.keys() == alone.keys() == returned.keys()
    assert report["splits"] == alone["splits"] == returned["splits"]


@pytest.mark.parametrize("splits", [(), ("val", "test")])
def test_the_summary_tells_what_was_skipped_and_ends_in_python_that_runs(tmp_path, source, splits):
    write_tree(source, class_tree(splits=splits) | {"notes.md": b"hello"})
    result = shardpack("pack", source, tmp_path / 'it\'s "here"\\n')
    assert "notes.md" in result.text + result.stderr
    code = [
        line.strip() for line in result.text.splitlines() if "import shardpack" in line or "sp.open" in line
    ]
    assert len(code) == 2
    script = "\n".join([*code, "print(len(ds))"])
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b"6\n"


@pytest.mark.parametrize(("size", "limit"), [("8KiB", 8192), ("9KB", 9000), ("7000", 7000)])
def test_shards_stay_within_the_shard_size(source, dest, shard_format, size, limit):
    report = pack(write_tree(source, class_tree(30)), dest, "--shard-size", size, "--format", shard_format)
    sizes = [shard.stat().st_size for shard in shards_of(dest)]
    assert len(sizes) == report["splits"]["train"]["shards"] > 1
    assert max(sizes) <= limit
    assert min(sizes[:-1]) > limit / 2


def test_a_sample_larger_than_the_shard_size_is_packed_whole(packed, shard_format):
    tree = class_tree() | {"cat/big.png": png(size=(100, 100))}
    assert (
        sp.open(packed(tree, format=shard_format, shard_size="8KiB"))["cat/big"].image == tree["cat/big.png"]
    )


def test_classes_are_mixed_in_an_order_that_the_seed_chooses(packed):
    tree = class_tree(50)
    default, zero, one = (sp.open(packed(tree, **options)) for options in ({}, {"seed": 0}, {"seed": 1}))
    assert list(default.keys()) == list(zero.keys()) != list(one.keys())
    assert 15 < default.labels[:50].sum() < 35


def test_no_shuffle_stores_samples_by_key(source, dest):
    pack(write_tree(source, class_tree(12)), dest, "--no-shuffle")
    assert list(sp.open(dest).keys()) == png_keys(class_tree(12))
    assert spec_reader.read_manifest(dest)["splits"]["train"]["segments"][0]["mixed"] is False


def test_the_number_of_threads_does_not_reach_the_output(packed, shard_format):
    tree = class_tree(40) | {"cat/bad.png": b"?"}
    options = {"format": shard_format, "shard_size": "10KB", "skip_bad": True}
    assert read_tree(packed(tree, threads=1, **options)) == read_tree(packed(tree, threads=7, **options))


def test_no_labels_gives_no_classes_and_keeps_the_keys(source, dest, shard_format):
    report = pack(write_tree(source, class_tree(1)), dest, "--no-labels", "--format", shard_format)
    assert report["classes"] == []
    found = {s.key: (s.label, s.fields) for s in sp.open(dest)}
    assert found == {"cat/0": (None, ("png",)), "dog/0": (None, ("png",))}


def test_a_dry_run_writes_nothing_and_foretells_the_pack(source, dest):
    write_tree(source, class_tree(10) | {"notes.md": b"hello"})
    foretold = pack(source, dest, "--dry-run", "--shard-size", "10KB")
    assert foretold["dry_run"] is True
    assert not dest.exists()
    report = pack(source, dest, "--shard-size", "10KB")
    for member in ("classes", "splits", "skipped", "layout"):
        assert foretold[member] == report[member]


def test_split_names_the_one_split_of_a_plain_tree(source, dest):
    assert list(pack(write_tree(source, class_tree()), dest, "--split", "val")["splits"]) == ["val"]


def test_split_takes_one_of_the_split_folders_with_the_classes_of_all(source, dest):
    report = pack(
        write_tree(source, pngs("train/a/1.png", "train/b/1.png", "val/b/2.png")), dest, "--split", "val"
    )
    assert (list(report["splits"]), sp.open(dest)["b/2"].label) == (["val"], 1)


def test_another_split_is_added_to_a_dataset_and_shares_its_class_ids(tmp_path, source, dest, shard_format):
    pack(write_tree(source, class_tree(1, ("b", "c", "d"))), dest, "--format", shard_format)
    before = read_tree(dest)
    del before["manifest.json"]
    more = write_tree(tmp_path / "more", class_tree(1, ("a", "d")))
    report = pack(more, dest, "--split", "val", "--format", shard_format)
    assert report["classes"] == ["b", "c", "d", "a"]
    assert before.items() <= read_tree(dest).items()
    assert {s.key: (s.label, s["cls"]) for s in sp.open(dest, split="val")} == {
        "a/0": (3, b"3"),
        "d/0": (2, b"2"),
    }
    assert sp.validate(dest)["ok"]


def test_a_split_that_exists_is_refused(source, dest):
    pack(write_tree(source, class_tree()), dest)
    before = read_tree(dest)
    assert "train" in shardpack("pack", write_tree(source, class_tree(4)), dest, expect=2).stderr
    assert read_tree(dest) == before


@pytest.mark.parametrize(
    "option",
    [
        "--format=zip",
        "--shard-size=big",
        "--shard-size=0",
        "--threads=0",
        "--seed=x",
        "--split=../x",
        "--frob",
    ],
)
def test_a_wrong_option_is_named_and_nothing_is_written(source, dest, option):
    message = shardpack("pack", write_tree(source, class_tree()), dest, option, expect=2).stderr
    assert any(part in message for part in option.lstrip("-").split("="))
    assert not dest.exists()


@pytest.mark.parametrize(
    "options", [{"format": "zip"}, {"shard_size": "big"}, {"threads": 0}, {"split": "a/b"}]
)
def test_a_wrong_option_in_python_is_a_usage_error(source, dest, options):
    with pytest.raises(sp.UsageError):
        sp.pack(write_tree(source, class_tree()), dest, **options)


def test_python_raises_for_a_missing_source_and_a_bad_file(source, dest):
    with pytest.raises(sp.NotFoundError):
        sp.pack(source, dest)
    with pytest.raises(sp.CorruptDataError, match=r"cat/bad\.png"):
        sp.pack(write_tree(source, class_tree() | {"cat/bad.png": b"?"}), dest)
