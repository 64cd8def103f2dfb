"""Bad sources and destinations get a clear error or a reported skip, and never half a dataset."""

import os
from pathlib import Path

import pytest
from braceexpand import braceexpand

import shardpack as sp
from support.cli import OBEYING_PERMISSIONS, pack, shardpack, skips
from support.damage import shards_of
from support.images import jpeg, png
from support.trees import class_tree, png_keys, read_tree, write_tree


def assert_no_dataset(dest: Path) -> None:
    assert {path.name for path in dest.glob("*")} <= {".work"}
    with pytest.raises(sp.ShardpackError):
        sp.open(dest)


def holding(content: bytes):
    return lambda path: path.write_bytes(content)


def linking_to(target: str):
    return lambda path: path.symlink_to(target)


def unreadable_file(path: Path) -> None:
    path.write_bytes(png())
    path.chmod(0)


# The path of each, how it is made, and the code of its skip.
BAD_FILES = {
    "empty": ("cat/bad.png", holding(b""), "bad-image"),
    "cut jpeg": ("cat/bad.jpg", holding(jpeg(size=(64, 64))[:1800]), "bad-image"),
    "cut png": ("cat/bad.png", holding(png()[:-20]), "bad-image"),
    "web page": ("cat/bad.jpg", holding(b"<!DOCTYPE html><html>Not found</html>"), "bad-image"),
    "unreadable file": ("cat/bad.png", unreadable_file, "unreadable"),
    "unreadable folder": ("cat/bad", lambda path: path.mkdir(mode=0), "unreadable"),
    "broken link": ("cat/bad.png", linking_to("gone.png"), "unreadable"),
    "link to itself": ("cat/bad.png", linking_to("bad.png"), "unreadable"),
    "link to a folder above": ("cat/bad", linking_to(".."), "unreadable"),
    "named pipe": ("cat/bad.png", os.mkfifo, "unreadable"),
}


@pytest.fixture(params=BAD_FILES)
def bad_file(request, source) -> tuple[str, str]:
    """Makes `source` a `class_tree()` with one bad file more, and returns that file's path and code."""
    path, make, code = BAD_FILES[request.param]
    make(write_tree(source, class_tree()) / path)
    return path, code


def test_a_bad_file_fails_the_pack_by_name(source, dest, bad_file):
    message = shardpack("pack", source, dest, expect=1, under=OBEYING_PERMISSIONS).stderr
    assert bad_file[0] in message and "--skip-bad" in message
    assert_no_dataset(dest)


def test_skip_bad_reports_the_file_and_packs_the_rest(source, dest, bad_file, shard_format):
    report = pack(source, dest, "--skip-bad", "--format", shard_format, under=OBEYING_PERMISSIONS)
    assert (skips(report), report["skipped_counts"]) == (dict([bad_file]), {bad_file[1]: 1})
    assert sorted(sp.open(dest).keys()) == png_keys(class_tree())
    assert sp.validate(dest)["ok"]


# The kernel lists the first as empty and the second as a page long, whatever they hold.
@pytest.mark.parametrize(
    "target", ["/proc/version", "/sys/devices/system/cpu/online"], ids=["grown", "shrunk"]
)
def test_a_file_that_is_not_its_listed_size_is_never_packed(source, dest, shard_format, target):
    (write_tree(source, class_tree()) / "cat/0.txt").symlink_to(target)
    assert os.stat(target).st_size != len(Path(target).read_bytes())
    assert "cat/0.txt" in shardpack("pack", source, dest, "--format", shard_format, expect=1).stderr
    assert_no_dataset(dest)
    assert skips(pack(source, dest, "--format", shard_format, "--skip-bad"))["cat/0.txt"] == "changed"
    assert all("txt" not in sample.fields for sample in sp.open(dest))
    assert sp.validate(dest)["ok"]


def test_a_shard_whose_files_are_all_bad_is_not_written(source, dest, shard_format):
    write_tree(source, class_tree(2) | {"cat/00.png": b"not an image"})
    report = pack(source, dest, "--skip-bad", "--shard-size", 1, "--no-shuffle", "--format", shard_format)
    names = [shard.name for shard in shards_of(dest)]
    assert len(names) == 4
    assert list(braceexpand(report["splits"]["train"]["pattern"])) == names
    assert sp.validate(dest)["ok"]


def test_a_source_of_only_bad_files_is_no_dataset_even_with_skip_bad(source, dest):
    shardpack("pack", write_tree(source, {"a.png": b"?", "b.png": b"?"}), dest, "--skip-bad", expect=1)
    assert_no_dataset(dest)


def test_a_pack_succeeds_once_the_bad_file_is_mended(tmp_path, source, dest):
    write_tree(source, class_tree() | {"dog/2.png": b"not an image"})
    pack(source, dest, "--shard-size", 4000, expect=1)
    write_tree(source, class_tree())
    pack(source, dest, "--shard-size", 4000)
    pack(source, tmp_path / "clean", "--shard-size", 4000)
    assert read_tree(dest) == read_tree(tmp_path / "clean")


def test_a_missing_source_is_wrong_usage(source, dest):
    assert str(source) in shardpack("pack", source, dest, expect=2).stderr
    assert not dest.exists()


def test_a_source_that_is_a_file_is_wrong_usage(source, dest):
    source.write_bytes(png())
    assert str(source) in shardpack("pack", source, dest, expect=2).stderr


@pytest.mark.parametrize("tree", [{}, {"cat/": b""}, {"notes.txt": b"hello"}])
def test_a_source_without_images_says_so(source, dest, tree):
    assert "no images" in shardpack("pack", write_tree(source, tree), dest, expect=1).stderr
    assert_no_dataset(dest)


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json", "train-000000.tar", "photos/1.png"])
def test_a_destination_that_holds_something_else_is_left_alone(source, dest, name):
    write_tree(dest, {name: b'{"mine": true}'})
    assert str(dest) in shardpack("pack", write_tree(source, class_tree()), dest, expect=2).stderr
    assert read_tree(dest) == {name: b'{"mine": true}'}


def test_a_destination_that_is_a_file_is_left_alone(source, dest):
    dest.write_bytes(b"mine")
    shardpack("pack", write_tree(source, class_tree()), dest, expect=2)
    assert dest.read_bytes() == b"mine"


@pytest.mark.parametrize(
    "inside", ["source", "source/out", "source/cat/new/out", "link/out", "other/../source/out"]
)
def test_a_destination_inside_the_source_is_refused(tmp_path, source, inside):
    (tmp_path / "link").symlink_to(write_tree(source, class_tree()))
    (tmp_path / "other").mkdir()
    before = sorted(source.rglob("*"))
    shardpack("pack", "source", inside, cwd=tmp_path, expect=2)
    assert sorted(source.rglob("*")) == before


def test_a_destination_that_cannot_be_written_is_a_storage_failure(source, dest):
    dest.mkdir(mode=0o555)
    result = shardpack("pack", write_tree(source, class_tree()), dest, expect=3, under=OBEYING_PERMISSIONS)
    assert str(dest) in result.stderr


def test_a_write_that_fails_half_way_leaves_no_dataset(source, dest, shard_format):
    write_tree(source, class_tree(30))
    shardpack("pack", source, dest, "--format", shard_format, expect=3, under=("prlimit", "--fsize=10000"))
    assert_no_dataset(dest)
    assert pack(source, dest, "--format", shard_format)["splits"]["train"]["samples"] == 60


def test_nothing_in_the_source_is_changed(source, dest):
    def state():
        stats = {path: path.stat() for path in [source, *source.rglob("*")]}
        return read_tree(source), {path: (stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items()}

    write_tree(source, class_tree() | {"cat/bad.png": b"?", ".DS_Store": b"x"})
    before = state()
    pack(source, dest, expect=1)
    pack(source, dest, "--skip-bad")
    shardpack("validate", dest, "--source", source, expect=None)
    assert state() == before
