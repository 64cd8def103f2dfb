"""Runs contenders in turns, so that a noisy machine disturbs them alike."""

import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

READ_BYTES = 8 << 20

Contender = Callable[[], float]
"""Does the work once, checks that all of it was done, and returns its figure."""


def take_turns(
    contenders: Mapping[str, Contender], repeats: int, before: Callable[[], object]
) -> dict[str, float]:
    """Returns each contender's median figure. `before` runs ahead of every turn."""
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    names = list(contenders)
    for _ in range(repeats):
        for name in names:
            before()
            figures[name].append(contenders[name]())
        # Nobody gains from always going first.
        names.append(names.pop(0))
    for name, values in figures.items():
        print(f"  {name}: {'  '.join(f'{value:,.2f}' for value in values)}", file=sys.stderr)
    return {name: statistics.median(values) for name, values in figures.items()}


def later_epochs(
    loaders: Sequence[Mapping[str, Contender]], repeats: int, before: Callable[[], object]
) -> dict[str, float]:
    """Returns each loader's median rate after its first epoch, under the name of its fastest way to run.

    A loader has a contender for each way, such as each number of workers. The first epoch chooses among them.
    """
    ways = {name: contender for loader in loaders for name, contender in loader.items()}
    print("  first epochs, which do not count:", file=sys.stderr)
    first = take_turns(ways, 1, before)
    fastest = [max(loader, key=first.__getitem__) for loader in loaders]
    print("  turns:", file=sys.stderr)
    return take_turns({name: ways[name] for name in fastest}, repeats, before)


def timed(work: Callable[[], T], expected: T) -> float:
    """Returns the seconds that `work` takes, once sure that it returned what is expected."""
    start = time.perf_counter()
    delivered = work()
    seconds = time.perf_counter() - start
    require(delivered == expected, f"{work.__name__} delivered {delivered}, not {expected}")
    return seconds


def require(condition: bool, complaint: str) -> None:
    """Stops the run if a contender did not do all the work, since its figure would then mean nothing."""
    if not condition:
        raise SystemExit(f"no fair comparison: {complaint}")


def read_through(paths: Iterable[Path], consume: Callable[[memoryview], object] | None = None) -> int:
    """Reads files on one thread in large pieces, which also warms the page cache. Returns the byte count."""
    buffer = memoryview(bytearray(READ_BYTES))
    total = 0
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            while count := file.readinto(buffer):
                total += count
                if consume:
                    consume(buffer[:count])
    return total
