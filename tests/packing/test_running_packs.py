"""What happens while a pack runs: signals, files that change, and the progress bar."""

import re
import signal
import time
from pathlib import Path

import pytest

import shardpack as sp
from support.cli import (
    TIMEOUT_SECONDS,
    pack,
    read_screen,
    shardpack,
    started,
    started_in_terminal,
    warning_codes,
)
from support.images import png
from support.slow_packs import SAMPLES, SLOWLY, pause_at_work
from support.trees import read_tree, write_tree


@pytest.fixture
def source(source) -> Path:
    return write_tree(source, {f"{n:04}.png": png(n) for n in range(SAMPLES)})


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=lambda ending: ending.name)
def test_a_pack_that_was_ended_is_no_dataset_and_a_rerun_gives_the_same_bytes(tmp_path, source, dest, ending):
    with started("pack", source, dest, *SLOWLY) as process:
        pause_at_work(process, dest)
        process.send_signal(ending)
        process.send_signal(signal.SIGCONT)
        _, message = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode in (-ending, 128 + ending)
    assert b"Traceback" not in message
    with pytest.raises(sp.ShardpackError):
        sp.open(dest)
    assert 0 < pack(source, dest, *SLOWLY)["resumed_shards"] < SAMPLES
    pack(source, tmp_path / "clean", *SLOWLY)
    assert read_tree(dest) == read_tree(tmp_path / "clean")


def test_a_rerun_does_not_keep_shards_of_files_that_have_changed_since(source, dest):
    with started("pack", source, dest, *SLOWLY) as process:
        pause_at_work(process, dest)
    assert len(png(SAMPLES)) == len(png(0))
    (source / "0000.png").write_bytes(png(SAMPLES))
    report = pack(source, dest, *SLOWLY)
    assert "source-changed" in warning_codes(report) and report["resumed_shards"] > 0
    assert sp.open(dest)["0000"].image == png(SAMPLES)


def test_a_rerun_may_find_its_source_at_another_path(tmp_path, source, dest):
    with started("pack", source, dest, *SLOWLY) as process:
        pause_at_work(process, dest)
    moved = source.rename(tmp_path / "moved")
    assert pack(moved, dest, *SLOWLY)["resumed_shards"] > 0
    assert sp.validate(dest, source=moved)["ok"]


def test_a_different_job_is_refused_until_it_is_told_to_overwrite(tmp_path, source, dest):
    with started("pack", source, dest, *SLOWLY) as process:
        pause_at_work(process, dest)
    left, other = read_tree(dest), write_tree(tmp_path / "other", {"a.png": png()})
    for job in ((source, dest), (other, dest, *SLOWLY), (other, dest, "--append")):
        message = shardpack("pack", *job, expect=2).stderr
        assert str(source) in message and "--overwrite" in message
    with pytest.raises(sp.UsageError, match="unfinished"):
        sp.Writer(dest)
    assert read_tree(dest) == left
    sp.pack(other, dest, overwrite=True)
    sp.pack(other, tmp_path / "clean")
    assert read_tree(dest) == read_tree(tmp_path / "clean")


@pytest.mark.parametrize("size", [(20, 20), (2, 2), None], ids=["grown", "shrunk", "removed"])
def test_a_file_that_changes_after_it_was_listed_fails_the_pack(source, dest, size):
    last = source / f"{SAMPLES - 1:04}.png"
    with started("pack", source, dest, *SLOWLY) as process:
        pause_at_work(process, dest)
        if size:
            last.write_bytes(png(size=size))
        else:
            last.unlink()
        process.send_signal(signal.SIGCONT)
        _, message = process.communicate(timeout=TIMEOUT_SECONDS)
    assert (process.returncode, last.name in message.decode()) == (1, True), message
    assert [path.name for path in dest.glob("[!.]*")] == []


def test_a_second_pack_cannot_take_over_a_running_one(source, dest):
    with started("pack", source, dest, *SLOWLY) as process:
        pause_at_work(process, dest)
        shardpack("pack", source, dest, "--seed", 1, expect=2)
        process.send_signal(signal.SIGCONT)
        assert process.wait(TIMEOUT_SECONDS) == 0
    assert sp.validate(dest, source=source)["ok"]


def shown_in_terminal(source: Path, dest: Path, *options) -> str:
    with started_in_terminal("pack", source, dest, *SLOWLY, *options) as (process, screen):
        pause_at_work(process, dest)
        # A bar is drawn only so often, and needs time to have passed for a rate.
        time.sleep(0.6)
        process.send_signal(signal.SIGCONT)
        shown = read_screen(screen)
        assert process.wait(TIMEOUT_SECONDS) == 0
    return shown


def test_a_terminal_shows_a_bar_with_rate_and_time_left(source, dest):
    shown = shown_in_terminal(source, dest)
    assert "\r" in shown and "/s" in shown
    assert re.search(r"left|eta", shown, re.IGNORECASE)


def test_quiet_hides_the_bar(source, dest):
    assert shown_in_terminal(source, dest, "--quiet") == ""


def test_no_bar_is_drawn_into_a_log(source, dest):
    result = shardpack("pack", source, dest)
    assert not re.search("[\r\x1b]", result.stderr + result.text)
