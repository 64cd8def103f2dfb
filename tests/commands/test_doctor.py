"""`shardpack doctor` on storage whose speed is known. Bounds are wide, since the machine may be busy."""

import os
import time

import pytest

import shardpack as sp
from support import services
from support.cli import shardpack
from support.images import png
from support.trees import class_tree, read_tree, write_tree

FILE_BYTES = 100_000


def doctor(location, *flags) -> dict:
    return shardpack("doctor", location, "--json", *flags).json


def warned(report: dict) -> set[str]:
    return {warning["code"] for warning in report["warnings"]}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """A folder with 600 files of 100 kB in `loose`, and the same in `shards`."""
    root = tmp_path_factory.mktemp("doctor")
    write_tree(root / "loose", {f"c{n % 6}/{n}.png": png(n).ljust(FILE_BYTES, b"\0") for n in range(600)})
    sp.pack(root / "loose", root / "shards", shard_size="16MB")
    return root


@pytest.mark.parametrize(("folder", "holds"), [("loose", "files"), ("shards", "dataset")])
def test_on_a_warm_disk_it_owns_up_to_the_page_cache(photos, folder, holds):
    read_tree(photos / folder)
    report = doctor(photos / folder)
    assert (report["holds"], report["samples"], report["samples_estimated"]) == (holds, 600, False)
    assert report["mean_sample_bytes"] == pytest.approx(FILE_BYTES, rel=0.05)
    assert not report["remote"]
    assert "page-cache" in warned(report)
    assert report["bottleneck"] == "decoding"


def test_loose_files_on_a_slow_mount_are_limited_by_latency(photos, tmp_path):
    with services.slowfs(photos / "loose", tmp_path / "mount", "--latency-ms", 50) as mount:
        report = doctor(mount.path)
        counts = mount.counts()
    assert report["remote"]
    assert 50 <= report["latency_ms"] < 200
    assert 2 < report["opens_per_second"] <= 10
    assert report["parallel_opens_per_second"] > 10 * report["opens_per_second"]
    assert report["bottleneck"] == "latency"
    assert "Packing removes that wait" in report["advice"]
    assert warned(report) - {"little-data"} == {"small-files"}
    assert counts["creates"] == counts["changes"] == counts["writes"] == 0


@pytest.mark.parametrize("folder", ["loose", "shards"])
def test_a_narrow_link_is_measured_and_blamed(photos, tmp_path, folder):
    with services.slowfs(photos / folder, tmp_path / "mount", "--latency-ms", 5, "--mbps", 10) as mount:
        report = doctor(mount.path)
    assert 4e6 < report["bytes_per_second"] < 12e6
    assert report["bottleneck"] == "bandwidth"
    assert "cache" in report["advice"]


def test_a_large_tree_is_sampled_and_its_size_estimated(tmp_path):
    tree = {f"{a}/v1.{b}/{n}.jpg": b"x" for a in range(40) for b in range(10) for n in range(10)}
    with services.slowfs(
        write_tree(tmp_path / "tree", tree), tmp_path / "mount", "--latency-ms", 20
    ) as mount:
        started = time.monotonic()
        report = doctor(mount.path)
        seconds, counts = time.monotonic() - started, mount.counts()
    assert (report["samples"], report["samples_estimated"]) == (4000, True)
    assert counts["readdirs"] < 100
    assert seconds < 15


def test_a_listing_that_hangs_ends_in_an_error(photos, tmp_path):
    with services.slowfs(photos / "loose", tmp_path / "mount", "--latency-ms", 6000) as mount:
        assert "more than five seconds" in shardpack("doctor", mount.path, expect=3).stderr


def test_a_dataset_over_http_shows_the_delay_and_the_cap(photos):
    with (
        services.nginx(photos) as server,
        services.slowproxy(server.port, "--latency-ms", 30, "--mbps", 1) as port,
    ):
        report = doctor(f"{server.through(port).url}/shards?sig=hush")
    assert (report["holds"], report["samples"], report["remote"]) == ("dataset", 600, True)
    assert 30 <= report["latency_ms"] < 200
    # The cap holds for each of 16 connections.
    assert 4e6 < report["bytes_per_second"] < 20e6
    assert report["bottleneck"] == "bandwidth"
    assert "hush" not in str(report)


def test_loose_objects_in_a_bucket_are_found(tmp_path):
    with services.minio(tmp_path / "minio") as server:
        client = services.s3_client(server)
        for path, content in (class_tree(each=20) | {"README": b"hello"}).items():
            client.put_object(Bucket=services.BUCKET, Key=f"images/{path}", Body=content)
        with services.slowproxy(server.port, "--latency-ms", 30) as port:
            report = doctor(f"{server.url}/images", *server.through(port).flags)
    assert (report["holds"], report["samples"], report["bottleneck"]) == ("files", 41, "latency")
    assert 30 <= report["latency_ms"] < 300


def test_people_get_the_figures_the_verdict_and_the_doubts(source):
    text = shardpack("doctor", write_tree(source, class_tree())).text
    assert "6 loose files" in text
    for words in ("latency", "one at a time", "bandwidth", "training", "Little data was read"):
        assert words in " ".join(text.split())


def test_odd_entries_and_a_foreign_manifest_do_not_stop_it(source):
    write_tree(source, class_tree(each=20) | {"manifest.json": b"[]", "empty/": b""})
    # It picks files at random for each measurement, so there are enough for each to meet some.
    for n in range(30):
        (source / f"cat/broken{n}.png").symlink_to("nowhere")
        os.mkfifo(source / f"cat/pipe{n}.png")
    assert doctor(source)["holds"] == "files"


def test_a_folder_with_one_large_file_is_measured(source):
    report = doctor(write_tree(source, {"all.tfrecord": bytes(5_000_000)}))
    assert (report["samples"], report["mean_sample_bytes"]) == (1, 5_000_000)


def test_nothing_to_measure_is_wrong_usage(tmp_path):
    assert "no file to read" in shardpack("doctor", tmp_path, expect=2).stderr
    assert "does not exist" in shardpack("doctor", tmp_path / "absent", expect=2).stderr


def test_a_missing_shard_is_the_fault_of_the_data(packed):
    folder = packed(class_tree())
    (folder / "train-000000.tar").unlink()
    assert "train-000000.tar" in shardpack("doctor", folder, expect=1).stderr
