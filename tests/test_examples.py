"""The training examples, run as a user runs them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(("example", "shard_format"), [("train_torch", "tar"), ("train_keras", "tfrecord")])
def test_the_model_reaches_80_percent_on_fashion_mnist(fashion_shards, example, shard_format):
    line = [sys.executable, EXAMPLES / f"{example}.py", fashion_shards[shard_format]]
    done = subprocess.run(line, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    [accuracy] = re.findall(r"^test accuracy: (\S+)$", done.stdout, re.MULTILINE)
    assert float(accuracy) >= 0.8
