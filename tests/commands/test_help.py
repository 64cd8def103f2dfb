"""What a newcomer meets: the help, its examples, and the answers to slips."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

import shardpack as sp
from support.annotated import yolo_tree
from support.cli import BIN, TIMEOUT_SECONDS, in_terminal, read_screen, shardpack, started
from support.command_surface import commands
from support.foreign_shards import three_shards
from support.images import png
from support.mounting import mounted
from support.trees import class_tree, pngs, write_tree

IMAGES = class_tree(splits=("train", "val"))
TREE = IMAGES | {path.replace(".png", ".json"): b"{}" for path in IMAGES}
# What stands in for the examples' remote and absolute locations.
STAND_INS = {
    r"s3://bucket/tfrecords|/data/imagenet-wds|'https://\S+'": "foreign",
    r"az://container/shards|/mnt/share/images": "shards",
    r"(?<=diff shards/ )s3://bucket/shards|(?<=doctor )s3://bucket/shards": "shards",
    r"s3://bucket/shards|/scratch/shards|~/\S+": "elsewhere",
}


def examples(*command: str) -> list[str]:
    return shardpack(*command, "--help").text.split("Examples:\n")[1].split("\n\n")[0].strip().splitlines()


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """A folder with all that the examples name."""
    folder = tmp_path_factory.mktemp("examples")
    sp.pack(write_tree(folder / "images", TREE), folder / "shards", quiet=True)
    write_tree(folder / "masks", dict.fromkeys(IMAGES, png()))
    for name in ("shards-v1", "shards-v2", "monday"):
        shutil.copytree(folder / "shards", folder / name)
    sp.pack(write_tree(folder / "more", pngs("cat/new.png", "dog/new.png")), folder / "tuesday", quiet=True)
    yolo_tree(folder / "yolo", 2)
    sp.pack(folder / "yolo", folder / "detection", quiet=True)
    for name in ("foreign", "parquet-files"):
        write_tree(folder / name, three_shards())
    photos = pngs(*(f"{number}.png" for number in range(20)))
    shutil.make_archive(folder / "photos", "zip", write_tree(folder / "photos", photos))
    table = "path,label\n" + "".join(f"{name},cat\n" for name in photos)
    lists = {"duplicates.txt": b"train\tcat/0\n", "corrections.csv": b"split,key,class\nval,cat/1,dog\n"}
    return write_tree(folder, {"labels.csv": table.encode()} | lists)


def test_every_example_in_the_help_works(workplace, tmp_path):
    lines = [line.strip() for command in ((), *zip(commands())) for line in examples(*command)]
    assert len(lines) > 2 * len(commands())
    for number, line in enumerate(lines):
        folder = shutil.copytree(workplace, tmp_path / str(number))
        for pattern, stand_in in STAND_INS.items():
            line = re.sub(pattern, stand_in, line)
        assert "://" not in line
        # What a command is to make must not be there yet.
        if re.search(r"\bpack |parquet-files", line) and not re.search("--append|--sync", line):
            shutil.rmtree(folder / "shards")
        if " unpack " in line:
            shutil.rmtree(folder / "images")
        # It runs until it is stopped.
        if " mount " in line:
            _, _, dataset, view, *flags = shlex.split(line)
            with mounted(dataset, folder / view, *flags, under=["env", "--chdir", folder]):
                assert os.listdir(folder / view)
            continue
        environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run(
            ["bash", "-c", line], cwd=folder, env=environment, capture_output=True, timeout=TIMEOUT_SECONDS
        )
        assert done.returncode == 0, (line, done.stderr)


def test_the_help_fits_a_terminal_of_80_columns():
    for command in ((), *zip(commands())):
        text = shardpack(*command, "--help", env=os.environ | {"COLUMNS": "80"}).text
        assert [line for line in text.splitlines() if len(line) > 80] == []
        # Wrapping would cut an example in two.
        assert text.split("Examples:")[1] == shardpack(*command, "--help").text.split("Examples:")[1]


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("valdate x", "validate"),
        ("info x", "inspect"),
        ("upload x y", "copy"),
        ("pack x y --shardsize 1", "--shard-size"),
        ("pack x y --format tfrecords", "tfrecord"),
        ("pack x y --layout cocoo", "coco"),
        ("pack x y --check ful", "full"),
        ("convert x y --image-format pngs", "png"),
        ("export x y --to parqet", "parquet"),
    ],
)
def test_a_slip_gets_a_suggestion(tmp_path, line, meant):
    assert re.search(f"tip: .*'{meant}'", shardpack(*line.split(), cwd=tmp_path, expect=2).stderr)


@pytest.mark.parametrize(
    ("call", "meant"),
    [
        (lambda path: sp.pack(path, path, shardsize=1), "shard_size"),
        (lambda path: sp.pack(path, path, storage_option={}), "storage_options"),
        (lambda path: sp.pack(path, path, format="tfrecords"), "tfrecord"),
        (lambda path: sp.validate(path, decoded=True), "decode"),
        (lambda path: sp.copy(path, path, quite=True), "quiet"),
        (lambda path: sp.index(path, skipbad=True), "skip_bad"),
        (lambda path: sp.open(path, splits="val"), "split"),
        (lambda path: sp.Writer(path, overwite=True), "overwrite"),
        (lambda path: sp.Writer(path, format="tars"), "tar"),
    ],
)
def test_a_slip_in_python_gets_a_suggestion(dest, call, meant):
    with pytest.raises((TypeError, sp.UsageError), match=f"did you mean '{meant}'"):
        call(dest)


def test_the_command_offers_the_layouts_that_the_library_has(source, dest):
    with pytest.raises(sp.UsageError) as raised:
        sp.pack(write_tree(source, class_tree()), dest, layout="?")
    offered = re.search(r"values: (.*?)\]", shardpack("pack", "--layout", "?", expect=2).stderr)[1]
    assert set(offered.split(", ")) == set(str(raised.value).split("only ")[1].split(", "))


def test_export_asks_for_a_format_that_the_name_does_not_give(packed, tmp_path):
    message = shardpack("export", packed(class_tree()), "out", cwd=tmp_path, expect=2).stderr
    assert "does not end in .parquet" in message and "--to" in message


@pytest.mark.parametrize("command", ["inspect", "validate"])
def test_a_manifest_in_place_of_its_folder_is_wrong_usage(packed, command):
    assert "give the folder" in shardpack(command, packed(class_tree()) / "manifest.json", expect=2).stderr


def test_each_bar_has_the_name_of_its_own_stage(source, dest):
    with in_terminal(started, "pack", write_tree(source, class_tree()), dest) as (_, screen):
        frames = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "\r", read_screen(screen)).split("\r")
    stages = {(frame.split()[0], "files" in frame) for frame in frames if frame.strip()}
    assert stages == {("listing", True), ("packing", False)}
