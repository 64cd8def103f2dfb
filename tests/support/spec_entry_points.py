"""Entry points as `format-spec/entry-points.md` has them, and as a plain walk through a JPEG finds them."""

import struct
import zlib


def parse(value: bytes, image: bytes) -> list[tuple[int, ...]]:
    """Each point's MCU, bit and three DC coefficients."""
    body, (checksum,) = value[:-4], struct.unpack("<I", value[-4:])
    assert zlib.crc32(image + body) == checksum
    numbers = []
    number = shift = 0
    for byte in body:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            numbers.append(number)
            number = shift = 0
    points = [(0,) * 5]
    for at in range(0, len(numbers), 5):
        mcus, bits, *dc = numbers[at : at + 5]
        changes = [mcus, bits, *(-(n + 1) // 2 if n % 2 else n // 2 for n in dc)]
        points.append(tuple(old + change for old, change in zip(points[-1], changes, strict=True)))
    return points[1:]


def _codes(segment: bytes) -> dict[int, dict[str, int]]:
    """For each slot that a segment defines, the symbol of each code word."""
    slots = {}
    while segment:
        slot, counts, segment = segment[0], segment[1:17], segment[17:]
        words = slots[slot] = {}
        code = 0
        for length, count in enumerate(counts, 1):
            words |= {f"{code + n:0{length}b}": symbol for n, symbol in enumerate(segment[:count])}
            code = (code + count) * 2
            segment = segment[count:]
    return slots


def of_every_mcu(image: bytes) -> list[tuple[int, ...]]:
    """The point of each MCU of a baseline file."""
    codes = {}
    marker, rest = None, image[2:]
    while marker != 0xDA:
        marker, length = struct.unpack_from(">xBH", rest)
        segment, rest = rest[4 : 2 + length], rest[2 + length :]
        if marker == 0xC4:
            codes |= _codes(segment)
        elif marker == 0xC0:
            height, width = struct.unpack_from(">HH", segment, 1)
            sampling = [divmod(byte, 16) for byte in segment[7::3]]
    across, down = sampling[0]
    mcus = -(-width // (8 * across)) * -(-height // (8 * down))
    bits = "".join(f"{byte:08b}" for byte in rest.replace(b"\xff\x00", b"\xff"))
    bit = 0

    def read(slot: int) -> tuple[int, int]:
        nonlocal bit
        end = next(end for end in range(bit + 1, bit + 17) if bits[bit:end] in codes[slot])
        symbol = codes[slot][bits[bit:end]]
        bit = end + symbol % 16
        value = int(bits[end:bit] or "0", 2)
        return symbol, value if bits[end] == "1" else value + 1 - 2 ** (symbol % 16)

    points = []
    dc = [0, 0, 0]
    for mcu in range(mcus):
        points.append((mcu, bit, *dc))
        for component, (across, down) in enumerate(sampling):
            dc_slot, ac_slot = divmod(segment[2 + 2 * component], 16)
            for _ in range(across * down):
                dc[component] += read(dc_slot)[1]
                place = 1
                while place < 64:
                    symbol, _ = read(16 + ac_slot)
                    place += symbol // 16 + 1 if symbol else 64
    return points
