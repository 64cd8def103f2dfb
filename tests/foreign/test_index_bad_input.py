"""Each way in which other programs' shards can be bad is named, with its file, its offset and the remedy."""

import gzip
import re

import pytest

import shardpack as sp
from support.cli import shardpack
from support.damage import flipped
from support.foreign_shards import (
    SAMPLE_BYTES,
    framed,
    labelled,
    records_of,
    samples_of,
    shard_of,
    tar_of,
    three_shards,
)
from support.images import png
from support.trees import read_tree, write_tree

TAR, RECORDS = shard_of(labelled(range(4))), records_of(labelled(range(4)))
RECORD_BYTES = len(records_of(labelled([0])))
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"
AGAIN = "download or write it again"


def changed(content: bytes, offset: int, new: bytes = b"?") -> bytes:
    return content[:offset] + new + content[offset + len(new) :]


def claiming(size: bytes, kind: bytes = b"0") -> bytes:
    """`TAR` with a second sample whose first header is sound but for what it claims."""
    header = changed(changed(changed(TAR[SAMPLE_BYTES:][:512], 124, size), 156, kind), 148, b" " * 8)
    return changed(TAR, SAMPLE_BYTES, changed(header, 148, b"%06o\0" % sum(header)))


# The shards, the finding's code, and what is said of the last of them.
CASES = {
    "cut in a member": ({"a.tar": TAR[:3700]}, "damaged", f"offset 2048: it is cut short.*{AGAIN}"),
    "cut between samples": ({"a.tar": TAR[:4096]}, "damaged", f"offset 4096: it is cut short.*{AGAIN}"),
    "never filled": ({"a.tar": TAR[:3700] + bytes(3 << 20)}, "damaged", f"offset 4096: .*zeros.*{AGAIN}"),
    "bad header": (
        {"a.tar": changed(TAR, 4100)},
        "damaged",
        f"offset 4096: a tar header is damaged.*{AGAIN}",
    ),
    "huge member": ({"a.tar": claiming(b"\x80\0\0\0\x7f" + b"\xff" * 7)}, "damaged", "offset 2048: .*limit"),
    "long member": ({"a.tar": claiming(b"07000000000")}, "damaged", "offset 2048: it is cut short"),
    "huge name": ({"a.tar": claiming(b"77777777777", b"L")}, "damaged", "offset 2048: .*limit"),
    "bad data": (
        {"a.tfrecord": changed(RECORDS, RECORD_BYTES + 90)},
        "damaged",
        f"offset {RECORD_BYTES}: a record fails its checksum.*{AGAIN}",
    ),
    "bad length": (
        {"a.tfrecord": changed(RECORDS, RECORD_BYTES + 6)},
        "damaged",
        f"offset {RECORD_BYTES}: a record's length fails its checksum",
    ),
    "cut record": (
        {"a.tfrecord": RECORDS[: RECORD_BYTES + 50]},
        "damaged",
        f"offset {RECORD_BYTES}: it is cut",
    ),
    "huge record": ({"a.tfrecord": framed(b"x", 2**63)}, "damaged", "offset 0: .*limit"),
    "no example": ({"a.tfrecord": framed(b"plain text")}, "damaged", "offset 0: .*not a tf.train.Example"),
    "apart": (
        {"a.tar": tar_of({"a.png": png(), "b.png": png(1), "a.json": b"{}"})},
        "apart",
        'offset 2048: members of "a" lie apart from those at offset 0.*--sort=name',
    ),
    "repeated": (
        {"a.tar": TAR, "b.tar": shard_of(labelled([7, 2]))},
        "repeated-key",
        'offset 2048: the key "s002" is also that of the sample at offset 4096 of a.tar.*--number-keys',
    ),
    "field twice": (
        {"a.tar": tar_of([("a.png", png()), ("a.png", png(1))])},
        "damaged",
        "offset 0: .*png twice",
    ),
    "gap": (
        {"a-08.tar": TAR, "a-10.tar": shard_of(labelled([7])), "a-09.tar": None},
        "missing",
        "gap.*download",
    ),
    "last of three": (
        {"a-0-of-3": RECORDS, "a-1-of-3": records_of(labelled([7])), "a-2-of-3": None},
        "missing",
        "it is missing",
    ),
    "pointer": ({"a.tar": POINTER}, "not-a-shard", "Git LFS pointer.*git lfs pull"),
    "pointer with no suffix": ({"train-00000-of-00001": POINTER}, "not-a-shard", "git lfs pull"),
    "web page": ({"a.tar": b"<html>Not found</html>"}, "not-a-shard", f"offset 0: .*{AGAIN}"),
    "empty": ({"a.tar": b""}, "not-a-shard", f"it is empty.*{AGAIN}"),
    "gzip": ({"a.tar.gz": gzip.compress(TAR)}, "compressed", "compressed with gzip.*shardpack convert"),
    "gzip by stealth": ({"a.tar": gzip.compress(TAR)}, "compressed", "shardpack convert"),
    "two formats": ({"a.tar": TAR, "b.tfrecord": RECORDS}, "other-format", "a folder of its own"),
}


@pytest.mark.parametrize("case", CASES)
def test_index_refuses_it_and_validate_finds_it(source, case):
    files, code, words = CASES[case]
    name, files = list(files)[-1], {path: data for path, data in files.items() if data is not None}
    with pytest.raises(sp.CorruptDataError, match=f"{re.escape(name)}: .*{words}"):
        sp.index(write_tree(source, files))
    assert read_tree(source) == files and not (source / ".work").exists()
    verdict = sp.validate(source)
    [finding] = (finding for finding in verdict["findings"] if finding["severity"] == "error")
    assert (verdict["ok"], finding["code"], finding["shard"]) == (False, code, name)
    assert re.search(words, finding["message"])


def test_all_bad_shards_are_named_at_once_and_skip_bad_leaves_them_out(source):
    write_tree(source, three_shards() | {"train-000003.tar": TAR[:700], "train-000005.tar": POINTER})
    said = shardpack("index", source, expect=1).stderr
    assert all(f"train-00000{n}.tar" in said for n in (3, 4, 5)) and "--skip-bad" in said
    assert "train-000003.tar" in shardpack("inspect", source, expect=1).stderr
    codes = sorted(warning["code"] for warning in sp.index(source, skip_bad=True)["warnings"])
    assert codes == ["damaged", "missing", "not-a-shard"]
    assert samples_of(source) == labelled(range(12))


def test_number_keys_takes_shards_whose_keys_repeat(source):
    sp.index(write_tree(source, {"a.tar": TAR, "b.tar": TAR}), number_keys=True)
    assert samples_of(source) == {f"{s}/{n}": labelled([n])[f"s00{n}"] for s in "ab" for n in range(4)}


def test_samples_that_follow_the_end_of_a_tar_are_taken_with_a_warning(source):
    [warning] = sp.index(write_tree(source, {"a.tar": TAR + shard_of(labelled([4]))}))["warnings"]
    assert warning["code"] == "early-end" and "a.tar: at offset 8192" in warning["message"]
    assert samples_of(source) == labelled(range(5))


def test_a_bad_label_or_image_is_a_warning(source):
    report = sp.index(
        write_tree(source, {"a.tar": tar_of({"a.cls": b"cat", "b.cls": b"0", "b.jpg": b"<html>"})})
    )
    assert [warning["code"] for warning in report["warnings"]] == ["bad-label", "bad-image"]
    assert sp.open(source).labels.tolist() == [-1, 0]


def test_a_shard_that_changed_after_indexing_is_never_read_as_good(source):
    sp.index(write_tree(source, three_shards()))
    with flipped(source / "train-000001.tar", SAMPLE_BYTES + 1600):
        with pytest.raises(sp.CorruptDataError, match=r"train-000001.tar.*2048.*shardpack index"):
            sp.open(source)["s005"]
        [finding] = sp.validate(source)["findings"]
        assert (finding["shard"], finding["key"]) == ("train-000001.tar", "s005")
        assert re.search("2048.*shardpack index", finding["message"])
    write_tree(source, {"train-000002.tar": shard_of(labelled(range(8, 20)))})
    with pytest.raises(sp.CorruptDataError, match=r"train-000002.tar.*shardpack index"):
        sp.open(source)["s008"]
    sp.index(source)
    assert samples_of(source) == labelled(range(20))


def test_a_folder_with_no_shards_is_wrong_usage(source):
    with pytest.raises(sp.UsageError, match=r"no tar or TFRecord shards.*pack"):
        sp.index(write_tree(source, {"cat/1.png": png()}))
    assert "does not exist" in shardpack("index", source / "absent", expect=2).stderr
    assert [path.name for path in source.iterdir()] == ["cat"]
