"""A lookup by key finds the right sample, also where the index has one hash for two keys."""

import pytest
import xxhash

import shardpack as sp
from support.damage import flipped, locate
from support.trees import read_tree

FIRST, SECOND = "k19697", "k34370"


def written(folder, keys, **options):
    assert xxhash.xxh3_64_intdigest(FIRST.encode()) >> 32 == xxhash.xxh3_64_intdigest(SECOND.encode()) >> 32
    with sp.Writer(folder, **options) as writer:
        for key in keys:
            writer.write(key, {"txt": f"text of {key}".encode()})
    return sp.open(folder)


def test_keys_that_share_a_hash_are_told_apart(dest, shard_format):
    ds = written(dest, [FIRST, SECOND], format=shard_format)
    assert [ds[key]["txt"] for key in (FIRST, SECOND)] == [b"text of k19697", b"text of k34370"]
    assert ds[1:][SECOND].index == 0
    for view, missing in [(ds[:1], SECOND), (ds[1:], FIRST)]:
        with pytest.raises(KeyError, match=missing):
            view[missing]


def test_damage_to_one_of_them_does_not_hide_the_other(dest, shard_format):
    ds = written(dest, [FIRST, SECOND], format=shard_format)
    with flipped(*locate(dest, b"text of k19697")):
        assert ds[SECOND]["txt"] == b"text of k34370"
        with pytest.raises(sp.CorruptDataError, match=FIRST):
            ds[FIRST]


def test_a_remote_lookup_leaves_the_keys_of_the_index_alone(places, relayed, tmp_path, shard_format):
    # They are escaped and cut in a tar, and make the index too large to be fetched whole.
    keys = [f"é.{number:0900}" for number in range(5000)]
    written(tmp_path / "shards", keys, format=shard_format)
    place, relay = relayed(places.new("http", read_tree(tmp_path / "shards")))
    ds = place.open()
    relay.requests.clear()
    assert ds[keys[4321]].index == 4321
    # The lookup table's page, the row's, and the sample.
    assert len(relay.requests) <= 3
