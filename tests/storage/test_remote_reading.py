"""How many requests reach a server, and what happens when they fail."""

import itertools
import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from torch.utils.data import DataLoader

import shardpack as sp
from support.backends import STORES, assert_same_files
from support.cli import TIMEOUT_SECONDS, shardpack, started
from support.damage import flipped, locate, shards_of
from support.digests import digest, epoch, shard_bytes
from support.images import png
from support.relay import Reply
from support.services import BUCKET, nginx, slowproxy, wait_until
from support.trees import class_tree, pngs, read_tree

SERVERS = (*STORES, "http")
SHORT_TIMEOUTS = {"read_timeout": "500ms", "retry_timeout": "2s"}


@pytest.fixture
def watched(relayed, noise_on):
    return relayed(noise_on("http"))


@pytest.mark.parametrize("kind", [*SERVERS, "gcs"])
def test_opening_and_reading_one_sample_takes_at_most_four_requests(relayed, noise, noise_on, kind):
    place, relay = relayed(noise_on(kind))
    assert digest([place.open()[1234]]) == digest([sp.open(noise)[1234]])
    assert len(relay.requests) <= 4
    assert relay.shard_bytes() < 20_000


def test_a_large_index_is_not_fetched_whole_for_one_sample(places, relayed, large_index):
    [index] = large_index.glob("*.index")
    place, relay = relayed(places.new("http", read_tree(large_index)))
    assert place.open()[4321].image == png()
    assert len(relay.requests) <= 4
    assert sum(request.reply_bytes for request in relay.requests) < index.stat().st_size / 2


@pytest.mark.parametrize("kind", SERVERS)
def test_a_shuffled_epoch_takes_at_most_one_request_for_twenty_samples(relayed, noise, noise_on, kind):
    place, relay = relayed(noise_on(kind))
    assert sum(len(batch.keys) for batch in sp.Loader(place.open(), 16)) == 1500
    assert len(relay.requests) <= 1500 / 20
    assert relay.shard_bytes() < 1.2 * shard_bytes(noise)
    # Azure has no suffix ranges.
    assert not [request for request in relay.requests if "=-" in request.headers.get("Range", "")]


def test_ranks_together_fetch_little_more_than_the_dataset(watched, noise):
    place, relay = watched
    assert (
        sum(len(batch) for rank in range(4) for batch in epoch(place.open(), rank=rank, world_size=4)) == 1500
    )
    assert relay.shard_bytes() < 1.5 * shard_bytes(noise)


def test_a_sparse_view_reads_little(watched, noise):
    place, relay = watched
    picks = np.arange(0, 1500, 50)
    assert epoch(place.open().select(picks)) == epoch(sp.open(noise).select(picks))
    assert relay.shard_bytes() < shard_bytes(noise) / 10


def test_neighbours_taken_together_share_a_request(watched, noise):
    place, relay = watched
    picks = list(range(40, 0, -1))
    assert digest(place.open().take(picks)) == digest(sp.open(noise).take(picks))
    assert len(relay.shard_reads()) == 1


def test_replies_that_overtake_each_other_do_not_change_the_order(watched, noise):
    place, relay = watched
    delays = itertools.cycle([0.2, 0, 0.05, 0, 0])
    relay.answer = lambda request: time.sleep(next(delays))
    assert epoch(place.open()) == epoch(sp.open(noise))


@pytest.mark.parametrize("kind", SERVERS)
@pytest.mark.parametrize("fault", ["503", "cut", "stall"])
def test_a_fault_in_every_fourth_request_changes_nothing(noise, noise_on, kind, fault):
    place = noise_on(kind).given(read_timeout="1s")
    with slowproxy(place.server.port, "--fault", fault, "--every", 4) as port:
        assert epoch(place.through(port).open()) == epoch(sp.open(noise))


@pytest.mark.parametrize("kind", STORES)
def test_pack_gets_through_503s_at_both_ends(places, packed, kind):
    tree = class_tree(each=5)
    origin, place = places.new(kind, tree), places.new(kind)
    with slowproxy(place.server.port, "--fault", "503", "--every", 4) as port:
        sp.pack(origin.url, place.url, shard_size="8KiB", storage_options=place.through(port).options)
    assert_same_files(place.read(), read_tree(packed(tree, shard_size="8KiB")))


@pytest.mark.parametrize("kind", STORES)
def test_pack_gets_through_puts_that_succeed_but_whose_replies_are_lost(places, relayed, packed, kind):
    local, direct = packed(class_tree()), places.new(kind)
    place, relay = relayed(direct)

    def lose_first_reply(request):
        reply = relay.forward(request)
        tries = [r for r in relay.requests if (r.method, r.target) == ("PUT", request.target)]
        return Reply(503) if request.method == "PUT" and len(tries) == 1 else reply

    relay.answer = lose_first_reply
    sp.pack(local.parent / "source", place.url, storage_options=place.options)
    assert_same_files(direct.read(), read_tree(local))


def test_a_cut_body_goes_on_from_where_it_ended(watched, noise):
    place, relay = watched
    relay.answer = lambda r: replace(relay.forward(r), cut_at=3000) if r.reads_shard else None
    assert digest([place.open()[0]]) == digest([sp.open(noise)[0]])
    assert [request.first_byte for request in relay.shard_reads()][:3] == [0, 3000, 6000]


def test_a_slow_body_that_keeps_coming_outlasts_both_deadlines(watched, noise):
    place, relay = watched
    relay.answer = lambda r: replace(relay.forward(r), drip=0.3) if r.reads_shard else None
    assert digest([place.given(read_timeout="2s", retry_timeout="2s").open()[0]]) == digest(
        [sp.open(noise)[0]]
    )


def test_a_straggler_gets_a_second_request_before_its_deadline(watched, noise):
    place, relay = watched
    dataset = place.given(read_timeout="600s", retry_timeout="600s").open()
    digest(dataset[n] for n in range(100))
    relay.requests.clear()
    gave_up = threading.Event()

    def hold_the_first(request):
        if request is relay.requests[0] and not relay.closing.wait(30):
            gave_up.set()

    relay.answer = hold_the_first
    assert digest([dataset[200]]) == digest([sp.open(noise)[200]])
    assert not gave_up.is_set()


def test_two_seconds_of_503s_are_met_with_back_off_and_then_forgotten(watched, noise):
    place, relay = watched
    relay.answer = lambda request: Reply(503) if request.time < relay.requests[0].time + 2 else None
    dataset = place.open()
    assert 2 < len(relay.requests) < 30

    def wait_for_company(request):
        wait_until(lambda: len(relay.shard_reads()) >= 4, "the reads come one at a time")

    relay.answer = lambda request: wait_for_company(request) if request.reads_shard else None
    assert epoch(dataset) == epoch(sp.open(noise))


@pytest.mark.parametrize("kind", SERVERS)
@pytest.mark.parametrize("fault", ["503", "silence"])
def test_a_server_that_never_recovers_is_retried_and_then_named(relayed, noise_on, kind, fault):
    place, relay = relayed(noise_on(kind).given(**SHORT_TIMEOUTS))
    relay.answer = relay.hang if fault == "silence" else lambda request: Reply(503)
    message = shardpack("inspect", place.url, *place.flags, expect=3).stderr
    assert place.url in message and (fault == "silence" or "503" in message)
    assert len(relay.requests) > 1


def test_silence_in_the_last_attempt_does_not_hide_what_the_server_said(watched):
    place, relay = watched
    relay.answer = lambda request: Reply(503) if request is relay.requests[0] else relay.hang(request)
    with pytest.raises(sp.StorageError, match=r"503.*and then the request timed out"):
        place.given(retry_timeout="3s").open()


def test_a_server_that_goes_silent_in_mid_epoch_ends_the_loader(watched):
    place, relay = watched
    relay.answer = lambda request: relay.hang(request) if len(relay.shard_reads()) > 20 else None
    with pytest.raises(sp.StorageError, match=r"train-\d+\.tar"):
        epoch(place.given(**SHORT_TIMEOUTS).open(), on_error="substitute")


def test_ctrl_c_ends_a_command_that_waits_for_a_server(watched):
    place, relay = watched
    relay.answer = relay.hang
    with started(
        "inspect", place.url, *place.given(read_timeout="600s", retry_timeout="600s").flags
    ) as process:
        wait_until(lambda: relay.requests, "no request came")
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_SECONDS) in (-signal.SIGINT, 128 + signal.SIGINT)


def test_time_that_a_process_spends_stopped_is_not_held_against_the_server(watched):
    place, relay = watched
    relay.answer = lambda request: relay.hang(request) if request is relay.requests[0] else None
    with started("inspect", place.url, *place.given(read_timeout="1s", retry_timeout="3s").flags) as process:
        wait_until(lambda: relay.requests, "no request came")
        process.send_signal(signal.SIGSTOP)
        time.sleep(3.5)
        process.send_signal(signal.SIGCONT)
        assert process.wait(TIMEOUT_SECONDS) == 0, process.stderr.read()


def test_leaving_the_loop_early_is_quiet_and_waits_for_no_read(watched):
    place, relay = watched
    relay.answer = lambda r: relay.hang(r) if len(relay.forward(r).body) > 1e6 else None
    script = """
import sys, shardpack as sp
long_timeouts = {"read_timeout": "600s", "retry_timeout": "600s"}
for batch in sp.Loader(sp.open(sys.argv[1], storage_options=long_timeouts), 4):
    break
"""
    done = subprocess.run(
        [sys.executable, "-c", script, place.url], capture_output=True, timeout=TIMEOUT_SECONDS
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize("kind", STORES)
def test_a_missing_bucket_is_named(places, noise, kind):
    place = places.new(kind)
    url = place.url.replace(BUCKET, "absent")
    for arguments in (["inspect", url], ["copy", noise, url]):
        assert "absent" in shardpack(*arguments, *place.flags, expect=2).stderr


def test_a_server_that_ignores_ranges_gives_the_right_data_or_says_so(noise):
    with nginx(noise, "max_ranges 0;") as server:
        try:
            found = digest(sp.open(server.url).take([700, 3, 1499]))
        except sp.StorageError as error:
            assert "range" in str(error).lower()
        else:
            assert found == digest(sp.open(noise).take([700, 3, 1499]))


@pytest.mark.parametrize("kind", SERVERS)
def test_a_dataset_replaced_while_it_is_read_never_gives_the_new_samples(places, packed, kind):
    old, new = (packed({f"{n}.png": png(seed + n) for n in range(8)}, shard_size="8KiB") for seed in (0, 100))
    place = places.new(kind, read_tree(old))
    dataset = place.open()
    assert digest([dataset[0]]) == digest([sp.open(old)[0]])
    place.write(read_tree(new))
    for position in (1, 7):
        with pytest.raises(sp.ShardpackError, match=r"replaced|changed"):
            dataset[position]


@pytest.mark.parametrize("kind", SERVERS)
@pytest.mark.parametrize("damage", ["shortened", "missing"])
def test_a_damaged_shard_is_named_at_its_first_use_and_by_a_quick_validate(places, packed, kind, damage):
    local = packed(class_tree(), shard_size="8KiB")
    files, name = read_tree(local), shards_of(local)[0].name
    whole = files.pop(name)
    place = places.new(kind, files | ({name: whole[:-512]} if damage == "shortened" else {}))
    with pytest.raises(sp.CorruptDataError, match=name):
        place.open()[0]
    verdict = shardpack("validate", place.url, "--quick", "--json", *place.flags, expect=1).json
    assert [finding["shard"] for finding in verdict["findings"] if finding["severity"] == "error"] == [name]


def test_a_byte_flipped_on_the_way_is_read_again(watched, noise):
    place, relay = watched

    def flip_once(request):
        if relay.shard_reads() == [request]:
            reply = relay.forward(request)
            return replace(reply, body=reply.body[:2000] + bytes([reply.body[2000] ^ 1]) + reply.body[2001:])

    relay.answer = flip_once
    assert digest([place.open()[0]]) == digest([sp.open(noise)[0]])
    assert len(relay.shard_reads()) == 2


def test_a_byte_flipped_in_the_store_is_read_twice_and_then_named(places, relayed, packed):
    tree = pngs("one.png", "two.png")
    local = packed(tree)
    with flipped(*locate(local, tree["two.png"])):
        place, relay = relayed(places.new("s3", read_tree(local)))
    with pytest.raises(sp.CorruptDataError) as caught:
        place.open()["two"]
    assert "train-000000.tar" in str(caught.value) and "two" in str(caught.value)
    assert len(relay.shard_reads()) == 2


def test_a_listing_of_more_than_a_thousand_files_is_complete(places, packed, dest):
    image = png()
    tree = {f"{n}.png": image for n in range(1010)}
    place = places.new("s3", tree)
    sp.pack(place.url, dest, storage_options=place.options)
    assert_same_files(read_tree(dest), read_tree(packed(tree)))


def test_an_azure_listing_of_several_pages_is_complete(places, relayed, packed, dest):
    tree = class_tree(each=10)
    place, relay = relayed(places.shared_by_token(tree))

    # A full page has 5,000 names. A token's signature leaves the query free, so pages can be made smaller.
    def shorten_pages(request):
        if "comp=list" in request.target:
            return relay.forward(replace(request, target=f"{request.target}&maxresults=3"))

    relay.answer = shorten_pages
    sp.pack(place.url, dest, storage_options=place.options)
    assert any("marker=" in request.target for request in relay.requests)
    assert_same_files(read_tree(dest), read_tree(packed(tree)))


@pytest.mark.parametrize("kind", SERVERS)
@pytest.mark.parametrize("cache", [None, "memory"])
def test_a_fork_after_the_first_read_leaves_both_processes_reading(noise, noise_on, kind, cache):
    dataset, expected = noise_on(kind).open(cache=cache), epoch(sp.open(noise))
    dataset[0]
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(epoch(dataset) != expected))
    child.start()
    try:
        assert epoch(dataset) == expected
        child.join(TIMEOUT_SECONDS)
        assert child.exitcode == 0
    finally:
        child.kill()


def test_forked_data_loader_workers_read_from_a_store(noise, noise_on):
    dataset = noise_on("s3").open()
    dataset[0]
    workers = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": TIMEOUT_SECONDS}
    batches = DataLoader(dataset, 100, collate_fn=digest, **workers)
    assert [tuple(sample) for batch in batches for sample in batch] == digest(sp.open(noise))
