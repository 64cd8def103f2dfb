"""Paths and names on the platform at hand. The rules of every platform have unit tests in Rust."""

import os
import sys

import pytest

import shardpack as sp
from support.cli import shardpack
from support.images import png
from support.trees import AWKWARD_STEMS, class_tree, png_keys, read_tree, write_tree

HARD_KEYS = (
    *AWKWARD_STEMS,
    *("CON", "aux", "nul/x", "dot./x", "blank /x", 'a<>:"|?*', "a%3F", "a?"),
    *("C:/x", "C:x", "..\\..\\x", "\\\\server\\share\\x", "Folder/1", "folder/2"),
)


def test_keys_have_slashes_and_the_tree_comes_back(tmp_path, packed):
    tree = class_tree() | {"cat/deep/er/猫 1.png": png(99)}
    dataset = packed(tree)
    assert sorted(sp.open(dataset).keys()) == png_keys(tree)
    assert shardpack("unpack", dataset, tmp_path / "out", "--json").json["renamed"] == 0
    assert read_tree(tmp_path / "out") == tree


def test_unpack_gives_every_name_a_file_of_its_own_inside_the_folder(tmp_path, dest):
    tree = {f"{key}.png": png(n) for n, key in enumerate(HARD_KEYS)}
    with sp.Writer(dest) as writer:
        for key in HARD_KEYS:
            writer.write(key, {"png": tree[f"{key}.png"]})
    above = tmp_path / "above"
    report = shardpack("unpack", dest, above / "a" / "b", "--json").json
    found = read_tree(above / "a" / "b")
    assert sorted(found.values()) == sorted(read_tree(above).values()) == sorted(tree.values())
    assert report["renamed"] == len(found.items() - tree.items())
    assert (report["renamed"] > 0) == (sys.platform in ("darwin", "win32"))


@pytest.mark.parametrize(
    "spell",
    [str, lambda path: f"{path}{os.sep}", lambda path: path.as_posix(), lambda path: path.as_uri()],
    ids=["native", "last separator", "slashes", "file URL"],
)
def test_a_folder_is_found_however_it_is_written(tmp_path, spell):
    source, dest = write_tree(tmp_path / "my images", class_tree()), tmp_path / "100% packed"
    sp.pack(spell(source), spell(dest))
    assert sp.validate(dest, source=spell(source))["ok"]
    assert sorted(sp.open(spell(dest)).keys()) == png_keys(class_tree())


def test_a_dataset_that_is_open_can_be_overwritten(source, dest):
    sp.pack(write_tree(source, class_tree()), dest)
    old, files = sp.open(dest), set(os.listdir(dest))
    assert old["cat/0"].image == png(0)
    sp.pack(write_tree(source, {"cat/0.png": png(99)}), dest, overwrite=True)
    assert sp.open(dest)["cat/0"].image == png(99)
    assert files & set(os.listdir(dest)) == {"manifest.json"}
