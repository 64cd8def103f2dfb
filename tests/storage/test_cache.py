"""The cache, measured by what still reaches the source."""

import contextlib
import fcntl
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from torch.utils.data import DataLoader

import shardpack as sp
from support.cli import OBEYING_PERMISSIONS, TIMEOUT_SECONDS
from support.damage import flipped
from support.digests import SmallLoader, digest, epoch, one_pass, shard_bytes
from support.paths import environment_with_support
from support.services import slowfs, wait_until
from support.trees import pngs, read_tree, write_tree

MIB = 1 << 20
READ_AS_RANK = """
import sys, shardpack as sp
from support.digests import epoch
url, cache, rank, world_size = sys.argv[1:]
print(epoch(sp.open(url, cache=cache), rank=int(rank), world_size=int(world_size)))
"""


@pytest.fixture
def folder(tmp_path) -> Path:
    return tmp_path / "cache"


@pytest.fixture(params=["memory", "folder"])
def cache(request, folder):
    return folder if request.param == "folder" else "memory"


@pytest.fixture
def watched(relayed, noise_on):
    return relayed(noise_on("http"))


def entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("shardpack-cache/*/*") if path.parent.name != "users")


def reader(location, folder: Path, rank: int = 0, world_size: int = 1, under=()) -> subprocess.Popen:
    command = [*under, sys.executable, "-c", READ_AS_RANK, location, folder, rank, world_size]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(list(map(str, command)), env=environment_with_support(), text=True, **pipes)


@pytest.mark.parametrize("kind", ["s3", "azure", "http"])
def test_the_second_epoch_reads_no_shard(relayed, noise, noise_on, cache, kind):
    place, relay = relayed(noise_on(kind))
    local, remote = SmallLoader(sp.open(noise), 32), SmallLoader(place.open(cache=cache), 32)
    assert one_pass(remote) == one_pass(local)
    assert 0.9 < relay.shard_bytes() / shard_bytes(noise) < 1.3
    relay.requests.clear()
    assert one_pass(remote) == one_pass(local)
    assert relay.shard_reads() == []


def test_the_second_epoch_reads_nothing_from_a_mount(noise, tmp_path, cache):
    with slowfs(noise, tmp_path / "mount", "--direct") as share:
        dataset = sp.open(share.path, cache=cache)
        epoch(dataset)
        before = share.counts()
        assert epoch(dataset, seed=1) == epoch(sp.open(noise), seed=1)
        assert share.counts()["reads"] == before["reads"]


def test_it_fills_only_as_samples_are_read(watched, folder):
    place, relay = watched
    place.open(cache=folder)[0]
    assert (len(entries(folder)), relay.shard_bytes()) == (1, MIB)


def test_a_cache_smaller_than_the_dataset_saves_its_size_in_every_epoch(watched, cache, folder):
    place, relay = watched
    dataset = place.open(cache=cache, cache_size="6MiB")
    epoch(dataset)
    for seed in (1, 2, 3):
        relay.requests.clear()
        expected = epoch(place.open(), seed=seed)
        without = relay.shard_bytes()
        relay.requests.clear()
        assert epoch(dataset, seed=seed) == expected
        # The last entry need not fill it to the brim.
        assert without - relay.shard_bytes() > 4.9 * MIB
    assert sum(entry.stat().st_size for entry in entries(folder)) <= 6 * MIB


def test_ranks_share_a_folder(watched, noise, folder):
    place, relay = watched
    ranks = [reader(place.url, folder, rank, 3) for rank in range(3)]
    outputs = [process.communicate(timeout=TIMEOUT_SECONDS) for process in ranks]
    assert outputs == [(f"{epoch(sp.open(noise), rank=rank, world_size=3)}\n", "") for rank in range(3)]
    relay.requests.clear()
    assert digest(place.open(cache=folder)) == digest(sp.open(noise))
    assert relay.shard_reads() == []


def test_forked_workers_fill_one_memory_cache_that_outlives_them(watched, noise):
    place, relay = watched
    dataset = place.open(cache="memory", cache_size="6MiB")
    workers = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": TIMEOUT_SECONDS}
    assert sum(DataLoader(dataset, 100, collate_fn=len, **workers)) == 1500
    relay.requests.clear()
    assert digest(dataset) == digest(sp.open(noise))
    assert 4.9 * MIB < shard_bytes(noise) - relay.shard_bytes() < 6.1 * MIB


def test_a_spawned_worker_fills_its_parents_memory_cache(watched, noise):
    place, relay = watched
    dataset = place.open(cache="memory")
    worker = "import pickle, sys; list(pickle.load(sys.stdin.buffer))"
    subprocess.run([sys.executable, "-c", worker], input=pickle.dumps(dataset), check=True)
    relay.requests.clear()
    assert digest(dataset) == digest(sp.open(noise))
    assert relay.shard_reads() == []


@pytest.mark.parametrize(("shared_gib", "is_cached"), [(7, True), (9, False)])
def test_default_memory_caches_together_take_half_of_the_machine(watched, tmp_path, shared_gib, is_cached):
    place, relay = watched
    meminfo = tmp_path / "meminfo"
    meminfo.write_text(f"MemAvailable: {16 - shared_gib << 20} kB\nShmem: {shared_gib << 20} kB\n")
    with_meminfo = ["unshare", "-rm", "sh", "-c", 'mount --bind "$0" /proc/meminfo && exec "$@"', meminfo]
    script = "import sys, shardpack as sp; ds = sp.open(sys.argv[1], cache='memory'); ds[0], ds[0]"
    subprocess.run([*with_meminfo, sys.executable, "-c", script, place.url], check=True)
    assert len(relay.shard_reads()) == (1 if is_cached else 2)


def test_a_process_that_is_stopped_with_every_lock_blocks_nobody(watched, noise, folder):
    place, _ = watched
    sp.open(noise, cache=folder)[0]
    with contextlib.ExitStack() as stack:
        for path in filter(Path.is_file, folder.rglob("*")):
            fcntl.flock(stack.enter_context(path.open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
        with reader(place.url, folder) as process:
            try:
                assert process.communicate(timeout=TIMEOUT_SECONDS) == (f"{epoch(sp.open(noise))}\n", "")
            finally:
                process.kill()
    assert sum(entry.stat().st_size for entry in entries(folder)) == shard_bytes(noise)


def test_ranks_keep_a_folder_to_its_size_and_clear_what_a_dead_one_left(watched, folder):
    place, _ = watched
    leftover = write_tree(folder, {"shardpack-cache/unfinished-1": b"part"}) / "shardpack-cache/unfinished-1"
    os.utime(leftover, (0, 0))
    datasets = [place.open(cache=folder, cache_size="6MiB") for _ in range(4)]
    with ThreadPoolExecutor() as ranks:
        list(ranks.map(lambda rank: epoch(datasets[rank], rank=rank, world_size=4), range(4)))
    assert 0 < sum(entry.stat().st_size for entry in entries(folder)) <= 6 * MIB
    assert not leftover.exists()


def test_entries_follow_the_content_not_the_location(watched, noise, folder):
    place, relay = watched
    expected = digest(sp.open(noise, cache=folder))
    assert digest(place.open(cache=folder)) == expected
    assert relay.shard_reads() == []


def test_another_dataset_at_the_same_location_sees_no_old_entry(packed, dest, folder):
    for tree in (pngs("a.png", "b.png"), pngs("b.png", "a.png")):
        shutil.copytree(packed(tree), dest, dirs_exist_ok=True)
        assert {f"{sample.key}.png": sample.image for sample in sp.open(dest, cache=folder)} == tree


@pytest.mark.parametrize("damage", ["cut", "emptied", "zeroed", "flipped"])
def test_a_damaged_entry_is_fetched_again(noise, folder, damage):
    expected = epoch(sp.open(noise, cache=folder))
    entry = entries(folder)[0]
    whole = entry.read_bytes()
    spoilt = {
        "cut": whole[:5000],
        "emptied": b"",
        "zeroed": bytes(len(whole)),
        "flipped": whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:],
    }
    entry.write_bytes(spoilt[damage])
    assert epoch(sp.open(noise, cache=folder)) == expected
    assert entry.read_bytes() == whole


def test_damage_at_the_source_does_not_outlive_its_repair(packed, cache):
    tree = pngs("a.png")
    local = packed(tree)
    dataset, shard = sp.open(local, cache=cache), local / "train-000000.tar"
    with flipped(shard, shard.read_bytes().index(tree["a.png"])), pytest.raises(sp.CorruptDataError):
        dataset[0]
    assert dataset[0].image == tree["a.png"]


def test_a_filler_killed_in_mid_download_leaves_nothing_partial(watched, noise, noise_on, folder):
    place, relay = watched

    def stall_all_but_the_first(request):
        reply = relay.forward(request)
        if request.reads_shard and request is not relay.shard_reads()[0]:
            reply.cut_at, reply.stall = 1000, True
        return reply

    relay.answer = stall_all_but_the_first
    with reader(place.url, folder) as process:
        try:
            wait_until(lambda: entries(folder) and len(relay.shard_reads()) > 1, "nothing was cached")
        finally:
            process.kill()
    shards = b"".join(read_tree(noise).values())
    assert all(entry.stat().st_size > 1000 and entry.read_bytes() in shards for entry in entries(folder))
    assert epoch(noise_on("http").open(cache=folder)) == epoch(sp.open(noise))


def test_a_full_disk_gives_one_warning(noise, folder, tmp_path):
    with (
        slowfs(tmp_path / "disk", folder, "--enospc-after", 3 * MIB),
        pytest.warns(RuntimeWarning, match="space") as warnings,
    ):
        assert epoch(sp.open(noise, cache=folder)) == epoch(sp.open(noise))
    assert len(warnings) == 1


def test_a_read_only_folder_gives_one_warning(noise, folder):
    folder.mkdir(mode=0o555)
    output, errors = reader(noise, folder, under=OBEYING_PERMISSIONS).communicate(timeout=TIMEOUT_SECONDS)
    assert output == f"{epoch(sp.open(noise))}\n"
    assert errors.count("RuntimeWarning: ") == 1 and str(folder) in errors


@pytest.mark.parametrize(
    "options",
    [
        {"cache_size": "1GB"},
        {"cache": True},
        {"cache": "s3://bucket/x"},
        {"cache": "memory", "cache_size": "big"},
    ],
    ids=str,
)
def test_wrong_cache_options_are_refused(noise, options):
    with pytest.raises(sp.UsageError):
        sp.open(noise, **options)
