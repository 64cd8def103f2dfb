"""A reader written from `format-spec/` alone, to show that the specification is enough.

It shares no code with shardpack. It favours checking every statement of the specification over speed.
It reads only shards that shardpack wrote.
"""

import bisect
import json
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import xxhash
import zstandard
from blake3 import blake3
from crc32c import crc32c

PAGE_BYTES = 65536
FINGERPRINT_BYTES = 84
SECTIONS = {"rows", "label", "labels", "keys", "fields", "images", "hashes", "sources", "lookup"}
IMAGE_EXTENSIONS = {"jpg", "png", "webp", "bmp", "tiff", "gif", "pbm", "pgm", "ppm", "jpeg", "tif", "pnm"}
LATER_EXTENSIONS = {"avif", "heic", "jp2", "jxl", "heif", "j2k"}


class Violation(Exception):
    """The dataset is not as the specification says."""


def require(holds: bool, what: str) -> None:
    if not holds:
        raise Violation(what)


@dataclass
class Source:
    field: str
    path: bytes
    kind: int
    # Kind 1 has the file's size and hash; kind 2 has its bytes.
    original: tuple[int, bytes] | bytes | None


@dataclass
class Sample:
    key: str
    labels: list[int]
    fields: dict[str, bytes]
    width: int
    height: int
    format: str
    orientation: int
    sources: list[Source]

    @property
    def image_field(self) -> str | None:
        rules = [
            lambda name: name in IMAGE_EXTENSIONS,
            lambda name: name.startswith("_main.") and name[6:] in LATER_EXTENSIONS,
            lambda name: name.rpartition(".")[2] in IMAGE_EXTENSIONS,
            lambda name: name in LATER_EXTENSIONS,
            lambda name: name.rpartition(".")[2] in LATER_EXTENSIONS,
        ]
        return next((name for rule in rules for name in self.fields if rule(name)), None)

    def files(self) -> dict[bytes, bytes]:
        """The source files that can be restored, by path."""
        restorable = (source for source in self.sources if source.kind != 1)
        return {s.path: s.original if s.kind == 2 else self.fields[s.field] for s in restorable}


def read_manifest(folder: Path) -> dict:
    content = (folder / "manifest.json").read_bytes()
    digits = blake3(content[:-FINGERPRINT_BYTES]).hexdigest()
    require(content[-FINGERPRINT_BYTES:] == f'"fingerprint": "{digits}"\n}}\n'.encode(), "the fingerprint")
    manifest = json.loads(content)
    require(manifest["format_version"] == 1, f"format version {manifest['format_version']}")
    require(not manifest["requires"], f"unknown features {manifest['requires']}")
    return manifest


def read_checked(folder: Path, entry: dict) -> bytes:
    content = (folder / entry["path"]).read_bytes()
    require(len(content) == entry["bytes"], f"the size of {entry['path']}")
    require(blake3(content).hexdigest() == entry["blake3"], f"the hash of {entry['path']}")
    return content


class Cursor:
    def __init__(self, content: bytes):
        self.rest = content

    def take(self, count: int) -> bytes:
        require(count <= len(self.rest), "a value is cut short")
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def integer(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def counted(self, size: int) -> bytes:
        return self.take(self.integer(size))

    def varint(self) -> int:
        byte = self.integer(1)
        return byte if byte < 0x80 else byte & 0x7F | self.varint() << 7


class Index:
    def __init__(self, folder: Path, entry: dict):
        content = read_checked(folder, entry)
        head, body = content[: entry["head_bytes"]], content[entry["head_bytes"] :]
        magic, version, sections, self.samples, body_bytes = struct.unpack_from("<8sIIQQ", head)
        require((magic, version, body_bytes) == (b"SHPKIDX\n", 1, len(body)), "the start of the index")
        require(zlib.crc32(head[:-4]) == entry["head_crc32"], "the head's checksum")
        require(head[-4:] == struct.pack("<I", entry["head_crc32"]), "the head's last value")
        pages = [zlib.crc32(body[at : at + PAGE_BYTES]) for at in range(0, len(body), PAGE_BYTES)]
        table_end = 32 + 32 * sections
        padding = bytes(-(table_end + 4 * len(pages) + 4) % 64)
        require(
            head[table_end:-4] == struct.pack(f"<{len(pages)}I", *pages) + padding, "the pages' checksums"
        )
        self.sections = {}
        for raw_name, flags, offset, size in struct.iter_unpack("<8sQQQ", head[32:table_end]):
            name = raw_name.rstrip(b"\0").decode()
            require(name in SECTIONS or not flags & 1, f"unknown required section {name}")
            require(offset % 64 == 0 and offset + size <= len(body), f"the place of section {name}")
            self.sections[name] = body[offset : offset + size]
        require(SECTIONS - {"labels"} <= self.sections.keys(), "a section is missing")
        self.lookup = struct.unpack(f"<{self.samples}Q", self.sections["lookup"])
        require(list(self.lookup) == sorted(self.lookup), "the order of lookup")

    def fixed(self, name: str, layout: str, i: int) -> tuple:
        size = struct.calcsize(layout)
        require(len(self.sections[name]) == size * self.samples, f"the size of section {name}")
        return struct.unpack_from(layout, self.sections[name], size * i)

    def ragged(self, name: str, i: int) -> bytes:
        start, end = struct.unpack_from("<QQ", self.sections[name], 8 * i)
        values = 8 * (self.samples + 1)
        return self.sections[name][values + start : values + end]

    def labels(self, i: int) -> list[int]:
        (first,) = self.fixed("label", "<i", i)
        if "labels" in self.sections:
            return [label for (label,) in struct.iter_unpack("<I", self.ragged("labels", i))]
        return [] if first == -1 else [first]

    def field_sizes(self, i: int) -> list[tuple[str, int]]:
        cursor, sizes = Cursor(self.ragged("fields", i)), []
        while cursor.rest:
            sizes.append((cursor.counted(1).decode(), cursor.integer(4)))
        return sizes

    def sources(self, i: int) -> list[Source]:
        cursor, sources = Cursor(self.ragged("sources", i)), []
        while cursor.rest:
            source = Source(cursor.counted(1).decode(), cursor.counted(2), cursor.integer(1), None)
            require(source.kind <= 2, "the kind of a source record")
            if source.kind:
                source.original = (
                    (cursor.integer(8), cursor.take(16)) if source.kind == 1 else cursor.counted(2)
                )
            sources.append(source)
        return sources

    def find(self, key: str) -> int | None:
        upper = xxhash.xxh3_64_intdigest(key.encode()) >> 32
        start, end = (bisect.bisect_left(self.lookup, value << 32) for value in (upper, upper + 1))
        positions = (value & 0xFFFFFFFF for value in self.lookup[start:end])
        return next((i for i in positions if self.ragged("keys", i) == key.encode()), None)


def hash128(content: bytes) -> bytes:
    return xxhash.xxh3_128_intdigest(content).to_bytes(16, "little")


def content_hashes(sample: Sample) -> tuple[bytes, bytes]:
    image = sample.image_field
    others = (name for name in sample.fields if name not in (image, "cls", "labels.json"))
    joined = b"".join(name.encode() + b"\0" + hash128(sample.fields[name]) for name in others)
    return hash128(sample.fields[image]) if image else bytes(16), hash128(joined)


def tar_stem(key: str, fields) -> str:
    """What comes before the first dot in the names of a sample's members."""
    raw, stem = key.encode(), ""
    for at, byte in enumerate(raw):
        starts_part = stem == "" or stem.endswith("/")
        escaped = (
            byte in b".%\\"
            or not 0x21 <= byte <= 0x7E
            or (byte == ord("/") and (starts_part or at == len(raw) - 1))
            or (starts_part and raw[at : at + 2] == b"__")
        )
        stem += f"%{byte:02X}" if escaped else chr(byte)
    room = 100 - 1 - max(map(len, fields))
    return stem if len(stem) <= room else f"{stem[: room - 34]}%~{blake3(raw).hexdigest()[:32]}"


def tar_header(name: str, size: int) -> bytes:
    header = bytearray(512)
    values = {0: name, 100: "0000644", 108: "0000000", 116: "0000000", 124: f"{size:011o}", 136: "0" * 11}
    for offset, value in (values | {148: " " * 8, 156: "0", 257: "ustar\x0000"}).items():
        header[offset : offset + len(value)] = value.encode()
    header[148:156] = b"%06o\0 " % sum(header)
    return bytes(header)


def tar_fields(extent: bytes, key: str) -> dict[str, bytes]:
    cursor, fields, headers = Cursor(extent), {}, []
    while cursor.rest:
        header = cursor.take(512)
        size = int(header[124:135], 8)
        fields[header[:100].rstrip(b"\0").decode().partition(".")[2]] = cursor.take(size)
        require(not any(cursor.take(-size % 512)), "a member's padding")
        headers.append(header)
    stem = tar_stem(key, fields)
    require(
        headers == [tar_header(f"{stem}.{name}", len(fields[name])) for name in fields], f"headers of {key}"
    )
    return fields


def zstd_frame(frame: bytes) -> bytes:
    require(zstandard.frame_content_size(frame) >= 0, "a frame states its size")
    return zstandard.ZstdDecompressor().decompress(frame, allow_extra_data=False)


def masked_crc(content: bytes) -> int:
    crc = crc32c(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def protobuf(message: bytes) -> list[tuple[int, bytes]]:
    """The numbers and contents of a message's members, which in an Example all have a length."""
    cursor, members = Cursor(message), []
    while cursor.rest:
        number, wire_type = divmod(cursor.varint(), 8)
        require(wire_type == 2, "a protobuf wire type")
        members.append((number, cursor.take(cursor.varint())))
    return members


def record_features(extent: bytes) -> dict[str, list]:
    cursor = Cursor(extent)
    length = cursor.take(8)
    require(cursor.integer(4) == masked_crc(length), "the checksum of a record's length")
    data = cursor.take(int.from_bytes(length, "little"))
    require(cursor.integer(4) == masked_crc(data) and not cursor.rest, "the checksum of a record")
    [(_, entries)] = protobuf(data)
    features = {}
    for _, entry in protobuf(entries):
        [(_, name), (_, feature)] = protobuf(entry)
        [(kind, message)] = protobuf(feature)
        values = [value for _, value in protobuf(message)]
        if kind == 3:
            packed, values = Cursor(b"".join(values)), []
            while packed.rest:
                values.append(packed.varint())
        features[name.decode()] = values
    require(list(features) == sorted(features), "the order of features")
    return features


def record_fields(features: dict[str, list]) -> dict[str, bytes]:
    fields = {name: values[0] for name, values in features.items() if name != "key" and "/" not in name}
    if "image/encoded" in features:
        fields[features["image/format"][0].decode()] = features["image/encoded"][0]
    if "image/class/label" in features and "labels.json" not in fields:
        fields["cls"] = b"%d" % features["image/class/label"][0]
    return dict(sorted(fields.items()))


def check_features(features: dict[str, list], sample: Sample, classes: list[str]) -> None:
    wanted = {
        "key": [sample.key.encode()],
        "image/class/label": sample.labels or None,
        "image/class/text": [classes[label].encode() for label in sample.labels] or None,
    }
    if sample.format:
        paths = [source.path for source in sample.sources if source.field == sample.image_field]
        paths = paths or wanted["key"]
        wanted |= {"image/filename": paths, "image/width": [sample.width], "image/height": [sample.height]}
    require({name: features.get(name) for name in wanted} == wanted, f"the features of {sample.key}")


class Split:
    """Every sample of a split, read and checked at once."""

    def __init__(self, folder: Path, name: str):
        self.manifest = read_manifest(folder)
        self.samples: list[Sample] = []
        self.indexes: list[Index] = []
        for segment in self.manifest["splits"][name]["segments"]:
            index, i = Index(folder, segment["index"]), 0
            require(index.samples == sum(shard["samples"] for shard in segment["shards"]), "the sample count")
            self.indexes.append(index)
            for shard in segment["shards"]:
                self._read_shard(read_checked(folder, shard), shard, index, i)
                i += shard["samples"]

    def find(self, key: str) -> int | None:
        """The position of a key in the split."""
        start = 0
        for index in self.indexes:
            if (i := index.find(key)) is not None:
                return start + i
            start += index.samples
        return None

    def _read_shard(self, content: bytes, shard: dict, index: Index, first: int) -> None:
        require(shard["samples"] > 0 and shard["owned"], f"the entry of {shard['path']}")
        plain = {"none": bytes, "zstd": zstd_frame}[shard["compression"]]
        end = 0
        for i in range(first, first + shard["samples"]):
            offset, length, crc = index.fixed("rows", "<QII", i)
            require(offset == end, "extents follow one another")
            end += length
            require(zlib.crc32(content[offset:end]) == crc, f"a sample's checksum in {shard['path']}")
            self.samples.append(self._sample(plain(content[offset:end]), shard["format"], index, i))
        require(plain(content[end:]) == {"tar": bytes(1024), "tfrecord": b""}[shard["format"]], "the trailer")

    def _sample(self, extent: bytes, shard_format: str, index: Index, i: int) -> Sample:
        key = index.ragged("keys", i).decode()
        features = record_features(extent) if shard_format == "tfrecord" else None
        fields = record_fields(features) if features else tar_fields(extent, key)
        width, height, kind, orientation, zeros = index.fixed("images", "<II4sB3s", i)
        kind = kind.rstrip(b"\0").decode()
        sample = Sample(key, index.labels(i), fields, width, height, kind, orientation, index.sources(i))
        require(zeros == bytes(3), "the end of a row of images")
        require(index.field_sizes(i) == sorted((name, len(fields[name])) for name in fields), "field sizes")
        require(list(fields) == sorted(fields), "the order of fields")
        require(index.fixed("hashes", "<16s16s", i) == content_hashes(sample), f"the hashes of {key}")
        if not self.manifest["multi_label"]:
            require(fields.get("cls") == (b"%d" % sample.labels[0] if sample.labels else None), "cls")
        if features:
            check_features(features, sample, self.manifest["classes"])
        return sample
