"""The large sets of the `scale` suite, made once under `benches/data/`. Each image shows its own number."""

import contextlib
import ctypes
import functools
import mmap
import os
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import shardpack as sp
from image_sets import made_once
from turns import read_through

CLASSES = 1000
_SIDE = 4


def _chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


_START = b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR", struct.pack(">IIBBBBB", _SIDE, 1, 8, 0, 0, 0, 0))
# One stored block: setting up a compressor would cost more than all the rest.
_STORED = b"\x78\x01\x01" + struct.pack("<HH", _SIDE + 1, 0xFFFF - _SIDE - 1)
_END = _chunk(b"IEND", b"")


def png(number: int) -> bytes:
    """One row of grey pixels, which are the bytes of the number."""
    row = number.to_bytes(_SIDE + 1)
    return _START + _chunk(b"IDAT", _STORED + row + zlib.adler32(row).to_bytes(4)) + _END


def key(number: int) -> str:
    return f"class{number % CLASSES:03d}/{number:09d}"


def dataset(samples: int) -> Path:
    """TFRecord shards from a `Writer`. They are unmixed, so a loader gives them a full shuffle."""

    def write(folder: Path) -> None:
        classes = [f"class{label:03d}" for label in range(CLASSES)]
        with sp.Writer(folder, classes=classes, format="tfrecord") as writer:
            for number in range(samples):
                writer.write(key(number), {"png": png(number)}, number % CLASSES)

    return made_once(f"written-{samples}", write)


@contextlib.contextmanager
def held_in_memory(folder: Path) -> Iterator[None]:
    """Locks a folder's files into the page cache, or where that is not allowed, reads them into it.

    Some virtual machines take back pages that seem idle, however much memory is free. The larger a dataset
    is, the more of its lookups would then time the disk.
    """
    read_through(folder.iterdir())
    mlock = ctypes.CDLL(None).mlock
    with contextlib.ExitStack() as stack:
        for path in folder.iterdir():
            with open(path, "rb") as file:
                mapped = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            address = np.frombuffer(mapped, np.uint8).ctypes.data
            if mlock(ctypes.c_void_p(address), ctypes.c_size_t(len(mapped))) != 0:
                print(f"  {path} is not locked into memory: raise `ulimit -l`", file=sys.stderr)
        yield


def _each_folder(root: Path, files: int, work: Callable[[Path, range], None]) -> None:
    """The first folder has half of the files. It gets one process, since it takes new files in turn."""
    shares = [range(files // 2), *(range(files // 2 + n, files, CLASSES - 1) for n in range(CLASSES - 1))]
    folders = [root / f"class{label:03d}" for label, share in enumerate(shares) if share]
    with ProcessPoolExecutor() as pool:
        list(pool.map(work, folders, filter(None, shares)))


def _write_files(folder: Path, numbers: range) -> None:
    folder.mkdir(parents=True)
    parent = os.open(folder, os.O_RDONLY)
    for number in numbers:
        file = os.open(b"%09d.png" % number, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent)
        os.write(file, png(number))
        os.close(file)
    os.close(parent)


def _read_files(folder: Path, numbers: range) -> None:
    parent = os.open(folder, os.O_RDONLY)
    os.listdir(parent)
    for number in numbers:
        file = os.open(b"%09d.png" % number, os.O_RDONLY, dir_fd=parent)
        os.read(file, 4096)
        os.close(file)
    os.close(parent)


def warm_tree(files: int, home: Path) -> Path:
    """Class folders of real files below `home`, all in the page cache."""
    root = made_once(f"files-{files}", functools.partial(_each_folder, files=files, work=_write_files), home)
    _each_folder(root, files, _read_files)
    return root
