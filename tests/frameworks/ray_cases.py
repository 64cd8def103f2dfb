"""`shardpack.ray` on one local Ray with two nodes. Only test_ray.py may start this file."""

import contextlib
import io
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pyarrow
import pytest
import ray
from ray.cluster_utils import Cluster

import shardpack as sp
import shardpack.ray
from support import services
from support.backends import assert_same_files
from support.images import jpeg, png
from support.relay import Reply, relay_to
from support.trees import class_tree, pngs, read_tree, write_tree
from support.updating import assert_nothing_left_over

# Four samples fill a shard, so this tree has ten.
TREE, SHARDS = class_tree(20), 10
SMALL = {"shard_size": 10_000}


@pytest.fixture(scope="module", autouse=True)
def two_nodes():
    assert (Path.home() / "ray_bootstrap_config.yaml").exists() and os.environ[
        "RAY_USAGE_STATS_ENABLED"
    ] == "0"
    node = {"num_cpus": 1, "num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 200 << 20}
    cluster = Cluster()
    try:
        for _ in range(2):
            cluster.add_node(**node, include_dashboard=False, node_ip_address="127.0.0.1")
        ray.init(address=cluster.address, _node_ip_address="127.0.0.1")
        yield
    finally:
        ray.shutdown()
        cluster.shutdown()


@pytest.fixture(autouse=True)
def in_another_folder_than_the_workers(two_nodes, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def as_one(source, **options):
    sp.pack(source, "one", quiet=True, **SMALL | options)
    return read_tree(Path("one"))


def puts_shard(request) -> bool:
    return request.method == "PUT" and request.path.endswith("tar")


def busy_workers() -> list[psutil.Process]:
    """Those of our own descendants that are running a step of a pack."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [process] if "".join(process.cmdline()[:1]).startswith("ray::_step") else []
    return found


def test_a_pack_into_minio_survives_a_killed_worker(places):
    place, source, go_on = places.new("s3"), write_tree(Path("source"), TREE), threading.Event()
    with relay_to(place.server.port) as relay, ThreadPoolExecutor() as pool:

        def answer(request):
            if request in list(filter(puts_shard, relay.requests))[3:] and not go_on.is_set():
                go_on.wait()
                return Reply(503)

        def kill_one():
            try:
                services.wait_until(lambda: sum(map(puts_shard, relay.requests)) > 3, "no shards came")
                services.wait_until(lambda: len({w.ppid() for w in busy_workers()}) == 2, "a node is idle")
                worker = busy_workers()[0]
                worker.kill()
                worker.wait(services.WAIT_SECONDS)
            finally:
                go_on.set()

        relay.answer, killing = answer, pool.submit(kill_one)
        with contextlib.redirect_stderr(io.StringIO()) as progress:
            options = place.through(relay.port).options
            report = shardpack.ray.pack(source, place.url, parts=2, storage_options=options, **SMALL)
        killing.result()
    assert report["resumed_shards"] == report["packed"]["shards"] == SHARDS
    assert "packed 2 of 2 parts, 40 of 40 samples" in progress.getvalue()
    assert_same_files(place.read(), as_one(source))
    assert_nothing_left_over(place)


def test_paths_are_the_callers_and_a_second_pack_changes_nothing():
    images = pngs(*(f"{n}.png" for n in range(9)))
    write_tree(Path("source"), images)
    write_tree(Path("masks"), dict.fromkeys(images, png(99)))
    Path("t.csv").write_text("id,label\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(9)))
    options = {"labels": Path("t.csv"), "with_": ["mask=masks"]} | SMALL
    assert not shardpack.ray.pack("source", Path("shards"), quiet=True, **options)["unchanged"]
    again = shardpack.ray.pack("source", "shards", quiet=True, **options | {"with_": {"mask": "masks"}})
    assert (again["unchanged"], again["plan_only"]) == (True, False)
    assert_same_files(read_tree(Path("shards")), as_one("source", **options))


def test_errors_keep_their_types():
    write_tree(Path("source"), TREE | {"cat/3.png": png()[:60]})
    with pytest.raises(sp.NotFoundError, match="nowhere"):
        shardpack.ray.pack("nowhere", "shards")
    for options in ({"parts": 0}, {"part": "0/2"}, {"dry_run": True}):
        with pytest.raises(sp.UsageError):
            shardpack.ray.pack("source", "shards", **options)
    with pytest.raises(sp.CorruptDataError, match=r"cat/3\.png"):
        shardpack.ray.pack("source", "shards", quiet=True, **SMALL)
    assert not Path("shards/manifest.json").exists()
    report = shardpack.ray.pack("source", "shards", quiet=True, skip_bad=True, **SMALL)
    assert report["skipped_counts"] == {"bad-image": 1}
    assert_same_files(read_tree(Path("shards")), as_one("source", skip_bad=True))


def blocks_of(data) -> list[pyarrow.Table]:
    blocks = [block for bundle in data.iter_internal_ref_bundles() for block in ray.get(bundle.block_refs)]
    assert all(isinstance(block, pyarrow.Table) for block in blocks)
    return sorted(blocks, key=lambda block: block["index"][0].as_py())


def rows_of(blocks) -> list[dict]:
    return [row for block in blocks for row in block.to_pylist()]


def test_one_shard_in_minio_is_read_by_many_tasks_as_arrow(places):
    tree = TREE | {"cat/x.jpg": jpeg(), "cat/x.txt": b"a caption"}
    place = places.new("s3")
    sp.pack(write_tree(Path("source"), tree), place.url, quiet=True, storage_options=place.options)
    with relay_to(place.server.port) as relay:
        options = place.through(relay.port).options
        data = shardpack.ray.read(place.url, storage_options=options, override_num_blocks=7)
        assert (data.count(), data.schema().names) == (41, ["key", "index", "label", "image", "txt"])
        assert relay.shard_reads() == []
        blocks = blocks_of(data)
        assert relay.shard_bytes() <= len(place.read()["train-000000.tar"])
    assert [len(block) for block in blocks] == [5, 6, 6, 6, 6, 6, 6]
    expected = [
        {
            "key": key,
            "index": index,
            "label": int(key.startswith("dog")),
            "image": tree.get(f"{key}.png", jpeg()),
            "txt": tree.get(f"{key}.txt"),
        }
        for index, key in enumerate(place.open().keys())
    ]
    assert rows_of(blocks) == expected


def test_fields_lists_of_labels_and_more_tasks_than_samples():
    with sp.Writer("shards", "val", classes=["a", "b"], format="tfrecord") as writer:
        writer.write("x", {"png": png(0), "mask.png": png(1), "json": b"1"}, [0, 1])
        writer.write("y", {"png": png(2), "json": b"2"}, [])
    rows = rows_of(blocks_of(shardpack.ray.read("shards", "val", fields="mask", override_num_blocks=2)))
    assert rows == [
        {"key": "x", "index": 0, "label": 0, "labels": [0, 1], "mask": png(1)},
        {"key": "y", "index": 1, "label": None, "labels": [], "mask": None},
    ]
    data = shardpack.ray.read("shards", fields=["key", "image"], override_num_blocks=5)
    assert sorted((row["key"], row["image"]) for row in data.take_all()) == [("x", png(0)), ("y", png(2))]
    assert len(data.limit(1).take_all()) == 1
