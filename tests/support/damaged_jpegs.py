"""JPEGs with seeded damage of the kinds that libjpeg gets past."""

import re
from collections.abc import Callable

from numpy.random import Generator

from support.image_kinds import photo, saved

END = b"\xff\xd9"


def sound_jpegs(size: tuple[int, int] = (83, 61)) -> dict[str, bytes]:
    image = photo(1, size)
    return {
        "baseline": saved(image, "JPEG"),
        "optimised": saved(image, "JPEG", optimize=True, subsampling=0, quality=90),
        "restarts": saved(image, "JPEG", restart_marker_blocks=2),
        "restart-rows": saved(image, "JPEG", restart_marker_rows=1, subsampling=1),
        "grey": saved(image.convert("L"), "JPEG", restart_marker_blocks=7),
        "rgb": saved(image, "JPEG", keep_rgb=True),
        "cmyk": saved(image.convert("CMYK"), "JPEG"),
        "progressive": saved(image, "JPEG", progressive=True),
        "progressive-restarts": saved(image, "JPEG", progressive=True, restart_marker_blocks=5),
    }


def _in_data(file: bytes, random: Generator) -> int:
    """A place in the pixel data of some scan."""
    scans = list(re.finditer(rb"\xff\xda(?s:.{14})((?:[^\xff]|\xff[\x00\xd0-\xd7])+)", file))
    return int(random.integers(*scans[random.integers(len(scans))].span(1)))


def _at_a_restart(change: Callable[[bytes, Generator], bytes]) -> Callable[[bytes, Generator], bytes]:
    def damage(file: bytes, random: Generator) -> bytes:
        markers = [found.start() for found in re.finditer(rb"\xff[\xd0-\xd7]", file)]
        if not markers:
            return file
        at = random.choice(markers)
        return file[:at] + change(file[at : at + 2], random) + file[at + 2 :]

    return damage


def _in_the_data(removed: int, put: Callable[[Generator], bytes]) -> Callable[[bytes, Generator], bytes]:
    def damage(file: bytes, random: Generator) -> bytes:
        at = _in_data(file, random)
        return file[:at] + put(random) + file[min(at + removed, len(file) - 2) :]

    return damage


def _before_tables(inserted: bytes) -> Callable[[bytes, Generator], bytes]:
    return lambda file, _: file.replace(b"\xff\xdb", inserted + b"\xff\xdb", 1)


def _one_id(file: bytes, _: Generator) -> bytes:
    """Gives all components the first one's id, and puts a fill byte between two segments."""
    content = bytearray(file)
    frame = re.search(rb"\xff[\xc0\xc2]\x00", file).start()
    scan = file.index(b"\xff\xda")
    for number in range(file[frame + 9]):
        content[frame + 10 + 3 * number] = content[scan + 5 + 2 * number] = file[frame + 10]
    return bytes(content[:frame] + b"\xff" + content[frame:])


def _scan_parameters(file: bytes, _: Generator) -> bytes:
    return file.replace(b"\x00\x3f\x00", b"\x00\x00\x00", 1)


DAMAGES: dict[str, Callable[[bytes, Generator], bytes]] = {
    "last-bytes-lost": lambda file, random: file[: -2 - random.integers(1, 40)] + END,
    "cut-and-closed": lambda file, random: file[: _in_data(file, random)] + END,
    "zeros-for-the-end": lambda file, random: file[:-2] + bytes(random.integers(8, 600)),
    "blanks-for-the-end": lambda file, _: file[:-2] + b" " * 64,
    "restart-renumbered": _at_a_restart(lambda _, random: bytes([0xFF, 0xD0 + random.integers(8)])),
    "restart-lost": _at_a_restart(lambda *_: b""),
    "restart-twice": _at_a_restart(lambda marker, _: 2 * marker),
    "restart-after-fill": _at_a_restart(lambda marker, _: b"\xff\xff" + marker),
    "byte-changed": _in_the_data(1, lambda random: bytes([random.integers(255)])),
    "bytes-lost": _in_the_data(9, lambda _: b""),
    "bytes-zeroed": _in_the_data(12, lambda _: bytes(12)),
    "bad-code": _in_the_data(0, lambda _: b"\xff\x00" * 4),
    "stray-restart": _in_the_data(0, lambda _: b"\xff\xd3"),
    "empty-app-segment": _before_tables(b"\xff\xe5\x00\x00"),
    "stray-header-bytes": _before_tables(b"abc"),
    "one-id": _one_id,
    "scan-parameters": _scan_parameters,
}
