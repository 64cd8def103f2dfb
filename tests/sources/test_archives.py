"""A tar or zip file as the source."""

import gzip
import io
import os
import stat
import struct
import subprocess
import tarfile
import zipfile
import zlib

import pytest

import shardpack as sp
from support.cli import shardpack
from support.images import png
from support.trees import Tree, class_tree, pngs, read_tree, write_tree

TREE = class_tree(2, splits=("train", "val")) | pngs(f"train/cat/{'é' * 80}.png") | {"val/dog/0.txt": b"woof"}


def tar(tree: Tree, links: tuple[tuple[str, bytes, str], ...] = ()) -> bytes:
    saved = io.BytesIO()
    with tarfile.open(fileobj=saved, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path, content in tree.items():
            member = tarfile.TarInfo(path)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        for path, kind, target in links:
            member = tarfile.TarInfo(path)
            member.type, member.linkname = kind, target
            archive.addfile(member)
    return saved.getvalue()


def zipped(tree: dict, method: int = zipfile.ZIP_DEFLATED) -> bytes:
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", method, compresslevel=9) as archive:
        for path, content in tree.items():
            archive.writestr(path, content)
    return saved.getvalue()


KINDS = {
    "a.tar": tar,
    "a.tar.gz": lambda tree: gzip.compress(tar(tree)),
    "a.zip": zipped,
    "stored.zip": lambda tree: zipped(tree, zipfile.ZIP_STORED),
}


@pytest.fixture
def saved(tmp_path):
    return lambda name, content: write_tree(tmp_path / "downloads", {name: content}) / name


@pytest.mark.parametrize("top", ["", "./", "pets/"])
@pytest.mark.parametrize("name", KINDS)
def test_an_archive_gives_the_dataset_of_its_tree(packer, saved, name, top):
    found = packer(saved(name, KINDS[name]({top + path: content for path, content in TREE.items()})))
    assert found.report["fingerprint"] == packer(TREE).report["fingerprint"]
    assert (found.findings(), os.listdir(found.source.parent)) == (set(), [name])


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.zip"])
def test_an_archive_in_a_bucket_is_read_where_it_lies(packer, places, dest, name):
    place = places.new("s3", {name: KINDS[name](TREE)})
    report = sp.pack(f"{place.url}/{name}", dest, storage_options=place.options)
    assert report["fingerprint"] == packer(TREE).report["fingerprint"]


def test_tables_and_masks_are_found_inside_the_archive(packer, saved):
    tree = pngs("set/x/1.png", "set/y/1.png") | {
        "set/t.csv": b"id,label\n1,cat\n",
        "__MACOSX/set/._t.csv": b"",
    }
    found = packer(saved("a.zip", zipped(tree)), labels="t.csv", with_={"mask": "y"})
    assert (found.labels, found.field("mask")) == ({"x/1": "cat"}, {"x/1": tree["set/y/1.png"]})
    assert (found.warnings, found.findings()) == (set(), set())


def test_a_tar_of_tars_has_a_class_for_each(packer, saved):
    outer = tar({"n2.tar": tar({"n2_1.JPEG": png(2)}), "n1.tar": tar({"n1_1.JPEG": png(1)})})
    found = packer(saved("train.tar", outer))
    assert found.labels == {"n1/n1_1": "n1", "n2/n2_1": "n2"}
    assert found.field("png") == {"n1/n1_1": png(1), "n2/n2_1": png(2)}


def test_links_are_followed_only_within_the_archive(packer, saved):
    outside = saved("secret.png", png(9))
    links = (
        ("b/hard.png", tarfile.LNKTYPE, "a/1.png"),
        ("b/soft.png", tarfile.SYMTYPE, "../a/1.png"),
        ("b/up.png", tarfile.SYMTYPE, "../../secret.png"),
        ("b/absolute.png", tarfile.SYMTYPE, str(outside)),
        ("b/hard-out.png", tarfile.LNKTYPE, str(outside)),
        ("b/loop.png", tarfile.SYMTYPE, "loop.png"),
        ("b/pipe.png", tarfile.FIFOTYPE, ""),
    )
    archive = saved("a.tar", tar({"a/1.png": png()}, links))
    assert "outside the archive" in packer.refusal(archive)
    found = packer(archive, skip_bad=True)
    assert found.field("png") == dict.fromkeys(["a/1", "b/hard", "b/soft"], png())
    assert found.report["skipped_counts"] == {"unreadable": 5}


def test_a_zips_links_and_backslashes_are_understood(packer, saved):
    link = zipfile.ZipInfo("b/2.png")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    found = packer(saved("a.zip", zipped({"a\\1.png": png(), link: "../a/1.png"})))
    assert (found.labels, set(found.field("png").values())) == ({"a/1": "a", "b/2": "b"}, {png()})


@pytest.mark.parametrize("name", ["a.tar", "a.zip"])
def test_a_name_never_leads_out_of_the_destination(packer, saved, tmp_path, name):
    archive = saved(name, KINDS[name](pngs("a/1.png", "/b/2.png", "../up.png", "a/../../up2.png")))
    assert "leads out of the archive" in packer.refusal(archive)
    shardpack("unpack", packer(archive, skip_bad=True).dest, tmp_path / "out/deep")
    assert set(read_tree(tmp_path / "out")) == {"deep/a/1.png", "deep/b/2.png"}


def test_names_that_are_not_utf8_survive_unpack(packer, saved, tmp_path):
    tree = pngs(os.fsdecode(b"a/caf\xe9.png"), "b/1.png")
    shardpack("unpack", packer(saved("a.tar", tar(tree))).dest, tmp_path / "out")
    assert read_tree(tmp_path / "out") == tree


@pytest.mark.parametrize(
    ("name", "length"),
    [
        ("a.tar", 600),
        ("a.tar", 2048),
        ("a.tar", 2100),
        ("a.tar.gz", 500),
        ("a.tar.gz", -4),
        ("a.zip", 900),
        ("a.zip", -10),
    ],
)
def test_a_download_that_broke_off_is_refused_even_with_skip_bad(packer, saved, name, length):
    message = packer.refusal(saved(name, KINDS[name](TREE)[:length]), skip_bad=True)
    assert name in message and "again" in message


def test_a_damaged_member_of_a_zip_is_named(packer, saved):
    content = KINDS["stored.zip"](TREE).replace(b"woof", b"wolf")
    assert "val/dog/0.txt: it is damaged" in packer.refusal(saved("a.zip", content))


def test_an_archive_that_expands_without_measure_is_refused(packer, saved):
    content = bytearray(zipped({"a.png": png()}))
    size_at = content.rindex(b"PK\1\2") + 24
    content[size_at : size_at + 4] = (2**31).to_bytes(4, "little")
    assert "limit of 200 times" in packer.refusal(saved("a.zip", bytes(content)))
    stream = gzip.compress(tar({"a.png": png()})) + gzip.compress(bytes(2**22)) * 100
    assert "limit of 200 times" in packer.refusal(saved("a.tar.gz", stream))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (png(), "nor a tar"),
        (gzip.compress(png(), mtime=0), "holds no tar"),
        (zipped(TREE, zipfile.ZIP_BZIP2), "only deflate"),
    ],
    ids=["png", "gzip", "bzip2"],
)
def test_other_files_are_refused_by_name(packer, saved, content, words):
    assert words in packer.refusal(saved("download", content), sp.UsageError)


@pytest.mark.parametrize("form", ["gnu", "pax"])
def test_a_file_that_tar_was_given_twice_is_one_sample(packer, source, tmp_path, form):
    write_tree(source, TREE)
    os.link(source / "val/dog/0.png", tmp_path / "second-name")
    names = ["train", "val", "val/dog/0.png"]
    subprocess.run(["tar", "cf", tmp_path / "a.tar", f"--format={form}", "-C", source, *names], check=True)
    with tarfile.open(tmp_path / "a.tar") as archive:
        assert archive.getmembers()[-1].linkname == "val/dog/0.png"
    assert packer(tmp_path / "a.tar").report["fingerprint"] == packer(TREE).report["fingerprint"]


def test_a_sparse_members_map_is_never_taken_for_its_content(packer, saved):
    made, header, data = io.BytesIO(), tarfile.TarInfo("a.txt"), b"1\n4096\n1\n".ljust(512, b"\0") + b"x"
    header.size = len(data)
    header.pax_headers = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.realsize": "4097"}
    with tarfile.open(fileobj=made, mode="w", format=tarfile.PAX_FORMAT) as archive:
        archive.addfile(header, io.BytesIO(data))
    content = made.getvalue()[: 5 * 512] + tar(pngs("a.png"))
    assert "a.txt: it is a sparse file" in packer.refusal(saved("a.tar", content))


@pytest.mark.parametrize(
    ("stored", "field_is_for", "expected"),
    [
        ("café".encode("cp437"), None, "café"),
        ("кошка".encode("cp866"), "кошка".encode("cp866"), "кошка"),
        (b"renamed", "кошка".encode("cp866"), "renamed"),
    ],
    ids=["code page 437", "unicode field", "outdated field"],
)
def test_a_zips_names_are_decoded_as_the_format_says(packer, saved, stored, field_is_for, expected):
    member = zipfile.ZipInfo("#" * len(stored) + "/1.png")
    if field_is_for:
        field = struct.pack("<BI", 1, zlib.crc32(field_is_for + b"/1.png")) + "кошка/1.png".encode()
        member.extra = struct.pack("<HH", 0x7075, len(field)) + field
    content = zipped({member: png(), "b/2.png": png(2)}).replace(member.filename.encode(), stored + b"/1.png")
    assert packer(saved("a.zip", content)).labels == {f"{expected}/1": expected, "b/2": "b"}


def test_zip64_gives_the_dataset_of_its_tree(packer, saved, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    content = zipped(TREE)
    assert b"PK\6\6" in content
    assert packer(saved("a.zip", content)).report["fingerprint"] == packer(TREE).report["fingerprint"]
