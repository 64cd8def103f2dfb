"""What happens while a pack runs: signals, files that change, and the progress bar."""

import re
import signal
import time
from pathlib import Path

import pytest

import shardpack as sp
from support.cli import TIMEOUT_SECONDS, in_terminal, pack, read_screen, shardpack, warning_codes
from support.images import png
from support.pausing import LAST, NUMBERED, ONE_BY_ONE, wake
from support.trees import read_tree, write_tree


@pytest.fixture
def source(source) -> Path:
    return write_tree(source, NUMBERED)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=lambda ending: ending.name)
def test_a_pack_that_was_ended_is_no_dataset_and_a_rerun_gives_the_same_bytes(
    paused, tmp_path, source, dest, ending
):
    with paused.pack(source, dest) as process:
        process.send_signal(ending)
        code, message = wake(process)
    assert code in (-ending, 128 + ending)
    assert "Traceback" not in message
    with pytest.raises(sp.ShardpackError):
        sp.open(dest)
    assert 0 < pack(source, dest, *ONE_BY_ONE)["resumed_shards"] < len(NUMBERED)
    pack(source, tmp_path / "clean", *ONE_BY_ONE)
    assert read_tree(dest) == read_tree(tmp_path / "clean")


def test_a_rerun_does_not_keep_shards_of_files_that_have_changed_since(paused, source, dest):
    with paused.pack(source, dest):
        pass
    changed = png(len(NUMBERED))
    assert len(changed) == len(NUMBERED["00.png"])
    (source / "00.png").write_bytes(changed)
    report = pack(source, dest, *ONE_BY_ONE)
    assert "source-changed" in warning_codes(report) and report["resumed_shards"] > 0
    assert sp.open(dest)["00"].image == changed


def test_a_rerun_may_find_its_source_at_another_path(paused, tmp_path, source, dest):
    with paused.pack(source, dest):
        pass
    moved = source.rename(tmp_path / "moved")
    assert pack(moved, dest, *ONE_BY_ONE)["resumed_shards"] > 0
    assert sp.validate(dest, source=moved)["ok"]


def test_a_different_job_is_refused_until_it_is_told_to_overwrite(paused, tmp_path, source, dest):
    with paused.pack(source, dest):
        pass
    left, other = read_tree(dest), write_tree(tmp_path / "other", {"a.png": png()})
    for job in ((source, dest), (other, dest, *ONE_BY_ONE), (other, dest, "--append")):
        message = shardpack("pack", *job, expect=2).stderr
        assert str(source) in message and "--overwrite" in message
    with pytest.raises(sp.UsageError, match="unfinished"):
        sp.Writer(dest)
    assert read_tree(dest) == left
    sp.pack(other, dest, overwrite=True)
    sp.pack(other, tmp_path / "clean")
    assert read_tree(dest) == read_tree(tmp_path / "clean")


@pytest.mark.parametrize("size", [(20, 20), (2, 2), None], ids=["grown", "shrunk", "removed"])
def test_a_file_that_changes_after_it_was_listed_fails_the_pack(paused, source, dest, size):
    last = source / LAST
    with paused.pack(source, dest) as process:
        if size:
            last.write_bytes(png(size=size))
        else:
            last.unlink()
        code, message = wake(process)
    assert (code, LAST in message) == (1, True), message
    assert [path.name for path in dest.glob("[!.]*")] == []


def test_a_second_pack_cannot_take_over_a_running_one(paused, source, dest):
    with paused.pack(source, dest) as process:
        shardpack("pack", source, dest, "--seed", 1, expect=2)
        assert wake(process)[0] == 0
    assert sp.validate(dest, source=source)["ok"]


def shown_in_terminal(paused, source: Path, dest: Path, *options) -> str:
    with in_terminal(paused.pack, source, dest, *options) as (process, screen):
        # A bar is drawn only so often, and needs time to have passed for a rate.
        time.sleep(0.6)
        process.send_signal(signal.SIGCONT)
        shown = read_screen(screen)
        assert process.wait(TIMEOUT_SECONDS) == 0
    return shown


def test_a_terminal_shows_a_bar_with_rate_and_time_left(paused, source, dest):
    shown = shown_in_terminal(paused, source, dest)
    assert "\r" in shown and "/s" in shown
    assert re.search(r"left|eta", shown, re.IGNORECASE)


def test_quiet_hides_the_bar(paused, source, dest):
    assert shown_in_terminal(paused, source, dest, "--quiet") == ""


def test_no_bar_is_drawn_into_a_log(source, dest):
    result = shardpack("pack", source, dest)
    assert not re.search("[\r\x1b]", result.stderr + result.text)
