"""The examples, run as a user runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fashion_mnist
import shardpack as sp
from support.image_kinds import saved
from support.paths import ROOT

EXAMPLES = ROOT / "examples"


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


@pytest.fixture(scope="module")
def small_fashion(tmp_path_factory) -> Path:
    """2,500 images to train on and 500 to evaluate on."""
    folder = tmp_path_factory.mktemp("small-fashion")
    for split, source, count in (("train", "train", 2500), ("val", "test", 500)):
        images, labels = fashion_mnist.load(source)
        with sp.Writer(folder, split, classes=fashion_mnist.CLASSES) as writer:
            for number in range(count):
                writer.write(str(number), {"png": images[number]}, label=int(labels[number]))
    return folder


def output_of(example: str, *arguments) -> str:
    line = [sys.executable, EXAMPLES / f"{example}.py", *arguments]
    done = subprocess.run(
        line, capture_output=True, text=True, timeout=300, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_timm_model_learns_with_its_own_recipe(small_fashion):
    printed = output_of("finetune_timm", small_fashion, "--model=test_resnet", "--from-scratch", "--size=32")
    assert float(re.findall(r"accuracy (\S+)", printed)[-1]) > 0.35
    assert "RandAugment" in printed and "Python" not in printed


def test_the_loss_on_two_views_falls(small_fashion):
    first, *_, last = map(
        float, re.findall(r"loss (\S+)", output_of("two_views", small_fashion, "--size=24"))
    )
    assert last < first - 0.3
