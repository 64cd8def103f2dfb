"""Up to a limit things work, and past it they are refused with little memory."""

import os
import shutil

import pytest

import shardpack as sp
from support.cli import OBEYING_PERMISSIONS, pack, shardpack
from support.images import png
from support.loading import python
from support.trees import class_tree, pngs, read_tree, write_tree

# It counts all writable memory, used or not, the threads' stacks too.
CAPPED = ("prlimit", f"--data={250 << 20}")
ONE_BLAS_THREAD = os.environ | {"OPENBLAS_NUM_THREADS": "1"}


def sparse(path, size: int) -> None:
    path.touch()
    os.truncate(path, size)


PAST_A_LIMIT = {
    "sample": (lambda tree: sparse(tree / "cat/0.txt", 1 << 30), "limit of 1 GiB"),
    "depth": (lambda tree: write_tree(tree, pngs("d/" * 129 + "0.png")), "128 folders"),
    "classes": (lambda tree: write_tree(tree, {"cat/0.cls": b"2000000"}), "2000000"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_source_past_a_limit_is_refused_under_a_cap_on_memory(source, dest, limit):
    spoil, words = PAST_A_LIMIT[limit]
    spoil(write_tree(source, class_tree(1)))
    result = shardpack("pack", source, dest, "--threads", 2, expect=1, under=CAPPED, env=ONE_BLAS_THREAD)
    assert words in result.stderr and not (dest / "manifest.json").exists()


def test_a_source_at_the_limit_of_depth_is_packed(packed):
    deep = "cat/" + "d/" * 127 + "0"
    assert sp.open(packed(pngs("dog/0.png", f"{deep}.png")))[deep].image == png(1)


def test_a_manifest_past_the_limit_is_refused_under_a_cap_on_memory(packed):
    dataset = packed(class_tree())
    os.truncate(dataset / "manifest.json", (256 << 20) + 1)
    message = shardpack("inspect", dataset, expect=1, under=CAPPED, env=ONE_BLAS_THREAD).stderr
    assert "manifest.json" in message and "limit" in message


def test_the_writer_takes_a_sample_at_the_limits_and_refuses_more_under_a_cap_on_memory(dest, shard_format):
    script = """
        import mmap, resource
        import numpy as np
        huge = memoryview(mmap.mmap(-1, 2**30 + 1, prot=mmap.PROT_READ))
        used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + (250 << 20),) * 2)
        def fields(count):
            return {f"{n:064}": b"" for n in range(count)}
        with sp.Writer(sys.argv[1], format=sys.argv[2], threads=2) as writer:
            writer.write("k" * 4096, fields(254), 0)
            for sample in [
                ("k" * 4097, fields(1)),
                ("a", fields(255)),
                ("a", {"f" * 65: b""}),
                ("a", {"bin": huge}),
                ("a", {"npy": np.broadcast_to(0.0, (20_000, 20_000))}),
                ("a", {"png": np.broadcast_to(np.uint8(0), (30_000, 30_000))}),
                ("a", fields(1), 2_000_000),
            ]:
                try:
                    writer.write(*sample)
                except sp.UsageError as error:
                    print(error)
    """
    limits = ["4096", "254", "64", "1 GiB", "1 GiB", "178956970", "2000000"]
    for limit, message in zip(limits, python(script, dest, shard_format).splitlines(), strict=True):
        assert limit in message
    [sample] = sp.open(dest)
    assert (sample.key, len(sample.fields)) == ("k" * 4096, 255) and sp.validate(dest)["ok"]


def test_thousands_of_shards_work_with_few_open_files(tmp_path, source, dest):
    write_tree(source, dict.fromkeys((f"{n}.png" for n in range(2000)), png()))
    few = ("prlimit", "--nofile=64")
    assert pack(source, dest, "--shard-size", 1, under=few)["splits"]["train"]["shards"] == 2000
    shardpack("validate", dest, "--source", source, under=few)
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        ds = sp.open(sys.argv[1])
        loaded = [s for batch in sp.Loader(ds, 50, shuffle="full") for s in batch.samples]
        for samples in (ds, ds.take(range(2000)), (ds[n] for n in range(2000)), loaded):
            print(len({(sample.key, sample.image) for sample in samples}))
    """
    assert python(script, dest).split() == ["2000"] * 4


def test_readers_need_no_write_access(tmp_path, packed):
    dataset = packed(class_tree())
    for path in (*dataset.iterdir(), dataset):
        path.chmod(0o555)
    before = read_tree(dataset)
    for command, *rest in (
        ["validate"],
        ["inspect"],
        ["copy", tmp_path / "copy"],
        ["unpack", tmp_path / "out"],
    ):
        shardpack(command, dataset, *rest, under=OBEYING_PERMISSIONS)
    assert shardpack("cat", dataset, "cat/0", under=OBEYING_PERMISSIONS).stdout == png(0)
    assert read_tree(dataset) == read_tree(tmp_path / "copy") == before
    assert read_tree(tmp_path / "out") == class_tree()


def test_a_shard_over_4_gib_is_packed_and_read(source, dest):
    write_tree(source, pngs(*(f"{n:03}.png" for n in range(258))))
    for n in range(256):
        sparse(source / f"{n:03}.txt", 16 << 20)
    try:
        sp.pack(source, dest, shard_size="5GiB", no_shuffle=True)
        assert (dest / "train-000000.tar").stat().st_size > 2**32
        dataset = sp.open(dest)
        assert [sample.image for sample in dataset.take([0, 255, 256, 257])] == list(
            map(png, (0, 255, 256, 257))
        )
        assert dataset["255"]["txt"] == bytes(16 << 20) and sp.validate(dest, quick=True)["ok"]
    finally:
        shutil.rmtree(dest)
