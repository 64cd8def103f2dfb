"""`edit` drops and relabels samples in place, and later runs honour that."""

import csv
import json

import pytest
from braceexpand import braceexpand

import shardpack as sp
from support.changing import SMALL_SHARDS, contents, counts, labels_in_tars, pets, stamps
from support.cli import shardpack, warning_codes
from support.images import png
from support.trees import read_tree, write_tree


@pytest.fixture
def edit(dest, tmp_path):
    """Edits with files that have these texts."""

    def run(drop=None, labels=None, **options):
        for name, text in {"drop": drop, "labels": labels}.items():
            if text is not None:
                options[name] = tmp_path / f"{name}.txt"
                options[name].write_text(text)
        report = sp.edit(dest, **options)
        assert sp.validate(dest)["ok"]
        return report

    return run


@pytest.fixture
def packed(source, dest):
    sp.pack(write_tree(source, pets()), dest, **SMALL_SHARDS)


def classes(dest):
    return {key: "+".join(names) for (_, key), (names, _) in contents(dest).items()}


def exported(dest, tmp_path):
    shardpack("export", dest, tmp_path / "table.csv")
    with open(tmp_path / "table.csv", newline="") as file:
        return {row["source_path"]: row for row in csv.DictReader(file)}


def saved(rows, tmp_path, delimiter=";"):
    with open(tmp_path / "saved.csv", "w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, next(iter(rows.values())), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows.values())
    return tmp_path / "saved.csv"


@pytest.mark.parametrize("options", [{}, {"format": "tfrecord"}, {"zstd": True}], ids=str)
def test_edits_change_their_samples_and_no_others(source, dest, edit, options):
    sp.pack(write_tree(source, pets()), dest, **SMALL_SHARDS | options)
    expected = contents(dest)
    order = sp.open(dest).keys()
    order.remove("cat/0")
    report = edit(drop="# wrong\ncat/0\n", labels="key,class\ncat/2,dog\ndog/1,bird\ndog/3,dog")
    assert counts(report) == {"removed": 1, "relabelled": 2} and "new-class" in warning_codes(report)
    del expected["train", "cat/0"]
    expected["train", "cat/2"][0][:] = ["dog"]
    expected["train", "dog/1"][0][:] = ["bird"]
    assert contents(dest) == expected and list(sp.open(dest).keys()) == order
    assert report["classes"] == ["cat", "dog", "bird"]


def test_other_readers_see_the_change_and_a_dropped_images_bytes_are_gone(packed, dest, edit):
    before = stamps(dest)
    assert counts(edit(drop="cat/0", dry_run=True)) == {"removed": 1} and stamps(dest) == before
    edit(drop="cat/0", labels="cat/2 dog")
    assert labels_in_tars(dest) == {sample.key: sample.label for sample in sp.open(dest)}
    assert not any(png(0) in content for content in read_tree(dest).values())
    assert edit(drop="cat/0", labels="cat/2 dog")["unchanged"]


def test_later_runs_honour_edits_until_they_are_cleared(packed, source, dest, edit):
    edit(drop="cat/0.png", labels="file,label\ncat/2.png,dog")
    edited = read_tree(dest)
    for mode in ("append", "sync"):
        report = sp.pack(source, dest, **{mode: True})
        assert report["unchanged"] and report["warnings"] == []
    for pattern in ("*.tar", "*.index"):
        for path in dest.glob(pattern):
            path.unlink()
        sp.pack(source, dest, repair=True)
        assert read_tree(dest) == edited

    (source / "ant").mkdir()
    for name in ("0.png", "2.png"):
        (source / "cat" / name).rename(source / "ant" / name)
    sp.pack(source, dest, sync=True)
    assert sp.pack(source, dest, sync=True)["unchanged"]
    assert classes(dest)["ant/2"] == "dog" and "ant/0" not in classes(dest)

    assert edit(clear=True)["recorded_edits"] == 0
    assert counts(sp.pack(source, dest, sync=True)) == {"added": 1, "relabelled": 1}


@pytest.mark.parametrize(("stored", "typed"), [("caf\xe9", "cafe\u0301"), ("cafe\u0301", "caf\xe9")])
def test_a_key_is_found_however_its_accents_are_stored(source, dest, tmp_path, stored, typed):
    sp.pack(write_tree(source, pets() | {f"cat/{stored}.png": png(99)}), dest)
    (tmp_path / "keys").write_text(f"cat/{typed}")
    assert sp.edit(dest, drop=tmp_path / "keys")["changes"]["removed"] == 1


def test_the_pattern_stays_short_and_webdataset_expands_it(source, dest, tmp_path):
    sp.pack(write_tree(source, pets(40)), dest, shard_size=1)
    (tmp_path / "keys").write_text(sp.open(dest).keys()[20])
    pattern = sp.edit(dest, drop=tmp_path / "keys")["splits"]["train"]["pattern"]
    assert len(pattern) < 100
    assert sorted(braceexpand(pattern)) == sorted(shard.name for shard in dest.glob("*.tar"))


def test_what_convert_drops_stays_dropped(packed, source, dest, tmp_path):
    (tmp_path / "keys").write_text("cat/0")
    shardpack("convert", dest, tmp_path / "less", "--drop", tmp_path / "keys")
    for mode in ("append", "sync"):
        assert sp.pack(source, tmp_path / "less", **{mode: True})["unchanged"]


def test_convert_keeps_known_class_ids_and_points_to_edit_for_a_few_rows(source, dest, tmp_path):
    sp.pack(write_tree(source, pets(2)), dest, classes=["dog", "cat"])
    table = tmp_path / "t.csv"
    table.write_text("file,label\ncat/0,ant\n")
    assert "shardpack edit" in shardpack("convert", dest, tmp_path / "a", "--labels", table, expect=1).stderr
    table.write_text("file,label\ncat/0,ant\ndog/1,cat\n")
    assert shardpack("convert", dest, tmp_path / "b", "--labels", table, "--json").json["classes"] == [
        "dog",
        "cat",
        "ant",
    ]


def test_exports_table_may_be_changed_in_a_spreadsheet(source, dest, tmp_path):
    paths = ["007/a.png", "NA/b.png", "=x/c.png", "NA/d.png", "NA/e.png", "NA/f.png"]
    sp.pack(write_tree(source, {path: png(n) for n, path in enumerate(paths)}), dest)
    rows = {path.lstrip("'"): row for path, row in exported(dest, tmp_path).items()}
    assert sp.edit(dest, labels=saved(rows, tmp_path))["unchanged"]
    rows["007/a.png"] |= {"class": "7", "key": "1"}
    rows["NA/b.png"]["class"] = "'=x"
    rows["NA/d.png"]["label"] = "0"
    del rows["NA/e.png"]
    assert counts(sp.edit(dest, labels=saved(rows, tmp_path))) == {"relabelled": 2}
    assert classes(dest) == {
        "007/a": "007",
        "NA/b": "=x",
        "=x/c": "=x",
        "NA/d": "007",
        "NA/e": "NA",
        "NA/f": "NA",
    }
    rows["NA/f.png"] |= {"class": "007", "label": "1"}
    with pytest.raises(sp.CorruptDataError, match="both changed"):
        sp.edit(dest, labels=saved(rows, tmp_path))
    assert counts(sp.edit(dest, drop=saved({"": rows["NA/f.png"]}, tmp_path))) == {"removed": 1}


def test_lists_of_labels_are_edited_by_name_or_by_number(source, dest, tmp_path, edit):
    tree = {"a.png": png(1), "b.png": png(2), "t.json": json.dumps({"a": ["x", "y"], "b": ["z"]}).encode()}
    sp.pack(write_tree(source, tree), dest, labels="t.json")
    rows = exported(dest, tmp_path)
    rows["a.png"]["class"] = "z"
    rows["b.png"]["labels"] = "0 2"
    sp.edit(dest, labels=saved(rows, tmp_path, ","))
    assert classes(dest) == {"a": "y+z", "b": "x+z"}
    edit(labels="key,labels\na,x|y\nb,")
    assert classes(dest) == {"a": "x+y", "b": ""}


def test_a_key_in_two_splits_needs_its_split(source, dest, edit):
    sp.pack(
        write_tree(source, {f"{split}/cat/{n}.png": png(n) for split in ("train", "val") for n in (0, 1)}),
        dest,
    )
    with pytest.raises(sp.CorruptDataError, match="--split"):
        edit(drop="cat/0")
    edit(drop="val\tcat/0")
    assert set(edit(drop="cat/1", split="val")["splits"]) == {"train"}
    assert sp.pack(source, dest, append=True)["unchanged"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"drop": "cat/O\ncat/2"}, 'line 1: there is no key "cat/O"'),
        ({"labels": "key,class\ncat/0,dog\ncat/0,ant"}, "another class"),
        ({"labels": "key,label\ncat/0,7"}, "not the number of one of the 2 classes"),
        ({"labels": '{"cat/0": ["cat", "dog"]}'}, "one each"),
        ({"labels": "key\ncat/0"}, "no column of classes"),
        ({"drop": "\n".join(pets())}, "no sample would be left"),
        ({}, "nothing to edit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_followed_changes_nothing(packed, dest, edit, files, words):
    before = read_tree(dest)
    with pytest.raises(sp.ShardpackError) as caught:
        edit(**files)
    assert words in str(caught.value) and read_tree(dest) == before


def test_damage_is_not_copied_into_a_new_shard_but_may_be_dropped(packed, dest, tmp_path, edit):
    [shard] = [path for path in dest.glob("*.tar") if png(0) in path.read_bytes()]
    shard.write_bytes(shard.read_bytes().replace(png(0), png(0)[::-1]))
    neighbour = next(
        row["key"]
        for path, row in exported(dest, tmp_path).items()
        if row["shard"] == shard.name and path != "cat/0.png"
    )
    with pytest.raises(sp.CorruptDataError, match="--repair"):
        edit(drop=neighbour)
    assert counts(edit(drop="cat/0")) == {"removed": 1}
