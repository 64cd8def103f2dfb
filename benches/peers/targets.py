"""What shardpack aims for, beside what a comparison found. A target whose figures are lacking is left out."""

import functools
from collections.abc import Iterator, Sequence

from class_folders import stands_for
from peers.contenders import (
    ENTRY_POINTS,
    FIRST_EPOCH,
    IMAGE_FOLDER,
    ONE_THREAD,
    OURS,
    PEERS,
    PIXEL_CACHE,
    TILED,
    TWO_THREADS,
    VERSION_1,
    Contender,
)
from peers.results import LINK_MBPS, Measurement, Results
from table import Row

_CHECKING = [peer for peer in PEERS if peer.checks]


def rows(results: Results) -> list[Row]:
    own = [row for measurement in results.in_order() for row in _targets(measurement)]
    return own + [row for lines in results.suite_rows.values() for row in lines]


def _targets(measurement: Measurement) -> Iterator[Row]:
    against = functools.partial(_against, measurement)
    match measurement.row, stands_for(measurement.image_set):
        case "pack" | "sequential", _:
            yield from against(_CHECKING, 1, "best that checks")
        case "random", _:
            yield from against(_CHECKING, 1.5, "best that checks")
            yield from against(PEERS, 1, "best peer")
        case "decoded", "photos" | "web":
            yield from against([VERSION_1], 1.3)
            yield from against(PEERS, 3, "best peer")
            yield from against([IMAGE_FOLDER], 5)
            for first in FIRST_EPOCH, ENTRY_POINTS:
                yield from against([VERSION_1], None, ours=first)
                yield from against(PEERS, None, "best peer", first)
                yield from against([IMAGE_FOLDER], None, ours=first)
            yield from against([VERSION_1], 3, ours=PIXEL_CACHE)
            yield from against(PEERS, 2.3, "best peer", TILED)
            yield from against([IMAGE_FOLDER], 5, ours=TILED)
            yield from _sizes(measurement)
        case "decoded", _:
            yield from against([VERSION_1], 1)
            yield from against(PEERS, 1.5, "best peer")
        case "cold", _:
            for row in against(PEERS, 2.5, "best peer"):
                link = Row(row.work, row.image_set, row.unit, row.ours, "the link", LINK_MBPS, 0.85)
                yield row if 2.5 * row.reference <= 0.85 * LINK_MBPS else link
        case "threads", _:
            yield from against([ONE_THREAD], 1.9, ours=TWO_THREADS)


def _against(
    measurement: Measurement,
    rivals: Sequence[Contender],
    target: float | None,
    role: str = "",
    ours: Contender = OURS,
) -> Iterator[Row]:
    figures = {rival.title: cell.median for rival in rivals if (cell := measurement.measured(rival.name))}
    if figures and (own := measurement.measured(ours.name)):
        is_time = measurement.row == "pack"
        best = sorted(figures, key=lambda title: figures[title])[0 if is_time else -1]
        work = measurement.row if ours == OURS else f"{measurement.row}: {ours.title}"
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
    if ours and (indexed := measurement.measured(ENTRY_POINTS.name)):
        # The two datasets differ only in their indexes.
        share = 100 * (indexed.stored_bytes - ours.stored_bytes) / measurement.image_bytes
        yield Row("entry points, of the images' bytes", image_set, "%", share, "limit", 1, 1, True)
    if ours and folder:
        own = max(ours.peak_bytes) / 2**20
        theirs = max(folder.peak_bytes) / 2**20
        yield Row("peak memory, decoded", image_set, "MiB", own, IMAGE_FOLDER.title, theirs, 0.5, True)
