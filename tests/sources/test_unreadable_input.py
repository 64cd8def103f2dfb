"""What cannot be read is reported as that, and is never taken for a file of another kind."""

import json
import shutil
import signal

import pytest

from support.cli import OBEYING_PERMISSIONS, TIMEOUT_SECONDS, pack, shardpack, skips
from support.pausing import LAST, NUMBERED
from support.trees import class_tree, pngs, write_tree

COCO = {
    "images": [{"id": 1, "file_name": "1.png"}],
    "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1]}],
    "categories": [{"id": 1, "name": "cat"}],
}


@pytest.mark.parametrize("name", ["annotations/instances_train2017.json", "boxes.json"])
def test_an_unreadable_file_that_may_be_coco_stops_the_pack(source, dest, name):
    write_tree(source, pngs("train2017/1.png") | {name: json.dumps(COCO).encode()})
    (source / name).chmod(0)
    message = shardpack("pack", source, dest, "--skip-bad", under=OBEYING_PERMISSIONS, expect=3).stderr
    assert f"{name}: permission denied" in message and "--layout folders" in message
    assert pack(source, dest, "--layout", "folders", under=OBEYING_PERMISSIONS)["packed"]["samples"] == 1


def test_an_unreadable_folder_of_shards_is_not_passed_over(tmp_path, packed):
    shard = (packed(class_tree()) / "train-000000.tar").read_bytes()
    folder = write_tree(tmp_path / "bare", {"v1.0/a.tar": shard, "v1.1/b.tar": shard})
    (folder / "v1.1").chmod(0)
    message = shardpack("index", folder, under=OBEYING_PERMISSIONS, expect=3).stderr
    assert "v1.1: permission denied" in message


def test_a_new_image_that_cannot_be_read_does_not_pass_for_a_bad_one(packed):
    dataset = packed(class_tree())
    source = write_tree(dataset.parent / "source", pngs("cat/new.png"))
    (source / "cat/new.png").chmod(0)
    found = shardpack("validate", dataset, "--source", source, under=OBEYING_PERMISSIONS, expect=1).text
    assert "cat/new.png is in the source but not in the dataset, and cannot be read" in found


def packed_despite(change, paused, source, dest) -> tuple[int, dict]:
    """The exit code and the report of a pack with `--skip-bad`, whose source changes while it runs."""
    with paused.pack(write_tree(source, NUMBERED), dest, "--skip-bad", "--json") as process:
        change()
        process.send_signal(signal.SIGCONT)
        report, _ = process.communicate(timeout=TIMEOUT_SECONDS)
    return process.returncode, json.loads(report)


def test_a_file_that_becomes_a_folder_has_changed(paused, source, dest):
    last = source / LAST
    code, report = packed_despite(lambda: (last.unlink(), last.mkdir()), paused, source, dest)
    assert (code, skips(report)) == (0, {LAST: "changed"})


def test_a_source_that_is_gone_is_not_skipped_file_by_file(paused, source, dest):
    code, report = packed_despite(lambda: shutil.rmtree(source), paused, source, dest)
    assert code == 3 and "it is gone" in report["error"]["message"]
