"""The results as Markdown."""

import statistics
from collections.abc import Sequence

import table
from peers import targets
from peers.contenders import LOADERS, ONE_THREAD, TWO_THREADS
from peers.job import SHARD_BYTES
from peers.results import LATENCY_MS, LINK_MBPS, Cell, Measurement, Results
from peers.turn import CAP_SECONDS


def render(results: Results) -> str:
    """The method, each row in full, the table of all medians, and the targets."""
    parts = []
    if results.measurements:
        parts = [_method(results), *map(_details, results.in_order()), _summary(results)]
    return "\n\n".join([*parts, table.render(targets.rows(results))])


def _method(results: Results) -> str:
    machines = sorted({measurement.machine for measurement in results.in_order()})
    caps = " and ".join(f"{seconds:g} s ({row})" for row, seconds in CAP_SECONDS.items())
    return (
        f"{'; '.join(machines)}. Shards of {SHARD_BYTES >> 20} MiB.\n"
        f"The page cache is warm, except in the cold row: a mount of {LATENCY_MS} ms and {LINK_MBPS} MB/s.\n"
        "Nobody's time includes imports, or starting Python or worker processes.\n"
        "Packing includes listing the tree and syncing.\n"
        "A decoded epoch is a later one of the same loader, unless it is called the first.\n"
        f"A * marks a rate from passes that were cut short, at {caps}.\n"
        "CPU is for one pass over the set. Memory is the largest peak of all the loader's processes, with\n"
        "shared pages counted once and mapped files not at all."
    )


def _details(measurement: Measurement) -> str:
    lines = [("Loader", f"Median, {measurement.unit}", "Spread", "Runs", "CPU, s", "Memory, MiB", "Data, MB")]
    notes = []
    for contender in [*LOADERS, ONE_THREAD, TWO_THREADS]:
        if cell := measurement.measured(contender.name):
            spread = f"{_number(min(cell.figures))}–{_number(max(cell.figures))}"
            used = statistics.median(cell.cpu_seconds), max(cell.peak_bytes) / 2**20, cell.stored_bytes / 1e6
            cpu, memory, data = map(_number, used)
            lines.append((contender.title, _median(cell), spread, str(len(cell.figures)), cpu, memory, data))
        elif contender.name in measurement.cells:
            notes.append(f"- {contender.title}: {measurement.cells[contender.name].absent}")
    heading = (
        f"**{measurement.title}**: {measurement.samples:,} files, {measurement.image_bytes / 1e6:,.0f} MB"
    )
    if measurement.row != "pack":
        heading += f", batches of {measurement.batch_size}"
    return "\n\n".join(filter(None, [heading, _layout(lines), "\n".join(notes)]))


def _summary(results: Results) -> str:
    columns = [measurement for measurement in results.in_order() if measurement.row != "threads"]
    lines = [("Loader", "Checks its data", *(f"{column.title}, {column.unit}" for column in columns))]
    for contender in LOADERS:
        cells = [column.cells.get(contender.name) for column in columns]
        if any(cells):
            lines.append((contender.title, "yes" if contender.checks else "no", *map(_median, cells)))
    return _layout(lines)


def _median(cell: Cell | None) -> str:
    if cell is None:
        return ""
    if cell.absent:
        return cell.absent.partition(":")[0]
    return _number(cell.median) + ("*" if cell.cut_short else "")


def _number(value: float) -> str:
    if value >= 100:
        return f"{value:,.0f}"
    if value >= 10:
        return f"{value:,.1f}"
    return f"{value:,.2f}"


def _layout(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    ruled = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in ruled)
