"""Records in the form of TensorFlow's Object Detection API, written without TensorFlow."""

import struct

import crc32c

from .scenes import HEIGHT, SORTED, WIDTH, photo


def varint(number):
    result = b""
    while number > 127:
        result += bytes([number & 127 | 128])
        number >>= 7
    return result + bytes([number])


def member(tag, content):
    return varint(tag << 3 | 2) + varint(len(content)) + content


def texts(*values):
    return member(1, b"".join(member(1, value) for value in values))


def floats(*values):
    return member(2, member(1, struct.pack(f"<{len(values)}f", *values)))


def integers(*values):
    return member(3, member(1, b"".join(map(varint, values))))


def checksum(content):
    crc = crc32c.crc32c(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def detection_record(scene):
    name = f"{scene.stem}.jpg"
    features = {
        "image/encoded": texts(photo(name)),
        "image/filename": texts(name.encode()),
        "image/format": texts(b"jpeg"),
        "image/height": integers(HEIGHT),
        "image/width": integers(WIDTH),
        "image/object/bbox/xmin": floats(*(box.left / WIDTH for box in scene.boxes)),
        "image/object/bbox/xmax": floats(*(box.right / WIDTH for box in scene.boxes)),
        "image/object/bbox/ymin": floats(*(box.top / HEIGHT for box in scene.boxes)),
        "image/object/bbox/ymax": floats(*(box.bottom / HEIGHT for box in scene.boxes)),
        "image/object/class/text": texts(*(name.encode() for name in scene.names)),
        "image/object/class/label": integers(*(SORTED.index(name) + 1 for name in scene.names)),
    }
    entries = [member(1, member(1, key.encode()) + member(2, value)) for key, value in features.items()]
    example = member(1, b"".join(entries))
    length = struct.pack("<Q", len(example))
    return length + checksum(length) + example + checksum(example)
