"""The rarer forms that others' formats allow: in protobuf, tar, brace patterns and Hugging Face's Parquet."""

import io
import json
import struct
import tarfile

import pytest
from braceexpand import braceexpand

import shardpack as sp
from support.cli import shardpack
from support.foreign_shards import framed, labelled, samples_of, shard_of
from support.images import jpeg, png
from support.trees import write_tree


def delimited(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2, len(content)]) + content


def record_with(feature: bytes) -> bytes:
    return framed(delimited(1, delimited(1, delimited(1, b"x") + delimited(2, feature))))


@pytest.mark.parametrize(
    ("feature", "values"),
    [
        (delimited(3, b"\x08\x01" + delimited(1, b"\x02\x03")), [1, 2, 3]),
        (delimited(3, b"\x08\x01") + delimited(3, b"\x08\x02"), [1, 2]),
        (delimited(2, b"\x0d" + struct.pack("<f", 0.5) + delimited(1, struct.pack("<f", 2))), [0.5, 2]),
        (delimited(1, delimited(1, b"lost")) + delimited(3, b"\x08\x07"), [7]),
    ],
    ids=["packed and not", "in two parts", "floats", "the last kind"],
)
def test_a_feature_is_read_as_protobuf_reads_it(source, feature, values):
    sp.index(write_tree(source, {"a.tfrecord": record_with(feature)}))
    assert json.loads(sp.open(source)[0]["x.json"]) == values


@pytest.mark.parametrize(
    "feature",
    [delimited(2, delimited(1, bytes(6))), delimited(2, b"\x09" + bytes(8)), delimited(3, b"\x10\x01")],
    ids=["a float and a half", "a double", "another field"],
)
def test_what_is_no_value_is_never_taken_for_one(source, feature):
    with pytest.raises(sp.CorruptDataError, match=r"not a tf\.train\.Example"):
        sp.index(write_tree(source, {"a.tfrecord": record_with(feature)}))


def test_an_old_tars_folder_is_no_stray(source):
    folder = tarfile.TarInfo("a/")
    folder.type = tarfile.AREGTYPE
    write_tree(source, {"a.tar": folder.tobuf(tarfile.USTAR_FORMAT) + shard_of(labelled(range(3)))})
    assert (sp.index(source)["warnings"], samples_of(source)) == ([], labelled(range(3)))


@pytest.mark.parametrize("pattern", ["{00..04..2}.tar", "{03..01}.tar", "{04..00..3}.tar"])
def test_a_pattern_names_the_shards_that_it_does_for_webdataset(source, pattern):
    write_tree(source, {f"{n:02}.tar": shard_of(labelled([n])) for n in range(5)})
    numbers = sorted(int(name[:2]) for name in braceexpand(pattern))
    assert samples_of(sp.index(source / pattern)["location"]) == labelled(numbers)


def parquet(rows: list[dict]) -> dict[str, bytes]:
    """Every column holds images, or lists of them."""
    import datasets

    def cell(value):
        return (
            [cell(it) for it in value]
            if isinstance(value, list)
            else value and {"bytes": value, "path": None}
        )

    image, saved = datasets.Image(), io.BytesIO()
    types = {name: datasets.List(image) if isinstance(it, list) else image for name, it in rows[-1].items()}
    cells = [{name: cell(it) for name, it in row.items()} for row in rows]
    datasets.Dataset.from_list(cells, datasets.Features(types)).to_parquet(saved)
    return {"train.parquet": saved.getvalue()}


@pytest.mark.parametrize(
    ("row", "fields"),
    [
        (
            {"views": [png(1), png(2)], "photo": jpeg()},
            {"jpg": jpeg(), "views_0.png": png(1), "views_1.png": png(2)},
        ),
        ({"views": [png(1), png(2)]}, {"png": png(1), "views_1.png": png(2)}),
    ],
    ids=["beside an image", "alone"],
)
def test_a_parquet_list_of_images_becomes_numbered_fields(source, dest, row, fields):
    shardpack("convert", write_tree(source, parquet([row])), dest)
    assert samples_of(dest) == {"train/0": fields}


@pytest.mark.parametrize(("photo", "words"), [(None, "has no photo"), (b"junk", "has a bad image")])
def test_a_parquet_rows_mask_never_stands_in_for_its_image(source, dest, photo, words):
    write_tree(source, parquet([{"photo": photo, "mask": png(1)}, {"photo": jpeg(), "mask": png(2)}]))
    assert f"row 0 {words}" in shardpack("convert", source, dest, expect=1).stderr
