"""Writes `mixes.json` from the tests' model of `mixes.md`, so that it can show the loader to be wrong."""

import json
import sys
from pathlib import Path

GOLDEN = Path(__file__).parent
sys.path.insert(0, str(GOLDEN.parents[1] / "tests"))

from support import spec_mixes  # noqa: E402

SMALL = {"lengths": [37, 5, 18], "mean": 2048, "block_bytes": 4 * 2048, "window_bytes": 64 * 2048, "batch": 4}
WEIGHTED = SMALL | {"weights": [0.5, 0.3, 0.2], "samples": 50}
MIXES = [
    SMALL,
    SMALL | {"ranks": 3, "epoch": 1},
    SMALL | {"ranks": 3, "shuffle": False},
    WEIGHTED,
    WEIGHTED | {"ranks": 2, "epoch": 3, "seed": 7},
    WEIGHTED | {"ranks": 5, "batch": 2, "start": 16, "epoch": 2**53 - 1},
    SMALL | {"weights": [1, 0, 2], "samples": 31},
    SMALL | {"lengths": [200, 100, 1, 64, 9], "batch": 25, "ranks": 2, "window_bytes": 512 * 2048},
]
SHAPES = [[6, 8], [8, 6], [6, 6], [6, 9], [4, 16]]
SORTED = {
    "sizes": [SHAPES[n * n % 7 % 5] for n in range(61)],
    "buckets": [[8, 8], [6, 10], [10, 6], [4, 20]],
    "block": 4,
    "window": 16,
    "batch": 4,
}
BUCKETS = [
    SORTED,
    SORTED | {"epoch": 2, "seed": 5, "ranks": 2},
    SORTED | {"ranks": 3, "batch": 2},
    SORTED | {"ranks": 3, "batch": 2, "start": 12},
    SORTED | {"ranks": 4, "batch": 3, "drop_last": True},
    SORTED | {"ranks": 5, "batch": 8},
]


def main() -> None:
    members = {
        "mixes": [{"given": given, "batches": spec_mixes.mix_batches(**given)} for given in MIXES],
        "buckets": [{"given": given, "batches": spec_mixes.bucket_batches(**given)} for given in BUCKETS],
    }
    lists = (
        f'  "{name}": [\n' + ",\n".join(f"    {json.dumps(case)}" for case in cases) + "\n  ]"
        for name, cases in members.items()
    )
    (GOLDEN / "mixes.json").write_bytes(("{\n" + ",\n".join(lists) + "\n}\n").encode())


if __name__ == "__main__":
    main()
