"""What the commands offer, as lines of facts that are observed by running them.

`PYTHONPATH=tests python -m support.command_surface` adds any new facts to the record, and never takes
one away.
"""

import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import shardpack as sp

from .annotated import as_version_1, yolo_tree
from .cli import shardpack
from .damage import flipped, locate
from .foreign_shards import labelled, shard_of, tar_of
from .images import jpeg, png
from .mounting import mounted
from .paths import TESTS
from .trees import class_tree, write_tree

RECORD = TESTS / "compatibility" / "surface" / "commands.txt"
# Members whose own members are named by the data.
MAPS = {"splits", "contents", "skipped_counts", "fields", "image_formats", "longer_sides", "ignored"}
TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
CLEAN = class_tree(splits=("train", "val"))


def recorded() -> set[str]:
    return set(RECORD.read_text().splitlines())


def commands() -> list[str]:
    listed = shardpack("--help").text.split("Commands:\n")[1].split("\n\n")[0]
    return [name for name in re.findall(r"^  (\w+)", listed, re.MULTILINE) if name != "help"]


def arguments() -> Iterator[str]:
    """Each command's arguments, flags, short flags, choices and defaults, from its help."""
    helps = {f"shardpack {name}": shardpack(name, "-h") for name in commands()}
    helps |= {program: shardpack("-h", program=program) for program in ("shardpack", "pack")}
    for command, result in helps.items():
        usage = re.search(r"Usage: (.*)", result.text)[1].removeprefix(command).replace("[OPTIONS]", "")
        for place, name in enumerate(usage.split(), 1):
            yield f"argument: {command} {place} {name}"
        # An entry begins within six columns of the margin, and its further lines lie deeper.
        for entry in re.findall(r"^ {2,6}([-<\[].*(?:\n {7,}.*)*)", result.text, re.MULTILINE):
            entry = " ".join(entry.split())
            short, name, value = re.match(r"(?:(-\w), )?(\S+)( <)?", entry).groups()
            if name.startswith("--"):
                yield f"argument: {command} {name}{' VALUE' if value else ''}"
            if short:
                yield f"argument: {command} {name} short {short}"
            for default in re.findall(r"\[default: (\w+)\]", entry):
                yield f"argument: {command} {name} default {default}"
            for choices in re.findall(r"\[possible values: (.*?)\]", entry):
                yield from (f"argument: {command} {name} choice {choice}" for choice in choices.split(", "))


def members(value, path: str = "") -> Iterator[str]:
    """The path and type of everything in a JSON value."""
    if path:
        yield f"{path} {TYPES.get(type(value), 'null')}"
    if isinstance(value, list):
        for item in value:
            yield from members(item, f"{path}[]")
    # A run's options are part of the manifest, which the format's specification covers.
    elif isinstance(value, dict) and not path.endswith(".options"):
        for name, item in value.items():
            yield from members(item, f"{path}.{'*' if path.rpartition('.')[2] in MAPS else name}")


def documents(folder: Path) -> Iterator[str]:
    """Each command's JSON, from runs that between them fill every list and every member that may be null."""
    odd = {"notes.md": b"?", "train/cat/misnamed.jpg": png(90), "train/dog/copy.png": png(0)}
    write_tree(folder / "tree", CLEAN | odd)
    write_tree(folder / "other", CLEAN | {"val/cat/0.png": png(91), "val/cat/new.png": png(92)})
    write_tree(folder / "flat", {"0.png": png(0), "t.csv": b"path,label,age\n0.png,cat,3\n"})
    write_tree(folder / "flat2", {"0.png": png(0), "t.csv": b"path,label,age\n0.png,dog,3\n"})
    stray = {f"{key}.{name}": data for key, its in labelled(range(3)).items() for name, data in its.items()}
    write_tree(folder / "foreign", {"train-0.tar": tar_of(stray | {"README": b"?"})})
    write_tree(folder, {"drop.txt": b"cat/0\n"})

    def run(line: str, expect: int = 0) -> Iterator[str]:
        command, *rest = line.split()
        document = shardpack(command, *rest, "--json", cwd=folder, expect=expect).json
        return (f"json: {'error' if expect > 1 else command} {member}" for member in members(document))

    for line in (
        "pack tree a --dry-run",
        "pack tree a --plan-only",
        "pack tree a --part 0/1",
        "pack tree a",
        "pack other b",
        "pack flat c --labels t.csv",
        "pack flat2 d --labels t.csv",
        "pack flat e --no-labels",
        "inspect a",
        "inspect c",
        "inspect foreign",
        "validate a",
        "validate e --source flat",
        "ls a",
        "ls e",
        "cat a cat/0",
        "unpack a unpacked",
        "copy a copied",
        "index foreign",
        "convert a converted --drop drop.txt",
        "export a table.csv",
        "edit copied --drop drop.txt --split val",
        "pack other copied --sync",
        "validate a --ignore duplicate",
        "doctor a",
        "completions bash",
    ):
        yield from run(line)
    with mounted(folder / "a", folder / "view") as process:
        yield from (f"json: mount {member}" for member in members(process.report))
    for line in ("diff a b", "diff c d"):
        yield from run(line, expect=1)
    (folder / "a/train-000000.tar").unlink()
    yield from run("validate a", expect=1)
    yield from run("pack tree a --repair")
    (folder / "b/manifest.json").write_text("{")
    yield from run("validate b", expect=1)
    yield from run("ls nowhere", expect=2)


def exit_codes(folder: Path) -> Iterator[str]:
    """The code, and the kind of error in the JSON, for each way that a command can end."""
    sp.pack(write_tree(folder / "tree", CLEAN), folder / "shards", quiet=True)
    sp.pack(write_tree(folder / "twice", CLEAN | {"val/cat/9.png": png(0)}), folder / "leaky", quiet=True)
    write_tree(folder / "bad", {"0.png": b"?"})
    (folder / "loop").symlink_to("loop")
    for case, line in {
        "fine": "validate shards",
        "warnings": "validate leaky",
        "warnings with --strict": "validate leaky --strict",
        "no difference": "diff shards shards",
        "a difference": "diff shards leaky",
        "a bad file": "pack bad out",
        "an unknown option": "ls shards --frob",
        "a missing location": "ls nowhere",
        "a missing key": "cat shards none",
        "failing storage": "ls loop",
    }.items():
        result = shardpack(*line.split(), "--json", cwd=folder, expect=None)
        yield f"exit: {case}: {result.code} {result.json.get('error', {}).get('kind', 'no error')}"


def findings(folder: Path) -> Iterator[str]:
    """The code and severity of what `validate` finds in data that has many faults."""

    def found(location: Path, **options) -> list[str]:
        verdict = sp.validate(location, quiet=True, **options)
        return [f"finding: {each['code']} {each['severity']}" for each in verdict["findings"]]

    picture = png(93)
    odd = {
        "train/dog/copy.png": png(0),
        "val/cat/leak.png": png(0),
        "train/ant/turned.jpg": jpeg(orientation=6),
        "train/ant/misnamed.jpg": png(90),
        "train/ant/undecodable.png": picture[:45] + bytes(20) + picture[65:],
        "notes.md": b"?",
    }
    tree, shards = write_tree(folder / "tree", CLEAN | odd), folder / "shards"
    sp.pack(tree, shards, quiet=True)
    (tree / "train/cat/1.png").unlink()
    write_tree(tree, {"train/cat/2.png": png(91), "train/cat/new.png": png(92)})
    write_tree(shards, {"stray.tar": b""})
    yield from found(shards, decode=True, source=tree)
    with flipped(*locate(shards, png(1))):
        yield from found(shards)
    write_tree(shards, {"train-000000.tar": b"cut"})
    (shards / "val-000000.tar").unlink()
    yield from found(shards)
    (shards / "val-g1.index").unlink()
    yield from found(shards)
    yield from found(write_tree(shards, {"manifest.json": b"{"}))

    tree, masks = (write_tree(folder / name, {"0.png": png()}) for name in ("images", "masks"))
    sp.pack(tree, folder / "masked", with_={"mask": masks}, quiet=True)
    shutil.rmtree(masks)
    yield from found(folder / "masked", source=tree)

    yolo_tree(folder / "yolo", 1)
    sp.pack(folder / "yolo", folder / "old", quiet=True)
    yield from found(as_version_1(folder / "old"), source=folder / "yolo")

    whole = shard_of(labelled(range(4)))
    foreign = {
        "apart": [tar_of({"a.png": png(), "b.png": png(), "a.cls": b"0"})],
        "repeated": [whole, whole],
        "cut": [whole[:2600]],
        "empty": [whole, tar_of({})],
        "text": [whole, b"no shard" * 100],
        "stray": [tar_of({"a.png": png(), "README": b"?"})],
    }
    for name, files in foreign.items():
        yield from found(write_tree(folder / name, {f"train-{n}.tar": data for n, data in enumerate(files)}))


def observe(kind: str, folder: Path) -> set[str]:
    observers = {"json": documents, "exit": exit_codes, "finding": findings}
    return set(arguments() if kind == "argument" else observers[kind](folder))


KINDS = ("argument", "exit", "finding", "json")

if __name__ == "__main__":
    facts = recorded()
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as scratch:
            facts |= observe(kind, Path(scratch))
    RECORD.write_text("".join(f"{fact}\n" for fact in sorted(facts)))
