"""`shardpack.torch.Loader` in two processes, joined by gloo over loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from numbered import EVERY_NUMBER, joined, numbered_tree, numbers
from shardpack.torch import Loader
from torch_rank import BATCH_SIZE, EPOCHS

PROGRAM = Path(__file__).with_name("torch_rank.py")


def run_two_ranks(driver: str, shards: Path, folder: Path) -> list[dict]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "OMP_NUM_THREADS": "1",
    }
    with contextlib.ExitStack() as running:
        processes = []
        for rank in "01":
            env = shared | {"RANK": rank, "LOCAL_RANK": rank}
            processes.append(subprocess.Popen([sys.executable, PROGRAM, driver, shards, folder], env=env))
            running.enter_context(processes[-1])
            running.callback(processes[-1].kill)
        assert [process.wait(timeout=240) for process in processes] == [0, 0]
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in "01"]


def assert_exact_epochs(ranks: list[dict]) -> None:
    for first, second in zip(ranks[0]["epochs"], ranks[1]["epochs"], strict=True):
        assert sorted(joined(first + second)) == EVERY_NUMBER
        assert len(first) == len(second) == ranks[0]["length"] == ranks[1]["length"] == 5
    assert len({str(epoch) for epoch in ranks[0]["epochs"]}) == EPOCHS


def test_two_ranks_share_each_epoch_and_one_can_finish_it(packed, tmp_path):
    shards = packed(numbered_tree())
    ranks = run_two_ranks("plain", shards, tmp_path)
    assert_exact_epochs(ranks)
    assert ranks[0]["state"] == ranks[1]["state"]
    alone = Loader(shards, batch_size=2 * BATCH_SIZE)
    alone.load_state_dict(ranks[0]["state"])
    done = [batch for rank in ranks for batch in rank["epochs"][-1][:2]]
    assert sorted(joined(done + [numbers(images) for images, _ in alone])) == EVERY_NUMBER


@pytest.mark.parametrize("driver", ["with_lightning", "with_accelerate"])
def test_a_framework_does_not_split_again_and_resumes_mid_epoch(packed, tmp_path, driver):
    ranks = run_two_ranks(driver, packed(numbered_tree()), tmp_path)
    assert_exact_epochs(ranks)
    for rank in ranks:
        assert rank["resumed"] == joined(rank["epochs"])[2:]
