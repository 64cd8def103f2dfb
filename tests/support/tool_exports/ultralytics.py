"""The datasets that Ultralytics downloads, converts and trains on."""

import json
from functools import partial

from .scenes import (
    CLASSES,
    HEIGHT,
    SORTED,
    WIDTH,
    Expected,
    coco,
    lines,
    scenes,
    write,
    write_json,
    write_mask,
    write_photo,
    yaml_names,
    yolo_numbers,
    yolo_task,
    yolo_text,
)


def numbered(names):
    return scenes(names, lambda number: f"{number:012}")


def write_tree(root, splits, shape):
    for split, group in splits.items():
        for scene in group:
            write_photo(root / "images" / split / f"{scene.stem}.jpg")
            if scene.boxes:
                write(root / "labels" / split / f"{scene.stem}.txt", yolo_text(scene, CLASSES, shape))
        # Training leaves this pickle behind.
        write(root / "labels" / f"{split}.cache", b"\x93NUMPY\x01\x00")
    write(root / "LICENSE", "Terms of use.\n")
    write(root / "README.md", "# Shore\n")


def write_yaml(root, rows):
    head = ["# Shore 🚀", "path: ../datasets/shore8 # the root"]
    script = "download: |\n  from pathlib import Path\n\n  names: list = []\n  # train: nothing\n"
    write(root / "shore8.yaml", lines([*head, *rows, ""]) + yaml_names(CLASSES) + "\n" + script)


def small(root, shape="boxes"):
    splits = numbered(["train", "val"])
    write_tree(root, splits, shape)
    rows = ["train: images/train # 3 images", "val: images/val # 3 images", "test: # none"]
    if shape == "poses":
        rows += [
            "kpt_shape: [2, 3] # points, numbers",
            "flip_idx: [0, 1]",
            "kpt_names:",
            "  0:",
            "    - bow",
            "    - stern",
        ]
    write_yaml(root, rows)
    return Expected(yolo_task(shape), splits, CLASSES)


def one_folder_for_two_splits(root):
    """As coco128, which validates on its training images."""
    splits = numbered(["train2017"])
    write_tree(root, splits, "boxes")
    write(root / "labels/train2017/000000000656.txt", "0 0.5 0.5 0.25 0.25\n")
    write_yaml(root, ["train: images/train2017", "val: images/train2017", "test:"])
    return Expected("boxes", splits, CLASSES)


def coco_download(root, with_yaml):
    """Only validation has COCO's JSON. The YAML file stays in the package unless the user copies it."""
    splits = numbered(["train2017", "val2017"])
    write_tree(root, splits, "polygons")
    for split, group in splits.items():
        write(root / f"{split}.txt", lines(f"./images/{split}/{scene.stem}.jpg" for scene in group))
    # The test images are listed but not downloaded.
    write(root / "test-dev2017.txt", "./images/test2017/000000000099.jpg\n")
    document = coco(
        splits["val2017"],
        CLASSES,
        lambda scene: f"{scene.stem}.jpg",
        first_id=4,
        first_class=1,
        polygons=True,
    )
    # COCO's ids have gaps, and YOLO's classes are their positions.
    document["categories"][1]["id"] = 38
    for annotation in document["annotations"]:
        if annotation["category_id"] == 2:
            annotation["category_id"] = 38
    write_json(root / "annotations/instances_val2017.json", document)
    if with_yaml:
        write_yaml(root, ["train: train2017.txt", "val: val2017.txt", "test: test-dev2017.txt"])
    return Expected("polygons", splits, CLASSES)


def autosplit(root):
    splits = numbered(["train", "val"])
    for split, group in splits.items():
        for scene in group:
            write_photo(root / "images" / f"{scene.stem}.jpg")
            write(root / "labels" / f"{scene.stem}.txt", yolo_text(scene, CLASSES))
        write(root / f"autosplit_{split}.txt", lines(f"./images/{scene.stem}.jpg" for scene in group))
    write_yaml(root, ["train: autosplit_train.txt", "val: autosplit_val.txt"])
    return Expected("boxes", splits, CLASSES)


def semantic(root):
    splits = numbered(["train", "val"])
    for split, group in splits.items():
        for scene in group:
            write_photo(root / "images" / split / f"{scene.stem}.png")
            write_mask(root / "masks" / split / f"{scene.stem}.png", scene.mask(CLASSES))
    rows = ["path: shore8", "train: images/train", "val: images/val", "masks_dir: masks"]
    write(root / "shore8.yaml", lines(rows) + yaml_names(["background", *CLASSES]))
    return Expected("mask", splits, CLASSES)


def classify(root):
    splits = scenes(["train", "val", "test"], empty=False)
    for split, group in splits.items():
        for scene in group:
            write_photo(root / split / scene.name / f"{scene.stem}.jpg")
        write(root / f"{split}.cache", b"\x93NUMPY\x01\x00")
    return Expected("label", splits, SORTED)


def ndjson(root):
    """The platform's export, in which the images are only URLs."""
    records = [
        {"type": "dataset", "task": "detect", "name": "shore", "class_names": dict(enumerate(CLASSES))}
    ]
    for split, group in numbered(["train", "val"]).items():
        for scene in group:
            name = f"{scene.stem}.jpg"
            boxes = [[CLASSES.index(box.name), *yolo_numbers(box, "boxes")] for box in scene.boxes]
            record = {"type": "image", "file": name, "url": f"https://images.invalid/{name}", "split": split}
            records.append(record | {"width": WIDTH, "height": HEIGHT, "annotations": {"boxes": boxes}})
    write(root / "shore.ndjson", lines(map(json.dumps, records)))


EXPORTS = {
    "detect": small,
    "segment": partial(small, shape="polygons"),
    "pose": partial(small, shape="poses"),
    "obb": partial(small, shape="obb"),
    "one-folder-for-two-splits": one_folder_for_two_splits,
    "coco-download": partial(coco_download, with_yaml=False),
    "coco-download-with-yaml": partial(coco_download, with_yaml=True),
    "autosplit": autosplit,
    "semantic": semantic,
    "classify": classify,
}
UNPACKABLE = {"ndjson": ndjson}
