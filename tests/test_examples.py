"""The examples, run as a user runs them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from image_kinds import saved

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(("example", "shard_format"), [("train_torch", "tar"), ("train_keras", "tfrecord")])
def test_the_model_reaches_80_percent_on_fashion_mnist(fashion_shards, example, shard_format):
    line = [sys.executable, EXAMPLES / f"{example}.py", fashion_shards[shard_format]]
    done = subprocess.run(line, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    [accuracy] = re.findall(r"^test accuracy: (\S+)$", done.stdout, re.MULTILINE)
    assert float(accuracy) >= 0.8


def test_mean_iou_joins_the_predictions_with_the_truth(packed, dest):
    rows = {
        "images/a.png": [0, 0, 200, 200],
        "masks/a.png": [0, 1, 1, 255],
        "images/b.png": [200, 0, 0, 0],
        "masks/b.png": [1, 0, 0, 0],
    }
    truth = packed({path: saved(Image.fromarray(np.uint8([row])), "PNG") for path, row in rows.items()})
    line = [sys.executable, EXAMPLES / "mean_iou.py", truth, dest, "--classes", "3"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert done.stdout == f"mean IoU: {(4 / 5 + 2 / 3) / 2:.4f}\n", done.stderr
