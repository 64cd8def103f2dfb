"""Writes `order.json` from the tests' model of `order.md`, so that it can show the loader to be wrong."""

import json
import sys
from pathlib import Path

GOLDEN = Path(__file__).parent
sys.path.insert(0, str(GOLDEN.parents[1] / "tests"))

from support import spec_order  # noqa: E402

TOP = 2**64 - 1
KEY = 0x0123456789ABCDEF
SIZES = (1, 2, 7, 256, 257, 1025, 2**31)
ARGUMENTS = {
    "mix": [(0,), (1,), (KEY,), (TOP,)],
    "hash": [(0, 0), (0, 1), (1, 0), (KEY, TOP)],
    "epoch_key": [(0, 0), (0, 1), (1, 0), (TOP, TOP)],
    "block_and_window": [(mean,) for mean in (1, 2048, 2049, 130_000, 2**23, 2**23 + 1, 2**30)],
    "permute": [(KEY, i, size) for size in (*SIZES, 2**40 + 1) for i in sorted({0, size - 1})],
    "riffle": [(KEY, j, size) for size in SIZES for j in sorted({0, size - 1})],
    "interleave": [
        (sizes, offset)
        for sizes in [(7, 3), (100, 1, 20), (2**40, 5, 2**39, 77, 1)]
        for offset in (0, 3, sum(sizes) // 2, sum(sizes) - 1)
    ],
    "turn_at": [
        (KEY, position, [(n, block)], window)
        for n, block, window in [(1_281_167, 64, 4096), (60_000, 2048, 131_072), (5_000_000_011, 1, 4096)]
        for position in (0, 1, n // 2, n - 1)
    ]
    + [(KEY, position, [(60_000, 64), (600, 1), (9000, 64)], 4096) for position in range(0, 69_600, 5800)],
}
SEGMENTS = [{"samples": 37, "mixed": True}, {"samples": 5, "mixed": False}, {"samples": 18, "mixed": True}]
SMALL = {"n": 37, "block": 4, "window": 16}
EPOCHS = [
    {"n": 10, "block": 2, "window": 4, "ranks": 2, "batch": 2},
    {"n": 1, "block": 4, "window": 16, "batch": 3},
    {"n": 37, "block": 64, "window": 4096, "batch": 8},
    SMALL | {"batch": 1},
    SMALL | {"batch": 8, "epoch": 1},
    SMALL | {"batch": 8, "seed": 1},
    SMALL | {"batch": 4, "ranks": 3, "seed": 2**53 - 1, "epoch": 90},
    SMALL | {"batch": 4, "ranks": 3, "drop_last": True},
    SMALL | {"batch": 2, "ranks": 5, "start": 14},
    SMALL | {"batch": 4, "ranks": 3, "block": 1},
    SMALL | {"batch": 4, "ranks": 3, "shuffle": False},
    SMALL | {"n": 9, "batch": 2, "ranks": 2, "weights": [0, 1, 0.1, 5, 0, 2.5, 1, 1, 0]},
    SMALL | {"n": 9, "batch": 2, "ranks": 2, "view": [30, 2, 17, 2, 9, 36, 0, 21, 5]},
    {"n": 300, "block": 1, "window": 128, "batch": 50, "ranks": 2, "seed": 7},
    {"n": 300, "block": 8, "window": 64, "batch": 7, "ranks": 6, "seed": 7},
    SMALL | {"n": 60, "batch": 4, "ranks": 3, "segments": SEGMENTS},
    SMALL | {"n": 60, "batch": 2, "ranks": 5, "start": 14, "epoch": 2, "segments": SEGMENTS},
    SMALL | {"n": 9, "batch": 2, "ranks": 2, "view": [50, 2, 17, 2, 59, 36, 0, 42, 5], "segments": SEGMENTS},
]


def hexadecimal(value):
    """Many JSON parsers round integers past 2**53."""
    return hex(value) if isinstance(value, int) else list(map(hexadecimal, value))


def main() -> None:
    members = {
        name: [
            {"arguments": hexadecimal(arguments), "result": hexadecimal(function(*arguments))}
            for arguments in ARGUMENTS[name]
        ]
        for name, function in spec_order.FUNCTIONS.items()
    }
    members["epochs"] = [{"given": given, "batches": spec_order.batches(**given)} for given in EPOCHS]
    lists = (
        f'  "{name}": [\n' + ",\n".join(f"    {json.dumps(case)}" for case in cases) + "\n  ]"
        for name, cases in members.items()
    )
    (GOLDEN / "order.json").write_bytes(("{\n" + ",\n".join(lists) + "\n}\n").encode())


if __name__ == "__main__":
    main()
