"""`loader.stats()` tells the storage, the decoding and the user's own step apart."""

import json
import time

import pytest

import shardpack as sp
from shardpack import transforms as T
from support.image_kinds import photo, saved
from support.loading import numbered, numbered_shards, one_pass, python
from support.trees import class_tree

PARTS = ("storage_seconds", "decode_seconds", "user_seconds")


def test_counts_and_rates_are_of_what_was_handed_out():
    ds = numbered(101)
    loader = sp.Loader(ds, batch_size=10, transform=[])
    start = time.perf_counter()
    one_pass(loader)
    elapsed, stats = time.perf_counter() - start, loader.stats()
    assert (stats["samples"], stats["batches"]) == (101, 11)
    assert (stats["substituted"], stats["substitutions"]) == (0, [])
    assert sum(len(sample.image) for sample in ds) <= stats["bytes"] <= 101 * 2048
    assert 0 < stats["seconds"] <= elapsed
    assert sum(stats[part] for part in PARTS) == pytest.approx(stats["seconds"], rel=0.05)
    assert stats["samples_per_second"] == pytest.approx(101 / stats["seconds"], rel=0.01)
    assert stats["bytes_per_second"] == pytest.approx(stats["bytes"] / stats["seconds"], rel=0.01)
    assert stats["verdict"] and "\n" not in stats["verdict"]


def test_prefetched_batches_do_not_count():
    loader = sp.Loader(numbered(101), batch_size=10, transform=[])
    running = iter(loader)
    next(running)
    time.sleep(0.05)
    assert (loader.stats()["samples"], loader.stats()["batches"]) == (10, 1)


def test_stats_before_the_first_batch_are_zero_and_plain_json():
    stats = json.loads(json.dumps(sp.Loader(numbered(8), batch_size=2).stats(), allow_nan=False))
    assert {stats[name] for name in ("samples", "batches", "seconds", "samples_per_second", *PARTS)} == {0}


def test_a_slow_step_is_blamed_on_the_loop():
    loader = sp.Loader(numbered(101), batch_size=10, transform=[])
    for _ in loader:
        time.sleep(0.05)
    stats = loader.stats()
    assert stats["user_seconds"] >= 0.5
    assert stats["bottleneck"] == "user" and "your" in stats["verdict"].lower()


def test_slow_decoding_is_blamed_on_decoding(packed):
    ds = sp.open(packed({"1.png": saved(photo().convert("1").resize((2000, 2000)), "PNG")}))
    loader = sp.Loader(ds.select([0] * 24), batch_size=4, transform=[T.Resize(8)], threads=1)
    one_pass(loader)
    stats = loader.stats()
    assert stats["decode_seconds"] > stats["storage_seconds"] + stats["user_seconds"]
    assert stats["bottleneck"] == "decoding" and "decod" in stats["verdict"].lower()


def test_slow_storage_is_blamed_on_storage(packed):
    script = """
        import fcntl, json, signal, threading
        loader = sp.Loader(sp.open(sys.argv[1]), batch_size=8, transform=[])
        # Opening a file waits while someone holds a lease on it, as a file server may.
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        lease = os.open(sys.argv[1] + "/train-000000.tar", os.O_RDWR)
        fcntl.fcntl(lease, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        threading.Timer(1, os.close, [lease]).start()
        list(loader)
        print(json.dumps(loader.stats()))
    """
    stats = json.loads(python(script, packed(class_tree(12))))
    assert stats["storage_seconds"] > stats["decode_seconds"] + stats["user_seconds"]
    assert stats["bottleneck"] == "storage" and "storage" in stats["verdict"]


def test_time_between_passes_is_nobodys():
    loader = sp.Loader(numbered(8), batch_size=2)
    elapsed = 0
    for _ in range(2):
        start = time.perf_counter()
        one_pass(loader)
        elapsed += time.perf_counter() - start
        time.sleep(0.2)
    assert loader.stats()["seconds"] <= elapsed


def test_threads_are_the_allowed_cores_shared_among_local_ranks(monkeypatch):
    for name in ("LOCAL_WORLD_SIZE", "SLURM_CPUS_PER_TASK"):
        monkeypatch.delenv(name, raising=False)
    script = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    script += "print(sp.Loader(sp.open(sys.argv[1])).stats()['threads'])"
    assert python(script, numbered_shards(4)) == "1\n"
    cores = sp.Loader(numbered(4)).stats()["threads"]
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert sp.Loader(numbered(4)).stats()["threads"] == (cores + 1) // 2
    assert sp.Loader(numbered(4), threads=5).stats()["threads"] == 5
