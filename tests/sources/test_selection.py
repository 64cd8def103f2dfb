"""The options that choose files, hold some out, and name or order the classes."""

from collections import Counter

import pytest

import shardpack as sp
from support.cli import pack
from support.images import png
from support.trees import class_tree, pngs, write_tree

PETS = pngs("cat/1.png", "cat/old/2.png", "dog/1.jpg", "dog/3.png")


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({"include": "*.jpg"}, {"dog/1"}),
        ({"include": ["cat", "3.png"]}, {"cat/1", "cat/old/2", "dog/3"}),
        ({"exclude": "old/"}, {"cat/1", "dog/1", "dog/3"}),
        ({"include": "**/*.png", "exclude": "./cat/*"}, {"dog/3"}),
        ({"ext": ".JPG"}, {"dog/1"}),
        ({"list": "list.txt"}, {"cat/old/2", "dog/1"}),
        ({"list": "list.txt", "exclude": "dog"}, {"cat/old/2"}),
    ],
)
def test_only_the_chosen_images_are_packed(packer, options, keys):
    found = packer(PETS | {"list.txt": '# mine\r\n 2 \r\n\r\n"dog\\1.JPG"\r\n'.encode("utf-16")}, **options)
    assert found.labels == {key: key[:3] for key in keys}
    assert len(found.skips.keys() & PETS) == len(PETS) - len(keys)
    assert found.findings() == {"source-skipped"}


def test_a_pattern_that_matches_nothing_is_pointed_out(packer):
    assert "matches no image" in packer.refusal(PETS, sp.UsageError, include="*.gif")
    assert "not a glob" in packer.refusal(PETS, sp.UsageError, exclude="[")
    assert "idle-pattern" in packer(PETS, exclude="bird").warnings


def test_a_lists_bad_lines_are_named(packer):
    message = packer.refusal(PETS | {"list.txt": "3.png\ngone.png\n1\n"}, list="list.txt")
    assert "line 2: there is no file gone.png" in message and "line 3: 1 could be" in message


def test_other_extensions_make_samples_of_other_files(packer, shard_format):
    tree = {"yes/a.wav": "A", "yes/a.npy": "B", "yes/a.json": "{}", "no/b.WAV": "C"}
    found = packer(tree, ext="wav,npy", format=shard_format)
    assert (found.labels, found.findings()) == ({"yes/a": "yes", "no/b": "no"}, set())
    assert (found.field("wav"), found.field("npy")) == ({"yes/a": b"A", "no/b": b"C"}, {"yes/a": b"B"})


def test_a_holdout_is_stratified_and_seeded(packer):
    sizes = {"a": 40, "b": 20, "c": 1}
    tree = {f"{name}/{n}.png": png() for name, size in sizes.items() for n in range(size)}
    first = packer(tree, holdout={"val": 0.1, "test": 0.25})
    counts = Counter(key.split("/")[0] for key in first.labels)
    assert counts == {"a": 26, "b": 13, "c": 1, "val:a": 4, "val:b": 2, "test:a": 10, "test:b": 5}
    assert all(key.split(":")[-1][0] == label for key, label in first.labels.items())
    assert packer(first.source, holdout=["val=10%", "test=0.25"]).labels == first.labels
    assert packer(first.source, holdout="val=0.1,test=0.25", seed=1).labels != first.labels
    assert first.findings() == set()


def test_a_holdout_comes_from_the_split_that_was_chosen(packer):
    found = packer(class_tree(4, splits=("train", "val", "test")), split="train", holdout="val=0.25")
    assert {name: split["samples"] for name, split in found.report["splits"].items()} == {
        "train": 6,
        "val": 2,
    }


@pytest.mark.parametrize(
    "holdout", ["val", "val=0", "val=1", "val=nan", "val=0.01", "train=0.5", "../x=0.5", "=0.5"]
)
def test_a_holdout_that_makes_no_sense_is_refused(packer, holdout):
    assert packer.refusal(class_tree(), sp.UsageError, holdout=holdout)


@pytest.mark.parametrize(
    "content",
    [
        "dog\nbird\ncat\n",
        "dog \r\nbird\r\ncat\r\n\r\n".encode("utf-16"),
        "class\ndog\nbird\ncat",
        "dog a canine\nbird a flier\ncat a feline",
        "0 dog\n1 bird\n2 cat",
        "id,name\n2,cat\n0,dog\n1,bird",
        "id ,name \n2, cat,\n,\n0, dog,\n1, bird,",
        "sep=;\nMy classes;\n;\nname;id;remark\ncat;2.0;seen\ndog;0.0;seen\nbird;1.0;seen",
        "name,count\ndog,70\nbird,5\ncat,31",
        "cat 2\ndog 0\nbird 1",
        "dog 70\nbird 5\ncat 31",
        '{"cat": "2", "dog": 0.0, "bird": 1}',
        '["dog", "bird", "cat"]',
        '{"cat": 2, "dog": 0, "bird": 1}',
        '{"2": "cat", "0": "dog", "1": "bird"}',
    ],
)
def test_a_class_list_is_honoured_and_stored(packer, content):
    found = packer(pngs("cat/1.png", "dog/2.png") | {"classes": content}, classes="classes")
    assert sp.open(found.dest).classes == ["dog", "bird", "cat"]
    assert {key: sample.label for key, sample in found.samples.items()} == {"cat/1": 2, "dog/2": 0}


@pytest.mark.parametrize(
    "content",
    [
        "x\ncat\ndog\n",
        "x\ncat\ndog\nfile, folder\ny",
        "name , id \ndog,2\ncat,1",
        "label\nx\ncat\ndog",
        "1 cat\n2 dog\n3 bird\n",
        '{"1": "cat", "2": "dog"}',
    ],
)
def test_a_class_list_names_a_tables_numbers(packer, content):
    tree = pngs("a.png", "b.png") | {"t.csv": "id,label\na,1\nb,2\n", "classes": content}
    assert packer(tree, labels="t.csv", classes="classes").labels == {"a": "cat", "b": "dog"}


def test_a_class_list_that_does_not_fit_stops_the_pack(packer):
    assert 'its class "dog" is not in the --classes list' in packer.refusal(PETS, classes=["cat"])
    assert "twice" in packer.refusal(PETS, classes=["cat", "dog", "cat"])


def test_numbered_folders_can_be_their_own_ids(packer):
    found = packer(class_tree(1, ("0", "2", "10")), classes="numeric")
    assert {key: sample.label for key, sample in found.samples.items()} == {"0/0": 0, "2/0": 2, "10/0": 10}
    assert found.warnings == set()
    assert "not a number" in packer.refusal(PETS, classes="numeric")


def test_a_pattern_takes_labels_from_names(packer):
    tree = pngs(*(f"train/{name}.{n}.png" for name in ("cat", "dog") for n in (0, 1)), "test/1.png")
    [hint] = [warning["message"] for warning in packer(tree).report["warnings"]]
    pattern = hint.split("'")[1]
    labels = {"cat.0": "cat", "cat.1": "cat", "dog.0": "dog", "dog.1": "dog", "test:1": ""}
    assert packer(tree, label_regex=pattern).labels == labels
    assert "odd.png" in packer.refusal(tree | pngs("train/odd.png"), label_regex=pattern)
    assert "matches none" in packer.refusal(tree, sp.UsageError, label_regex="(bird)")
    assert "not a valid pattern" in packer.refusal(tree, sp.UsageError, label_regex="(")


def test_the_command_takes_the_same_options(packer, source, dest):
    write_tree(source, class_tree(4, ("a", "b", "c")) | {"classes": b"b\na\n"})
    words = ["--include=*.png", "--exclude=c", "--ext=png", "--holdout=val=0.25", "--label-regex=^(.)/"]
    report = pack(
        source, dest, *words, "--classes=classes", "--max-side=4", "--image-format=jpg", "--quality=50"
    )
    options = {
        "include": "*.png",
        "exclude": "c",
        "ext": "png",
        "holdout": "val=0.25",
        "label_regex": "^(.)/",
    }
    same = packer(source, **options, classes="classes", max_side=4, image_format="jpg", quality=50)
    assert (report["fingerprint"], report["classes"]) == (same.report["fingerprint"], ["b", "a"])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('[{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}]', "not one of names"),
        ('// mine\n["cat", "dog"]', "not valid JSON"),
        ("id,name\n0,cat\n1,", "line 3 has no name"),
        ("id,name\n0,cat\n,dog", "only some of its rows have a number"),
        ("id,name\n0,cat\n1,dog\nTotal,2", "only some of its rows have a number"),
        ("id,english,german\n0,cat,Katze\n1,dog,Hund", "no one column"),
    ],
)
def test_a_class_list_that_would_give_numbers_wrong_names_is_refused(packer, content, words):
    tree = pngs("a.png", "b.png") | {"t.csv": "id,label\na,0\nb,1\n", "classes": content}
    assert words in packer.refusal(tree, labels="t.csv", classes="classes")


def test_an_empty_list_of_files_is_named(packer):
    assert "some.txt: it is empty" in packer.refusal(
        PETS | {"some.txt": "\n"}, sp.UsageError, list="some.txt"
    )


def test_a_mistyped_split_gets_a_suggestion(packer):
    tree = class_tree(splits=("train", "valid"))
    assert 'did you mean "valid"?' in packer.refusal(tree, sp.UsageError, split="val")
