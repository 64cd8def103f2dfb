"""A reader written from the specification agrees with ours on fresh packs."""

import json
import os

import pytest
from blake3 import blake3

import shardpack as sp
from support import spec_reader
from support.cli import shardpack
from support.damage import flipped
from support.images import encode, jpeg, png
from support.trees import awkward_tree, class_tree, pngs


def assert_readers_agree(dataset, split="train") -> spec_reader.Split:
    theirs, ours = spec_reader.Split(dataset, split), sp.open(dataset, split=split)
    found = [(s.key, list(s.labels), [(name, s[name]) for name in s.fields], s.image) for s in ours]
    assert found == [
        (s.key, s.labels, list(s.fields.items()), s.fields[s.image_field]) for s in theirs.samples
    ]
    assert [theirs.find(key) for key, *_ in found] == list(range(len(ours)))
    assert theirs.find("no such key") is None
    return theirs


def restored(split: spec_reader.Split) -> dict[str, bytes]:
    return {
        os.fsdecode(path): content for sample in split.samples for path, content in sample.files().items()
    }


def test_awkward_names_are_stored_as_specified(packed, shard_format):
    tree = awkward_tree() | {os.fsdecode(b"cat/latin-\xe9.png"): png(99)}
    assert restored(assert_readers_agree(packed(tree, format=shard_format, shard_size=6000))) == tree


def test_unlabelled_samples_are_stored_as_specified(packed, shard_format):
    split = assert_readers_agree(packed(pngs("a.png", "__b.png"), format=shard_format))
    assert [(sample.labels, list(sample.fields)) for sample in split.samples] == [([], ["png"])] * 2


def test_an_index_of_several_pages_is_stored_as_specified(packed, shard_format):
    tree = class_tree(each=3, classes=tuple(f"class-{n:03}" for n in range(300)))
    dataset = packed(tree, format=shard_format, shard_size="100KB")
    assert (dataset / "train-g1.index").stat().st_size > 2 * spec_reader.PAGE_BYTES
    assert restored(assert_readers_agree(dataset)) == tree


def test_the_index_has_each_images_size_format_and_orientation(packed, shard_format):
    kinds = {"png": "PNG", "webp": "WEBP", "bmp": "BMP", "tiff": "TIFF", "gif": "GIF", "ppm": "PPM"}
    tree = {f"{name}.{name}": encode(kind, size=(7, 3)) for name, kind in kinds.items()}
    tree |= {f"turned{n}.jpg": jpeg(size=(4, 2), orientation=n) for n in range(1, 9)}
    samples = assert_readers_agree(packed(tree, format=shard_format)).samples
    wanted = {name: (7, 3, name, 1) for name in kinds} | {f"turned{n}": (4, 2, "jpg", n) for n in range(1, 9)}
    assert {s.key: (s.width, s.height, s.format, s.orientation) for s in samples} == wanted


def test_a_cls_file_is_kept_in_the_index_only_where_it_differs_from_its_field(packed, shard_format):
    tree = pngs("a.png", "b.png") | {"a.cls": b"3\n", "b.cls": b"1"}
    split = assert_readers_agree(packed(tree, format=shard_format))
    kinds = {source.path: source.kind for sample in split.samples for source in sample.sources}
    assert kinds == {b"a.png": 0, b"a.cls": 2, b"b.png": 0, b"b.cls": 0}
    assert restored(split) == tree


@pytest.mark.parametrize("name", ["manifest.json", "train-g1.index", "train-000000.tar"])
def test_the_spec_reader_notices_damage(packed, name):
    dataset = packed(class_tree())
    with flipped(dataset / name, 600), pytest.raises(spec_reader.Violation):
        spec_reader.Split(dataset, "train")


def rewrite_manifest(dataset, **members) -> None:
    manifest = json.loads((dataset / "manifest.json").read_bytes()) | members
    del manifest["fingerprint"]
    start = json.dumps(manifest).encode()[:-1] + b", "
    (dataset / "manifest.json").write_bytes(
        start + f'"fingerprint": "{blake3(start).hexdigest()}"\n}}\n'.encode()
    )


def test_unknown_members_of_the_manifest_are_ignored(packed):
    dataset = packed(class_tree())
    rewrite_manifest(dataset, comment="from another writer")
    assert len(assert_readers_agree(dataset).samples) == 6


@pytest.mark.parametrize(
    ("members", "named"), [({"format_version": 77}, "77"), ({"requires": ["warp"]}, "warp")]
)
def test_a_later_version_or_feature_is_refused_by_name(packed, members, named):
    dataset = packed(class_tree())
    rewrite_manifest(dataset, **members)
    with pytest.raises(sp.ShardpackError, match=named):
        sp.open(dataset)
    assert named in shardpack("inspect", dataset, expect=1).stderr
