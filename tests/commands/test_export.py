"""The table of samples, and the indexes of other readers, each read by the real thing."""

import csv
import json
import subprocess
import sys
import tarfile
from pathlib import Path

import duckdb
import pandas
import polars
import pytest

import shardpack as sp
from support.cli import shardpack
from support.damage import shards_of
from support.foreign_shards import labelled, tar_of, three_shards
from support.images import jpeg, png
from support.paths import SCRIPTS
from support.trees import class_tree, pngs, read_tree, write_tree

TREE = {"train/cat/a.JPG": jpeg(1, (9, 5)), 'train/dog/猫, "b"\n.png': png(2), "val/dog/c.png": png(3)}
READERS = {
    "parquet": [pandas.read_parquet, polars.read_parquet, lambda path: duckdb.read_parquet(path).pl()],
    "arrow": [pandas.read_feather, polars.read_ipc],
    "csv": [pandas.read_csv, polars.read_csv, lambda path: duckdb.read_csv(path).pl()],
}


def rows_of(dataset: Path, split: str) -> list[dict]:
    """What the table must hold, found without the index."""
    [shard], rows = shards_of(dataset, split), []
    with tarfile.open(shard) as tar:
        for label, image in zip(*[iter(tar.getmembers())] * 2, strict=True):
            [path] = (path for path in TREE if TREE[path] == tar.extractfile(image).read())
            key, is_cat = path.partition("/")[2][:-4], "cat" in path
            row = {"key": key, "split": split, "label": int(not is_cat), "class": key[:3]}
            row |= (
                {"width": 9, "height": 5, "format": "jpg"}
                if is_cat
                else {"width": 8, "height": 6, "format": "png"}
            )
            row |= {
                "image_bytes": image.size,
                "source_path": path,
                "shard": shard.name,
                "offset": label.offset,
            }
            rows.append(row | {"bytes": 1536 + image.size + -image.size % 512})
    return rows


@pytest.mark.parametrize("kind", READERS)
def test_the_table_comes_from_the_index_alone(packed, tmp_path, kind):
    dataset, out = packed(TREE), tmp_path / "new" / "table"
    wanted = rows_of(dataset, "train") + rows_of(dataset, "val")
    for shard in shards_of(dataset, "*"):
        shard.unlink()
    assert shardpack("export", dataset, out, "--to", kind, "--json").json["samples"] == 3
    for read in READERS[kind]:
        table = read(str(out))
        assert (
            table.to_dicts() if isinstance(table, polars.DataFrame) else table.to_dict("records")
        ) == wanted


def test_to_arrow_follows_a_view(packed):
    dataset = packed(TREE)
    ds, wanted = sp.open(dataset), rows_of(dataset, "train")
    table = ds.to_arrow()
    assert table.to_pylist() == wanted and ds.select([1, 0]).to_arrow().to_pylist() == wanted[::-1]
    assert ds.select([]).to_arrow().schema == table.schema
    assert duckdb.from_arrow(table).filter("width = 9").select("key").fetchall() == [("cat/a",)]


def test_what_a_sample_lacks_is_null_and_several_labels_are_a_list(dest):
    with sp.Writer(dest, classes=["a", "b"]) as writer:
        writer.write("both", {"png": png()}, ["a", "b"])
        writer.write("text", {"txt": "hi"}, [])
    columns = ["label", "class", "labels", "width", "source_path"]
    assert sp.open(dest).to_arrow().select(columns).to_pydict() == dict(
        zip(columns, ([0, None], ["a", None], [[0, 1], []], [8, None], [None, None]), strict=True)
    )


def test_in_csv_a_formula_stays_text(dest, tmp_path):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"]
    with sp.Writer(dest, classes=["=A1"]) as writer:
        for key in [*formulas, "a=1"]:
            writer.write(key, {"png": png()}, 0)
    shardpack("export", dest, tmp_path / "table.csv")
    with open(tmp_path / "table.csv", newline="") as file:
        found = [(row["key"], row["class"]) for row in csv.DictReader(file)]
    assert found == [*((f"'{key}", "'=A1") for key in formulas), ("a=1", "'=A1")]


def test_no_file_of_a_dataset_is_replaced(source, dest):
    sp.index(write_tree(source, three_shards()), out=dest)
    before = read_tree(dest.parent)
    for out in (dest / "manifest.json", dest / ".." / "source" / "train-000001.tar"):
        assert "a file of the dataset" in shardpack("export", dest, out, "--to", "csv", expect=2).stderr
    assert read_tree(dest.parent) == before


@pytest.mark.parametrize("is_ours", [True, False])
def test_wids_reads_its_index(packed, source, tmp_path, is_ours):
    import wids

    dataset = packed(class_tree(), shard_size=6000) if is_ours else write_tree(source, three_shards())
    sp.index(dataset)
    out = dataset if is_ours else tmp_path / "elsewhere.json"
    [index] = shardpack("export", dataset, out, "--to", "wids", "--json").json["written"]
    theirs = wids.ShardListDataset(
        index, transformations=[], cache_dir=str(write_tree(tmp_path / "cache", {}))
    )
    found = [(theirs[n]["__key__"], theirs[n][".png"].read()) for n in range(len(theirs))]
    assert found == [(sample.key, sample.image) for sample in sp.open(dataset)]


def test_dali_reads_its_indexes(packed, source, tmp_path):
    tree = pngs("cat/1.png", "cat/Track 2.0 (x).png", f"dog/{'n' * 150}.png")
    samples = labelled(range(3)).items()
    members = {
        f"a b/{'n' * 120}{key}.{name}": data for key, fields in samples for name, data in fields.items()
    }
    sp.index(write_tree(source, {"train-0.tar": tar_of(members, tarfile.PAX_FORMAT)}))
    datasets, arguments = [packed(tree), packed(tree, format="tfrecord"), source], []
    for n, dataset in enumerate(datasets):
        exported = shardpack("export", dataset, tmp_path / f"dali{n}", "--to", "dali", "--json").json
        arguments += shards_of(dataset) + exported["written"]
    program = SCRIPTS / "read_with_dali.py"
    done = subprocess.run([sys.executable, program, "3", *arguments], capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    wanted = [[[sample.image.hex(), sample.label] for sample in sp.open(dataset)] for dataset in datasets]
    assert list(map(json.loads, done.stdout.splitlines())) == wanted


@pytest.mark.parametrize(("reader", "options"), [("dali", {"zstd": True}), ("wids", {"format": "tfrecord"})])
def test_shards_that_the_reader_cannot_open_get_no_index(packed, tmp_path, reader, options):
    said = shardpack(
        "export", packed(class_tree(), **options), tmp_path / "out", "--to", reader, expect=2
    ).stderr
    assert "convert --format tar" in said and not (tmp_path / "out").exists()
