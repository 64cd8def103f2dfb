"""Reads and replaces the entry points in a dataset's index."""

import json
import struct
import zlib
from pathlib import Path

import numpy as np
from blake3 import blake3

import shardpack as sp

from .spec_reader import PAGE_BYTES, Index


def manifest_of(dataset: Path) -> dict:
    return json.loads((dataset / "manifest.json").read_bytes())


def index_records(dataset: Path) -> list[dict]:
    return [segment["index"] for segment in manifest_of(dataset)["splits"]["train"]["segments"]]


def stored(dataset: Path) -> dict[bytes, bytes]:
    """Each image's entry points, as a reader of the specification finds them."""
    values = []
    for record in index_records(dataset):
        index = Index(dataset, record)
        has_section = "points" in index.sections
        values += [index.ragged("points", n) if has_section else b"" for n in range(index.samples)]
    return dict(zip((sample.image for sample in sp.open(dataset)), values, strict=True))


def replace_points(dataset: Path, values: list[bytes]) -> None:
    """Gives the only index other values, with checksums that fit."""
    manifest = manifest_of(dataset)
    record = manifest["splits"]["train"]["segments"][0]["index"]
    file = (dataset / record["path"]).read_bytes()
    section = np.cumsum([0, *map(len, values)], dtype="<u8").tobytes() + b"".join(values)
    body = file[record["head_bytes"] : -record["entry_point_bytes"]] + section
    (sections,) = struct.unpack_from("<I", file, 12)
    head = bytearray(file[: 32 + 32 * sections])
    struct.pack_into("<Q", head, 24, len(body))
    struct.pack_into("<Q", head, len(head) - 8, len(section))
    for at in range(0, len(body), PAGE_BYTES):
        head += struct.pack("<I", zlib.crc32(body[at : at + PAGE_BYTES]))
    head += bytes(-(len(head) + 4) % 64)
    record["head_crc32"] = zlib.crc32(head)
    file = bytes(head) + struct.pack("<I", record["head_crc32"]) + body
    (dataset / record["path"]).write_bytes(file)
    record |= {"bytes": len(file), "blake3": blake3(file).hexdigest()}
    record |= {"head_bytes": len(head) + 4, "entry_point_bytes": len(section)}
    del manifest["fingerprint"]
    text = (json.dumps(manifest, indent=2).removesuffix("\n}") + ",\n  ").encode()
    (dataset / "manifest.json").write_bytes(
        text + b'"fingerprint": "%s"\n}\n' % blake3(text).hexdigest().encode()
    )
