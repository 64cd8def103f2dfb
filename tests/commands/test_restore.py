"""A source comes back whole, and `unpack` and `validate --source` say where it would not."""

import shutil

import pytest

import shardpack as sp
from support.annotated import as_version_1, coco_tree, voc_tree, yolo_tree
from support.cli import faults, shardpack, warning_codes
from support.damage import flipped
from support.images import png
from support.trees import class_tree, pngs, read_tree, write_tree

ALL_COMES_BACK = "gives back every file of the source"
ROWS = b"file_name,label\r\n1.png,a\r\n2.png,b\r\n3.png,a\r\n"
TABLE = pngs("1.png", "2.png", "3.png") | {"metadata.csv": ROWS}


def add_coco_split(root, name, seed):
    other = root.parent / name
    annotations = coco_tree(other, 3, seed=seed)
    shutil.move(other / "train2017", root / f"{name}2017")
    shutil.move(annotations, root / "annotations" / f"instances_{name}2017.json")


def coco(root):
    coco_tree(root, 4)
    add_coco_split(root, "val", 1)


def voc(root):
    voc_tree(root, 4)
    write_tree(root / "ImageSets" / "Main", {"train.txt": b"0000\n0001\n0002\n", "val.txt": b"0003\n"})


SOURCES = {
    "coco": coco,
    "voc": voc,
    "yolo": lambda root: yolo_tree(root, 4),
    "table": lambda root: write_tree(root, TABLE),
}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def edit(dest, *, drop="", labels=""):
    files = {}
    for name, text in {"drop": drop, "labels": labels and f"key,class\n{labels}"}.items():
        if text:
            files[name] = dest.parent / f"edit-{name}.{'txt' if name == 'drop' else 'csv'}"
            files[name].write_text(f"{text}\n")
    sp.edit(dest, **files)


def not_restored(verdict):
    return {lost["path"]: lost["reason"] for lost in verdict["not_restored"]}


def codes(verdict):
    return [finding["code"] for finding in faults(verdict)]


@pytest.mark.parametrize("kind", SOURCES)
def test_a_source_comes_back_byte_for_byte(kind, source, dest, out):
    SOURCES[kind](source)
    sp.pack(source, dest)
    assert ALL_COMES_BACK in shardpack("validate", dest, "--source", source).text
    planned = sp.unpack(dest, out, dry_run=True)
    assert not out.exists()
    for _ in range(2):
        unpacked = sp.unpack(dest, out)
        assert read_tree(out) == read_tree(source)
    assert unpacked == planned | {"dry_run": False}
    assert unpacked["kept"] > 0 and unpacked["warnings"] == []
    assert unpacked["bytes"] == sum(map(len, read_tree(source).values()))


def test_one_split_comes_back_with_its_own_annotations(source, dest, out):
    coco(source)
    sp.pack(source, dest)
    sp.unpack(dest, out, split="val")
    assert read_tree(out) == {path: data for path, data in read_tree(source).items() if "val" in path}
    verdict = sp.validate(dest, source=source, split="val")
    assert (codes(verdict), verdict["not_restored"]) == ([], [])
    assert ALL_COMES_BACK not in shardpack("validate", dest, "--source", source, "--split", "val").text


def test_a_split_that_a_sync_has_added_is_of_the_same_source(source, dest, out):
    coco_tree(source, 4)
    sp.pack(source, dest)
    add_coco_split(source, "val", 1)
    sp.pack(source, dest, sync=True)
    sp.unpack(dest, out)
    assert read_tree(out) == read_tree(source)


def test_each_source_comes_back_whole_in_a_folder(tmp_path, source, dest, out):
    other = TABLE | {"metadata.csv": b"file_name,label\n1.png,b\n2.png,b\n3.png,b\n"}
    sp.pack(write_tree(source, TABLE), dest, holdout={"val": 0.34})
    sp.pack(write_tree(tmp_path / "other", other), dest, split="test")
    sp.unpack(dest, out)
    assert (read_tree(out / "train+val"), read_tree(out / "test")) == (TABLE, other)
    assert sp.validate(dest, source=tmp_path / "other", split="test")["not_restored"] == []


def test_sources_that_convert_has_merged_stay_apart(tmp_path, source, dest, out):
    other = TABLE | {"1.png": png(9)}
    sp.pack(write_tree(source, TABLE), dest, split="train")
    sp.pack(write_tree(tmp_path / "other", other), dest, split="val")
    shardpack("convert", dest, tmp_path / "converted")
    sp.unpack(tmp_path / "converted", out)
    assert (read_tree(out / "train"), read_tree(out / "val")) == (TABLE, other)


def test_a_table_from_outside_the_source_comes_back_at_the_top(tmp_path, source, dest, out):
    write_tree(source, TABLE)
    shutil.move(source / "metadata.csv", tmp_path)
    sp.pack(source, dest, labels=tmp_path / "metadata.csv")
    sp.unpack(dest, out)
    assert read_tree(out) == TABLE


def test_the_newest_version_of_a_table_comes_back(source, dest, out):
    sp.pack(write_tree(source, TABLE), dest)
    grown = TABLE | {"4.png": png(4), "metadata.csv": ROWS + b"4.png,b\r\n"}
    sp.pack(write_tree(source, grown), dest, append=True)
    sp.unpack(dest, out)
    assert read_tree(out) == grown


def test_a_file_in_the_way_of_a_kept_one_stops_it_before_any_is_written(packed, out):
    write_tree(out, {"metadata.csv": b"mine"})
    for flags in ((), ("--dry-run",)):
        assert "metadata.csv" in shardpack("unpack", packed(TABLE), out, *flags, expect=2).stderr
    assert read_tree(out) == {"metadata.csv": b"mine"}


def test_relabelled_samples_get_a_warning_or_their_new_folder(source, dest, out):
    tree = class_tree(2) | {"cat/0.json": b"{}"}
    sp.pack(write_tree(source, tree), dest)
    edit(dest, labels="cat/0,dog")
    result = shardpack("unpack", dest, out / "paths", "--json")
    assert warning_codes(result.json) == {"old-labels"}
    assert "cat/0" in result.stderr and "--by-label" in result.stderr

    assert sp.unpack(dest, out / "labels", by_label=True)["warnings"] == []
    found = read_tree(out / "labels")
    paths = {data: path for path, data in found.items()}
    moved, resident = paths[tree["cat/0.png"]], paths[tree["dog/0.png"]]
    assert len(found) == len(tree) and paths[tree["cat/1.png"]] == "train/cat/1.png"
    assert moved.startswith("train/dog/0") and resident.startswith("train/dog/0")
    assert paths[b"{}"] == moved.removesuffix(".png") + ".json"


def test_by_label_has_a_place_for_any_labels(dest, out):
    with sp.Writer(dest, classes=["cat", "../up"]) as writer:
        writer.write("x/both", {"png": png(0), "a.txt": b"text"}, label=["cat", "../up"])
        writer.write("none", {"png": png(1)}, label=[])
    sp.unpack(dest, out / "all", by_label=True)
    cat = {"train/cat/both.png": png(0), "train/cat/both.a.txt": b"text"}
    up = {path.replace("cat", "%2E.%2Fup"): data for path, data in cat.items()}
    assert read_tree(out / "all") == cat | up | {"train/_unlabelled/none.png": png(1)}
    shardpack("unpack", dest, out / "cat", "--by-label", "--class", "cat")
    assert read_tree(out / "cat") == cat


def test_class_keeps_to_the_images_with_such_an_object(source, dest, out):
    truth = yolo_tree(source, 6)
    sp.pack(source, dest)
    assert warning_codes(shardpack("unpack", dest, out, "--class", "bird", "--json").json) == {
        "kept-outdated"
    }
    wanted = {key for key, objects in truth.items() if "bird" in dict(objects)}
    assert 0 < len(wanted) < 6 and {path.stem for path in out.rglob("*.jpg")} == wanted
    assert "bird" in shardpack("unpack", dest, out, "--class", "brid", expect=2).stderr


def test_annotations_that_no_longer_fit_get_a_warning_with_the_way_out(source, dest, out):
    coco_tree(source, 4)
    sp.pack(source, dest, max_side=32)
    edit(dest, drop="0002")
    warnings = shardpack("unpack", dest, out, "--json").json["warnings"]
    assert [warning["code"] for warning in warnings] == ["rewritten", "kept-outdated", "kept-outdated"]
    dropped, resized = (warning["message"] for warning in warnings[1:])
    assert "0002" in dropped and "--max-side" in resized
    assert all("instances_train2017.json" in text and "--to coco" in text for text in (dropped, resized))


def test_a_dataset_of_version_1_lacks_its_annotation_file_until_a_sync(source, dest, out):
    path = coco_tree(source, 3).relative_to(source).as_posix()
    sp.pack(source, dest)
    as_version_1(dest)
    result = shardpack("validate", dest, "--source", source)
    assert "[source-not-kept]" in result.text and "--sync" in result.text
    assert f"not-kept: {path}" in result.text and ALL_COMES_BACK not in result.text
    assert warning_codes(shardpack("unpack", dest, out, "--json").json) == {"not-kept"}

    sp.pack(source, dest, sync=True)
    assert sp.validate(dest, source=source)["not_restored"] == []
    sp.unpack(dest, out)
    assert read_tree(out) == read_tree(source)


def test_validate_names_exactly_what_unpack_does_not_give_back(source, dest, out):
    tree = class_tree(3) | {"cat/big.png": png(50, (64, 64)), "notes.md": b"x", ".secret": b"y"}
    sp.pack(write_tree(source, tree), dest, max_side=16)
    edit(dest, drop="dog/0")
    write_tree(source, {"dog/1.png": png(60), "dog/new.png": png(61)})
    verdict = sp.validate(dest, source=source)
    assert not_restored(verdict) == {
        ".secret": "hidden",
        "cat/big.png": "rewritten",
        "dog/0.png": "dropped",
        "dog/1.png": "changed",
        "dog/new.png": "not-packed",
        "notes.md": "not-packed",
    }
    assert sorted(codes(verdict)) == ["source-added", "source-changed", "source-skipped"]
    assert all("--sync" in it["message"] for it in verdict["findings"] if it["severity"] == "error")
    shardpack("unpack", dest, out)
    assert {path for path, _ in read_tree(source).items() - read_tree(out).items()} == set(
        not_restored(verdict)
    )


def test_rewritten_originals_are_named_and_fail_no_gate(source, dest):
    sp.pack(write_tree(source, pngs("a.png")), dest, max_side=4)
    text = shardpack("validate", dest, "--source", source, "--strict").text
    assert "rewritten: a.png" in text and ALL_COMES_BACK not in text


def test_edits_are_no_difference_from_the_source(source, dest):
    tree = pngs("a.png", "b.png", "c.png") | {"a.cls": b"0", "b.cls": b"1", "c.cls": b"0", "a.txt": b"a"}
    sp.pack(write_tree(source, tree), dest)
    edit(dest, drop="a", labels="c,1")
    for stem in ("a", "moved"):
        for file in source.glob("a.*"):
            file.rename(file.with_stem(stem))
        verdict = sp.validate(dest, source=source)
        assert codes(verdict) == []
        assert not_restored(verdict) == {f"{stem}.{end}": "dropped" for end in ("cls", "png", "txt")}


def test_quick_does_not_vouch_for_the_source(source, dest):
    sp.pack(write_tree(source, TABLE), dest)
    assert ALL_COMES_BACK not in shardpack("validate", dest, "--source", source, "--quick").text


def test_damage_to_a_kept_file_is_found_and_never_restored(packed, out):
    dest = packed(TABLE)
    (kept,) = dest.glob("*.kept")
    with flipped(kept, 3):
        (finding,) = faults(sp.validate(dest))
        assert finding["code"] == "checksum" and "metadata.csv" in finding["message"]
        assert "--repair" in shardpack("unpack", dest, out, expect=1).stderr
        assert not (out / "metadata.csv").exists()
    kept.write_bytes(b"short")
    assert codes(sp.validate(dest, quick=True)) == ["size"]
    kept.unlink()
    assert codes(sp.validate(dest, quick=True)) == ["missing"]
