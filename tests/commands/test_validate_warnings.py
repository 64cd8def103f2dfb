"""The warnings of `validate` about data that is whole but may spoil a training run."""

import pytest

import shardpack as sp
from support.cli import shardpack
from support.foreign_shards import tar_of
from support.images import jpeg, png
from support.trees import class_tree, write_tree

CLEAN = class_tree(splits=("train", "val"))
JPEGS = {path.replace(".png", ".jpg"): jpeg(n) for n, path in enumerate(CLEAN)}
# The tree, and each finding's code, split, key and some of its words.
CASES = {
    "clean": (CLEAN, []),
    "duplicate": (CLEAN | {"train/cat/copy.png": png(0)}, [("duplicate", "train", "cat/copy", '"cat/0"')]),
    "leak": (CLEAN | {"val/cat/copy.png": png(0)}, [("split-leak", "val", "cat/copy", '"cat/0" in train')]),
    "two labels": (
        CLEAN | {"train/dog/copy.png": png(0)},
        [("duplicate", "train", "dog/copy", '"cat/0"'), ("label-conflict", "train", "dog/copy", "it is dog")],
    ),
    "missing class": (CLEAN | {"train/ant/0.png": png(50)}, [("missing-class", "val", None, "ant")]),
    "unlabelled split": (CLEAN | {"test/0.png": png(50)}, []),
    "rotated": (
        JPEGS | {"val/dog/x.jpg": jpeg(50, orientation=6)},
        [("exif-rotation", "val", "dog/x", "is 6")],
    ),
    "extension": (CLEAN | {"val/dog/x.JPEG": png(50)}, [("wrong-extension", "val", "dog/x", "holds png")]),
    "another spelling": (JPEGS | {"val/dog/x.JPEG": jpeg(50)}, []),
    "uneven": (CLEAN | {"val/dog/1.txt": b"hi"}, [("uneven-fields", "val", "dog/1", "(cls, png, txt)")]),
}


@pytest.mark.parametrize("case", CASES)
def test_each_is_a_warning_that_strict_fails_on(packed, shard_format, case):
    tree, wanted = CASES[case]
    dataset = packed(tree, format=shard_format)
    verdict = sp.validate(dataset)
    assert verdict["ok"]
    assert [(f["code"], f["split"], f["key"]) for f in verdict["findings"]] == [each[:3] for each in wanted]
    for finding, (*_, words) in zip(verdict["findings"], wanted, strict=True):
        assert finding["severity"] == "warning" and words in finding["message"]
    assert sp.validate(dataset, quick=True, strict=True) == verdict | {"ok": not wanted}


def test_the_exit_code_is_for_ci(packed):
    dataset = packed(CASES["leak"][0])
    assert "cat/copy" in shardpack("validate", dataset).text
    assert "not valid: 0 errors, 1 warning" in shardpack("validate", dataset, "--strict", expect=1).text
    shardpack("validate", dataset, "--strict", "--split", "train")


def test_an_image_that_was_converted_has_no_wrong_extension(packed):
    assert sp.validate(packed(CLEAN, image_format="jpg"))["findings"] == []


def test_a_duplicate_is_found_across_an_append(source, dest):
    sp.pack(write_tree(source, class_tree()), dest)
    sp.pack(write_tree(source, {"cat/new.png": png(1)}), dest, append=True)
    [finding] = sp.validate(dest)["findings"]
    assert (finding["code"], finding["key"], finding["shard"]) == ("duplicate", "cat/new", "train-000001.tar")


def test_in_foreign_shards_the_extension_is_the_members(source):
    [finding] = sp.validate(write_tree(source, {"a.tar": tar_of({"a.jpg": png(), "b.jpg": jpeg()})}))[
        "findings"
    ]
    assert (finding["code"], finding["key"]) == ("wrong-extension", "a")


def test_a_flood_is_counted_and_samples_without_images_are_no_duplicates(dest):
    image = png()
    for split, fields in {"train": {"png": image}, "text": {"txt": "same"}}.items():
        with sp.Writer(dest, split=split) as writer:
            for n in range(1051):
                writer.write(str(n), fields)
    findings = sp.validate(dest)["findings"]
    assert len(findings) == 1001 and findings[-1]["message"].startswith("50 more")
