"""What `validate` and `inspect` say of objects."""

import json

import pytest

import shardpack as sp
from support.annotated import as_version_1, coco_tree, voc_xml, yolo_tree
from support.cli import faults, shardpack
from support.foreign_shards import shard_of
from support.images import png
from support.trees import write_tree

FAULTY = {
    "empty-box": voc_xml((6, 8), [("cat", [2, 2, 2, 4])]),
    "inverted-box": voc_xml((6, 8), [("cat", [2, 4, 5, 1])]),
    "box-outside": voc_xml((6, 8), [("cat", [2, 2, 9, 4]), ("cat", [-3, 2, 5, 4])]),
    "wrong-size": voc_xml((8, 6), [("cat", [1, 1, 2, 2])]),
    "malformed-annotation": voc_xml((6, 8), [("cat", [1, 1, "", 2])]),
}


@pytest.mark.parametrize("form", ["packed", "compressed", "bare shards"])
def test_each_fault_is_a_warning_that_names_its_sample(source, dest, form):
    texts = FAULTY | {"fine": voc_xml((6, 8), [("cat", [0, 0, 8.2, 6])])}
    samples = {key: {"png": png(n), "xml": xml.encode()} for n, (key, xml) in enumerate(texts.items())}
    if form == "bare shards":
        write_tree(dest, {"train-000000.tar": shard_of(samples)})
    else:
        files = {f"{key}.{name}": data for key, fields in samples.items() for name, data in fields.items()}
        sp.pack(write_tree(source, files), dest, zstd=form == "compressed", quiet=True)
    verdict = sp.validate(dest, quiet=True)
    found = [(finding["key"], finding["code"]) for finding in verdict["findings"] if finding["key"]]
    assert verdict["ok"] and sorted(found) == [(code, code) for code in sorted(FAULTY)]
    assert not sp.validate(dest, strict=True, quiet=True)["ok"]


@pytest.mark.parametrize("is_old", [False, True])
def test_a_class_that_the_settings_lack_is_unknown(source, dest, is_old):
    yolo_tree(source)
    (source / "labels/train/0004.txt").write_text("3 .5 .5 .1 .1")
    sp.pack(source, dest, quiet=True)
    [finding] = faults(sp.validate(as_version_1(dest) if is_old else dest, quiet=True))
    assert (finding["code"], finding["key"]) == ("unknown-class", "0004")
    assert faults(sp.validate(dest, quick=True, quiet=True)) == []


def test_a_thousand_findings_of_a_kind_are_named_and_the_rest_counted(dest):
    with sp.Writer(dest) as writer:
        for n in range(1003):
            writer.write(str(n), {"json": [{"category_id": 1, "bbox": [1, 1, 0, 0]}]})
    *named, last = faults(sp.validate(dest, quiet=True))
    assert len(named) == 1000 and last["message"].startswith("3 more")


def test_inspect_counts_objects_by_class_and_size(source, dest, tmp_path):
    path = coco_tree(source, 6)
    document = json.loads(path.read_text())
    annotations = document["annotations"]
    for annotation, area in zip(annotations, [1024, 9215, 9216, *[1023] * 99], strict=False):
        annotation["area"] = area
    document["categories"][0]["name"] = "<b>\x1b"
    path.write_text(json.dumps(document))
    sp.pack(source, dest, quiet=True)

    inspection = shardpack("inspect", dest, "--json").json
    assert inspection["object_classes"] == ["<b>\x1b", "car", "dog", "brush"]
    assert inspection["contents"]["train"]["objects"] == {
        "total": len(annotations),
        "class_counts": [sum(one["category_id"] == n for one in annotations) for n in (1, 3, 18, 90)],
        "small": len(annotations) - 3,
        "medium": 2,
        "large": 1,
        "crowds": 1,
        "counted_samples": 6,
        "empty_samples": 1,
        "unreadable_samples": 0,
        "unread_samples": 0,
    }
    text = shardpack("inspect", dest, "--all-objects", "--html", tmp_path / "page.html").text
    assert f"{len(annotations) - 3} small, 2 medium, 1 large" in text and "\x1b" not in text
    page = (tmp_path / "page.html").read_text()
    assert "Objects by class" in page and "Objects by size" in page and "<b>\x1b" not in page

    (dest / "train-000000.tar").unlink()
    assert "6 samples that cannot be read" in shardpack("inspect", dest).text
