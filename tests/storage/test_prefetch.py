"""What a loader does ahead of time across a network. None of it may change a batch."""

import itertools
import shutil
import threading
import time

import pytest

import shardpack as sp
from shardpack import transforms as T
from support.cli import TIMEOUT_SECONDS
from support.damage import flipped, locate, shards_of
from support.digests import digest, one_pass, shard_bytes
from support.images import png
from support.loading import flat, packed_once, python
from support.relay import Reply
from support.services import wait_until
from support.trees import read_tree

WINDOW_SAMPLES = 256
# A thread ends after one idle second.
IDLE_THREADS_END_SECONDS = 1.5
CROP = [T.RandomResizedCrop(8), T.RandomHorizontalFlip()]


class SmallWindows(sp.Loader):
    # For `noise`, blocks of 64 samples in windows of 256. No read spans a gap as long as such a block.
    _BLOCK_BYTES, _WINDOW_BYTES = 1 << 20, 4 << 20


@pytest.fixture
def watched(relayed, noise_on):
    return relayed(noise_on("http"))


def pixels(batches) -> list:
    return [(batch.indices.tolist(), batch.labels.tolist(), batch.images.tobytes()) for batch in batches]


def requests_once_quiet(relay) -> int:
    count = -1
    while count != len(relay.requests):
        count = len(relay.requests)
        time.sleep(0.3)
    return count


def range_of(request) -> range:
    first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
    return range(first, last + 1)


def test_a_window_is_decoded_as_it_arrives(watched, noise):
    place, relay = watched
    _, second, *_ = SmallWindows(sp.open(noise), 16)
    shard, offset = locate(noise, second.samples[0].image)
    released = threading.Event()
    decoded = []

    def hold_a_read_of_the_first_window(request):
        if request.reads_shard and shard.name in request.path and offset in range_of(request):
            released.wait(TIMEOUT_SECONDS)

    def note(image):
        decoded.append(image.shape)
        return image

    relay.answer = hold_a_read_of_the_first_window
    # Each early batch needs a thread, and those of earlier tests' loaders may fill the process's budget.
    time.sleep(IDLE_THREADS_END_SECONDS)
    batches = iter(SmallWindows(place.open(), 16, transform=[*CROP, T.Lambda(note)], threads=1))
    first = next(batches)
    try:
        # Each batch lacks some of its samples, and as a rule only three are in the making.
        wait_until(lambda: len(decoded) > WINDOW_SAMPLES // 2, "the cores waited for the whole window")
    finally:
        released.set()
    assert pixels([first, *batches]) == pixels(SmallWindows(sp.open(noise), 16, transform=CROP))
    assert len(decoded) == 1500


def test_a_sample_that_fails_early_is_replaced_as_on_a_disk(places, relayed):
    tree = {f"{n}.png": png(n, (52, 52)) for n in range(300)}
    # These pass their checksums, and fail to decode.
    for name in list(tree)[::20]:
        tree[name] = tree[name][:41] + bytes(100) + tree[name][141:]
    dataset = packed_once(tree, no_labels=True)
    shard, offset = locate(dataset, tree["7.png"])
    options = {"transform": CROP, "on_error": "substitute"}
    with flipped(shard, offset + 100), pytest.warns(RuntimeWarning, match="another sample"):
        place, relay = relayed(places.new("http", read_tree(dataset)))
        delays = itertools.cycle([0.1, 0, 0.05, 0])
        relay.answer = lambda request: time.sleep(next(delays))
        remote, local = (pixels(SmallWindows(ds, 16, **options)) for ds in (place.open(), sp.open(dataset)))
    assert remote == local


def test_one_pass_fetches_nothing_of_the_next(watched, noise):
    place, relay = watched
    loader = SmallWindows(place.open(), 16)
    one_pass(loader)
    requests_once_quiet(relay)
    assert relay.shard_bytes() < 1.05 * shard_bytes(noise)


@pytest.mark.parametrize("asks_past_the_end", [True, False])
def test_later_passes_find_their_first_window_fetched(watched, noise, asks_past_the_end):
    place, relay = watched
    loader, local = (SmallWindows(ds, 16) for ds in (place.open(), sp.open(noise)))
    for _ in range(2):
        batches = loader if asks_past_the_end else itertools.islice(loader, len(loader))
        assert one_pass(batches) == one_pass(local)
    requests_once_quiet(relay)
    assert 2.1 < relay.shard_bytes() / shard_bytes(noise) < 2.25

    released = threading.Event()
    relay.answer = lambda request: released.wait(TIMEOUT_SECONDS) and None
    batches = iter(loader)
    window = one_pass(itertools.islice(batches, WINDOW_SAMPLES // 16))
    assert not released.is_set() and relay.shard_bytes() < 2.25 * shard_bytes(noise)
    released.set()
    assert window + one_pass(batches) == one_pass(local)
    requests_once_quiet(relay)
    assert relay.shard_bytes() < 3.25 * shard_bytes(noise)


def test_a_pass_that_starts_elsewhere_takes_nothing_that_was_fetched_for_another(noise_on, noise):
    def passes(dataset) -> list:
        loader = SmallWindows(dataset, 16, rank=1, world_size=3)
        found = [one_pass(loader), one_pass(loader)]
        loader.set_epoch(7)
        found += [one_pass(loader), one_pass(itertools.islice(loader, 3)), one_pass(loader)]
        loader.load_state_dict(loader.state_dict() | {"position": 600})
        return [*found, one_pass(loader), one_pass(loader)]

    assert passes(noise_on("http").open()) == passes(sp.open(noise))


@pytest.mark.parametrize("kind", ["mix", "buckets"])
def test_other_kinds_of_order_go_on_from_epoch_to_epoch(noise_on, noise, kind):
    def passes(dataset) -> list:
        if kind == "mix":
            mixed = sp.mix([dataset[:400], dataset[400:500]], weights=[0.6, 0.4])
            loader = SmallWindows(mixed, 16)
        else:
            loader = SmallWindows(dataset[:300], 16, buckets=[(8, 8)], transform=[])
        return [one_pass(loader) for _ in range(4)]

    assert passes(noise_on("http").open()) == passes(sp.open(noise))


def test_what_fails_between_passes_is_fetched_again(watched, noise):
    place, relay = watched
    # All of an epoch is one window, so a pass asks for nothing but the next one's.
    loader, local = (SmallWindows(ds[:200], 16) for ds in (place.open(), sp.open(noise)))
    for _ in range(2):
        assert one_pass(loader) == one_pass(local)
    before = requests_once_quiet(relay)
    relay.answer = lambda request: Reply(403)
    assert one_pass(loader) == one_pass(local)
    assert requests_once_quiet(relay) > before
    relay.answer = lambda request: None
    assert one_pass(loader) == one_pass(local)


def test_a_dropped_loader_lets_go_of_its_next_epoch(places, noise):
    script = """
        import time

        def open_shards():
            links = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
            return sum(link.endswith(".tar") for link in links)

        loader = sp.Loader(sys.argv[1], 64)
        for _ in range(2):
            sum(map(len, loader))
        print(open_shards())
        del loader
        while open_shards():
            time.sleep(0.01)
    """
    assert python(script, places.new("share", read_tree(noise)).url) == "4\n"


def test_forced_blocks_read_another_programs_shards_in_large_requests(places, relayed, noise, source):
    source.mkdir()
    for shard in shards_of(noise):
        shutil.copy(shard, source)
    sp.index(source, quiet=True)
    place, relay = relayed(places.new("http", read_tree(source)))

    assert len(flat(one_pass(SmallWindows(place.open()[:200], 16)))) == 200
    assert len(relay.shard_reads()) > 150

    relay.requests.clear()
    loader = SmallWindows(place.open(), 16, shuffle="blocks")
    assert sorted(flat(one_pass(loader))) == sorted(digest(sp.open(source)))
    assert len(relay.requests) <= 1500 / 20
    assert loader.state_dict().items() >= {"version": 2, "shuffle": "forced_blocks"}.items()


@pytest.mark.parametrize("kind", ["disk", "share", "http"])
@pytest.mark.parametrize("zstd", [False, True])
def test_large_samples_of_one_read_are_checked_each_by_itself(places, packed, kind, zstd):
    tree = {f"{n}.png": png(n, (120 + n, 120)) for n in range(12)}
    dataset = packed(tree, no_labels=True, no_shuffle=True, zstd=zstd, quiet=True)
    images = [sample.image for sample in sp.open(dataset)]
    picks = [0, 1, 2, 4, 5, 6, 7, 9, 10, 11]
    with flipped(*locate(dataset, images[3][5000:5020])):
        ds = places.new(kind, read_tree(dataset)).open()
    assert [sample.image for sample in ds.take(picks)] == [images[n] for n in picks]
    assert [sample.image for sample in ds.take([1, 2, 1])] == [images[n] for n in (1, 2, 1)]
    with pytest.raises(sp.CorruptDataError, match=f'key "{ds.keys()[3]}"'):
        ds.take(range(12))
