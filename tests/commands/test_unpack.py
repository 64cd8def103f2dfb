"""`unpack` restores the tree, writes nothing outside its folder and replaces no file."""

import os
import resource
import signal
import subprocess
import sys

import pytest

from support import services
from support.cli import shardpack
from support.damage import flipped, locate
from support.images import jpeg, png
from support.trees import awkward_tree, class_tree, pngs, read_tree, write_tree


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


TREES = {
    "awkward names": awkward_tree() | {os.fsdecode(b"cat/latin-\xe9.png"): png(99)},
    "split folders": class_tree(splits=("Train", "val")),
    "odd extensions": {
        "a.JPEG": jpeg(1),
        "a.png": png(2),
        "b.jpg": png(3),
        "a.json": b"{}",
        "b.jpg.TXT": b"",
    },
    "cls files": pngs("a.png", "b.png", "c.png") | {"a.cls": b"2\r\n", "b.cls": b"0", "c.cls": b"-1"},
}


@pytest.mark.parametrize("name", TREES)
def test_the_tree_comes_back_as_it_was(packed, out, shard_format, name):
    shardpack("unpack", packed(TREES[name], format=shard_format, shard_size="8KB"), out)
    assert read_tree(out) == TREES[name]


def test_cls_files_come_back_when_they_were_not_used_as_labels(packed, out, shard_format):
    shardpack("unpack", packed(TREES["cls files"], format=shard_format, no_labels=True), out)
    assert read_tree(out) == TREES["cls files"]


def test_one_split_can_be_chosen(packed, out):
    tree = class_tree(splits=("train", "val"))
    assert isinstance(shardpack("unpack", packed(tree), out, "--split", "val", "--json").json, dict)
    assert read_tree(out) == {path: content for path, content in tree.items() if path.startswith("val/")}


def test_other_files_in_the_folder_are_kept(packed, out):
    shardpack("unpack", packed(class_tree()), write_tree(out, {"cat/mine.txt": b"mine"}))
    assert read_tree(out) == class_tree() | {"cat/mine.txt": b"mine"}


@pytest.mark.parametrize("path", ["dog/2.png", "dog"])
def test_a_file_in_the_way_is_named_before_anything_is_written(packed, out, path):
    assert (
        path in shardpack("unpack", packed(class_tree()), write_tree(out, {path: b"mine"}), expect=2).stderr
    )
    assert read_tree(out) == {path: b"mine"}


@pytest.mark.parametrize(("link", "target"), [("cat", "."), ("cat/0.png", "new.png")], ids=["folder", "file"])
def test_a_link_in_the_folder_is_not_followed_out_of_it(tmp_path, packed, out, link, target):
    outside = write_tree(tmp_path / "outside", {})
    (out / link).parent.mkdir(parents=True)
    (out / link).symlink_to(outside / target)
    shardpack("unpack", packed(class_tree()), out, expect=2)
    assert read_tree(outside) == {}


def test_splits_packed_from_different_trees_never_overwrite_each_other(tmp_path, source, dest, out):
    shardpack("pack", write_tree(source, {"a.png": png(1)}), dest)
    shardpack("pack", write_tree(tmp_path / "more", {"a.png": png(2)}), dest, "--split", "val")
    result = shardpack("unpack", dest, out, expect=None)
    assert (result.code, sorted(read_tree(out).values())) in ((2, []), (0, sorted([png(1), png(2)])))


def test_a_damaged_sample_is_never_written(packed, out, shard_format):
    tree = class_tree()
    dataset = packed(tree, format=shard_format)
    shard, start = locate(dataset, tree["cat/1.png"])
    with flipped(shard, start + 50):
        assert "cat/1" in shardpack("unpack", dataset, out, expect=1).stderr
    assert read_tree(out).items() < tree.items()


def test_a_file_of_the_same_size_with_other_bytes_is_in_the_way(packed, out):
    mine = {"dog/2.png": png(99)}
    assert "dog/2.png" in shardpack("unpack", packed(class_tree()), write_tree(out, mine), expect=2).stderr
    assert read_tree(out) == mine


def test_after_a_full_disk_the_same_command_finishes(tmp_path, packed, out):
    tree = class_tree(each=10)
    dataset = packed(tree)
    with services.slowfs(out, tmp_path / "mount", "--enospc-after", 5 * len(png()) + 9) as mount:
        assert "run the command again" in shardpack("unpack", dataset, mount.path, expect=3).stderr
    assert {}.items() < read_tree(out).items() < tree.items()
    assert shardpack("unpack", dataset, out, "--json").json["files"] == len(tree)
    assert read_tree(out) == tree


def test_a_killed_run_leaves_no_part_of_a_file_under_its_name(packed, out):
    tree = class_tree()
    dataset = packed(tree)
    # Python ignores the signal for a file that is too large, and by default it kills.
    script = (
        "import signal, sys; from shardpack import _native; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); "
        "_native.run(sys.argv[1:])"
    )

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    killed = subprocess.run([sys.executable, "-B", "-c", script, "unpack", dataset, out], preexec_fn=limit)
    assert killed.returncode == -signal.SIGXFSZ
    assert read_tree(out) and not read_tree(out).keys() & tree.keys()
    shardpack("unpack", dataset, out)
    assert read_tree(out) == tree
