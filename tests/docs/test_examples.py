"""The examples, run as a user runs them."""

import filecmp
import itertools
import json
import math
import os
import random
import re
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import fashion_mnist
import shardpack as sp
from shardpack import transforms as T
from support.image_kinds import saved
from support.numbered_images import EVERY_NUMBER, joined, numbered_tree
from support.paths import ROOT, SCRIPTS, environment_with_support
from support.trees import Tree, write_tree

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


@pytest.fixture
def printed_by(monkeypatch, capsys):
    """Like `output_of`, but in this process, for examples that train for less time than they import."""

    def run(example: str, *arguments) -> str:
        path = str(EXAMPLES / f"{example}.py")
        monkeypatch.setattr(sys, "argv", [path, *map(str, arguments)])
        runpy.run_path(path, run_name="__main__")
        return capsys.readouterr().out

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield run
    torch.set_num_threads(threads)


def coco_split(split: str, count: int) -> Tree:
    """Grey images of many sizes, with a coloured rectangle in the left half and another in the right."""
    rng = random.Random(split)
    # The ids have gaps, and are in the order of neither the list nor the names.
    categories = [{"id": 90, "name": "blue"}, {"id": 3, "name": "red"}, {"id": 17, "name": "green"}]
    tree, images, annotations = {}, [], []
    for image_id in rng.sample(range(1000), count):
        width, height = rng.randint(120, 160), rng.randint(90, 140)
        image = Image.new("RGB", (width, height), "grey")
        for start in (0, width // 2):
            category = rng.choice(categories)
            w, h = rng.randint(30, 55), rng.randint(30, 55)
            x, y = start + rng.randint(0, width // 2 - w), rng.randint(0, height - h)
            image.paste(category["name"], (x, y, x + w, y + h))
            ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": category["id"]}
            annotations.append(ids | {"bbox": [x, y, w, h], "area": w * h, "iscrowd": 0})
        images.append({"id": image_id, "file_name": f"{image_id}.png", "width": width, "height": height})
        tree[f"{split}2017/{image_id}.png"] = saved(image, "PNG")
    annotations[-1]["iscrowd"] = 1
    file = {"images": images, "annotations": annotations, "categories": categories}
    return tree | {f"annotations/instances_{split}2017.json": json.dumps(file).encode()}


@pytest.fixture(scope="module")
def coco(tmp_path_factory) -> tuple[Path, Path]:
    """The packed dataset, and the annotation file of its split val."""
    folder = tmp_path_factory.mktemp("coco")
    source = write_tree(folder / "source", coco_split("train", 120) | coco_split("val", 14))
    sp.pack(source, folder / "shards")
    return folder / "shards", source / "annotations" / "instances_val2017.json"


def test_a_detector_learns_to_find_rectangles(coco, printed_by):
    printed = printed_by("train_detector", *coco, "--size=64")
    [precision] = re.findall(r"^AP: (\S+)$", printed, re.MULTILINE)
    assert float(precision) > 0.2


def test_the_detectors_scoring_gives_the_ground_truth_an_ap_of_1(coco):
    shards, annotations = coco
    example = runpy.run_path(str(EXAMPLES / "train_detector.py"))
    truth = example["COCO"](annotations)
    val = sp.open(shards, "val")
    results = []
    for images, targets in example["detection_loader"](val, [T.Resize((48, 80))]):
        for image, target in zip(images, targets, strict=True):
            prediction = example["without_crowds"](target, "cpu")
            prediction["scores"] = np.ones(len(prediction["labels"]))
            image_id = int(target["image_id"])
            results += example["coco_results"](prediction, image, image_id, val.object_classes, truth)
    assert len(results) == len(truth.getAnnIds(iscrowd=False))
    assert example["average_precision"](results, truth) == pytest.approx(1)


def test_images_are_matched_with_their_captions(packed, printed_by):
    colours = ("red", "green", "blue", "yellow", "white", "black", "purple", "orange")
    tree = {}
    for number, (left, right) in enumerate(list(itertools.combinations(colours, 2)) * 16):
        image = Image.new("RGB", (24, 24), right)
        image.paste(left, (0, 0, 12, 24))
        tree[f"{number}.png"] = saved(image, "PNG")
        tree[f"{number}.txt"] = f"A flag in {left} and {right}.".encode()
    losses = re.findall(r"loss (\S+)", printed_by("train_captions", packed(tree), "--size=24", "--epochs=5"))
    # With captions in another order than the images, it would stay at the logarithm of the batch size.
    assert float(losses[-1]) < math.log(64) / 2


def test_the_trainer_on_two_processes_gets_every_sample_once_and_resumes(packed, tmp_path):
    config = {"model_type": "vit", "image_size": 8, "patch_size": 4, "num_hidden_layers": 1}
    config |= {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    model = write_tree(tmp_path / "model", {"config.json": json.dumps(config).encode()})
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    example = [packed(numbered_tree()), "--model", model, "--from-scratch", "--use_cpu", "--ddp_backend=gloo"]
    example += ["--per_device_train_batch_size=5", "--gradient_accumulation_steps=2"]
    example += ["--num_train_epochs=3", "--save_steps=1"]
    # An epoch is steps of two, two and one batches. The run stops within the second epoch's second step.
    line = [*torchrun, SCRIPTS / "trainer_rank.py", tmp_path, "8", *example]
    loopback = "lo" if sys.platform == "linux" else "lo0"
    environment = environment_with_support() | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    done = subprocess.run(line, capture_output=True, text=True, timeout=300, env=environment)
    assert done.returncode == 0, done.stderr

    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01"]
    first, second = (rank["whole"] for rank in ranks)
    assert len(first) == len(second) == 15
    epochs = [joined(first[start : start + 5] + second[start : start + 5]) for start in (0, 5, 10)]
    assert [sorted(epoch) for epoch in epochs] == [EVERY_NUMBER] * 3
    assert epochs[0] != epochs[1] != epochs[2]
    for rank in ranks:
        assert rank["stopped"] == rank["whole"][:8]
        for step, batches in {1: 2, 2: 4, 3: 5, 4: 7}.items():
            assert rank[f"checkpoint-{step}"] == rank["whole"][batches:]
    weights = [tmp_path / run / "model.safetensors" for run in ("whole", "from-checkpoint-4")]
    assert filecmp.cmp(*weights, shallow=False)
