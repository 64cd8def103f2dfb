"""Writes `zstd/`, `foreign-tar/` and `foreign-tfrecord/`. Run it with `tests/` on PYTHONPATH."""

import shutil
import tarfile
from pathlib import Path

import shardpack as sp
from support.foreign_shards import record_of, tar_of
from support.trees import write_tree

GOLDEN = Path(__file__).parent
CAT, DOG = ((GOLDEN / "source" / "train" / path).read_bytes() for path in ("cat/1.png", "dog/1.jpg"))


def main() -> None:
    for name in ("zstd", "foreign-tar", "foreign-tfrecord"):
        shutil.rmtree(GOLDEN / name, ignore_errors=True)
    sp.pack(GOLDEN / "source", GOLDEN / "zstd", zstd=True, shard_size=8000)

    shards = {
        "train-0.tar": tar_of({"cat/1.PNG": CAT, "README": b"no field", "cat/1.cls": b"0\n"}),
        "train-1.tar": tar_of(
            {f"dog/{'犬' * 40}.jpg": DOG, f"dog/{'犬' * 40}.cls": b"1"}, tarfile.PAX_FORMAT
        ),
    }
    sp.index(write_tree(GOLDEN / "foreign-tar", shards))

    records = [
        {"image/encoded": CAT, "image/filename": b"1.JPEG", "image/class/label": 0, "image/channels": 3},
        {"image/encoded": DOG, "image/class/label": 1},
    ]
    shards = {"train-00000-of-00001": b"".join(map(record_of, records))}
    sp.index(write_tree(GOLDEN / "foreign-tfrecord", shards))


if __name__ == "__main__":
    main()
