"""Keys, field names and the names of tar members."""

import os
import re
import tarfile

import shardpack as sp
from support.cli import pack, skips
from support.damage import shards_of
from support.images import encode, jpeg, png
from support.trees import awkward_tree, class_tree, png_keys, pngs, write_tree


def members(dataset) -> list[tarfile.TarInfo]:
    [shard] = shards_of(dataset)
    with tarfile.open(shard) as tar:
        return tar.getmembers()


def test_a_copy_in_a_newer_format_does_not_change_a_key(packer):
    found = packer({"a.png": png(), "a.avif": encode("AVIF"), "b.avif": encode("AVIF")})
    assert (set(found.samples), found.skips) == ({"a", "b"}, {"a.avif": "unused"})


def test_awkward_and_long_names_keep_their_whole_keys(packed, shard_format):
    tree = awkward_tree()
    ds = sp.open(packed(tree, format=shard_format))
    assert sorted(ds.keys()) == png_keys(tree)
    for i, key in enumerate(ds.keys()):
        assert ds[i].image == ds[key].image == tree[f"{key}.png"]
        assert ds[key]["json"] == tree[f"{key}.json"]


def test_member_names_are_short_plain_and_unique(packed):
    names = [member.name for member in members(packed(awkward_tree(), no_labels=True))]
    assert len(set(names)) == len(awkward_tree())
    for name in names:
        assert len(name) <= 100
        assert re.fullmatch(r"[!-\-/-~]+\.(png|json|txt)", name)
        assert not any(part.startswith("__") or not part for part in name.split("/"))


def test_tiny_images_get_plain_ustar_headers_and_nothing_else(packed):
    dataset = packed(class_tree(each=500))
    found = members(dataset)
    assert shards_of(dataset)[0].stat().st_size == 2000 * 1024 + 1024
    assert {(m.type, m.offset_data - m.offset, m.mtime, m.uid, m.gid, m.uname) for m in found} == {
        (tarfile.REGTYPE, 512, 0, 0, 0, "")
    }


def test_the_fields_of_a_sample_are_adjacent(packed):
    tree = pngs("a.png", "a.k.png", "b.png") | {"a.json": b"{}", "a.txt": b"x"}
    names = [member.name for member in members(packed(tree, no_shuffle=True))]
    assert names == ["a.json", "a.png", "a.txt", "a%2Ek.png", "b.png"]


def test_images_that_differ_only_in_extension_keep_it(packed, shard_format):
    tree = {"cat/1.jpg": jpeg(1), "dog/1.jpg": jpeg(2), "cat/1.png": png(3)}
    found = {sample.key: sample.image for sample in sp.open(packed(tree, format=shard_format))}
    assert found == {"cat/1.jpg": jpeg(1), "dog/1": jpeg(2), "cat/1.png": png(3)}


def test_an_images_field_is_named_for_its_content(packed, shard_format):
    tree = {"a.JPEG": jpeg(1), "b.JPEG": png(2), "c.png": jpeg(3)}
    found = {s.key: (s.fields, s.image) for s in sp.open(packed(tree, format=shard_format))}
    assert found == {"a": (("jpg",), jpeg(1)), "b": (("png",), png(2)), "c": (("jpg",), jpeg(3))}


def test_a_name_that_is_not_utf8_gets_an_escaped_key(packed, shard_format):
    ds = sp.open(packed({os.fsdecode(b"caf\xe9.png"): png()}, format=shard_format))
    assert ds["caf%E9"].image == png()


def test_two_files_never_share_a_key(source, dest):
    write_tree(source, pngs("%E9.png", os.fsdecode(b"\xe9.png")))
    pack(source, dest, expect=1)
    assert list(skips(pack(source, dest, "--skip-bad")).values()) == ["clash"]
    assert len(sp.open(dest)) == 1


def test_hard_links_are_packed_as_whole_files(source, dest):
    write_tree(source, {"a.png": png()})
    os.link(source / "a.png", source / "b.png")
    pack(source, dest)
    assert [(member.isreg(), member.size) for member in members(dest)] == [(True, len(png()))] * 2
