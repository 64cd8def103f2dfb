"""`load_dataset` reads the folder as it is, and `pack` warns exactly where it does not."""

import json

import pytest

import shardpack as sp
from support.cli import pack, shardpack
from support.images import encode, jpeg
from support.other_readers import with_hugging_face
from support.trees import awkward_tree, class_tree, pngs, write_tree

RENAMED = {
    "val": "validation",
    "valid": "validation",
    "dev": "validation",
    "eval": "test",
    "training": "train",
}
DECODERS = {"cls": int, "json": json.loads, "txt": bytes.decode}


def without_nulls(value):
    """Arrow gives every row all the members that any row has, which loses nothing."""
    if isinstance(value, dict):
        return {name: without_nulls(member) for name, member in value.items() if member is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def trouble(dataset, cache) -> str | None:
    """How the real `load_dataset` fails on a dataset or what it loses, if it does."""
    try:
        loaded = with_hugging_face(dataset, cache)
    except Exception as error:
        return f"it fails: {error!r} from {error.__cause__!r}"
    splits = json.loads((dataset / "manifest.json").read_bytes())["splits"]
    if len(loaded) != len(splits):
        return f"it finds the splits {list(loaded)}"
    for split in splits:
        # A lone split is whole under any name.
        rows = next(iter(loaded.values())) if len(splits) == 1 else loaded.get(RENAMED.get(split, split), [])
        ours = [
            {name: DECODERS.get(name, bytes)(s[name]) for name in s.fields}
            for s in sp.open(dataset, split=split)
        ]
        theirs = [{name: row[name] for name in row if not name.startswith("__")} for row in rows]
        if without_nulls(theirs) != without_nulls(ours):
            return f"it reads {split} differently"
    return None


def numbered(extension: str, *contents: bytes | None, root: str = "") -> dict[str, bytes]:
    """An image for each content, and beside it a file that holds that content unless it is None."""
    beside = {f"{root}{n}.{extension}": content for n, content in enumerate(contents) if content is not None}
    return pngs(*(f"{root}{n}.png" for n in range(len(contents)))) | beside


def sixth_json(first: bytes, sixth: bytes) -> dict[str, bytes]:
    """Hugging Face takes its columns and their types from five samples."""
    return numbered("json", *[first] * 5, sixth)


READABLE = {
    "class folders": class_tree(),
    "one unlabelled image": pngs("a.png"),
    "awkward names": awkward_tree(),
    "names like metadata": pngs("__meta__.png", "__a.png", "b.png"),
    "three splits": class_tree(splits=("train", "val", "test")),
    "other split words": class_tree(splits=("training", "dev", "eval")),
    "jpeg by three extensions": {"a.jpg": jpeg(1), "b.JPEG": jpeg(2), "c.jfif": jpeg(3)},
    "webp": {"a.webp": encode("WEBP")},
    "empty caption": numbered("txt", b"", "猫".encode()),
    "json members in another order": sixth_json(b'{"a": 1, "b": "x"}', b'{"b": "y", "a": 2}'),
    "json lists of other lengths": sixth_json(b'{"a": [1, 2]}', b'{"a": []}'),
    "json with a later null": sixth_json(b'{"a": 1}', b'{"a": null}'),
    "json with a later integer among floats": sixth_json(b'{"a": 0.5}', b'{"a": 1}'),
}
UNREADABLE = {
    "jpg and png": pngs("0.png") | {"1.jpg": jpeg()},
    "a late jpg among png": numbered("txt", *[None] * 5) | {"9.jpg": jpeg()},
    "png in train and jpg in val": pngs("train/0.png") | {"val/0.jpg": jpeg()},
    "an early missing sidecar": numbered("txt", b"a", None),
    "a late sidecar": numbered("txt", *[None] * 5, b"a"),
    "an unlabelled test split": pngs("train/a/0.png", "train/b/0.png", "test/0.png"),
    "an unlabelled image": pngs("a/0.png", "b/0.png", "loose.png"),
    "val and valid": class_tree(splits=("train", "val", "valid")),
    "malformed json": sixth_json(b"{}", b'{"a": '),
    "empty json": numbered("json", b""),
    "json with a late member": sixth_json(b'{"a": 1}', b'{"a": 1, "b": 2}'),
    "json with a late nested member": sixth_json(b'{"a": [{"x": 1}]}', b'{"a": [{"x": 1, "y": 2}]}'),
    "json with another type early": numbered("json", b'{"a": 1}', b'{"a": "x"}'),
    "json with another type late": sixth_json(b'{"a": 1}', b'{"a": "x"}'),
    "json with an early float among integers": numbered("json", b'{"a": 1}', b'{"a": 0.5}'),
    "json with a late float among integers": sixth_json(b'{"a": 1}', b'{"a": 0.5}'),
    "json with empty lists first": sixth_json(b'{"a": []}', b'{"a": [1]}'),
    "json with nulls first": sixth_json(b'{"a": null}', b'{"a": 1}'),
    "json with a mixed list": numbered("json", b'{"a": [1, "x"]}'),
    "json object and list": sixth_json(b'{"a": 1}', b"[1]"),
    "latin-1 caption": numbered("txt", b"plain", b"caf\xe9"),
    "utf-16 caption": numbered("txt", "cat".encode("utf-16")),
}


def check(result, dest, cache, *, readable: bool) -> None:
    found = trouble(dest, cache)
    assert (found is None) == readable, found
    messages = [
        warning["message"] for warning in result.json["warnings"] if warning["code"] == "hugging-face"
    ]
    assert bool(messages) != readable, found or messages
    assert all(message in result.stderr for message in messages)


@pytest.mark.parametrize("case", READABLE)
def test_it_reads_every_sample_and_pack_does_not_warn(tmp_path, source, dest, case):
    write_tree(source, READABLE[case])
    result = shardpack("pack", source, dest, "--json", "--no-shuffle", "--shard-size", "40KB")
    check(result, dest, tmp_path / "cache", readable=True)


@pytest.mark.parametrize("case", UNREADABLE)
def test_pack_warns_where_it_fails_or_loses_something(tmp_path, source, dest, case):
    result = shardpack("pack", write_tree(source, UNREADABLE[case]), dest, "--json", "--no-shuffle")
    check(result, dest, tmp_path / "cache", readable=False)


@pytest.mark.parametrize("split", ["holdout", "train2", "my-test"])
def test_pack_warns_of_an_added_split_that_it_drops_or_merges(tmp_path, source, dest, split):
    pack(write_tree(source, class_tree(splits=("train", "test"))), dest)
    result = shardpack("pack", source / "test", dest, "--json", "--split", split)
    check(result, dest, tmp_path / "cache", readable=False)


def test_pack_warns_of_an_added_split_with_other_fields(tmp_path, source, dest):
    pack(write_tree(source, class_tree()), dest)
    result = shardpack("pack", source, dest, "--json", "--split", "test", "--no-labels")
    check(result, dest, tmp_path / "cache", readable=False)


@pytest.mark.parametrize(
    ("shard_size", "readable"), [("1GB", False), ("5KB", True)], ids=["one shard", "several"]
)
def test_a_lone_split_of_unknown_name_needs_shards_that_outnumber_the_manifest(
    tmp_path, source, dest, shard_size, readable
):
    write_tree(source, class_tree())
    result = shardpack("pack", source, dest, "--json", "--split", "photos", "--shard-size", shard_size)
    check(result, dest, tmp_path / "cache", readable=readable)
