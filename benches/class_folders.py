"""Turns what `--sets` names, a generated set or any folder of class folders, into a tree to measure."""

import argparse
import os
import shutil
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from image_sets import SETS

_SUFFIXES = (".jpg", ".jpeg", ".png")
_PNG_START = b"\x89PNG"


def set_or_folder(names: Collection[str]) -> Callable[[str], str]:
    """The type of an argument that is one of `names`, or a folder, which becomes its absolute path."""

    def parse(text: str) -> str:
        if text in names:
            return text
        if not os.path.isdir(text):
            raise argparse.ArgumentTypeError(f"{text!r} is neither a folder nor one of {', '.join(names)}")
        return os.path.abspath(text)

    return parse


def stands_for(name: str) -> str:
    """The generated set whose rows and targets apply. A folder gets those of `photos`."""
    return name if name in SETS else "photos"


def tree_of(name: str, limit: int | None, dest: Path) -> Path:
    """Returns a tree of `class/image` files and nothing else, made in `dest` unless a whole set is one.

    With `limit`, that many files are taken from all over the source.
    """
    source = SETS[name]().resolve() if name in SETS else Path(name)
    if name in SETS and limit is None:
        return source
    images = _images_in(source)
    if not images:
        raise SystemExit(f"{source} has no JPEG or PNG files in class folders, such as {source}/cat/1.jpg")
    count = min(limit or len(images), len(images))
    for number in range(count):
        label, path = images[number * len(images) // count]
        # Some loaders go by the extension, or need names that no other class has.
        folder = dest / f"class{label:06d}"
        folder.mkdir(parents=True, exist_ok=True)
        _link_or_copy(path, folder / f"{number:08d}.{_true_extension(path)}")
    return dest


def _images_in(source: Path) -> list[tuple[int, Path]]:
    """Each image at any depth of a class folder, with the number of that folder."""
    images = []
    others = 0
    classes = sorted(path for path in source.iterdir() if path.is_dir() and not path.name.startswith("."))
    for label, folder in enumerate(classes):
        for parent, _, names in sorted(os.walk(folder)):
            for name in sorted(names):
                if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                    images.append((label, Path(parent, name)))
                else:
                    others += 1
    if others:
        print(
            f"leaving out {others:,} files of {source} that are hidden, or not JPEG or PNG", file=sys.stderr
        )
    return images


def _true_extension(path: Path) -> str:
    with path.open("rb") as file:
        return "png" if file.read(len(_PNG_START)) == _PNG_START else "jpg"


def _link_or_copy(path: Path, dest: Path) -> None:
    try:
        os.link(path.resolve(), dest)
    except OSError:
        # It is on another file system, or is another user's.
        shutil.copyfile(path, dest)
