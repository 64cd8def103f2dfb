"""A file that is written for the user takes the place of an earlier one only once it is whole."""

import os
import resource
import subprocess

import pytest
from PIL import Image

from shardpack import _preview
from support import services
from support.cli import command_line, shardpack
from support.loading import numbered_shards
from support.trees import read_tree, write_tree

COMMANDS = {
    "table.csv": ("export", "table.csv"),
    "table.parquet": ("export", "table.parquet"),
    "shardindex.json": ("export", "shardindex.json", "--to", "wids"),
    "train-000000.idx": ("export", ".", "--to", "dali"),
    "page.html": ("inspect", "--html", "page.html"),
}


@pytest.fixture
def shards():
    return numbered_shards(20)


@pytest.fixture
def table(tmp_path, shards) -> bytes:
    shardpack("export", shards, tmp_path / "expected.csv")
    return (tmp_path / "expected.csv").read_bytes()


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_failed_write_keeps_the_earlier_file_and_leaves_no_other(tmp_path, shards, name):
    command, *arguments = COMMANDS[name]
    out = write_tree(tmp_path / "out", {name: b"earlier"})
    # Under the limit, Python would leave its compiled modules cut short.
    limited = {"preexec_fn": limit_file_size, "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}}
    failed = shardpack(command, shards, *arguments, cwd=out, expect=3, **limited)
    assert name in failed.stderr and read_tree(out) == {name: b"earlier"}
    shardpack(command, shards, *arguments, cwd=out)
    assert os.listdir(out) == [name] and (out / name).stat().st_size > 100


@pytest.mark.parametrize("kind", ["share", "blob-mount", "s3"])
def test_a_file_is_written_and_replaced_on_any_storage(places, shards, table, kind):
    place = places.new(kind, {"old.csv": b"earlier"})
    for name in ("old.csv", "new.csv"):
        shardpack("export", shards, f"{place.url}/{name}", *place.flags)
    assert place.read() == {"old.csv": table, "new.csv": table}


@pytest.mark.parametrize("stage", ["writing", "copying"])
def test_a_full_mount_without_rename_keeps_one_whole_file(tmp_path, shards, table, stage):
    backing = write_tree(tmp_path / "backing", {"table.csv": b"earlier"})
    room = len(table) // 2 + (len(table) if stage == "copying" else 0)
    with services.slowfs(backing, tmp_path / "mount", "--blob", "--enospc-after", room) as mount:
        message = shardpack("export", shards, mount.path / "table.csv", expect=3).stderr
    [(name, content)] = read_tree(backing).items()
    assert name in message and content == (table if stage == "copying" else b"earlier")


def test_standard_output_gets_the_table_and_nothing_else(tmp_path, shards, table):
    # This name cannot be removed, so a fault here does no harm to the machine.
    arguments = ("export", shards, "/dev/fd/1", "--to", "csv")
    piped = shardpack(*arguments)
    assert piped.stdout == table and "Exported 20 samples" in piped.stderr
    with (tmp_path / "redirected").open("wb") as file:
        subprocess.run(command_line(*arguments), stdout=file, stderr=subprocess.DEVNULL, check=True)
    assert (tmp_path / "redirected").read_bytes() == table


def test_a_named_pipe_is_written_to_and_stays(tmp_path, shards, table):
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        shardpack("export", shards, pipe)
        assert reader.read() == table and pipe.is_fifo()


def test_a_failed_preview_keeps_the_earlier_picture(tmp_path):
    out = write_tree(tmp_path / "out", {"page.jpg": b"earlier"})
    with pytest.raises(OSError, match="RGBA"):
        _preview.save(Image.new("RGBA", (4, 4)), out / "page.jpg")
    assert read_tree(out) == {"page.jpg": b"earlier"}
    _preview.save(Image.new("RGB", (4, 4)), out / "page.jpg")
    assert os.listdir(out) == ["page.jpg"] and Image.open(out / "page.jpg").format == "JPEG"
