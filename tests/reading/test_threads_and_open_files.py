"""Open files and threads are bounded for the process, however many datasets and loaders it has."""

import os
from pathlib import Path

import pytest

from support.cli import pack
from support.loading import numbered_shards, python
from support.services import slowfs

SAMPLES = 200
# NumPy reserves memory for each core.
ONE_BLAS_THREAD = os.environ | {"OPENBLAS_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def many_shards() -> Path:
    return numbered_shards(SAMPLES, shard_size=1)


@pytest.fixture
def slow_copy(many_shards, tmp_path):
    """A mount with the folders `source` and `shards`, slow enough to have all requests in flight."""
    with slowfs(many_shards.parent, tmp_path / "mount", "--latency-ms", 20) as share:
        yield share.path


@pytest.mark.parametrize("cache", [None, "memory"])
def test_many_datasets_fit_the_limit_on_open_files(many_shards, cache):
    script = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        datasets = [sp.open(sys.argv[1], cache={cache!r}) for _ in range(70)]
        print(sum(len(ds.take(range(20))) for ds in datasets))
    """
    assert int(python(script, many_shards)) == 70 * 20


def test_loaders_on_a_mount_fit_the_limit_on_open_files(slow_copy):
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        loaders = [sp.Loader(sys.argv[1], 64, seed=seed) for seed in range(3)]
        print(sum(len(batch.keys) for batches in zip(*loaders) for batch in batches))
    """
    assert int(python(script, slow_copy / "shards")) == 3 * SAMPLES


@pytest.mark.parametrize("limit", ["--nofile=64", f"--as={400 << 20}"])
def test_a_pack_from_a_mount_fits_the_limits_of_its_process(slow_copy, dest, limit):
    report = pack(slow_copy / "source", dest, under=("prlimit", limit), env=ONE_BLAS_THREAD)
    assert report["splits"]["train"]["samples"] == SAMPLES


def test_loaders_that_take_turns_share_their_threads(many_shards):
    script = """
        from pathlib import Path
        loaders = [sp.Loader(sys.argv[1], 100, transform=[], threads=3) for _ in range(10)]
        for loader in loaders:
            list(loader)
        def name(thread):
            try:
                return (thread / "comm").read_text()
            except OSError:
                return "it has ended"
        print([name(thread) for thread in Path("/proc/self/task").iterdir()].count("shardpack-image\\n"))
    """
    assert int(python(script, many_shards)) == 3
