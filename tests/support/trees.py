"""Trees of files as dictionaries from a path, with `/` between parts, to bytes."""

import os
from pathlib import Path

from .images import png

Tree = dict[str, bytes]

# Each has broken some reader of tar shards, or sits at an edge of the rules for member names.
AWKWARD_STEMS = (
    "Track 2.0 (x)",
    "a.b",
    "a.c",
    "a%2Eb",
    "100%",
    "ends with a dot.",
    " blanks ",
    "__meta__",
    "__meta__/x",
    "v1.0/deep/er",
    "-rf",
    "back\\slash",
    "{0..9}*?[a]",
    "quo'te\"s",
    "caf\u00e9",
    "cafe\u0301",
    "猫🐈",
    "line\nfeed\ttab",
    "Case",
    "case",
    *("n" * length for length in (90, 91, 92, 93)),
    "l" * 159 + "1",
    "l" * 159 + "2",
    "長" * 60,
    "/".join(["folder" * 10] * 5),
)


def write_tree(root: Path, tree: Tree) -> Path:
    """Writes the files below `root` and returns it. A path that ends in `/` is an empty folder."""
    root.mkdir(parents=True, exist_ok=True)
    for path, content in tree.items():
        if path.endswith("/"):
            (root / path).mkdir(parents=True, exist_ok=True)
        else:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content)
    return root


def read_tree(root: Path) -> Tree:
    """Every file below `root`, hidden ones included."""
    paths = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def pngs(*paths: str) -> Tree:
    """A different PNG at each path."""
    return {path: png(seed) for seed, path in enumerate(paths)}


def class_tree(
    each: int = 3, classes: tuple[str, ...] = ("cat", "dog"), splits: tuple[str, ...] = ()
) -> Tree:
    """`[split/]class/0.png` and so on."""
    roots = [f"{split}/" for split in splits] or [""]
    return pngs(*(f"{root}{name}/{n}.png" for root in roots for name in classes for n in range(each)))


def awkward_tree() -> Tree:
    """A PNG, a JSON file and a text for each of `AWKWARD_STEMS`, in `cat` and `dog` by turns."""
    tree = {}
    for n, stem in enumerate(AWKWARD_STEMS):
        key = f"{('cat', 'dog')[n % 2]}/{stem}"
        tree |= {f"{key}.png": png(n), f"{key}.json": b'{"n": %d}' % n, f"{key}.txt": b"caption %d" % n}
    return tree


def png_keys(tree: Tree) -> list[str]:
    """The sorted keys of a tree whose images are all PNGs and that has no split folders."""
    return sorted(path.removesuffix(".png") for path in tree if path.endswith(".png"))
