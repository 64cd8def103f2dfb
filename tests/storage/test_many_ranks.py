"""What many processes, and one with a large index, fetch from an object store."""

import contextlib
import json

import pytest

import shardpack as sp
from support.cli import TIMEOUT_SECONDS
from support.digests import SmallLoader, digest, shard_bytes
from support.loading import flat, python_started
from support.trees import read_tree

BLOCK_BYTES, WINDOW_BYTES = 128 << 10, 2 << 20
PAGE_BYTES = 64 << 10

RANK = f"""
    import json, zlib

    class Loader(sp.Loader):
        _BLOCK_BYTES, _WINDOW_BYTES = {BLOCK_BYTES}, {WINDOW_BYTES}

    url, options, rank, ranks, state, steps = map(json.loads, sys.argv[1:])
    os.environ |= dict(RANK=str(rank), WORLD_SIZE=str(ranks))
    loader, batches = Loader(sp.open(url, storage_options=options), 32), []
    if state:
        loader.load_state_dict(state)
    for batch in loader:
        batches.append([(sample.key, sample.label, zlib.crc32(sample.image)) for sample in batch.samples])
        if len(batches) == steps:
            break
    print(json.dumps([batches, loader.state_dict()]))
"""


def run_ranks(place, ranks: int, state=None, steps=None) -> tuple[list[tuple], dict]:
    """The samples of all ranks, and their state. They must agree on that, and on the number of batches."""
    with contextlib.ExitStack() as stack:
        lines = ((place.url, place.options, rank, ranks, state, steps) for rank in range(ranks))
        processes = [stack.enter_context(python_started(RANK, *map(json.dumps, line))) for line in lines]
        outputs = [process.communicate(timeout=TIMEOUT_SECONDS) for process in processes]
    assert [stderr for _, stderr in outputs] == [""] * ranks
    batches, states = zip(*(json.loads(stdout) for stdout, _ in outputs), strict=True)
    assert len(set(map(len, batches))) == 1 and states == states[:1] * ranks
    return list(map(tuple, flat(flat(batches)))), states[0]


def test_eight_ranks_are_stopped_and_resumed_as_five(relayed, noise, noise_on):
    expected, stored = digest(sp.open(noise)), shard_bytes(noise)
    place, relay = relayed(noise_on("s3"))
    before, state = run_ranks(place, 8, steps=3)
    assert len(before) == 8 * 3 * 32 and len(json.dumps(state)) < 1024
    # They have read ahead, at most to the end of the epoch.
    assert relay.shard_bytes() <= 1.2 * stored, relay.shard_bytes() / stored
    assert len(relay.shard_reads()) <= stored / BLOCK_BYTES * 2, len(relay.shard_reads())

    place, relay = relayed(noise_on("s3"))
    after, _ = run_ranks(place, 5, state)
    assert sorted(before + after) == sorted(expected)
    left = stored * len(after) / len(expected)
    # Of all that was done, only the window in which they stopped is fetched again.
    assert left * 0.9 < relay.shard_bytes() <= 1.2 * left + WINDOW_BYTES
    assert len(relay.shard_reads()) <= len(after) / 4
    assert len(relay.requests) - len(relay.shard_reads()) <= 5 * 3


@pytest.fixture(scope="module")
def many(tmp_path_factory, places):
    """A dataset in MinIO with an index of well over a hundred pages, and that index's size."""
    folder = tmp_path_factory.mktemp("many") / "shards"
    with sp.Writer(folder, classes=list("abc"), format="tfrecord") as writer:
        for number in range(100_000):
            writer.write(f"{number:060}", {"txt": b"%d" % number}, number % 3)
    [index] = folder.glob("*.index")
    assert index.stat().st_size > 120 * PAGE_BYTES
    return places.new("s3", read_tree(folder)), index.stat().st_size


def index_reads(relay) -> list[range]:
    reads = [read for read in relay.requests if read.method == "GET" and read.path.endswith("index")]
    return [range(read.first_byte, read.first_byte + read.reply_bytes) for read in reads]


def pages(relay) -> float:
    return sum(map(len, index_reads(relay))) / PAGE_BYTES


def test_single_samples_fetch_a_few_pages_of_the_index_and_each_once(relayed, many):
    place, relay = relayed(many[0])
    dataset = place.open()
    assert len(dataset) == 100_000 and pages(relay) < 1
    sample = dataset[23_456]
    assert (sample["txt"], sample.label) == (b"23456", 23_456 % 3)
    assert 0 < pages(relay) <= 5, pages(relay)
    assert dataset[f"{77_777:060}"].label == 77_777 % 3
    assert pages(relay) <= 15, pages(relay)
    fetched = index_reads(relay)
    assert [sample["txt"] for sample in dataset.take([23_456, 77_777])] == [b"23456", b"77777"]
    assert index_reads(relay) == fetched


def test_a_slice_fetches_its_own_share_of_the_index(relayed, many):
    place, relay = relayed(many[0])
    found = [(sample["txt"], sample.label) for sample in place.open()[50_000:52_000]]
    assert found == [(b"%d" % number, number % 3) for number in range(50_000, 52_000)]
    assert pages(relay) * PAGE_BYTES < many[1] / 4, pages(relay)


def test_a_full_shuffle_fetches_the_rows_and_labels_but_not_the_keys(relayed, many):
    place, relay = relayed(many[0])
    batch = next(iter(SmallLoader(place.open(), 64, shuffle="full")))
    assert [sample["txt"] for sample in batch.samples] == [b"%d" % index for index in batch.indices]
    assert batch.labels.tolist() == (batch.indices % 3).tolist()
    # The rows and labels are an eighth of the index.
    assert 0 < pages(relay) * PAGE_BYTES < many[1] / 4, pages(relay)
