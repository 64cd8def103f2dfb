"""The figures of a comparison, and their JSON file."""

import dataclasses
import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from class_folders import stands_for
from table import Row

UNITS = {
    "pack": "s",
    "sequential": "samples/s",
    "random": "samples/s",
    "decoded": "images/s",
    "cold": "MB/s",
    "threads": "images/s",
}
# Each row with the sets that it is measured on. A folder is measured as photos are.
ROWS = {
    "pack": ("photos", "tiny"),
    "sequential": ("photos", "tiny"),
    "random": ("photos", "tiny"),
    "decoded": ("photos", "web", "large", "tiny"),
    "cold": ("photos",),
    "threads": ("photos",),
}
LINK_MBPS = 500
LATENCY_MS = 10


@dataclass
class Cell:
    """One contender's turns on one row and set, or in `absent` the reason why there are none.

    Attributes:
        cpu_seconds: For one pass over the set.
        cut_short: How many turns reached the row's time limit.
        stored_bytes: The size of what it wrote or read.
    """

    figures: list[float] = field(default_factory=list)
    cpu_seconds: list[float] = field(default_factory=list)
    peak_bytes: list[int] = field(default_factory=list)
    cut_short: int = 0
    stored_bytes: int = 0
    absent: str = ""
    has_failed: bool = False

    @property
    def median(self) -> float:
        return statistics.median(self.figures)


@dataclass
class Measurement:
    """One row on one set, with a cell for each contender's name."""

    row: str
    image_set: str
    samples: int
    image_bytes: int
    batch_size: int
    machine: str
    date: str
    cells: dict[str, Cell] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.row}, {self.image_set}"

    @property
    def unit(self) -> str:
        return UNITS[self.row]

    def measured(self, name: str) -> Cell | None:
        cell = self.cells.get(name)
        return cell if cell and cell.figures else None


@dataclass
class Results:
    """What has been measured.

    Attributes:
        loaders: Each one's title, pinned packages and whether it checks its data.
        suite_rows: The lines of the rows that come from other suites, by row and set.
    """

    loaders: dict[str, dict[str, object]] = field(default_factory=dict)
    measurements: dict[str, Measurement] = field(default_factory=dict)
    suite_rows: dict[str, list[Row]] = field(default_factory=dict)

    def get(self, row: str, image_set: str) -> Measurement | None:
        return self.measurements.get(f"{row}, {image_set}")

    def in_order(self) -> list[Measurement]:
        def place(measurement: Measurement) -> tuple[int, int]:
            row = measurement.row
            return list(ROWS).index(row), ROWS[row].index(stands_for(measurement.image_set))

        return sorted(self.measurements.values(), key=place)

    def add(self, new: Measurement) -> None:
        """Replaces the cells that `new` has. The others stay if they are of the same work and machine."""
        old = self.measurements.get(new.title)
        if old and dataclasses.replace(old, date=new.date, cells=new.cells) == new:
            new = dataclasses.replace(new, cells=old.cells | new.cells)
        self.measurements[new.title] = new

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(dataclasses.asdict(self), indent=1) + "\n")
        partial.replace(path)


def load(path: Path) -> Results:
    saved = json.loads(path.read_text())
    results = Results(saved["loaders"])
    for fields in saved["measurements"].values():
        cells = {name: Cell(**cell) for name, cell in fields["cells"].items()}
        results.add(Measurement(**fields | {"cells": cells}))
    for title, lines in saved.get("suite_rows", {}).items():
        results.suite_rows[title] = [Row(**fields) for fields in lines]
    return results
