"""Any tree survives pack and unpack: each file comes back as it was, or was reported."""

import os
import random

import pytest

import shardpack as sp
from support import spec_reader
from support.cli import shardpack
from support.images import encode, jpeg, png
from support.trees import AWKWARD_STEMS, Tree, read_tree, write_tree

LETTERS = [*"abAB01 ._-%+#'\\\n", "é", "e\u0301", "猫", "🐈", "%2E", "__", os.fsdecode(b"\xe9")]
IMAGES = {"png": png, "PNG": png, "jpg": jpeg, "JPEG": png, "bmp": lambda seed: encode("BMP", seed)}


def random_tree(rng: random.Random) -> Tree:
    def name() -> str:
        return rng.choice("xyz_%") + "".join(rng.choices(LETTERS, k=rng.choice([0, 1, 2, 5, 55])))

    roots = rng.choice([[""], [""], ["train/", "val/"]])
    folders = ["".join(f"{name()}/" for _ in range(rng.randrange(4))) for _ in range(rng.randint(1, 4))]
    tree = {}
    for _ in range(rng.randint(2, 25)):
        for root in roots:
            stem = root + rng.choice(folders) + (rng.choice(AWKWARD_STEMS) if rng.random() < 0.2 else name())
            for extension in rng.sample(sorted(IMAGES), rng.choice([1, 1, 1, 2])):
                tree[f"{stem}.{extension}"] = IMAGES[extension](rng.randrange(2**32))
            for extension in rng.sample(["txt", "json", "npy"], rng.randrange(3)):
                tree[f"{stem}.{extension}"] = rng.randbytes(rng.choice([0, 1, 511, 512, 513, 9000]))
    return tree


@pytest.mark.parametrize("seed", range(24))
def test_any_tree_survives_pack_append_and_unpack(tmp_path, source, dest, seed):
    rng = random.Random(seed)
    tree = random_tree(rng)
    options = {"format": rng.choice(["tar", "tfrecord"]), "shard_size": rng.choice([1, 20_000, 10**9])}
    options |= {"seed": rng.randrange(2**64), "no_shuffle": rng.random() < 0.2}
    if seed % 3 == 0:
        # Every folder has its files from the start, and more come later.
        sp.pack(write_tree(source, tree), dest, **options)
        tree |= {f"{os.path.dirname(path) or '.'}/later.png".removeprefix("./"): png(seed) for path in tree}
    report = sp.pack(write_tree(source, tree), dest, append=seed % 3 == 0, **options)
    shardpack("unpack", dest, tmp_path / "back")
    back = read_tree(tmp_path / "back")
    assert back.items() <= tree.items()
    assert len(tree) - len(back) == len(report["skipped"])
    assert all(path.endswith((".txt", ".json", ".npy")) for path in tree.keys() - back.keys())
    assert sp.validate(dest, source=source)["ok"]
    for split in report["splits"]:
        assert [s.key for s in spec_reader.Split(dest, split).samples] == list(sp.open(dest, split).keys())
