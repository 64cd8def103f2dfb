"""When and how the samples of `sp.Writer` become part of a dataset."""

import functools
import re
import time
from pathlib import Path

import pytest

import shardpack as sp
from support.backends import assert_same_files
from support.cli import TIMEOUT_SECONDS
from support.loading import python
from support.services import wait_until
from support.trees import class_tree, read_tree, write_tree
from support.updating import (
    KINDS,
    assert_nothing_left_over,
    at_once,
    forked,
    pack_onto,
    rows,
    unfinished_uploads,
    verdict,
    whole_fingerprint,
)


def writer_on(place, split: str = "train", **options) -> sp.Writer:
    return sp.Writer(place.url, split, storage_options=place.options, **options)


def write(place, split: str = "train", keys: str = "abc", **options) -> None:
    with writer_on(place, split, shard_size=1, **options) as writer:
        for key in keys:
            writer.write(key, {"txt": f"{split} {key}"})


def texts(place, split: str = "train") -> list[str]:
    return [sample.decode("txt") for sample in place.open(split=split)]


def shards_begun(place) -> set[str]:
    """By their final names, which files and notes in `.work` end in."""
    paths = map(str, place.folder.rglob("*")) if place.folder else place.read()
    return {re.split("[./]", path)[-2] for path in paths if path.endswith(".tar")}


def write_until_it_shows(writer: sp.Writer, place) -> None:
    """Small samples wait in memory, so these are large."""
    before = shards_begun(place)
    for n in range(3):
        writer.write(f"large{n}", {"bin": bytes(600_000)})
    wait_until(lambda: len(shards_begun(place) - before) == 3, "no shard came")


@pytest.mark.parametrize("kind", [*KINDS, "azure"])
def test_a_split_is_written_appended_to_and_replaced_with_the_bytes_of_a_disk(places, kind):
    place, local = places.new(kind), places.new("disk")
    steps = [("abc", {}, "abc"), ("d", {"append": True}, "abcd"), ("", {"append": True}, "abcd")]
    for keys, options, expected in [*steps, ("ea", {"overwrite": True}, "ea")]:
        for where in (place, local):
            write(where, "train", keys, **options)
        assert texts(place) == [f"train {key}" for key in expected]
        assert_same_files(place.read(), local.read())
        assert_nothing_left_over(place)
    with pytest.raises(sp.UsageError, match=r"append=True.*overwrite=True"):
        writer_on(place)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{"split": "test"}, {"append": True}, {"overwrite": True}], ids=str)
def test_an_exception_commits_nothing_and_leaves_nothing(places, packed, kind, options):
    old = read_tree(packed(class_tree()))
    place = places.new(kind, old)
    with pytest.raises(KeyboardInterrupt), writer_on(place, shard_size=1, **options) as writer:
        write_until_it_shows(writer, place)
        assert len(place.open()) == 6
        raise KeyboardInterrupt
    assert_same_files(place.read(), old)
    assert_nothing_left_over(place)


def test_an_exception_aborts_the_upload_that_is_under_way(places):
    place = places.new("s3")
    with pytest.raises(ZeroDivisionError), writer_on(place) as writer:
        writer.write("a", {"bin": bytes(17 << 20)})
        wait_until(lambda: unfinished_uploads(place), "no upload began")
        raise ZeroDivisionError
    assert (place.read(), unfinished_uploads(place)) == ({}, [])


@pytest.mark.parametrize("kind", KINDS)
def test_the_next_writer_of_the_split_clears_what_a_killed_one_left(places, kind):
    place = places.new(kind)

    def begin():
        writer = writer_on(place, shard_size=18 << 20)
        for key in "ab":
            writer.write(key, {"bin": bytes(17 << 20)})
        time.sleep(TIMEOUT_SECONDS)

    def has_begun_second_shard() -> bool:
        names = unfinished_uploads(place) if kind == "s3" else map(str, place.folder.rglob("*"))
        return any(name.endswith("000001.tar") for name in names)

    with forked(begin):
        wait_until(has_begun_second_shard, "the writer wrote nothing")
    assert whole_fingerprint(place) is None
    write(place)
    assert texts(place) == ["train a", "train b", "train c"]
    assert_nothing_left_over(place)


@pytest.mark.parametrize("kind", KINDS)
def test_writers_of_other_splits_and_a_pack_may_overlap(places, source, kind):
    place = places.new(kind)
    with writer_on(place, "val", shard_size=1) as val, writer_on(place, "test", shard_size=1) as test:
        for writer in (val, test):
            write_until_it_shows(writer, place)
        pack_onto(place, write_tree(source, class_tree()))
    assert [len(place.open(split=split)) for split in ("train", "val", "test")] == [6, 3, 3]
    assert verdict(place)["findings"] == []
    assert_nothing_left_over(place)


@pytest.mark.parametrize("kind", ["disk", "s3"])
def test_writers_that_commit_at_the_same_moment_all_succeed(places, kind):
    splits = [f"rank{n}" for n in range(5)]
    for _ in range({"disk": 10, "s3": 3}[kind]):
        place = places.new(kind)
        assert at_once(*(functools.partial(write, place, split, "ab") for split in splits)) == [None] * 5
        assert [texts(place, split) for split in splits] == [[f"{s} a", f"{s} b"] for s in splits]
        assert verdict(place)["findings"] == []
        assert_nothing_left_over(place)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_under_way", [False, True])
def test_of_two_writers_of_one_split_the_later_fails_and_harms_nothing(places, kind, is_under_way):
    place = places.new(kind)
    with pytest.raises(sp.UsageError, match="one run at a time"), writer_on(place, shard_size=1) as later:
        if is_under_way:
            write_until_it_shows(later, place)
        later.write("z", {"txt": "later"})
        write(place)
    assert texts(place) == ["train a", "train b", "train c"]
    assert_nothing_left_over(place)


@pytest.mark.parametrize("kind", ["disk", "blob-mount"])
def test_a_writer_whose_shard_was_removed_commits_nothing(places, kind):
    place = places.new(kind)
    with pytest.raises(sp.UsageError, match="removed"), writer_on(place, shard_size=1) as writer:
        write_until_it_shows(writer, place)
        for path in Path(place.url).rglob("*000000.tar"):
            path.unlink()
    assert place.read() == {}


def test_a_writer_whose_class_ids_were_taken_meanwhile_is_refused(dest):
    with pytest.raises(sp.UsageError, match="same classes"), sp.Writer(dest, "val") as val:
        val.write("a", {"txt": ""}, "dog")
        with sp.Writer(dest) as train:
            train.write("a", {"txt": ""}, "cat")
    assert rows(sp.open(dest)) == [("a", [0], {"cls": b"0", "txt": b""})]


def test_an_empty_a_closed_and_a_forgotten_writer_say_so(dest):
    with pytest.raises(sp.UsageError, match="no sample"), sp.Writer(dest):
        pass
    forgotten = sp.Writer(dest)
    forgotten.write("a", {"txt": ""})
    with pytest.warns(RuntimeWarning, match="never closed"):
        del forgotten
    with sp.Writer(dest) as writer:
        writer.write("a", {"txt": ""})
        assert writer.close()["splits"]["train"]["samples"] == 1
    with pytest.raises(sp.UsageError, match="closed"):
        writer.write("b", {"txt": ""})


def test_memory_stays_bounded_when_the_program_is_faster_than_the_encoders(dest):
    script = """
        import numpy as np
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
        mask, before = np.zeros((1024, 1024), np.uint8), peak()
        with sp.Writer(sys.argv[1], threads=1) as writer:
            for n in range(400):
                writer.write(str(n), {"png": mask})
        print(peak() - before)
    """
    assert int(python(script, dest)) < 100 << 20
    assert len(sp.open(dest)) == 400
