"""The epoch order of `format-spec/order.md`. It shares no code with shardpack."""

import itertools

MASK = (1 << 64) - 1


def mix(x: int) -> int:
    x = (x + 0x9E3779B97F4A7C15) & MASK
    x = ((x ^ (x >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    x = ((x ^ (x >> 27)) * 0x94D049BB133111EB) & MASK
    return x ^ (x >> 31)


def keyed(key: int, x: int) -> int:
    return mix(key ^ mix(x))


def epoch_key(seed: int, epoch: int) -> int:
    # The factor keeps seed and epoch from being interchangeable.
    return keyed(mix(seed * 0x9E3779B97F4A7C15 % 2**64), epoch)


def block_and_window(mean: int, block_bytes: int = 1 << 23, window_bytes: int = 1 << 29) -> list[int]:
    counts = (min(max(size // mean, 1), 1 << 31) for size in (block_bytes, window_bytes))
    return [1 << count.bit_length() - 1 for count in counts]


def permute(key: int, i: int, size: int) -> int:
    half = max(4, ((size - 1).bit_length() + 1) // 2)
    mask = (1 << half) - 1
    while True:
        left, right = i >> half, i & mask
        for turn in range(8):
            left, right = right, left ^ (keyed(key, turn << 32 | right) & mask)
        i = left << half | right
        if i < size:
            return i


def riffle(key: int, j: int, size: int) -> int:
    low, node = 0, 1
    while size > 1:
        left = (size + 1) // 2
        unpaired = size % 2 == 1 and j == size - 1
        side = 0 if unpaired else (j ^ keyed(key, node << 32 | j >> 1)) & 1
        low, size = (low + left, size - left) if side else (low, left)
        node, j = 2 * node + side, j >> 1
    return low


def interleave(sizes: list[int], offset: int) -> list[int]:
    """The part, and the offset within it."""
    if len(sizes) == 1:
        return [0, offset]
    half = len(sizes) // 2
    before, after = (count * sum(sizes[:half]) // sum(sizes) for count in (offset, offset + 1))
    if after > before:
        return interleave(sizes[:half], before)
    part, own = interleave(sizes[half:], offset - before)
    return [half + part, own]


def turn_at(key: int, position: int, parts: list[list[int]], window: int) -> list[int]:
    """The place, the offset and the sample."""
    sizes = [count for count, _ in parts]
    number, j = divmod(position, window)
    size = min(window, sum(sizes) - number * window)
    within = riffle(keyed(keyed(key, 2), number), j, size)
    offset = number * window + within
    part, own = interleave(sizes, offset)
    (count, block), part_key = parts[part], keyed(keyed(key, 6), part) if part else key
    chosen = own // block
    if chosen < count // block:
        chosen = permute(keyed(part_key, 1), chosen, count // block)
    sample = sum(sizes[:part]) + (keyed(part_key, 0) % count + chosen * block + own % block) % count
    return [(within << 32) // size, offset, sample]


def draw(key: int, position: int, sums: list[float]) -> int:
    point = (keyed(keyed(key, 3), position) >> 11) / 2**53 * sums[-1]
    return next(i for i, value in enumerate(sums) if value > point or value == sums[-1])


def steps(n: int, start: int, ranks: int, batch: int, drop_last: bool) -> list[range]:
    left, whole = n - start, ranks * batch
    count = left // whole if drop_last else -(-left // whole)
    if left < count * ranks:
        raise ValueError(f"{ranks} ranks cannot share {left} samples")
    found = []
    for later in reversed(range(count)):
        found.append(range(start, min(start + whole, n - ranks if later else n)))
        start = found[-1].stop
    return found


def batches(
    *,
    n: int,
    block: int,
    window: int,
    seed: int = 0,
    epoch: int = 0,
    ranks: int = 1,
    batch: int,
    start: int = 0,
    shuffle: bool = True,
    drop_last: bool = False,
    weights: list[float] | None = None,
    view: list[int] | None = None,
    segments: list[dict] | None = None,
) -> list[list[list[int]]]:
    """The indices by step and rank. `view` lists where each of its `n` samples is stored."""
    key = epoch_key(seed, epoch)
    stored_order = sorted(range(n), key=view.__getitem__) if view else range(n)
    parts, end = [], 0
    for segment in segments or [{"samples": max(view or [n]) + 1, "mixed": True}]:
        first, end = end, end + segment["samples"]
        if count := sum(first <= stored < end for stored in view or range(n)):
            parts.append([count, block if segment["mixed"] else 1])
    found = []
    for step in steps(n, start, ranks, batch, drop_last):
        if weights:
            sums = list(itertools.accumulate(map(float, weights)))
            indices = [draw(key, position, sums) for position in step]
        elif shuffle:
            turns = sorted(turn_at(key, position, parts, window) for position in step)
            indices = [stored_order[sample] for *_, sample in turns]
        else:
            indices = list(step)
        found.append([indices[r * len(step) // ranks : (r + 1) * len(step) // ranks] for r in range(ranks)])
    return found


FUNCTIONS = {
    "mix": mix,
    "hash": keyed,
    "epoch_key": epoch_key,
    "block_and_window": block_and_window,
    "permute": permute,
    "riffle": riffle,
    "interleave": interleave,
    "turn_at": turn_at,
}
