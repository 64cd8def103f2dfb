"""`shardpack.torch.Loader` in two processes, joined by gloo over loopback."""

import contextlib
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import shardpack as sp
from shardpack.torch import Loader
from support.numbered_images import EVERY_NUMBER, joined, numbered_tree, numbers
from support.paths import SCRIPTS, environment_with_support
from support.scripts.torch_rank import BATCH_SIZE, EPOCHS, spawned

PROGRAM = SCRIPTS / "torch_rank.py"


@pytest.fixture(autouse=True)
def rendezvous(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("MASTER_PORT", str(port))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def shards(packed):
    return packed(numbered_tree())


@pytest.fixture
def cores(shards):
    return Loader(shards).stats()["threads"]


def run_two_ranks(driver: str, shards: Path, folder: Path) -> list[dict]:
    shared = environment_with_support() | {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    with contextlib.ExitStack() as running:
        processes = []
        for rank in "01":
            env = shared | {"RANK": rank, "LOCAL_RANK": rank}
            processes.append(subprocess.Popen([sys.executable, PROGRAM, driver, shards, folder], env=env))
            running.enter_context(processes[-1])
            running.callback(processes[-1].kill)
        assert [process.wait(timeout=240) for process in processes] == [0, 0]
    return results(folder)


def results(folder: Path) -> list[dict]:
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in "01"]


def assert_exact_epochs(ranks: list[dict]) -> None:
    for first, second in zip(ranks[0]["epochs"], ranks[1]["epochs"], strict=True):
        assert sorted(joined(first + second)) == EVERY_NUMBER
        assert len(first) == len(second) == ranks[0]["length"] == ranks[1]["length"] == 5
    assert len({str(epoch) for epoch in ranks[0]["epochs"]}) == EPOCHS


def assert_resumed_mid_epoch(ranks: list[dict]) -> None:
    assert_exact_epochs(ranks)
    for rank in ranks:
        assert rank["resumed"] == joined(rank["epochs"])[2:]


def test_two_ranks_share_each_epoch_and_one_can_finish_it(shards, cores, tmp_path):
    ranks = run_two_ranks("plain", shards, tmp_path)
    assert_exact_epochs(ranks)
    assert ranks[0]["state"] == ranks[1]["state"]
    alone = Loader(shards, batch_size=2 * BATCH_SIZE)
    alone.load_state_dict(ranks[0]["state"])
    done = [batch for rank in ranks for batch in rank["epochs"][-1][:2]]
    assert sorted(joined(done + [numbers(images) for images, _ in alone])) == EVERY_NUMBER

    whole_epoch = [numbers(images) for images, _ in Loader(shards, batch_size=BATCH_SIZE)]
    for rank in ranks:
        assert rank["data parallel"] == rank["epochs"][0]
        assert rank["tensor parallel"] == whole_epoch
        # They pass for Slurm's tasks, each of which has been given its own cores.
        assert rank["threads"] == cores


def test_spawned_ranks_share_whole_epochs_and_the_cores_after_a_look_at_one_batch(shards, cores, tmp_path):
    loader = Loader(shards, batch_size=BATCH_SIZE)
    next(iter(loader))
    torch.multiprocessing.spawn(spawned, (loader, tmp_path), nprocs=2)
    ranks = results(tmp_path)
    assert_exact_epochs(ranks)
    assert [rank["threads"] for rank in ranks] == [(cores + 1) // 2] * 2


def test_lightning_and_fabric_share_epochs_and_cores_and_resume_mid_epoch(shards, cores, tmp_path):
    ranks = run_two_ranks("with_lightning", shards, tmp_path)
    assert_resumed_mid_epoch(ranks)
    assert_resumed_mid_epoch([rank["fabric"] for rank in ranks])
    assert [rank["threads"] for rank in ranks] == [(cores + 1) // 2] * 2


def test_accelerate_shares_epochs_resumes_mid_epoch_and_gathers_uneven_batches(shards, tmp_path):
    ranks = run_two_ranks("with_accelerate", shards, tmp_path)
    assert_resumed_mid_epoch(ranks)
    assert len(ranks[0]["epochs"][0][-1]) != len(ranks[1]["epochs"][0][-1])
    for rank in ranks:
        assert sorted(rank["gathered"]) == EVERY_NUMBER


def test_a_process_group_must_be_one_and_stands_for_both_rank_and_world_size(shards):
    with pytest.raises(sp.UsageError, match=r"get_group\(\)"):
        Loader(shards, process_group="data")
    with pytest.raises(sp.UsageError, match="either it or them"):
        Loader(shards, process_group="data", rank=0)
