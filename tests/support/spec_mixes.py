"""The orders of `format-spec/mixes.md`. It shares no code with shardpack."""

import math

from .spec_order import MASK, block_and_window, epoch_key, interleave, keyed, steps, turn_at


def counts(n: int, weights: list[int]) -> list[int]:
    shares = [n * weight // sum(weights) for weight in weights]
    by_remainder = sorted(range(len(weights)), key=lambda i: -(n * weights[i] % sum(weights)))
    for i in by_remainder[: n - sum(shares)]:
        shares[i] += 1
    return shares


def mix_batches(
    *,
    lengths: list[int],
    mean: int,
    block_bytes: int,
    window_bytes: int,
    batch: int,
    weights: list[float] | None = None,
    samples: int | None = None,
    seed: int = 0,
    epoch: int = 0,
    ranks: int = 1,
    start: int = 0,
    shuffle: bool = True,
) -> list[list[list[list[int]]]]:
    """The source and index of each sample, by step and rank. Every source is one mixed segment."""
    n = samples or sum(lengths)
    whole_weights = [int(weight / max(weights) * 2**48) for weight in weights] if weights else lengths
    shares = counts(n, whole_weights)
    drawn = [source for source, count in enumerate(shares) if count]

    def turn(position: int) -> list[int]:
        at, k = interleave([shares[source] for source in drawn], position)
        source = drawn[at]
        cycle, p = divmod(epoch * shares[source] + k, lengths[source])
        key = keyed(keyed(keyed(epoch_key(seed, 0), 8), source), cycle & MASK)
        own_bytes = window_bytes * shares[source] // n
        block, window = block_and_window(mean, min(block_bytes, own_bytes), own_bytes)
        place, offset, sample = turn_at(key, p, [[lengths[source], block]], window) if shuffle else (0, p, p)
        return [place, source, cycle, offset, sample]

    found = []
    for step in steps(n, start, ranks, batch, drop_last=False):
        picks = [[source, sample] for _, source, _, _, sample in sorted(map(turn, step))]
        found.append([picks[r * len(step) // ranks : (r + 1) * len(step) // ranks] for r in range(ranks)])
    return found


def bucket_batches(
    *,
    sizes: list[list[int]],
    buckets: list[list[int]],
    block: int,
    window: int,
    batch: int,
    seed: int = 0,
    epoch: int = 0,
    ranks: int = 1,
    start: int = 0,
    drop_last: bool = False,
) -> list[list[list[int]]]:
    """The indices by step and rank. `sizes` has each sample's height and width."""

    def distance(size: list[int], bucket: list[int]) -> float:
        return round(abs(math.log(size[1] / size[0]) - math.log(bucket[1] / bucket[0])), 12)

    key = epoch_key(seed, epoch)
    waiting = [[] for _ in buckets]
    runs = []
    for position in range(len(sizes)):
        turn = turn_at(key, position, [[len(sizes), block]], window)
        own = min(range(len(buckets)), key=lambda at: distance(sizes[turn[2]], buckets[at]))
        waiting[own].append(turn)
        if len(waiting[own]) == ranks * batch:
            runs.append(waiting[own])
            waiting[own] = []
    first_to_cut = max(len(runs) - 1, 0)
    runs += [] if drop_last else waiting
    left = []
    for run in runs:
        left.append([sample for *_, sample in sorted(run)][start:])
        start = max(start - len(run), 0)

    numbers = [-(-len(run) // batch) for run in left]
    while sum(numbers) % ranks:
        numbers[max(at for at in range(first_to_cut, len(left)) if len(left[at]) > numbers[at])] += 1
    batches = []
    for run, number in zip(left, numbers, strict=True):
        for later in reversed(range(number)):
            length = min(batch, len(run) - later)
            batches.append(run[:length])
            run = run[length:]
    return [batches[first : first + ranks] for first in range(0, len(batches), ranks)]
