"""`copy` between any two locations."""

import shutil

import pytest

import shardpack as sp
from support.backends import READABLE, STORES, WRITABLE, assert_same_files
from support.cli import shardpack, started
from support.damage import flipped, shards_of
from support.services import slowfs, wait_until
from support.trees import class_tree, read_tree


@pytest.mark.parametrize("kind", WRITABLE)
def test_an_upload_has_the_same_bytes_and_is_not_repeated(places, noise, kind):
    place, files = places.new(kind), read_tree(noise)
    assert shardpack("copy", noise, place.url, "--json", *place.flags).json["copied_files"] == len(files) - 1
    assert sp.copy(noise, place.url, storage_options=place.options)["copied_files"] == 0
    assert_same_files(place.read(), files)


@pytest.mark.parametrize("kind", READABLE)
def test_a_download_has_the_same_bytes(noise, noise_on, dest, kind):
    sp.copy(noise_on(kind).url, dest, storage_options=noise_on(kind).options)
    assert_same_files(read_tree(dest), read_tree(noise))


@pytest.mark.parametrize(("origin", "kind"), [("s3", "azure"), ("http", "s3"), ("gcs", "blob-mount")])
def test_a_copy_between_two_remote_locations_has_the_same_bytes(places, noise, noise_on, origin, kind):
    origin, place = noise_on(origin), places.new(kind)
    shardpack("copy", origin.url, place.url, *origin.flags, *place.flags)
    assert_same_files(place.read(), read_tree(noise))


@pytest.mark.parametrize("kind", STORES)
def test_files_go_in_parallel_and_the_manifest_last_by_a_conditional_put(places, relayed, noise, kind):
    place, relay = relayed(places.new(kind))

    def shards_begun() -> set[str]:
        return {r.path for r in relay.requests if r.method in ("PUT", "POST") and r.path.endswith(".tar")}

    def wait_for_company(request):
        if request.path in shards_begun():
            wait_until(lambda: len(shards_begun()) > 1, "one shard at a time")

    relay.answer = wait_for_company
    sp.copy(noise, place.url, storage_options=place.options)
    puts = [request for request in relay.requests if request.method == "PUT" and ".work" not in request.path]
    assert [put for put in puts if put.path.endswith("manifest.json")] == puts[-1:]
    assert puts[-1].headers["If-None-Match"] == "*"


def test_a_damaged_source_is_named_and_no_dataset_appears(places, packed):
    local, place = packed(class_tree(), shard_size=1), places.new("s3")
    shard = shards_of(local)[2]
    with flipped(shard, 600):
        assert shard.name in shardpack("copy", local, place.url, *place.flags, expect=1).stderr
    assert not {"manifest.json", shard.name} & set(place.read())


def test_a_finished_copy_gets_back_what_was_lost_or_cut(noise, dest):
    shutil.copytree(noise, dest)
    shards_of(dest)[0].unlink()
    shards_of(dest)[1].write_bytes(b"cut")
    assert sp.copy(noise, dest)["copied_files"] == 2
    assert_same_files(read_tree(dest), read_tree(noise))


@pytest.mark.parametrize("kind", STORES)
@pytest.mark.parametrize("command", ["pack", "copy"])
def test_a_killed_upload_is_no_dataset_and_a_rerun_keeps_its_shards(places, relayed, packed, kind, command):
    local, direct = packed(class_tree(each=10), shard_size=1), places.new(kind)
    origin = [local] if command == "copy" else [local.parent / "source", "--shard-size", 1, "--threads", 2]
    last = shards_of(local)[-1].name
    place, relay = relayed(direct)
    relay.answer = lambda r: relay.hang(r) if r.method != "HEAD" and r.path.endswith(last) else None
    with started(command, *origin, place.url, *place.flags):
        wait_until(lambda: any(r.path.endswith(last) for r in relay.requests), "the last shard never came")
    with pytest.raises(sp.ShardpackError):
        direct.open()

    place, relay = relayed(direct)
    shardpack(command, *origin, place.url, *place.flags)
    assert len({r.path for r in relay.requests if r.method == "PUT" and r.path.endswith(".tar")}) < 20
    assert_same_files(direct.read(), read_tree(local))


def test_a_killed_copy_onto_a_blob_mount_goes_on(noise, dest, tmp_path):
    mount = tmp_path / "mount"
    with slowfs(dest, mount, "--blob", "--mbps", 2) as share, started("copy", noise, mount / "out"):
        wait_until(lambda: share.counts()["bytes_written"] > 500_000, "the copy wrote nothing")
    with slowfs(dest, mount, "--blob"):
        with pytest.raises(sp.ShardpackError):
            sp.open(mount / "out")
        sp.copy(noise, mount / "out")
    assert_same_files(read_tree(dest / "out"), read_tree(noise))
