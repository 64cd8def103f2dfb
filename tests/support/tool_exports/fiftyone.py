"""FiftyOne's exports. Most have the images in `data/` beside `labels`, and only YOLOv5 has splits."""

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
    shares,
    voc,
    write,
    write_json,
    write_mask,
    write_photo,
    yaml_names,
    yolo_text,
)
from .tfrecords import detection_record


def start(root, empty=True):
    group = scenes(["train"], empty=empty)["train"]
    for scene in group:
        write_photo(root / "data" / f"{scene.stem}.jpg")
    return group


def relative_box(box):
    x, y, width, height = box.xywh
    return shares([(x, y), (width, height)])


def labels_json(root, task, classes=None, confidence=False):
    """Labels are positions in `classes` if the export was given some, and else names."""
    group = start(root)
    labels = {}
    for scene in group:
        targets = [classes.index(name) if classes else name for name in scene.names]
        if task == "boxes":
            pairs = zip(targets, scene.boxes, strict=True)
            targets = [{"label": target, "bounding_box": relative_box(box)} for target, box in pairs]
        elif confidence:
            targets = [{"label": target, "confidence": 0.75} for target in targets]
        if not targets:
            labels[scene.stem] = None
        else:
            labels[scene.stem] = targets[0] if task == "label" else targets
    write_json(root / "labels.json", {"classes": classes, "labels": labels})
    return Expected(task, {"train": group}, classes)


def directory_tree(root, unlabelled=False):
    splits = scenes(["train"], empty=unlabelled)
    for scene in splits["train"]:
        write_photo(root / (scene.name or "_unlabeled") / f"{scene.stem}.jpg")
    return Expected("label", splits, SORTED)


def write_coco(root, group, task="boxes"):
    document = coco(
        group,
        SORTED,
        lambda scene: f"{scene.stem}.jpg",
        first_id=1,
        first_class=1,
        polygons=task == "polygons",
    )
    for category in document["categories"]:
        category["supercategory"] = None
    for image in document["images"]:
        image.update(license=None, coco_url=None)
        write_photo(root / "data" / image["file_name"])
    for annotation in document["annotations"]:
        if not annotation["segmentation"]:
            del annotation["segmentation"]
    write_json(root / "labels.json", {"info": {"year": "", "version": ""}, "licenses": []} | document)


def coco_export(root, task="boxes"):
    splits = scenes(["train"])
    write_coco(root, splits["train"], task)
    return Expected(task, splits, SORTED)


def coco_by_split(root):
    """An export for each split, as the dataset zoo keeps COCO."""
    splits = scenes(["train", "validation"])
    for split, group in splits.items():
        write_coco(root / split, group)
    write_json(root / "info.json", {"name": "shore", "num_samples": 6, "classes": SORTED})
    return Expected("boxes", splits, SORTED)


def pascal_voc(root):
    group = start(root)
    for scene in group:
        if scene.boxes:
            name = f"{scene.stem}.jpg"
            head = f"<folder>data</folder><filename>{name}</filename><path>/exports/data/{name}</path>"
            write(root / "labels" / f"{scene.stem}.xml", voc(scene, head))
    return Expected("boxes", {"train": group})


def yolo_v4(root):
    group = start(root)
    for scene in group:
        if scene.boxes:
            write(root / "data" / f"{scene.stem}.txt", yolo_text(scene, CLASSES).rstrip())
    write(root / "obj.names", "\n".join(CLASSES))
    write(root / "images.txt", "\n".join(f"data/{scene.stem}.jpg" for scene in group))
    return Expected("boxes", {"train": group}, CLASSES)


def yolo_v5(root, names=("train", "val"), confidence=False):
    splits = scenes(names)
    for split, group in splits.items():
        for scene in group:
            write_photo(root / "images" / split / f"{scene.stem}.jpg")
            text = yolo_text(scene, CLASSES).replace("\n", " 0.750000\n" if confidence else "\n")
            if text:
                write(root / "labels" / split / f"{scene.stem}.txt", text.rstrip())
    # `path` is where the export was made, which is not where it is now.
    rows = ["path: /exports/shore", *(f"{split}: ./images/{split}/" for split in names)]
    write(root / "dataset.yaml", yaml_names(CLASSES) + lines(rows))
    return Expected("boxes", splits, CLASSES)


def kitti(root):
    group = start(root)
    for scene in group:
        scene.boxes = [box._replace(name=box.name.replace(" ", "_")) for box in scene.boxes]
        rows = ["{} 0 0 0 {} {} {} {} 0 0 0 0 0 0 0".format(*box) for box in scene.boxes]
        if rows:
            write(root / "labels" / f"{scene.stem}.txt", "\n".join(rows))
    return Expected("boxes", {"train": group})


def cvat_image(root):
    group = start(root)
    labels = "".join(f"<label><name>{name}</name><attributes></attributes></label>" for name in SORTED)
    rows = ['<?xml version="1.0" encoding="utf-8"?>', "<annotations>", "<version>1.1</version>"]
    rows.append(f"<meta><task><id></id><name></name><size>3</size><labels>{labels}</labels></task></meta>")
    for number, scene in enumerate(group):
        rows.append(f'<image id="{number}" name="{scene.stem}.jpg" width="{WIDTH}" height="{HEIGHT}">')
        for box in scene.boxes:
            rows.append(
                '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}" occluded="0"></box>'.format(*box)
            )
        rows.append("</image>")
    write(root / "labels.xml", lines([*rows, "</annotations>"]))
    return Expected("boxes", {"train": group})


def segmentation_directory(root, unlabelled=False):
    group = start(root, empty=unlabelled)
    for scene in group:
        if scene.boxes:
            write_mask(root / "labels" / f"{scene.stem}.png", scene.mask(CLASSES))
    bare = tuple(scene.stem for scene in group if not scene.boxes)
    return Expected("mask", {"train": group}, CLASSES, bare)


def csv_export(root):
    """The user chooses the fields, whose paths become the header."""
    group = start(root)
    rows = ["filepath,ground_truth.label", *(f"{scene.stem}.jpg,{scene.name or ''}" for scene in group)]
    write(root / "labels.csv", lines(rows).replace("\n", "\r\n"))
    return Expected("label", {"train": group})


def native(root, task):
    group = start(root)
    samples = []
    for number, scene in enumerate(group):
        identity = {"_id": {"$oid": f"{number:024x}"}}
        label = identity | {"_cls": "Classification", "tags": [], "label": scene.name}
        if task == "boxes":
            common = identity | {"_cls": "Detection", "attributes": {}, "tags": []}
            found = [common | {"label": box.name, "bounding_box": relative_box(box)} for box in scene.boxes]
            label = {"_cls": "Detections", "detections": found}
        sample = identity | {"filepath": f"data/{scene.stem}.jpg", "tags": [], "_media_type": "image"}
        samples.append(sample | {"_rand": 0.99, "ground_truth": label if scene.boxes else None})
    write_json(root / "samples.json", {"samples": samples})
    write_json(root / "metadata.json", {"name": "shore", "media_type": "image", "classes": {}, "info": {}})
    return Expected(task, {"train": group})


def tfrecords(root):
    write(root / "tf.records", b"".join(map(detection_record, scenes(["train"])["train"])))


EXPORTS = {
    "classification": partial(labels_json, task="label", classes=CLASSES),
    "classification-by-name": partial(labels_json, task="label"),
    "classification-with-confidence": partial(labels_json, task="label", confidence=True),
    "classifications": partial(labels_json, task="labels", classes=CLASSES),
    "detection": partial(labels_json, task="boxes", classes=CLASSES),
    "detection-by-name": partial(labels_json, task="boxes"),
    "directory-tree": directory_tree,
    "directory-tree-unlabelled": partial(directory_tree, unlabelled=True),
    "coco": coco_export,
    "coco-polygons": partial(coco_export, task="polygons"),
    "coco-by-split": coco_by_split,
    "voc": pascal_voc,
    "yolo-v4": yolo_v4,
    "yolo-v5": yolo_v5,
    "yolo-v5-default-split": partial(yolo_v5, names=("val",)),
    "yolo-v5-with-confidence": partial(yolo_v5, confidence=True),
    "kitti": kitti,
    "cvat": cvat_image,
    "segmentation": segmentation_directory,
    "segmentation-unlabelled": partial(segmentation_directory, unlabelled=True),
    "csv": csv_export,
    "native-classification": partial(native, task="label"),
    "native-detection": partial(native, task="boxes"),
}
UNPACKABLE = {"tfrecords": tfrecords}
