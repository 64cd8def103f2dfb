"""`validate --fail-on` and `--ignore`."""

import re

import pytest

import shardpack as sp
from support.cli import shardpack
from support.damage import flipped, locate
from support.images import jpeg, png
from support.paths import ROOT
from support.trees import class_tree

FLAWS = {"val/dog/copy.png": png(0), "train/cat/turned.jpg": jpeg(50, orientation=6)}
TREE = class_tree(splits=("train", "val")) | FLAWS
HARMLESS = "exif-rotation,uneven-fields"


@pytest.fixture
def dataset(packed):
    return packed(TREE)


def severities(verdict: dict) -> dict[str, str]:
    return {finding["code"]: finding["severity"] for finding in verdict["findings"]}


def test_fail_on_makes_errors_of_those_codes_alone(dataset):
    verdict = shardpack("validate", dataset, "--fail-on", "split-leak,duplicate", "--json", expect=1).json
    assert verdict == sp.validate(dataset, fail_on=["split-leak", "duplicate"])
    assert [code for code, severity in severities(verdict).items() if severity == "error"] == ["split-leak"]
    assert sp.validate(dataset, fail_on="duplicate")["ok"]


def test_ignore_leaves_findings_out_and_counts_them(dataset):
    verdict = sp.validate(dataset, strict=True, ignore=HARMLESS)
    assert not verdict["ok"] and severities(verdict).keys() == {"split-leak", "label-conflict"}
    assert verdict["ignored"] == {"exif-rotation": 1, "uneven-fields": 1}
    flags = ["--strict", "--ignore", HARMLESS, "--ignore", "split-leak,label-conflict"]
    assert "ignored [split-leak] 1 finding" in shardpack("validate", dataset, *flags).text


def test_damage_fails_whatever_the_flags(dataset):
    with flipped(*locate(dataset, png(1))):
        verdict = sp.validate(dataset, fail_on="duplicate", ignore=HARMLESS)
        assert not verdict["ok"] and severities(verdict)["checksum"] == "error"
        assert "cannot be ignored" in shardpack("validate", dataset, "--ignore", "checksum", expect=2).stderr


def test_a_mistyped_code_is_refused(dataset):
    with pytest.raises(sp.UsageError, match='did you mean "split-leak"'):
        sp.validate(dataset, fail_on=["split_leak"])


def test_a_code_that_is_not_looked_for_gets_a_warning(dataset):
    assert "without --quick" in shardpack("validate", dataset, "--quick", "--fail-on", "box-outside").stderr


def test_a_pair_has_both_halves(dataset):
    pairs = [finding for finding in sp.validate(dataset)["findings"] if "other" in finding]
    assert [(it["code"], it["split"], it["key"]) for it in pairs] == [
        ("split-leak", "val", "dog/copy"),
        ("label-conflict", "val", "dog/copy"),
    ]
    assert all(it["other"] == {"split": "train", "shard": "train-000000.tar", "key": "cat/0"} for it in pairs)


def test_findings_past_the_first_thousand_are_counted_as_ignored(dest):
    with sp.Writer(dest) as writer:
        for n in range(1010):
            writer.write(str(n), {"png": png()})
    verdict = sp.validate(dest, strict=True, ignore="duplicate")
    assert (verdict["ok"], verdict["findings"], verdict["ignored"]) == (True, [], {"duplicate": 1009})


def test_every_code_in_the_manual_is_known(dataset):
    manual = (ROOT / "docs/ci.md").read_text().split("### Findings")[1].split("\n## ")[0]
    first_cells = "".join(re.findall(r"^\| (`.*?) \|", manual, re.MULTILINE))
    codes = re.findall(r"`([a-z-]+)`", first_cells)
    assert len(codes) > 25
    shardpack("validate", dataset, "--fail-on", ",".join(codes), expect=1)


def test_the_manuals_github_step_fails_on_a_leak_and_not_on_exif(packed, dataset):
    step = re.search(r"run: shardpack validate \S+ (.*)", (ROOT / "docs/ci.md").read_text())[1].split()
    shardpack("validate", dataset, *step, expect=1)
    shardpack("validate", packed({path: TREE[path] for path in TREE if "copy" not in path}), *step)
