"""What shardpack aims for, beside what a comparison found. A target whose figures are lacking is left out."""

import functools
from collections.abc import Iterator, Sequence

from peers.contenders import IMAGE_FOLDER, ONE_THREAD, OURS, PEERS, TILED, TWO_THREADS, Contender
from peers.results import LINK_MBPS, Measurement, Results
from table import Row

_CHECKING = [peer for peer in PEERS if peer.checks]


def rows(results: Results) -> list[Row]:
    return [row for measurement in results.in_order() for row in _targets(measurement)]


def _targets(measurement: Measurement) -> Iterator[Row]:
    against = functools.partial(_against, measurement)
    match measurement.row, measurement.image_set:
        case "pack" | "sequential", _:
            yield from against(_CHECKING, 1, "best that checks")
        case "random", _:
            yield from against(_CHECKING, 1.5, "best that checks")
            yield from against(PEERS, 1, "best peer")
        case "decoded", "photos":
            yield from against(PEERS, 1.7, "best peer")
            yield from against([IMAGE_FOLDER], 4)
            yield from against(PEERS, 2.3, "best peer", TILED)
            yield from against([IMAGE_FOLDER], 5, ours=TILED)
            yield from _sizes(measurement)
        case "decoded", _:
            yield from against(PEERS, 1.5, "best peer")
        case "cold", _:
            for row in against(PEERS, 2.5, "best peer"):
                link = Row(row.work, row.image_set, row.unit, row.ours, "the link", LINK_MBPS, 0.85)
                yield min(row, link, key=lambda choice: choice.reference * choice.target)
        case "threads", _:
            yield from against([ONE_THREAD], 1.9, ours=TWO_THREADS)


def _against(
    measurement: Measurement,
    rivals: Sequence[Contender],
    target: float,
    role: str = "",
    ours: Contender = OURS,
) -> Iterator[Row]:
    figures = {rival.title: cell.median for rival in rivals if (cell := measurement.measured(rival.name))}
    if figures and (own := measurement.measured(ours.name)):
        is_time = measurement.row == "pack"
        best = sorted(figures, key=lambda title: figures[title])[0 if is_time else -1]
        work = f"{measurement.row}, --tile-jpeg" if ours == TILED else measurement.row
        name = f"{role}: {best}" if role else best
        yield Row(
            work, measurement.image_set, measurement.unit, own.median, name, figures[best], target, is_time
        )


def _sizes(measurement: Measurement) -> Iterator[Row]:
    image_set = measurement.image_set
    ours, tiled, folder = (measurement.measured(contender.name) for contender in (OURS, TILED, IMAGE_FOLDER))
    if ours and tiled:
        stored = tiled.stored_bytes / 1e6
        plain = ours.stored_bytes / 1e6
        yield Row("size, --tile-jpeg", image_set, "MB", stored, "original bytes", plain, 1.08, True)
    if ours and folder:
        own = max(ours.peak_bytes) / 2**20
        theirs = max(folder.peak_bytes) / 2**20
        yield Row("peak memory, decoded", image_set, "MiB", own, IMAGE_FOLDER.title, theirs, 0.5, True)
