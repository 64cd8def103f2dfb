"""`--append` adds a generation, and leaves all that is there as it was."""

import itertools
import os

import numpy as np
import pytest

import shardpack as sp
from support import spec_reader
from support.cli import OBEYING_PERMISSIONS, pack, shardpack, skips, warning_codes
from support.images import jpeg, png
from support.loading import flat, one_pass
from support.other_readers import with_webdataset
from support.trees import class_tree, png_keys, pngs, read_tree, write_tree
from support.updating import KINDS, assert_nothing_left_over, pack_onto, rows, verdict

OLD = class_tree(4)
NEW = {path: png(100 + n) for n, path in enumerate(["ant/0.png", "cat/00.png", "dog/9.png"])}


@pytest.fixture
def dest(source, dest):
    sp.pack(write_tree(source, OLD), dest)
    return dest


@pytest.mark.parametrize("kind", [*KINDS, "azure"])
def test_old_shards_positions_and_class_ids_stay(places, source, kind, shard_format):
    place = places.new(kind)
    pack_onto(place, write_tree(source, OLD), format=shard_format, append=True)
    files, opened = place.read(), place.open()
    report = pack_onto(place, write_tree(source, NEW), append=True)
    assert (report["present_samples"], report["packed"]["samples"], report["unchanged"]) == (8, 3, False)
    assert report["classes"] == ["cat", "dog", "ant"]
    changed = {path for path, content in place.read().items() if files.get(path) != content}
    assert changed == {"manifest.json", f"train-000001.{shard_format}", "train-g2.index"}
    dataset = place.open()
    assert rows(dataset)[:8] == rows(opened)
    assert {f"{s.key}.png": s.image for s in dataset} == OLD | NEW
    assert [dataset[key].label for key in png_keys(NEW)] == [2, 0, 1]
    assert verdict(place, source=source)["findings"] == []
    assert_nothing_left_over(place)


def test_other_readers_and_unpack_see_every_generation(tmp_path, source, dest):
    pattern = pack(write_tree(source, NEW), dest, "--append")["splits"]["train"]["pattern"]
    images = [sample.image for sample in sp.open(dest)]
    assert [sample["png"] for sample in with_webdataset(f"{dest}/{pattern}")] == images
    assert [sample.fields["png"] for sample in spec_reader.Split(dest, "train").samples] == images
    shardpack("unpack", dest, tmp_path / "back")
    assert read_tree(tmp_path / "back") == OLD | NEW


def test_only_the_new_files_are_opened(source, dest):
    for path in OLD:
        (source / path).chmod(0)
    report = pack(write_tree(source, NEW), dest, "--append", under=OBEYING_PERMISSIONS)
    assert (report["packed"]["samples"], report["skipped"]) == (3, [])


def test_the_old_files_need_not_be_there(tmp_path, dest):
    sp.pack(write_tree(tmp_path / "more", NEW), dest, append=True)
    assert sorted(sp.open(dest).keys()) == png_keys(OLD | NEW)
    assert sp.open(dest)["dog/9"].label == 1


@pytest.mark.parametrize("bad", [{}, {"cat/bad.png": b"?"}], ids=["nothing", "only a bad file"])
def test_with_nothing_to_add_nothing_changes(source, dest, bad):
    before = read_tree(dest)
    report = sp.pack(write_tree(source, bad), dest, append=True, skip_bad=True)
    assert (report["unchanged"], report["present_samples"], set(skips(report))) == (True, 8, set(bad))
    assert read_tree(dest) == before and not (dest / ".work").exists()


def test_a_dry_run_and_a_bad_file_leave_the_dataset_as_it_was(source, dest):
    before = read_tree(dest)
    assert sp.pack(write_tree(source, NEW), dest, append=True, dry_run=True)["packed"]["samples"] == 3
    assert read_tree(dest) == before
    with pytest.raises(sp.CorruptDataError, match=r"bad\.png"):
        sp.pack(write_tree(source, {"cat/bad.png": b"?"}), dest, append=True)
    assert before.items() <= read_tree(dest).items()
    assert sp.pack(source, dest, append=True, skip_bad=True)["splits"]["train"]["samples"] == 11


def test_a_changed_size_is_reported_and_validate_finds_every_change(source, dest):
    changes = {"cat/0.png": png(size=(9, 9)), "cat/1.png": png(77), "cat/2.txt": b"new"}
    assert len(changes["cat/1.png"]) == len(OLD["cat/1.png"])
    report = sp.pack(write_tree(source, NEW | changes), dest, append=True)
    assert skips(report) == {"cat/0.png": "outdated", "cat/2.txt": "outdated"}
    assert "source-changed" in warning_codes(report)
    assert sp.open(dest)["cat/0"].image == OLD["cat/0.png"]
    errors = [f["message"] for f in sp.validate(dest, source=source)["findings"] if f["severity"] == "error"]
    assert len(errors) == 3 and all(path in str(errors) for path in changes)


def test_resized_images_and_label_files_are_not_taken_for_changed(tmp_path):
    tree = {"a.png": png(1, (40, 40)), "a.cls": b"1\n", "b.png": png(2), "b.cls": b"0"}
    folders = write_tree(tmp_path / "labelled", tree), tmp_path / "small"
    sp.pack(*folders, max_side=16)
    write_tree(folders[0], {"c.png": png(3), "c.cls": b"3"})
    report = sp.pack(*folders, append=True)
    assert (report["skipped"], report["classes"]) == ([], ["0", "1", "2", "3"])
    assert "other-options" in warning_codes(report)


def test_a_key_stays_when_a_file_of_the_same_stem_arrives(source, dest):
    sp.pack(write_tree(source, {"cat/0.jpg": jpeg()}), dest, append=True)
    dataset = sp.open(dest)
    assert (len(dataset), dataset["cat/0"].image, dataset["cat/0.jpg"].image) == (9, OLD["cat/0.png"], jpeg())
    assert sp.validate(dest, source=source)["ok"]


@pytest.mark.parametrize("later", [{"holdout": "val=0.3"}, {"holdout": "val=0.6", "seed": 1}, {}], ids=str)
def test_a_sample_never_reaches_a_second_split(tmp_path, later):
    folders = write_tree(tmp_path / "tree", class_tree(10)), tmp_path / "held"
    sp.pack(*folders, holdout="val=0.3")
    held = list(sp.open(folders[1], "val").keys())
    write_tree(folders[0], NEW)
    sp.pack(*folders, append=True, **later)
    train, val = (list(sp.open(folders[1], split).keys()) for split in ("train", "val"))
    assert sorted(train + val) == png_keys(class_tree(10) | NEW) and val[: len(held)] == held


def test_the_same_paths_in_a_split_from_another_tree_are_new(source, dest):
    assert sp.pack(source, dest, append=True, split="val")["packed"]["samples"] == 8


def test_another_format_is_refused(source, dest):
    with pytest.raises(sp.UsageError, match="tar"):
        sp.pack(write_tree(source, NEW), dest, append=True, format="tfrecord")


def test_a_strangers_file_with_the_next_name_is_not_replaced(source, dest):
    (dest / "train-000001.tar").write_bytes(b"mine")
    with pytest.raises(sp.UsageError, match=r"train-000001\.tar"):
        sp.pack(write_tree(source, NEW), dest, append=True)
    assert (dest / "train-000001.tar").read_bytes() == b"mine" and ".work" not in os.listdir(dest)


class SmallWindows(sp.Loader):
    # Blocks of 8 samples in windows of 32.
    _BLOCK_BYTES, _WINDOW_BYTES = 20_000, 80_000


@pytest.mark.parametrize("step", [1, -2], ids=["split", "view"])
def test_appended_samples_are_spread_evenly_over_an_epoch_that_can_be_resumed(source, dest, step):
    for name, count in (("cat/a", 352), ("dog/b", 40)):
        sp.pack(write_tree(source, pngs(*(f"{name}{n}.png" for n in range(count)))), dest, append=True)
    dataset = sp.open(dest) if step == 1 else sp.open(dest).select(np.arange(400)[::step])
    is_new, loader = np.array([s.key.startswith("dog/b") for s in dataset]), SmallWindows(dataset, 8)
    for epoch in range(3):
        order = flat(one_pass(loader))
        assert sorted(order) == list(range(len(dataset)))
        assert set(is_new[order][: len(order) // 32 * 32].reshape(-1, 32).sum(axis=1)) <= {3, 4}
        stopped, resumed = SmallWindows(dataset, 8), SmallWindows(dataset, 8)
        stopped.set_epoch(epoch)
        first = one_pass(itertools.islice(running := iter(stopped), 7))
        resumed.load_state_dict(stopped.state_dict())
        assert flat(first + one_pass(resumed)) == order == flat(first + one_pass(running))
