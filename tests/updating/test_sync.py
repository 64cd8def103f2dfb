"""`pack --sync` makes a dataset match its source, and `copy --sync` a copy match the dataset."""

import json
import random
import shutil

import pytest

import shardpack as sp
from support.changing import SMALL_SHARDS, contents, counts, labels_in_tars, pets, stamps
from support.cli import OBEYING_PERMISSIONS, faults, shardpack, warning_codes
from support.images import encode, png
from support.trees import read_tree, write_tree


def sync(source, dest, **options):
    report = sp.pack(source, dest, sync=True, **SMALL_SHARDS | options)
    assert [it for it in faults(sp.validate(dest, source=source)) if it["severity"] == "error"] == []
    return report


def move(source, old, new):
    (source / new).parent.mkdir(parents=True, exist_ok=True)
    (source / old).rename(source / new)


def coco(boxes, categories=("kite", "boat")):
    return json.dumps(
        {
            "images": [
                {"id": n, "file_name": f"{n}.png", "width": 40, "height": 20} for n in range(len(boxes))
            ],
            "annotations": [
                {"id": n, "image_id": n, "category_id": categories.index(name) + 1, "bbox": [left, 2, 8, 8]}
                for n, (name, left) in enumerate(boxes)
            ],
            "categories": [{"id": n, "name": name} for n, name in enumerate(categories, 1)],
        }
    ).encode()


@pytest.mark.parametrize("options", [{}, {"format": "tfrecord"}, {"zstd": True}, {"max_side": 4}], ids=str)
def test_any_run_of_changes_ends_as_a_new_pack_would(source, tmp_path, options):
    draw = random.Random(1)
    write_tree(source, pets())
    dest = tmp_path / "synced"
    sync(source, dest, **options)
    for turn in range(6):
        files = sorted(source.rglob("*.png"))
        gone, changed, moved, described = draw.sample(files, 4)
        gone.unlink()
        changed.write_bytes(png(100 + turn))
        move(source, moved, f"{draw.choice(['ant', 'cat'])}/moved{turn}.png")
        described.with_suffix(".txt").write_text(f"turn {turn}")
        write_tree(source, {f"dog/new{turn}.png": png(200 + turn)})
        report = sync(source, dest)
        assert counts(report) == {"added": 1, "removed": 1, "replaced": 2, "moved": 1}
        assert report["classes"][:2] == ["cat", "dog"]
        sp.pack(source, tmp_path / f"new{turn}", layout="folders", **options)
        assert contents(dest) == contents(tmp_path / f"new{turn}")
    assert sync(source, dest)["unchanged"]


def test_only_the_shards_that_hold_a_change_are_written_and_other_readers_see_it(source, dest):
    sync(write_tree(source, pets(24)), dest)
    before = read_tree(dest)
    move(source, "cat/0.png", "dog/0.png")
    planned = sp.pack(source, dest, sync=True, dry_run=True)
    assert read_tree(dest) == before and counts(planned) == {"moved": 1}
    report = sync(source, dest)
    assert report["changes"] == planned["changes"] and report["changes"]["rewritten_shards"] == 1
    assert sorted(name.rpartition(".")[2] for name in read_tree(dest).keys() - before) == ["index", "tar"]
    assert labels_in_tars(dest) == {sample.key: sample.label for sample in sp.open(dest)}
    assert labels_in_tars(dest)["dog/0"] == 1


def test_with_nothing_changed_nothing_is_written_and_trusted_images_are_not_opened(source, dest):
    sync(write_tree(source, pets() | {"cat/0.txt": b"one"}), dest)
    before = stamps(dest)
    assert sync(source, dest)["unchanged"]
    for image in source.rglob("*.png"):
        image.chmod(0)
    command = ("pack", source, dest, "--sync", "--trust-sizes", "--json")
    assert shardpack(*command, under=OBEYING_PERMISSIONS).json["unchanged"]
    assert stamps(dest) == before
    (source / "cat/0.txt").write_bytes(b"two")
    (source / "cat/0.png").chmod(0o644)
    assert counts(shardpack(*command, under=OBEYING_PERMISSIONS).json) == {"replaced": 1}


def test_a_change_that_keeps_the_size_is_noticed(source, dest):
    sync(write_tree(source, {"a.bmp": encode("BMP", 1), "b.bmp": encode("BMP", 2)}), dest)
    (source / "a.bmp").write_bytes(encode("BMP", 3))
    assert sp.pack(source, dest, sync=True, trust_sizes=True)["unchanged"]
    assert counts(sync(source, dest)) == {"replaced": 1}


@pytest.mark.parametrize("max_side", [None, 20])
def test_edited_annotations_are_followed_and_objects_keep_their_labels(source, dest, max_side):
    boxes = [("kite", 2), ("boat", 4), ("boat", 6)]
    write_tree(source, {f"images/{n}.png": png(n, (40, 20)) for n in range(3)} | {"set.json": coco(boxes)})
    sync(source, dest, max_side=max_side)
    boxes[0] = ("kite", 8)
    (source / "set.json").write_bytes(coco(boxes))
    assert "--sync" in json.dumps(sp.pack(source, dest, append=True, max_side=max_side)["warnings"])
    assert counts(sync(source, dest)) == {"replaced": 1}
    assert sp.open(dest)["0"].objects.boxes[0, 0] == (4 if max_side else 8)

    (source / "set.json").write_bytes(coco(boxes, ("ant", "boat", "kite")))
    sync(source, dest)
    ds = sp.open(dest)
    assert ds.classes == ds.object_classes == ["kite", "boat", "ant"]
    assert [ds[key].objects.labels.tolist() for key in "012"] == [[0], [1], [1]]
    assert [path.read_bytes() for path in dest.glob("*.kept")] == [(source / "set.json").read_bytes()]


def test_a_changed_table_relabels_and_may_not_be_forgotten(source, dest):
    table = "file,label,split\n0,x,train\n1,y,train\n2,y,val\n"
    write_tree(source, {f"{n}.png": png(n) for n in range(3)} | {"t.csv": table.encode()})
    sync(source, dest, labels="t.csv")
    (source / "t.csv").write_text(table.replace("0,x", "0,a").replace("y,train", "y,val"))
    with pytest.raises(sp.UsageError, match="packed with --labels"):
        sync(source, dest)
    assert counts(sync(source, dest, labels="t.csv")) == {"relabelled": 1, "moved": 1}
    assert sp.open(dest).classes == ["x", "y", "a"]
    assert {key: value[0] for key, value in contents(dest).items()} == {
        ("train", "0"): ["a"],
        ("val", "1"): ["y"],
        ("val", "2"): ["y"],
    }


def test_held_out_samples_stay_held_out_even_if_they_move(source, dest):
    sync(write_tree(source, pets(20)), dest, holdout="val=0.3")
    train, val = (set(sp.open(dest, split).keys()) for split in ("train", "val"))
    first = min(val)
    move(source, f"{first}.png", "ant/moved.png")
    write_tree(source, {f"cat/new{n}.png": png(50 + n) for n in range(20)})
    sync(source, dest)
    now_train, now_val = (set(sp.open(dest, split).keys()) for split in ("train", "val"))
    assert now_train >= train and now_val > val - {first} | {"ant/moved"}


def test_a_source_that_lacks_much_is_refused_unless_forced(source, dest):
    sync(write_tree(source, pets()), dest)
    before = read_tree(dest)
    shutil.rmtree(source / "dog")
    assert "6 of the 12" in shardpack("pack", source, dest, "--sync", expect=2).stderr
    assert read_tree(dest) == before
    assert counts(sync(source, dest, force=True)) == {"removed": 6}


def test_a_file_that_has_gone_bad_stops_the_sync_and_never_costs_its_sample(source, dest):
    sync(write_tree(source, pets()), dest)
    before = contents(dest)
    (source / "cat/0.png").write_bytes(b"not an image")
    with pytest.raises(sp.CorruptDataError, match=r"0\.png"):
        sp.pack(source, dest, sync=True)
    assert sp.pack(source, dest, sync=True, skip_bad=True)["skipped_counts"] == {"bad-image": 1}
    assert contents(dest) == before


def test_splits_from_other_sources_and_writers_stay(source, dest, tmp_path):
    sync(write_tree(source, pets()), dest)
    sp.pack(write_tree(tmp_path / "other", pets(2)), dest, split="val")
    with sp.Writer(dest, append=True) as writer:
        writer.write("made", {"png": png()}, label="cat")
    (source / "cat/0.png").unlink()
    assert counts(sp.pack(source, dest, sync=True)) == {"removed": 1}
    assert {("val", "cat/0"), ("train", "made")} <= contents(dest).keys()


def test_an_append_points_out_moved_files(source, dest):
    sync(write_tree(source, pets()), dest)
    move(source, "cat/0.png", "dog/0.png")
    assert "source-moved" in warning_codes(sp.pack(source, dest, append=True))
    assert counts(sync(source, dest)) == {"removed": 1}


def test_a_kept_table_is_repaired_copied_and_converted(source, dest, tmp_path):
    table = b"file,label\n0,x\n1,y\n"
    (tmp_path / "outside.csv").write_bytes(table)
    write_tree(source, {"0.png": png(0), "1.png": png(1)})
    sp.pack(source, dest, labels=tmp_path / "outside.csv")
    [kept] = dest.glob("*.kept")
    kept.write_bytes(b"?")
    assert sp.pack(source, dest, labels=tmp_path / "outside.csv", repair=True)["repaired"] == [kept.name]
    sp.copy(dest, tmp_path / "copied")
    shardpack("convert", dest, tmp_path / "converted")
    for folder in (dest, tmp_path / "copied", tmp_path / "converted"):
        assert (folder / kept.name).read_bytes() == table


def test_convert_keeps_the_table_that_the_last_append_read(source, dest, tmp_path):
    write_tree(source, {"0.png": png(0), "labels.csv": b"file,label\n0,x\n"})
    sp.pack(source, dest, labels=source / "labels.csv")
    table = b"file,label\n0,x\n1,y\n"
    write_tree(source, {"1.png": png(1), "labels.csv": table})
    sp.pack(source, dest, labels=source / "labels.csv", append=True)
    shardpack("convert", dest, tmp_path / "converted")
    assert [kept.read_bytes() for kept in (tmp_path / "converted").glob("*.kept")] == [table]


def test_a_copy_is_brought_up_to_date_with_only_the_new_files(source, dest, tmp_path):
    copy = tmp_path / "copy"
    sync(write_tree(source, pets(24)), dest)
    sp.copy(dest, copy, sync=True)
    old = sp.open(copy)
    images = {key: contents(copy)["train", key][1]["png"] for key in list(old.keys())}
    for name in ("cat/0.png", "cat/2.png"):
        (source / name).write_bytes(png(99))
        sync(source, dest)
    assert "--sync" in shardpack("copy", dest, copy, expect=2).stderr
    lacking = read_tree(dest).keys() - read_tree(copy).keys()
    assert sp.copy(dest, copy, sync=True, dry_run=True)["copied_files"] == len(lacking) <= 3
    assert sp.copy(dest, copy, sync=True)["copied_files"] == len(lacking)
    assert read_tree(copy) == read_tree(dest)
    outcomes = set()
    for key, image in images.items():
        try:
            outcomes.add(old[key].image == image)
        except sp.CorruptDataError as error:
            outcomes.add("replaced" in str(error))
    assert outcomes == {True}


def test_a_copy_that_is_later_or_unrelated_is_not_replaced(source, dest, tmp_path):
    sync(write_tree(source, pets()), dest)
    sp.copy(dest, tmp_path / "old")
    sp.pack(write_tree(tmp_path / "tree", pets(11)), tmp_path / "unrelated", **SMALL_SHARDS)
    (source / "cat/0.png").unlink()
    sync(source, dest)
    before = read_tree(dest)
    for other in ("old", "unrelated"):
        assert "no earlier state" in shardpack("copy", tmp_path / other, dest, "--sync", expect=2).stderr
    assert "no earlier state" in shardpack("copy", dest, tmp_path / "unrelated", "--sync", expect=2).stderr
    assert read_tree(dest) == before
