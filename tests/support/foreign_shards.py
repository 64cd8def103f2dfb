"""Shards as other programs write them."""

import io
import struct
import tarfile
from collections.abc import Iterable

import shardpack as sp

from .images import png
from .spec_reader import masked_crc
from .trees import Tree

Samples = dict[str, dict[str, bytes]]
# With `tar_of`, each sample of `labelled` takes this much of its shard.
SAMPLE_BYTES = 2048


def tar_of(members: Tree | Iterable[tuple[str, bytes]], form: int = tarfile.GNU_FORMAT) -> bytes:
    made = io.BytesIO()
    with tarfile.open(fileobj=made, mode="w", format=form) as tar:
        for name, content in members.items() if isinstance(members, dict) else members:
            header = tarfile.TarInfo(name)
            header.size = len(content)
            tar.addfile(header, io.BytesIO(content))
    return made.getvalue()


def labelled(numbers: Iterable[int]) -> Samples:
    return {f"s{n:03}": {"cls": b"%d" % (n % 3), "png": png(n)} for n in numbers}


def shard_of(samples: Samples) -> bytes:
    return tar_of({f"{key}.{name}": data for key, fields in samples.items() for name, data in fields.items()})


def three_shards() -> Tree:
    """`labelled(range(12))`, under the names that our own shards would have."""
    return {f"train-{n:06}.tar": shard_of(labelled(range(4 * n, 4 * n + 4))) for n in range(3)}


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _member(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def framed(data: bytes, length: int | None = None) -> bytes:
    head = struct.pack("<Q", len(data) if length is None else length)
    return head + struct.pack("<I", masked_crc(head)) + data + struct.pack("<I", masked_crc(data))


def record_of(features: dict[str, bytes | int]) -> bytes:
    """Integers are written unpacked, which TensorFlow reads but never writes."""

    def feature(value: bytes | int) -> bytes:
        is_bytes = isinstance(value, bytes)
        return _member(1, _member(1, value)) if is_bytes else _member(3, b"\x08" + _varint(value))

    entries = (_member(1, name.encode()) + _member(2, feature(value)) for name, value in features.items())
    return framed(_member(1, b"".join(_member(1, entry) for entry in entries)))


def records_of(samples: Samples) -> bytes:
    """Samples of `labelled`, with the names that TFDS has."""
    return b"".join(
        record_of({"image": fields["png"], "label": int(fields["cls"]), "file_name": f"{key}.png".encode()})
        for key, fields in samples.items()
    )


def samples_of(dataset, split: str | None = None) -> Samples:
    """All fields by key, in stored order, of an open dataset or of a location."""
    dataset = dataset if isinstance(dataset, sp.Dataset) else sp.open(dataset, split)
    return {sample.key: {name: sample[name] for name in sample.fields} for sample in dataset}


def classes_by_key(dataset, split: str | None = None) -> dict[str, str | None]:
    ds = sp.open(dataset, split)
    return {sample.key: None if sample.label is None else ds.classes[sample.label] for sample in ds}
