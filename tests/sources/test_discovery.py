"""How a tree's folders and files become splits, classes, labels and fields."""

import os
import shutil

import pytest

import shardpack as sp
from support.cli import OBEYING_PERMISSIONS, pack, shardpack, skips, warning_codes
from support.images import png
from support.trees import class_tree, pngs, write_tree


def labels(dataset, split=None) -> dict[str, int | None]:
    return {sample.key: sample.label for sample in sp.open(dataset, split=split)}


def test_class_folders_are_numbered_in_sorted_order(source, dest, shard_format):
    write_tree(source, pngs("dog/1.png", "cat/1.png", "cat/indoors/2.png"))
    report = pack(source, dest, "--format", shard_format)
    assert (report["classes"], report["skipped"], warning_codes(report)) == (["cat", "dog"], [], set())
    assert labels(dest) == {"cat/1": 0, "cat/indoors/2": 0, "dog/1": 1}


def test_a_flat_folder_has_no_labels(source, dest, shard_format):
    assert pack(write_tree(source, pngs("a.png", "b.png")), dest, "--format", shard_format)["classes"] == []
    assert labels(dest) == {"a": None, "b": None}


@pytest.mark.parametrize(
    ("litter", "reported"),
    [
        (".ipynb_checkpoints/x.png", ".ipynb_checkpoints"),
        ("__MACOSX/a/1.png", "__MACOSX"),
        (".DS_Store", ".DS_Store"),
        ("a/._1.png", "a/._1.png"),
        ("a/Thumbs.db", "a/Thumbs.db"),
    ],
)
def test_hidden_files_are_reported_and_are_neither_samples_nor_classes(source, dest, litter, reported):
    report = pack(write_tree(source, pngs("a/1.png", "b/1.png", litter)), dest)
    assert (report["classes"], skips(report)) == (["a", "b"], {reported: "hidden"})
    assert labels(dest) == {"a/1": 0, "b/1": 1}


def test_files_that_belong_to_no_image_are_reported(source, dest):
    report = pack(write_tree(source, class_tree() | {"README": b"hello", "cat/orphan.json": b"{}"}), dest)
    assert skips(report) == {"README": "not-image", "cat/orphan.json": "not-image"}
    assert report["skipped_counts"] == {"not-image": 2}


def test_a_class_absent_from_val_renumbers_nothing(packed, shard_format):
    tree = pngs("train/a/1.png", "train/b/1.png", "train/c/1.png", "val/a/1.png", "val/c/1.png")
    dataset = packed(tree, format=shard_format)
    assert labels(dataset, "train") == {"a/1": 0, "b/1": 1, "c/1": 2}
    assert labels(dataset, "val") == {"a/1": 0, "c/1": 2}


def test_a_class_absent_from_train_is_warned_of(source, dest):
    report = pack(write_tree(source, pngs("train/a/1.png", "train/c/1.png", "val/b/1.png")), dest)
    assert report["classes"] == ["a", "b", "c"]
    assert "untrained-class" in warning_codes(report)


def test_an_empty_class_folder_keeps_its_id_with_a_warning(source, dest):
    report = pack(write_tree(source, pngs("a/1.png", "c/1.png") | {"b/": b""}), dest)
    assert (report["classes"], warning_codes(report)) == (["a", "b", "c"], {"empty-class"})
    assert labels(dest) == {"a/1": 0, "c/1": 2}


def test_numbered_folders_sort_as_text_with_a_warning(source, dest):
    result = shardpack("pack", write_tree(source, class_tree(1, ("0", "1", "2", "10"))), dest, "--json")
    assert (result.json["classes"], warning_codes(result.json)) == (
        ["0", "1", "10", "2"],
        {"numbered-classes"},
    )
    assert "sorted as text" in result.stderr


def test_a_folder_named_images_is_never_a_class(source, dest):
    report = pack(write_tree(source, pngs("train/a/1.png", "train/b/1.png", "val/images/1.png")), dest)
    assert report["classes"] == ["a", "b"]
    assert "no-labels" in warning_codes(report)
    assert labels(dest, "val") == {"images/1": None}


def test_split_folders_are_not_classes(source, dest):
    report = pack(write_tree(source, pngs("train/a.png", "test/b.png")), dest)
    assert (report["classes"], set(report["splits"])) == ([], {"train", "test"})
    assert (labels(dest, "train"), labels(dest, "test")) == ({"a": None}, {"b": None})


def test_train_beside_bus_and_car_is_a_class(source, dest):
    assert pack(write_tree(source, class_tree(1, ("bus", "car", "train"))), dest)["classes"] == [
        "bus",
        "car",
        "train",
    ]


def test_folders_that_could_be_splits_or_classes_are_refused(source, dest):
    write_tree(source, class_tree(1, splits=("train", "val", "extra")))
    message = shardpack("pack", source, dest, expect=2).stderr
    assert "extra" in message and "--split" in message


def test_an_image_beside_the_class_folders_has_no_label(source, dest, shard_format):
    report = pack(write_tree(source, pngs("a/1.png", "b/1.png", "loose.png")), dest, "--format", shard_format)
    assert "unlabelled" in warning_codes(report)
    assert labels(dest) == {"a/1": 0, "b/1": 1, "loose": None}


def test_files_that_share_an_images_stem_are_its_fields(packed, shard_format):
    tree = pngs("a.png", "b.png") | {"a.json": b'{ "x":1 }\r\n', "a.TXT": b"", "b.png.json": b"[]"}
    found = {s.key: {name: s[name] for name in s.fields} for s in sp.open(packed(tree, format=shard_format))}
    assert found == {
        "a": {"json": tree["a.json"], "png": tree["a.png"], "txt": b""},
        "b": {"json": b"[]", "png": tree["b.png"]},
    }


@pytest.mark.parametrize(
    "content", [b"3", b"3\r\n", b" 03 ", b"3.0", b'"3"', b"\xef\xbb\xbf3\n", "3\r\n".encode("utf-16")]
)
def test_a_cls_file_is_the_label_however_it_was_saved(packed, content):
    sample = sp.open(packed({"cat/a.png": png(), "cat/a.cls": content}))[0]
    assert (sample.label, sample["cls"]) == (3, b"3")


def test_cls_files_may_hold_class_names(packed, shard_format):
    dataset = packed(pngs("a.png", "b.png") | {"a.cls": b"sea lion\n", "b.cls": b"cat"}, format=shard_format)
    assert (list(sp.open(dataset).classes), labels(dataset)) == (["cat", "sea lion"], {"a": 1, "b": 0})


@pytest.mark.parametrize("content", [b"", b"1 2", b"2.5", b"-2", b"cat", b"99999999999", b"\xff"])
def test_a_cls_file_that_is_not_one_label_is_named(source, dest, content):
    write_tree(source, pngs("a.png", "b.png", "c.png") | {"a.cls": b"0", "b.cls": b"1", "c.cls": content})
    assert "c.cls" in shardpack("pack", source, dest, expect=1).stderr
    assert skips(pack(source, dest, "--skip-bad"))["c.cls"] == "bad-label"
    assert labels(dest) == {"a": 0, "b": 1}


def test_links_to_files_and_folders_are_followed(tmp_path, source, dest):
    elsewhere = write_tree(tmp_path / "elsewhere", pngs("1.png"))
    (write_tree(source, {"cat/": b""}) / "dog").symlink_to(elsewhere)
    (source / "cat/2.png").symlink_to(elsewhere / "1.png")
    pack(source, dest)
    assert labels(dest) == {"cat/2": 0, "dog/1": 1}


def test_a_packed_set_is_read_without_listing_its_folder(packed):
    dataset = packed(class_tree())
    # Files in a folder with only this permission can be opened, but not listed.
    dataset.chmod(0o111)
    try:
        assert shardpack("cat", dataset, "cat/0", under=OBEYING_PERMISSIONS).stdout == png(0)
    finally:
        dataset.chmod(0o755)


def test_the_order_in_which_files_were_made_and_their_times_do_not_reach_the_output(tmp_path, source, dest):
    tree = class_tree(10)
    first = pack(write_tree(source, tree), dest)
    shutil.rmtree(source)
    other = write_tree(tmp_path / "other", dict(reversed(tree.items())))
    os.utime(other / "cat/0.png", (1, 1))
    assert pack(other, tmp_path / "again")["fingerprint"] == first["fingerprint"]
