"""Trains a small Faster R-CNN on COCO, and scores it with pycocotools against the original annotations.

pip install torchvision pycocotools
pack ./coco shards/
python examples/train_detector.py shards coco/annotations/instances_val2017.json
"""

import argparse
from typing import Any

import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import nn
from torchvision.models.detection import faster_rcnn
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.ops import Conv2dNormActivation, MultiScaleRoIAlign, box_convert

import shardpack as sp
from shardpack import transforms as T
from shardpack.torch import Loader

# torchvision's detectors keep label 0 for the background.
FIRST_LABEL = 1


def small_detector(classes: int, size: int) -> Any:
    """Any of `torchvision.models.detection` can take its place."""
    layers = [Conv2dNormActivation(*channels, stride=2) for channels in ((3, 16), (16, 32), (32, 32))]
    backbone: Any = nn.Sequential(*layers, Conv2dNormActivation(32, 32))
    backbone.out_channels = 32
    return faster_rcnn.FasterRCNN(
        backbone,
        min_size=size,
        max_size=size,
        rpn_anchor_generator=AnchorGenerator(sizes=[(size // 8, size // 4, size // 2)]),
        rpn_post_nms_top_n_train=64,
        rpn_post_nms_top_n_test=64,
        box_roi_pool=MultiScaleRoIAlign(["0"], output_size=4, sampling_ratio=1),
        box_head=faster_rcnn.TwoMLPHead(32 * 4 * 4, 128),
        box_predictor=faster_rcnn.FastRCNNPredictor(128, FIRST_LABEL + classes),
    )


def detection_loader(dataset: sp.Dataset, steps: list[T.Transform], **options: Any) -> Loader:
    """Yields a list of images and a list of targets, as torchvision's detectors take them."""
    recipe = [*steps, T.ToTensor()]
    return Loader(dataset, 4, transform=recipe, objects=True, stack=False, first_label=FIRST_LABEL, **options)


def without_crowds(target: dict[str, Any], device: str) -> dict[str, torch.Tensor]:
    single = target["iscrowd"] == 0
    return {name: target[name][single].to(device) for name in ("boxes", "labels")}


def coco_results(
    prediction: dict[str, torch.Tensor], image: torch.Tensor, image_id: int, classes: list[str], truth: COCO
) -> list[dict[str, Any]]:
    """What was found in a resized image, in the pixels and category ids of the annotation file."""
    source = truth.imgs[image_id]
    _, height, width = image.shape
    scale = torch.tensor([source["width"] / width, source["height"] / height]).repeat(2)
    boxes = box_convert(prediction["boxes"].cpu() * scale, "xyxy", "xywh")
    category_ids = {category["name"]: category["id"] for category in truth.cats.values()}
    results = []
    for box, label, score in zip(boxes, prediction["labels"], prediction["scores"], strict=True):
        category_id = category_ids[classes[int(label) - FIRST_LABEL]]
        results.append(
            {"image_id": image_id, "category_id": category_id, "bbox": box.tolist(), "score": float(score)}
        )
    return results


def average_precision(results: list[dict[str, Any]], truth: COCO) -> float:
    # pycocotools cannot load an empty list.
    if not results:
        return 0
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return float(evaluation.stats[0])


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small detector, and score it with pycocotools.")
    parser.add_argument("shards", help="a packed COCO dataset with the splits train and val")
    parser.add_argument("annotations", help="the COCO file that val was packed from")
    parser.add_argument("--size", type=int, default=320)
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()

    size = arguments.size
    augment = [
        T.RandomHorizontalFlip(),
        T.ScaleJitter((size, size), scale_range=(0.7, 1.4)),
        T.RandomCrop(size, pad_if_needed=True),
        T.SanitizeBoundingBoxes(),
    ]
    train_set = sp.open(arguments.shards, "train")
    classes = list(train_set.object_classes)
    train = detection_loader(train_set, augment)
    val = detection_loader(sp.open(arguments.shards, "val"), [T.Resize(size)], shuffle=False)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    model = small_detector(len(classes), size).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=arguments.epochs * len(train))
    for epoch in range(arguments.epochs):
        total = 0.0
        for images, targets in train:
            targets = [without_crowds(target, device) for target in targets]
            losses = model([image.to(device) for image in images], targets)
            loss: Any = sum(losses.values())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(train):.3f}")

    truth = COCO(arguments.annotations)
    results = []
    model.eval()
    for images, targets in val:
        with torch.no_grad():
            predictions = model([image.to(device) for image in images])
        for image, target, prediction in zip(images, targets, predictions, strict=True):
            results += coco_results(prediction, image, int(target["image_id"]), classes, truth)
    print(f"AP: {average_precision(results, truth):.3f}")


if __name__ == "__main__":
    main()
