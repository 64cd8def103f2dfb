"""A run that is stopped, and woken after others have come and gone, harms nothing and blocks nobody.

`crates/packer/tests/simulation` tries such schedules by the thousand. These use real processes and stores.
"""

import signal
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

import shardpack as sp
from support.backends import Place, assert_same_files
from support.cli import TIMEOUT_SECONDS, command_line, faults, pack, started
from support.pausing import is_stopped, wake
from support.services import wait_until
from support.trees import class_tree, png_keys, pngs, read_tree, write_tree
from support.updating import KINDS, assert_nothing_left_over, pack_onto, verdict

UNFINISHED = Path(__file__).with_name("unfinished")
OTHER = pngs("ant/7.png", "dog/8.png")
WRITE = """
import sys, shardpack as sp
with sp.Writer(sys.argv[1], sys.argv[2]) as writer:
    writer.write("k", {"txt": sys.argv[2]})
"""


def assert_only_dataset(folder: Path) -> None:
    assert faults(sp.validate(folder, quiet=True)) == []
    assert not (folder / ".work").exists()


def test_a_stalled_overwrite_does_not_remove_a_later_runs_shard(paused, packed, source, tmp_path):
    dataset = packed(class_tree(splits=("train", "val")))
    overwrite = command_line("pack", write_tree(source, OTHER), dataset, "--overwrite")
    with paused("unlink val-000000.tar", overwrite) as first:
        report = sp.pack(write_tree(tmp_path / "val", pngs("cat/9.png")), dataset, split="val")
        assert report["splits"]["val"]["pattern"] == "val-{000001..000001}.tar"
        assert wake(first)[0] == 0
    assert sp.open(dataset, "val").keys() == ["cat/9"]
    assert_only_dataset(dataset)


def test_an_overtaken_pack_does_not_take_a_later_runs_claim_for_its_own(places, relayed, source, tmp_path):
    direct, small = places.new("s3"), {"shard_size": 1}
    place, relay = relayed(direct)
    write_tree(source, class_tree(10))
    running = []

    def stop_at_fifth_shard(request):
        if request.method == "PUT" and request.path.endswith("000005.tar"):
            running[0].send_signal(signal.SIGSTOP)

    relay.answer = stop_at_fifth_shard
    with started("pack", source, place.url, *place.flags, "--shard-size", 1) as first:
        running.append(first)
        wait_until(lambda: is_stopped(first), "the first pack wrote no fifth shard")
        other = write_tree(tmp_path / "other", class_tree(10, classes=("ant", "bee")))
        committed = pack_onto(direct, other, overwrite=True, **small)["fingerprint"]
        pack_onto(direct, write_tree(other, OTHER), append=True, plan_only=True, **small)
        code, message = wake(first)
    assert (code, "another run has begun" in message) == (2, True), message
    assert (verdict(direct)["fingerprint"], verdict(direct)["findings"]) == (committed, [])
    pack_onto(direct, other, append=True, **small)
    assert_nothing_left_over(direct)


@pytest.mark.parametrize("call", ["rename a-000000.tar", "rename manifest.json"])
def test_a_stopped_writer_blocks_no_other_and_commits_when_it_wakes(paused, dest, call):
    def write(split: str) -> list:
        return [sys.executable, "-c", WRITE, dest, split]

    with paused(call, write("a")) as first:
        subprocess.run(write("b"), check=True, timeout=TIMEOUT_SECONDS)
        with paused("rename manifest.json", write("c")):
            pass
        assert wake(first) == (0, "")
    subprocess.run(write("c"), check=True, timeout=TIMEOUT_SECONDS)
    assert [sp.open(dest, split)[0].decode("txt") for split in "abc"] == ["a", "b", "c"]
    assert_only_dataset(dest)


@pytest.mark.parametrize("call", ["rename train-000001.tar", "rename manifest.json"])
def test_a_pack_that_was_killed_in_its_last_renames_is_finished_and_reported(
    paused, source, dest, tmp_path, call
):
    small = ("--shard-size", 1)
    with paused(call, command_line("pack", write_tree(source, class_tree()), dest, *small)):
        pass
    report = pack(source, dest, *small)
    assert (report["unchanged"], report["packed"]["samples"], report["resumed_shards"]) == (False, 6, 6)
    pack(source, tmp_path / "unbroken", *small)
    assert_same_files(read_tree(dest), read_tree(tmp_path / "unbroken"))


def test_a_stalled_repair_does_not_undo_an_overwrite(paused, packed, source):
    dataset = packed(class_tree())
    (dataset / "train-000000.tar").write_bytes(b"damaged")
    repair = command_line("pack", dataset.parent / "source", dataset, "--repair")
    with paused("rename train-000000.tar", repair) as first:
        sp.pack(write_tree(source, OTHER), dataset, overwrite=True)
        assert wake(first)[0] == 2
    assert sorted(sp.open(dataset).keys()) == png_keys(OTHER)
    assert_only_dataset(dataset)


@pytest.mark.parametrize("kind", KINDS)
def test_the_names_of_a_dropped_split_are_never_used_again(places, packed, source, kind):
    place = places.new(kind, read_tree(packed(class_tree(splits=("train", "val")))))
    write_tree(source, OTHER)
    for seed in (1, 2):
        pack_onto(place, source, overwrite=True, seed=seed)
    pack_onto(place, source, split="val")
    assert sorted(name for name in place.read() if name.startswith("val")) == [
        "val-000001.tar",
        "val-g4.index",
    ]


def as_from_another_release(place: Place) -> None:
    records = {path: content for path, content in place.read().items() if path.startswith(".work/")}
    bodies = {
        path: b"shardpack work 9.0.0\n" + record[:-4].split(b"\n", 1)[1] for path, record in records.items()
    }
    place.write({path: body + zlib.crc32(body).to_bytes(4, "little") for path, body in bodies.items()})


def test_another_releases_unfinished_work_yields_to_overwrite(places, source, tmp_path):
    place = places.new("s3")
    pack_onto(place, write_tree(source, class_tree()), plan_only=True, shard_size=1)
    pack_onto(place, source, part="0/2", shard_size=1)
    as_from_another_release(place)
    other = write_tree(tmp_path / "other", OTHER)
    with pytest.raises(sp.UsageError, match=r"unfinished.*--overwrite"):
        pack_onto(place, other)
    pack_onto(place, other, overwrite=True)
    assert sorted(place.open().keys()) == png_keys(OTHER)
    assert_nothing_left_over(place)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("case", ["building", "first-commit", "before-manifest", "after-manifest"])
def test_what_version_1_left_unfinished_is_cleared_by_the_same_command(places, source, kind, case):
    place = places.new(kind, read_tree(UNFINISHED / case))
    pack_onto(place, write_tree(source, OTHER), overwrite=case.endswith("manifest"))
    assert sorted(place.open().keys()) == png_keys(OTHER)
    assert verdict(place, source=source)["findings"] == []
    assert_nothing_left_over(place)
