"""`--labels`: tables in every format and as people save them, and rows that do not match up."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardpack as sp
from support.cli import pack, shardpack
from support.images import png
from support.trees import pngs, read_tree, write_tree

IMAGES = pngs("img/007.png", "img/7.png", "img/é b.png")
ROWS = [("img/007.png", "dog"), ("img/7.png", "cat"), ("img/é b.png", "sea lion")]
LABELS = {path.removesuffix(".png"): label for path, label in ROWS}
RECORDS = [{"file": path, "label": label} for path, label in ROWS]
CSV = "file,label\n" + "".join(f"{path},{label}\n" for path, label in ROWS)
ABC = pngs("a.png", "b.png", "c.png")


def parquet(records: list[dict]) -> bytes:
    saved = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), saved)
    return saved.getvalue()


def with_table(table, images=ABC) -> dict:
    return images | {"t.csv": table}


SAME_TABLES = {
    "clean.csv": CSV,
    "tabs.tsv": CSV.replace(",", "\t"),
    "semicolons.csv": CSV.replace(",", ";"),
    "hint.csv": "sep=;\n" + CSV.replace(",", ";"),
    "mark.csv": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.encode("utf-16"),
    "utf16be.csv": CSV.encode("utf-16-be"),
    "windows.csv": CSV.encode("cp1252"),
    "nul.csv": CSV.replace("dog", "dog\0"),
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "blank-rows.csv": CSV.replace("\n", "\n\n,\n"),
    "title.csv": "My pets, 2024\nmade by me\n\n" + CSV,
    "case.csv": CSV.replace("file,label", "FILE,Label").replace("img", "IMG").replace("png", "PNG"),
    "spaces.csv": CSV.replace(",", " , ").replace("\n", " \n "),
    "backslashes.csv": CSV.replace("img/", ".\\img\\"),
    "absolute.csv": CSV.replace("img/", "C:\\data\\img\\"),
    "no-extension.csv": CSV.replace(".png", ""),
    "no-folder.csv": CSV.replace("img/", ""),
    "ids.csv": CSV.replace("img/", "").replace(".png", ""),
    "nfd.csv": CSV.replace("é", "e\u0301"),
    "no-header.csv": CSV.removeprefix("file,label\n"),
    "odd-header.csv": CSV.replace("file,label", "Bild,Tier"),
    "twice.csv": CSV + CSV,
    "index.csv": ",file,label\n" + "".join(f"{n + 6},{p},{label}\n" for n, (p, label) in enumerate(ROWS)),
    "label-first.csv": "label,file\n" + "".join(f'"{label}","{path}"\n' for path, label in ROWS),
    "records.json": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "mapping.json": json.dumps(dict(ROWS)),
    "pairs.json": json.dumps(ROWS),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)).encode("utf-8-sig"),
    "rows.parquet": parquet(RECORDS),
}


@pytest.mark.parametrize("name", SAME_TABLES)
def test_a_table_gives_the_same_labels_however_it_was_saved(packer, name):
    found = packer(IMAGES | {name: SAME_TABLES[name]}, labels=name)
    assert (found.labels, found.report["classes"]) == (LABELS, ["cat", "dog", "sea lion"])
    is_guessed = name in ("utf16be.csv", "windows.csv")
    assert (found.skips, found.warnings) == ({}, {"guessed-encoding"} if is_guessed else set())


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("t.csv", "id,label\n007,10\n7,2\né b,0\n"),
        ("t.csv", "id,label\n007,10.0\n7.0,2.0\né b,0.0\n"),
        ("t.csv", "id;label\n007;10,0\n7;2,0\né b;0,0\n"),
        ("t.json", '[{"id": "007", "label": 10.0}, {"id": 7, "label": 2}, {"id": "é b", "label": "0"}]'),
        ("caffe.txt", "img/007.png 10\nimg/7.png  2\r\nimg/é b.png 0\n"),
        ("mxnet.lst", "7\t10.000000\timg/007.png\n0\t2.000000\timg/7.png\n1\t0.000000\timg/é b.png\n"),
    ],
)
def test_numbers_are_the_labels_themselves_and_ids_stay_text(packer, name, table):
    samples = packer(IMAGES | {name: table}, labels=name).samples
    assert {key: sample.label for key, sample in samples.items()} == {"img/007": 10, "img/7": 2, "img/é b": 0}


def test_one_word_among_numbers_is_warned_of(packer):
    assert "numbered-classes" in packer(with_table("id,label\na,2\nb,10\nc,l\n"), labels="t.csv").warnings


@pytest.mark.parametrize("blank", ["", "n/a", "NaN", "-1"])
def test_a_blank_is_no_label_and_renumbers_nothing(packer, blank):
    found = packer(with_table(f"id,label\na,2\nb,10\nc,{blank}\n"), labels="t.csv")
    assert [found.samples[key].label for key in "abc"] == [2, 10, None]
    assert "unlabelled" in found.warnings


def test_a_name_in_nfd_matches_a_row_in_nfc(packer):
    found = packer(with_table("id,label\né,x\n", {"e\u0301.png": png()}), labels="t.csv")
    assert found.labels == {"e\u0301": "x"}


@pytest.mark.parametrize(
    ("name", "table", "options"),
    [
        ("t.csv", "image_name,tags\na,x y\nb,y\nc,\n", {"label_separator": " "}),
        ("t.csv", "id,label\na,y | x\nb,y\nc,\n", {"label_separator": "|"}),
        ("t.csv", "id,labels\na,\"['x', 'y']\"\nb,['y']\nc,[]\n", {}),
        ("t.csv", "id,x,y\na,1,1\nb,0,1.0\nc,0,0\n", {}),
        ("t.csv", "id,x,y,age\na,1,1,5\nb,0,1,6\nc,0,0,7\n", {"label_column": ["x", "y"]}),
        ("t.json", '{"a": ["y", "x"], "b": ["y"], "c": []}', {}),
        (
            "t.parquet",
            parquet([{"id": i, "labels": list(t)} for i, t in [("a", "xy"), ("b", "y"), ("c", "")]]),
            {},
        ),
        ("t.lst", "0\t1\t1\ta.png\n1\t0\t1\tb.png\n2\t0\t0\tc.png\n", {}),
    ],
)
def test_several_labels_a_sample_come_as_rows_of_0_and_1(packer, name, table, options):
    found = packer(ABC | {name: table}, labels=name, **options)
    ds = sp.open(found.dest).select(["a", "b", "c"])
    [batch] = sp.Loader(ds, 3, shuffle=False)
    assert (batch.labels.tolist(), batch.labels.dtype) == ([[1, 1], [0, 1], [0, 0]], np.float32)
    assert (ds.labels.tolist(), [sample.labels for sample in ds]) == ([0, 1, -1], [[0, 1], [1], []])


def test_lists_of_labels_are_a_field_in_both_formats(packer, shard_format):
    found = packer(with_table("id,x,y\na,1,1\nb,0,1\nc,0,0\n"), labels="t.csv", format=shard_format)
    assert found.field("labels.json") == {"a": b"[0,1]", "b": b"[1]", "c": b"[]"}
    assert (found.field("cls"), found.findings()) == ({}, set())


def test_one_hot_columns_are_one_label_in_their_own_order(packer):
    found = packer(with_table("id,2,1\n2,0,1\n3,1,0\n", pngs("2.png", "3.png")), labels="t.csv")
    assert (found.report["classes"], found.labels) == (["2", "1"], {"2": "1", "3": "2"})
    assert not sp.open(found.dest).multi_label


@pytest.mark.parametrize(
    ("table", "option"),
    [
        ("id,colour,shape\na,red,box\nb,blue,ball\nc,red,ball\n", "--label-column"),
        ("id,label,class\na,x,p\nb,y,q\nc,x,q\n", "--label-column"),
        ("left,right,label\na,b,x\nb,c,y\nc,a,x\n", "--path-column"),
        ("id,photo,label\na,b,x\nb,c,y\nc,a,x\n", "--path-column"),
        ("id,tags\na,x y\nb,y\nc,x z\n", "--label-separator ' '"),
        ("id,label\na,x|y\nb,y\nc,z\n", "--label-separator '|'"),
    ],
)
def test_a_table_that_could_mean_two_things_names_the_option_to_add(packer, table, option):
    assert option in packer.refusal(with_table(table), sp.UsageError, labels="t.csv")


@pytest.mark.parametrize("columns", [("Right", "shape"), (2, 4)])
def test_columns_are_chosen_by_name_or_number(packer, columns):
    table = "left,right,colour,shape\na,b,red,p\nb,c,red,q\nc,a,blue,r\n"
    found = packer(with_table(table), labels="t.csv", path_column=columns[0], label_column=columns[1])
    assert (found.labels, found.json["a"]) == (
        {"a": "r", "b": "p", "c": "q"},
        {"left": "c", "colour": "blue"},
    )


def test_other_columns_go_into_the_json_and_give_a_target(packer):
    table = 'id,label,caption,age,zip\na,x,"One, ""two""\nthree",3.5,007\nb,y,Four,40,120\nc,x,,7,5\n'
    found = packer(with_table(table), labels="t.csv")
    assert found.json["a"] == {"caption": 'One, "two"\nthree', "age": 3.5, "zip": "007"}
    assert found.json["c"] == {"caption": None, "age": 7, "zip": "5"}
    ds = sp.open(found.dest)
    [batch] = sp.Loader(ds, 3, target="age")
    assert dict(zip(batch.keys, batch.labels.tolist(), strict=True)) == {"a": 3.5, "b": 40, "c": 7}
    assert batch.labels.dtype == np.float32
    for target, words in [("caption", "a number is needed"), ("agee", '"age"')]:
        with pytest.raises(sp.CorruptDataError, match=words):
            list(sp.Loader(ds, 3, target=target))


def test_a_samples_own_json_is_kept_beside_its_row(packer):
    found = packer(with_table("id,score\na,0.5\n", pngs("a.png")) | {"a.json": '{"n": 1}'}, labels="t.csv")
    assert (found.json, found.field("meta.json")) == ({"a": {"n": 1}}, {"a": b'{"score":0.5}'})
    assert next(iter(sp.Loader(sp.open(found.dest), target="score"))).labels.tolist() == [0.5]


def test_a_column_of_splits_moves_the_samples(packer):
    table = "id,label,split\na,x,Train\nb,y,val\nc,x,extra\n"
    assert packer(with_table(table), labels="t.csv").labels == {"a": "x", "val:b": "y", "extra:c": "x"}
    assert "line 4: its split" in packer.refusal(with_table(table.replace("extra", "")), labels="t.csv")


def test_kaggles_test_images_have_no_labels_though_they_share_the_names(packer):
    tree = pngs("train/1.png", "train/2.png", "test/1.png", "test/2.png")
    tree |= {"train.csv": "id,breed\n1,pug\n2,husky\n", "sample_submission.csv": "id,breed\n1,x\n2,x\n"}
    assert packer(tree, labels="train.csv").labels == {"1": "pug", "2": "husky", "test:1": "", "test:2": ""}
    [hint] = [warning["message"] for warning in packer(tree).report["warnings"]]
    assert "--labels train.csv" in hint
    del tree["train/2.png"]
    assert packer(tree, labels="train.csv", skip_bad=True).labels == {"1": "pug", "test:1": "", "test:2": ""}


def test_all_faults_are_reported_together_with_row_and_path(source, dest):
    table = b"Pets\n\nfile,label\na.png,x\ngone.png,x\nb.png,x\nb.png,y\n1.png,x\nd.png,2.5\n"
    write_tree(source, with_table(table, ABC | pngs("p/1.png", "q/1.png", "d.png")) | {"e.png": b""})
    message = shardpack("pack", source, dest, "--labels", source / "t.csv", expect=1).stderr
    for words in [
        "t.csv: line 5: there is no file gone.png",
        'b.png: its rows disagree: t.csv line 6 has "x", but t.csv line 7 has "y"',
        "c.png: it has no row in t.csv",
        "line 8: 1.png could be any of p/1.png, q/1.png",
        "d.png: t.csv line 9: its label 2.5",
        "e.png",
        "--skip-bad",
    ]:
        assert words in message
    report = pack(source, dest, "--labels", "t.csv", "--skip-bad")
    assert (sp.open(dest).keys(), report["skipped_counts"]) == (["a"], {"bad-row": 2, "bad-label": 6})
    assert sp.validate(dest, source=source)["ok"]


def test_a_row_never_leads_outside_the_source(packer, tmp_path):
    outside = write_tree(tmp_path, pngs("secret.png")) / "secret.png"
    table = f"file,label\na.png,x\n../../secret.png,x\n{outside},x\n"
    found = packer(with_table(table, pngs("a.png")), labels="t.csv", skip_bad=True)
    assert (found.labels, found.report["skipped_counts"]) == ({"a": "x"}, {"bad-row": 2})


@pytest.mark.parametrize(
    ("name", "table", "words"),
    [
        ("t.csv", "", "no rows"),
        ("t.csv", "file,label\n", "no rows"),
        ("t.csv", "file,label\nq.png,x\n", "none of its columns names the images"),
        ("t.csv", "file,label\na.png,x\nb.png,x,y\nc.png,x\n", "line 3 has 3 cells"),
        ("t.csv", 'file,label\na.png,"x\nb.png,y\nc.png,y\n', "line 2 opens a quotation mark"),
        ("t.csv", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("t.xlsx", b"PK\3\4...", "save the table as CSV"),
        ("t.json", '[{"file": "a.png", "label": "x"},', "not valid JSON"),
        ("t.jsonl", '// mine\n{"file": "a.png"}', "not valid JSON"),
        ("t.json", "[" * 100_000, "recursion limit"),
        ("t.json", '{"a": "x", "b": "x", "c": "x", "a": "y"}', "disagree"),
        ("t.parquet", parquet(RECORDS)[:-20], "Parquet"),
        ("t.lst", "0\t2\t5\t0\t0.1\t0.2\t0.3\t0.4\ta.png\n", "boxes"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_table_that_cannot_be_read_is_named(packer, name, table, words):
    message = packer.refusal(ABC | {name: table}, labels=name)
    assert name in message and words in message


def test_validate_notices_a_changed_table_and_unpack_restores_it(packer, tmp_path):
    found = packer(with_table("id,label,age\na,x,1\nb,y,2\nc,x,3\n"), labels="t.csv")
    assert found.findings() == set()
    shardpack("unpack", found.dest, tmp_path / "out")
    assert read_tree(tmp_path / "out") == read_tree(found.source)
    (found.source / "t.csv").write_text("id,label,age\na,y,1\nb,y,2\nc,x,3\n")
    assert found.findings() == {"source-changed"}


def test_a_table_outside_the_source_replaces_the_folders_labels(packer, tmp_path):
    table = write_tree(tmp_path, {"t.csv": b"file,label\ncat/1,y\ndog/1,x\n"}) / "t.csv"
    found = packer(pngs("cat/1.png", "dog/1.png"), labels=table)
    assert (found.report["classes"], found.labels) == (["x", "y"], {"cat/1": "y", "dog/1": "x"})


@pytest.mark.parametrize("name", ["t.csv", "metadata.csv"])
def test_a_label_column_that_is_empty_throughout_is_warned_of(packer, name):
    options = {"labels": name} if name == "t.csv" else {}
    found = packer(ABC | {name: "file_name,label,kind\na,,x\nb,NaN,y\nc,-1,x\n"}, **options)
    [message] = [it["message"] for it in found.report["warnings"] if it["code"] == "no-labels"]
    assert f"no row of {name} has a label" in message and "--label-column" in message


@pytest.mark.parametrize(
    ("option", "given", "meant"), [("label_column", "bread", "breed"), ("path_column", "Foto", "photo")]
)
def test_a_mistyped_column_gets_a_suggestion(packer, option, given, meant):
    tree = with_table("photo,breed,age\na,x,1\nb,y,2\nc,x,3\n")
    assert f'did you mean "{meant}"?' in packer.refusal(
        tree, sp.UsageError, labels="t.csv", **{option: given}
    )
