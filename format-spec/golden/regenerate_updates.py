"""Writes `appended/`, `written/`, `written.json` and `checkpoint.json`."""

import itertools
import json
import shutil
import tempfile
from pathlib import Path

import shardpack as sp

GOLDEN = Path(__file__).parent
TRAIN = GOLDEN / "source" / "train"
WRITTEN = {
    "classes": ["cat", "dog", "indoors"],
    "samples": [
        {"key": "both", "labels": [0, 1, 2], "image": "dog/1.png", "txt": "a cat and a dog, indoors"},
        {"key": "neither", "labels": [], "image": "cat/1.png", "txt": ""},
        {"key": "a/犬 1.0", "labels": [1], "image": "cat/__100%.png", "txt": "犬"},
    ],
}
OPTIONS = {"batch_size": 2, "seed": 7}


def save(name: str, value: object) -> None:
    (GOLDEN / name).write_bytes(json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n")


def main() -> None:
    for name in ("appended", "written"):
        shutil.rmtree(GOLDEN / name, ignore_errors=True)
    with tempfile.TemporaryDirectory() as tree:
        for name in ("dog", "cat"):
            shutil.copytree(TRAIN / name, Path(tree, name), ignore=shutil.ignore_patterns("*.cls"))
            sp.pack(tree, GOLDEN / "appended", append=True)

    with sp.Writer(GOLDEN / "written", classes=WRITTEN["classes"], format="tfrecord") as writer:
        for sample in WRITTEN["samples"]:
            fields = {"png": (TRAIN / sample["image"]).read_bytes(), "txt": sample["txt"]}
            writer.write(sample["key"], fields, sample["labels"])
    save("written.json", WRITTEN)

    loader = sp.Loader(sp.open(GOLDEN / "appended"), **OPTIONS)
    loader.set_epoch(1)
    batches = iter(loader)
    list(itertools.islice(batches, 2))
    state = loader.state_dict()
    save(
        "checkpoint.json", {"options": OPTIONS, "state": state, "remaining": [list(b.keys) for b in batches]}
    )


if __name__ == "__main__":
    main()
