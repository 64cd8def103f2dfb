"""What is asked of a network mount, and what happens when it fails."""

import os
import shutil
from pathlib import Path

import pytest

import shardpack as sp
from support.backends import assert_same_files
from support.cli import pack, shardpack, started
from support.damage import shards_of
from support.digests import digest, epoch, shard_bytes
from support.images import png
from support.services import rclone_mount, slowfs, wait_until
from support.trees import class_tree, read_tree, write_tree


@pytest.fixture
def mount(tmp_path) -> Path:
    return tmp_path / "mount"


def test_the_index_is_mapped_on_a_disk_but_not_on_a_mount(noise, mount):
    with slowfs(noise, mount):
        local, remote = sp.open(noise), sp.open(mount)
        assert remote["a/0"].image == local["a/0"].image
        mapped = Path("/proc/self/maps").read_text()
    assert str(noise) in mapped and str(mount) not in mapped


def test_each_file_is_opened_once(noise, mount):
    with slowfs(noise, mount, "--direct") as share:
        dataset = sp.open(mount)
        picks = range(0, 1500, 7)
        assert digest(dataset[n] for n in picks) == digest(sp.open(noise).take(list(picks)))
        epoch(dataset)
        assert share.counts()["opens"] <= len(os.listdir(noise))


def test_a_shuffled_epoch_is_read_once_in_large_ranges(noise, mount):
    with slowfs(noise, mount, "--direct") as share:
        assert epoch(sp.open(mount)) == epoch(sp.open(noise))
        counts = share.counts()
    assert counts["seeks"] < 1500 / 10
    assert counts["bytes_read"] < 1.3 * shard_bytes(noise)


def test_pack_on_one_core_keeps_many_opens_in_flight(source, dest, mount):
    write_tree(source, class_tree(each=100))
    one_core = {min(os.sched_getaffinity(0))}
    with (
        slowfs(source, mount, "--latency-ms", 1000) as share,
        started("pack", mount, dest, preexec_fn=lambda: os.sched_setaffinity(0, one_core)) as process,
    ):
        # Requests are counted as they arrive, and a file is read as soon as it is open.
        def waiting() -> int:
            counts = share.counts()
            return counts["opens"] - counts["reads"]

        wait_until(lambda: process.poll() is not None or waiting() >= 32, "the pack did not end")
        assert process.poll() is None


def test_a_blob_mount_is_asked_nothing_that_it_refuses(packed, dest, mount):
    local = packed(class_tree(each=20), shard_size="8KiB")
    with slowfs(dest, mount, "--blob") as share:
        pack(local.parent / "source", mount / "out", "--shard-size", "8KiB")
        # The one rename finds out that there is none.
        assert share.counts()["errors"] <= 1
    assert_same_files(read_tree(dest / "out"), read_tree(local))


@pytest.mark.parametrize("flags", [["--blob"], []], ids=["blob", "share"])
def test_a_killed_pack_onto_a_mount_is_no_dataset_and_a_rerun_gives_the_same_bytes(
    packed, dest, mount, flags
):
    local = packed(class_tree(each=15), shard_size=1)
    arguments = (local.parent / "source", mount / "out", "--shard-size", 1)
    with (
        slowfs(dest, mount, "--latency-ms", 10, *flags) as share,
        started("pack", *arguments, "--threads", 1),
    ):
        wait_until(lambda: share.counts()["creates"] >= 8, "the pack wrote nothing")
    with slowfs(dest, mount, *flags):
        with pytest.raises(sp.ShardpackError):
            sp.open(mount / "out")
        pack(*arguments)
    assert_same_files(read_tree(dest / "out"), read_tree(local))


def test_a_full_mount_fails_the_pack_and_a_rerun_gives_the_same_bytes(noise, dest, mount):
    arguments = (noise.parent / "source", mount / "out", "--shard-size", "4MiB")
    with slowfs(dest, mount, "--blob", "--enospc-after", 6_000_000):
        assert "space" in shardpack("pack", *arguments, expect=3).stderr
    with slowfs(dest, mount, "--blob"):
        pack(*arguments)
    assert_same_files(read_tree(dest / "out"), read_tree(noise))


def test_io_errors_now_and_then_change_nothing(noise, packed, dest, mount):
    with slowfs(noise, mount, "--eio-every", 5) as share:
        assert epoch(sp.open(mount)) == epoch(sp.open(noise))
        assert sp.validate(mount)["ok"]
        assert share.counts()["errors"] > 0
    local = packed(class_tree(each=20))
    with slowfs(local.parent / "source", mount, "--eio-every", 5):
        sp.pack(mount, dest)
    assert_same_files(read_tree(dest), read_tree(local))


def test_a_mount_that_always_fails_ends_in_an_error_that_names_the_file(noise, mount):
    with slowfs(noise, mount, "--eio-every", 1):
        message = shardpack("inspect", mount, expect=3).stderr
    assert "manifest.json" in message and "Input/output error" in message


@pytest.mark.parametrize("pattern", ["*.index", "*.tar"])
def test_a_file_truncated_while_open_gives_an_exception_not_a_signal(large_index, tmp_path, mount, pattern):
    local = shutil.copytree(large_index, tmp_path / "shards")
    with slowfs(local, mount, "--direct"):
        dataset = sp.open(mount)
        dataset[0]
        [path] = local.glob(pattern)
        os.truncate(path, 100)
        with pytest.raises(sp.ShardpackError, match=path.name):
            digest(dataset)


def test_a_dataset_replaced_while_it_is_read_never_gives_the_new_samples(packed, mount):
    old, new = (packed({f"{n}.png": png(seed + n) for n in range(8)}, shard_size=1) for seed in (0, 100))
    expected = digest(sp.open(old))
    with slowfs(old, mount):
        dataset = sp.open(mount)
        assert digest([dataset[0]]) == expected[:1]
        shutil.copytree(new, old, dirs_exist_ok=True)
        with pytest.raises(sp.ShardpackError, match=r"replaced|changed"):
            dataset[len(shards_of(old)) - 1]


@pytest.mark.parametrize("kind", ["s3", "azure"])
def test_what_is_packed_through_rclone_is_a_dataset_in_the_store(places, noise, mount, kind):
    place = places.new(kind)
    with rclone_mount(place.server, mount):
        pack(noise.parent / "source", mount / place.name, "--shard-size", "4MiB")
    assert_same_files(place.read(), read_tree(noise))
