"""`index` on other programs' tar shards, and on our own."""

import contextlib
import json
import os
import pickle
import subprocess

import pytest

import shardpack as sp
from support.cli import OBEYING_PERMISSIONS, shardpack, warning_codes
from support.foreign_shards import labelled, records_of, samples_of, shard_of, tar_of, three_shards
from support.images import jpeg, png
from support.other_readers import with_webdataset
from support.trees import awkward_tree, class_tree, read_tree, write_tree


def as_webdataset_reads(shards) -> list[tuple]:
    def fields(sample):
        return {name: data for name, data in sample.items() if not name.startswith("__")}

    return [(sample["__key__"], fields(sample)) for sample in with_webdataset(shards)]


def test_what_webdataset_wrote_is_read_as_webdataset_reads_it(source):
    import webdataset

    source.mkdir()
    with webdataset.ShardWriter(str(source / "data-%06d.tar"), maxcount=4, verbose=0) as writer:
        for n in range(10):
            fields = {"jpg": jpeg(n), "cls": n % 3, "json": {"n": n}, "seg.png": png(n), "txt": ""}
            writer.write({"__key__": f"v1.0/{'猫' * 12 * n}{n}"} | fields)
    assert sp.index(source)["splits"]["train"]["shards"] == 3
    assert list(samples_of(source).items()) == as_webdataset_reads(sorted(source.glob("*.tar")))
    ds = sp.open(source)
    assert ds.labels.tolist() == [n % 3 for n in range(10)]
    assert ds[f"v1.0/{'猫' * 108}9"].image == pickle.loads(pickle.dumps(ds))[9].image == jpeg(9)
    assert sp.validate(source, decode=True)["findings"] == []


@pytest.mark.parametrize("form", ["ustar", "gnu", "pax"])
def test_what_gnu_tar_wrote_is_read_as_webdataset_reads_it(source, dest, form):
    deep = f"{'d' * 70}/{'e' * 70}/{'f' * (60 if form == 'ustar' else 160)}"
    tree = {
        "a/1.JPG": jpeg(1),
        "a/1.cls": b"0\n",
        "a/1.left.png": png(),
        "a/README": b"no field",
        "empty/": b"",
    }
    tree |= {"a/Track 2.0 (x).jpg": jpeg(2), f"{deep}.png": png(3), f"{deep}.txt": b"x" * 512}
    write_tree(source, tree)
    (source / "a" / "link.jpg").symlink_to("1.JPG")
    (source / "a" / "1.extra").symlink_to("1.JPG")
    dest.mkdir()
    command = ["tar", "cf", dest / "all.tar", f"--format={form}", "--sort=name", "-C", source, "."]
    subprocess.run(command, check=True)
    [warning] = sp.index(dest)["warnings"]
    assert warning["code"] == "stray-member" and "3 of its members, such as ./a/1.extra" in warning["message"]
    found = samples_of(dest)
    assert list(found) == ["./a/1", "./a/Track 2", f"./{deep}"]
    assert list(found.items()) == as_webdataset_reads([dest / "all.tar"])
    assert (sp.open(dest)[0].image, sp.open(dest)[0].label) == (jpeg(1), 0)


@pytest.mark.parametrize(
    "splits",
    [
        {"shard-9.tar": "train", "shard-10.tar": "train"},
        {"imagenet-train-0.tar": "train", "imagenet-val-0.tar": "val", "holdout-0.tar": "holdout"},
        {"train/0.tar": "train", "Test/0.tar": "test"},
    ],
)
def test_splits_and_order_come_from_the_names(source, splits):
    others = {
        "README": b"words",
        "shard-9.tar.idx": b"v1.2 1",
        "shard-11.tar.partial": shard_of(labelled([9])),
    }
    write_tree(source, {path: shard_of(labelled([n])) for n, path in enumerate(splits)} | others)
    found = [(split, key) for split in sp.index(source)["splits"] for key in samples_of(source, split)]
    wanted = [(split, f"s00{n}") for n, split in enumerate(splits.values())]
    assert found == sorted(wanted)


def test_shards_sorted_by_class_give_mixed_batches(source):
    def shard(label):
        return shard_of({f"c{label}/{n}": {"cls": b"%d" % label, "png": png()} for n in range(100)})

    report = sp.index(write_tree(source, {f"{label}.tar": shard(label) for label in range(8)}))
    assert report["classes"] == [f"c{label}" for label in range(8)]
    batches = list(sp.Loader(sp.open(source), batch_size=50, transform=[]))
    assert min(len(set(batch.labels.tolist())) for batch in batches) >= 7
    assert sorted(index for batch in batches for index in batch.indices.tolist()) == list(range(800))


def test_every_command_works_on_them(source, tmp_path):
    sp.index(write_tree(source, three_shards()))
    wanted = labelled(range(12))
    assert shardpack("ls", source).text.split() == list(wanted)
    assert shardpack("cat", source, "s007").stdout == png(7)
    assert shardpack("doctor", source, "--json").json["samples"] == 12
    shardpack("unpack", source, tmp_path / "files")
    images = {path.rpartition("/")[2]: data for path, data in read_tree(tmp_path / "files").items()}
    assert all(images[f"{key}.png"] == fields["png"] for key, fields in wanted.items())
    sp.copy(source, tmp_path / "copy")
    assert read_tree(tmp_path / "copy") == read_tree(source)


def test_shards_in_folders_are_copied_and_keys_with_a_dot_are_unpacked(source, dest, tmp_path):
    sp.index(write_tree(source, {"data/train/0.tar": tar_of({"./a/1.png": png()})}))
    sp.copy(source, dest)
    assert read_tree(dest) == read_tree(source)
    shardpack("unpack", dest, tmp_path / "files")
    assert read_tree(tmp_path / "files") == {"a/1.png": png()}


def test_a_key_cannot_lead_unpack_out_of_its_folder(source, dest):
    sp.index(write_tree(source, {"a.tar": tar_of({"./../up.png": png()})}))
    assert "leads out of the folder" in shardpack("unpack", source, dest, expect=1).stderr
    assert not list(dest.parent.rglob("*.png"))


def test_a_copy_restores_a_missing_shard_but_replaces_none(source, dest):
    for folder in (source, dest):
        sp.index(write_tree(folder, three_shards()))
    (dest / "train-000001.tar").write_bytes(b"new work")
    with pytest.raises(sp.UsageError, match="another program's"):
        sp.copy(source, dest)
    assert (dest / "train-000001.tar").read_bytes() == b"new work"
    (dest / "train-000001.tar").unlink()
    assert sp.copy(source, dest)["copied_files"] == 1 and read_tree(dest) == read_tree(source)


def test_indexing_again_changes_nothing_until_the_shards_do(source):
    first = sp.index(write_tree(source, three_shards()))
    assert sp.index(source) == first | {"written": []}
    write_tree(source, {"train-000003.tar": shard_of(labelled([12]))})
    assert sp.index(source)["written"] == ["train-g2.index"]
    assert samples_of(source) == labelled(range(13)) and not (source / "train-g1.index").exists()


def test_a_folder_that_can_only_be_read_needs_out(source, dest, tmp_path):
    write_tree(source, three_shards()).chmod(0o555)
    assert "--out" in shardpack("index", source, expect=3, under=OBEYING_PERMISSIONS).stderr
    shardpack("index", "source", "--out", "shards", under=OBEYING_PERMISSIONS, cwd=tmp_path)
    assert read_tree(source) == three_shards() and sorted(os.listdir(dest)) == [
        "manifest.json",
        "train-g1.index",
    ]
    assert samples_of(dest) == labelled(range(12)) and sp.validate(dest)["findings"] == []
    sp.copy(dest, tmp_path / "copy")
    source.rename(tmp_path / "moved")
    assert samples_of(tmp_path / "copy") == labelled(range(12))
    with pytest.raises(sp.CorruptDataError, match=r"train-000000.tar.*shardpack index"):
        sp.open(dest)[0]


@pytest.mark.parametrize("has_out", [False, True])
def test_shards_in_a_bucket_are_indexed_where_they_lie(places, dest, has_out):
    place = places.new("s3", three_shards())
    sp.index(place.url, out=dest if has_out else None, storage_options=place.options)
    location = dest if has_out else place.url
    assert samples_of(sp.open(location, storage_options=place.options)) == labelled(range(12))
    assert sp.validate(location, storage_options=place.options)["findings"] == []
    ours = set() if has_out else {"manifest.json", "train-g1.index"}
    files = place.read()
    assert files.keys() - three_shards().keys() == ours and files.items() >= three_shards().items()


@pytest.mark.parametrize(
    ("name", "numbers"), [("train-000001.tar", range(4, 8)), ("train-{000000..000002}.tar", range(12))]
)
def test_shards_on_a_web_server_are_named_one_by_one_or_with_braces(places, dest, name, numbers):
    place = places.new("http", three_shards())
    sp.index(f"{place.url}/{name}", out=dest, storage_options=place.options)
    assert samples_of(sp.open(dest, storage_options=place.options)) == labelled(numbers)


def test_a_web_server_cannot_be_listed_and_a_pattern_may_not_lack_a_shard(places, dest):
    place = places.new("http", three_shards())
    with pytest.raises(sp.UsageError, match=r"\{000000\.\."):
        sp.index(place.url, out=dest, storage_options=place.options)
    with pytest.raises(sp.CorruptDataError, match=r"train-000003.tar: it is missing"):
        sp.index(f"{place.url}/train-{{000000..000003}}.tar", out=dest, storage_options=place.options)


def test_a_token_in_the_url_is_not_written_down(places, dest):
    place = places.new("http", three_shards())
    sp.index(f"{place.url}/train-000000.tar?sig=SECRET", out=dest, storage_options=place.options)
    assert json.loads((dest / "manifest.json").read_bytes())["shard_location"] == place.url


def test_a_pattern_chooses_among_the_shards_of_a_folder(source):
    names = ("train-9.tar", "train-10.tar", "train-11.tar", "val-0.tar", "test-0.tar")
    write_tree(source, {name: shard_of(labelled([n])) for n, name in enumerate(names)})
    report = sp.index(source / "{train-{9..10},val-0}.tar")
    found = {split: list(sp.open(report["location"], split).keys()) for split in report["splits"]}
    assert found == {"train": ["s000", "s001"], "val": ["s003"]}
    with pytest.raises(sp.UsageError, match="more than 1000000 names"):
        sp.index(source / "{0..99999999999}.tar")


def with_writer(folder, **options):
    with sp.Writer(folder, **options) as writer:
        writer.write("new", {"png": png(99)})


UPDATES = {
    "overwrite": lambda tree, other, folder: sp.pack(tree, folder, overwrite=True),
    "overwrite a split": lambda tree, other, folder: sp.pack(tree, folder, overwrite=True, split="train"),
    "append": lambda tree, other, folder: sp.pack(tree, folder, append=True),
    "repair": lambda tree, other, folder: sp.pack(tree, folder, repair=True),
    "writer": lambda tree, other, folder: with_writer(folder, overwrite=True),
    "add a split": lambda tree, other, folder: with_writer(folder, split="val"),
    "copy": lambda tree, other, folder: sp.copy(other, folder),
    "convert": lambda tree, other, folder: shardpack("convert", folder, folder, "--overwrite", expect=None),
}


@pytest.mark.parametrize("state", ["bare", "indexed", "indexed elsewhere"])
@pytest.mark.parametrize("update", UPDATES)
def test_nothing_changes_or_deletes_them(source, dest, packed, update, state):
    other, folder = packed(class_tree()), dest if state == "indexed elsewhere" else source
    write_tree(source, three_shards())
    if state != "bare":
        sp.index(source, out=folder)
    # The second time, they may be in the folder of a dataset that no longer names them.
    for _ in range(2):
        with contextlib.suppress(sp.UsageError, sp.CorruptDataError):
            UPDATES[update](other.with_name("source"), other, folder)
        assert read_tree(source).items() >= three_shards().items()
        assert sp.validate(folder)["ok"]


@pytest.mark.parametrize("options", [{}, {"format": "tfrecord"}, {"zstd": True}], ids=str)
def test_our_own_lost_index_comes_back_as_it_was(packed, options):
    dataset = packed(class_tree(splits=("train", "val")), shard_size=5000, **options)
    before = read_tree(dataset)
    (dataset / "train-g1.index").unlink()
    (dataset / "val-g1.index").write_bytes(b"damaged")
    assert sp.index(dataset)["written"] == ["train-g1.index", "val-g1.index"]
    assert read_tree(dataset) == before


def test_an_index_whose_source_paths_cannot_be_guessed_comes_back_without_them(packed, shard_format):
    tree = {path: data for path, data in awkward_tree().items() if len(path.encode()) < 50}
    dataset = packed(tree | {"cat/odd.JPEG": jpeg()}, format=shard_format)
    before = samples_of(dataset)
    (dataset / "train-g1.index").unlink()
    assert warning_codes(sp.index(dataset)) == {"no-source-paths"}
    assert samples_of(dataset) == before and sp.validate(dataset)["ok"]


def test_our_own_shards_need_neither_manifest_nor_index(packed, shard_format):
    dataset = packed(class_tree() | {"cat/Track 2.0 (x).png": png(9)}, format=shard_format)
    before = samples_of(dataset)
    (dataset / "manifest.json").unlink()
    assert sp.index(dataset)["classes"] == ["cat", "dog"]
    assert samples_of(dataset) == before


@pytest.mark.parametrize("write", [shard_of, records_of])
def test_inspect_and_validate_need_no_index_and_write_none(source, write):
    shards = {"train-0": write(labelled(range(6))), "val-0": write(labelled(range(5, 8)))}
    summary = shardpack("inspect", write_tree(source, shards), "--json").json
    assert {name: split["samples"] for name, split in summary["splits"].items()} == {"train": 6, "val": 3}
    verdict = sp.validate(source, decode=True)
    assert verdict["ok"] and [(f["code"], f["key"]) for f in verdict["findings"]] == [("split-leak", "s005")]
    assert read_tree(source) == shards


def test_nothing_is_unpickled(source, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    trap = pickle.dumps(Trap())
    sp.index(
        write_tree(
            source, {"a.tar": tar_of({"a.pyd": trap, "a.pkl": trap, "a.json": json.dumps(1).encode()})}
        )
    )
    assert sp.validate(source, decode=True)["ok"]
    for field in ("pyd", "pkl"):
        with contextlib.suppress(sp.ShardpackError):
            assert sp.open(source)[0].decode(field) == trap
    assert not (tmp_path / "sprung").exists()
