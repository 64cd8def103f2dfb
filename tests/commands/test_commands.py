"""`inspect`, `ls`, `cat` and `completions`, and what all commands share."""

import os
import re
import subprocess
import sys

import pytest

import shardpack as sp
from support.cli import TIMEOUT_SECONDS, pack, shardpack, started
from support.damage import flipped, shards_of
from support.images import png
from support.trees import class_tree, pngs, write_tree

COMMANDS = ("pack", "inspect", "validate", "ls", "cat", "unpack", "completions")
# What follows the dataset on the command line of each command that reads one.
READING = {"inspect": (), "validate": (), "ls": (), "cat": ("cat/0",), "unpack": ("out",)}
TWO_SPLITS = pngs("train/cat/0.png", "train/dog/1.png", "val/cat/0.png")


def test_both_commands_and_the_package_have_one_version():
    assert shardpack("--version").text.split()[-1] == sp.__version__
    assert shardpack("--version", program="pack").text.split()[-1] == sp.__version__


def test_help_lists_every_command():
    assert set(COMMANDS) <= set(shardpack("--help").text.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_without_arguments_shows_its_usage(command):
    assert f"shardpack {command}" in shardpack(command, expect=2).stderr


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "powershell", "elvish"])
def test_completions_know_the_commands_and_options(shell):
    script = shardpack("completions", shell).text
    assert all(word in script for word in (*COMMANDS, "shard-size"))


def test_bash_accepts_its_completions():
    script = shardpack("completions", "bash").stdout + b"\ncomplete -p shardpack"
    assert b"shardpack" in subprocess.run(["bash"], input=script, capture_output=True, check=True).stdout


@pytest.mark.parametrize("command", READING)
@pytest.mark.parametrize("exists", [False, True], ids=["missing", "empty folder"])
def test_a_location_without_a_dataset_is_wrong_usage(tmp_path, dest, command, exists):
    if exists:
        dest.mkdir()
    result = shardpack(command, dest, *READING[command], cwd=tmp_path, expect=2)
    assert (result.stdout, str(dest) in result.stderr) == (b"", True)


@pytest.mark.parametrize("command", READING)
def test_an_unknown_split_is_refused_with_the_known_ones(tmp_path, packed, command):
    result = shardpack(
        command, packed(TWO_SPLITS), *READING[command], "--split", "dev", cwd=tmp_path, expect=2
    )
    assert all(name in result.stderr for name in ("dev", "train", "val"))


@pytest.mark.parametrize("command", ["inspect", "validate", "ls", "unpack"])
def test_with_json_an_error_is_a_document_too(tmp_path, dest, command):
    error = shardpack(command, dest, *READING[command], "--json", cwd=tmp_path, expect=2).json["error"]
    assert error["kind"] and str(dest) in error["message"]


def test_with_json_a_failed_pack_is_a_document_too(source, dest):
    missing = pack(source, dest, expect=2)["error"]
    bad = pack(write_tree(source, {"bad.png": b"?"}), dest, expect=1)["error"]
    assert "bad.png" in bad["message"] and bad["kind"] != missing["kind"]


def test_inspect_agrees_with_pack_and_needs_no_shard(source, dest, shard_format):
    report = pack(write_tree(source, TWO_SPLITS), dest, "--format", shard_format)
    for shard in shards_of(dest, "*"):
        shard.unlink()
    inspected = shardpack("inspect", dest, "--json").json
    for member in ("format", "fingerprint", "classes"):
        assert inspected[member] == report[member]
    for split in ("train", "val"):
        for member in ("samples", "bytes", "shards", "pattern"):
            assert inspected["splits"][split][member] == report["splits"][split][member]


def test_inspect_shows_every_split_unless_one_is_chosen(packed):
    dataset = packed(TWO_SPLITS)
    text = shardpack("inspect", dataset).text
    assert all(word in text for word in ("tar", "train", "val", "cat", "dog"))
    assert list(shardpack("inspect", dataset, "--split", "val", "--json").json["splits"]) == ["val"]


def test_ls_prints_keys_in_stored_order(packed, shard_format):
    dataset = packed(class_tree(10), format=shard_format)
    assert shardpack("ls", dataset).text.splitlines() == list(sp.open(dataset).keys())


def test_ls_covers_every_split_unless_one_is_chosen(packed):
    dataset = packed(TWO_SPLITS, no_shuffle=True)
    assert shardpack("ls", dataset).text == "cat/0\ndog/1\ncat/0\n"
    assert shardpack("ls", dataset, "--split", "val").text == "cat/0\n"
    rows = [set(line.split()) for line in shardpack("ls", dataset, "--long").text.splitlines()]
    assert rows == [{"train", "cat/0", "cat"}, {"train", "dog/1", "dog"}, {"val", "cat/0", "cat"}]
    samples = shardpack("ls", dataset, "--json").json["samples"]
    wanted = [("train", "cat/0", 0), ("train", "dog/1", 1), ("val", "cat/0", 0)]
    assert [(sample["split"], sample["key"], sample["label"]) for sample in samples] == wanted


def test_cat_prints_the_image_or_the_field_asked_for(packed, shard_format):
    dataset = packed(class_tree() | {"dog/0.txt": b"\0\xff\r\n"}, format=shard_format)
    printed = [
        shardpack("cat", dataset, "dog/0", *field).stdout for field in ((), ("png",), ("txt",), ("cls",))
    ]
    assert printed == [png(3), png(3), b"\0\xff\r\n", b"1"]


def test_cat_reads_train_unless_another_split_is_chosen(packed):
    dataset = packed(TWO_SPLITS)
    assert shardpack("cat", dataset, "cat/0").stdout == TWO_SPLITS["train/cat/0.png"]
    assert shardpack("cat", dataset, "cat/0", "--split", "val").stdout == TWO_SPLITS["val/cat/0.png"]


@pytest.mark.parametrize("wanted", [("bird/0",), ("cat/0", "json")], ids=["key", "field"])
def test_cat_names_what_is_missing(packed, wanted):
    result = shardpack("cat", packed(class_tree()), *wanted, expect=2)
    assert (result.stdout, wanted[-1] in result.stderr) == (b"", True)


@pytest.mark.parametrize(
    "args",
    [("ls", "."), ("ls", ".", "--json"), ("cat", ".", "cat/0"), ("inspect", "."), ("completions", "bash")],
    ids=" ".join,
)
def test_a_closed_pipe_ends_a_command_quietly(packed, args):
    assert with_closed_stdout(*args, cwd=packed(class_tree())) == (0, b"")


def test_a_closed_pipe_does_not_hide_that_validation_failed(packed):
    dataset = packed(class_tree())
    with flipped(dataset / "train-000000.tar", 0):
        assert with_closed_stdout("validate", dataset)[0] == 1


def with_closed_stdout(*args, **options) -> tuple[int, bytes]:
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as stdout, started(*args, stdout=stdout, **options) as process:
        return process.wait(TIMEOUT_SECONDS), process.stderr.read()


def test_output_that_cannot_be_written_is_a_storage_failure(packed):
    with (
        open("/dev/full", "wb") as full,
        started("cat", packed(class_tree()), "cat/0", stdout=full) as process,
    ):
        assert process.wait(TIMEOUT_SECONDS) == 3


def test_control_characters_in_names_are_escaped_for_people_and_kept_in_json(tmp_path, source, dest):
    key = "red\x1b[31m/line\nfeed\r\x07\x9b"
    write_tree(source, pngs(f"{key}.png", "plain/1.png") | {"odd\x1b[2J.md": b"?", "plain/bad\x1b.png": b"?"})
    results = [shardpack("pack", source, dest, expect=1), shardpack("pack", source, dest, "--skip-bad")]
    results += [shardpack(*args, dest) for args in (("inspect",), ("ls", "--long"), ("ls",))]
    assert len(results[-1].text.splitlines()) == 2
    assert key in [sample["key"] for sample in shardpack("ls", dest, "--json").json["samples"]]
    assert shardpack("cat", dest, key).stdout == png(0)
    results.append(shardpack("cat", dest, key + "?", expect=2))
    results.append(shardpack("unpack", dest, write_tree(tmp_path / "out", {f"{key}.png": b"mine"}), expect=2))
    with flipped(dest / "train-000000.tar", 0), flipped(dest / "train-000000.tar", 2048):
        results.append(shardpack("validate", dest, expect=1))
    for result in results:
        assert not re.search("[\x1b\r\x07\x9b]", result.text + result.stderr)


def test_the_commands_start_without_numpy():
    script = "import sys, shardpack.__main__; print('numpy' in sys.modules, shardpack.Loader.__name__)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "False Loader\n"


def test_of_thousands_of_classes_a_few_are_printed_with_a_count(tmp_path, source, dest):
    write_tree(source, {"a.png": png(), "b.png": png()})
    header = "file," + ",".join(f"class_{number}" for number in range(12_000))
    texts = []
    for shards, last_flag in ((dest, "0"), (tmp_path / "other", "1")):
        rows = [f"{name},{'1,' * 11_999}{flag}" for name, flag in (("a.png", "1"), ("b.png", last_flag))]
        (tmp_path / "flags.csv").write_text("\n".join([header, *rows]))
        texts.append(shardpack("pack", source, shards, "--labels", tmp_path / "flags.csv").text)
    texts += [shardpack(command, dest).text for command in ("inspect", "validate")]
    texts.append(shardpack("diff", dest, tmp_path / "other", expect=1).text)
    assert max(map(len, texts)) < 2000 and "and 11,990 more" in texts[0] and "-> class_11999" in texts[-1]
