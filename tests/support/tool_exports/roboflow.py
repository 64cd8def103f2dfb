"""Roboflow's exports: `train`, `valid` and `test`, each with its own annotation files."""

import hashlib
from functools import partial

from .scenes import (
    HEIGHT,
    SORTED,
    WIDTH,
    Expected,
    coco,
    lines,
    scenes,
    voc,
    write,
    write_json,
    write_mask,
    write_photo,
    yolo_task,
    yolo_text,
)
from .tfrecords import detection_record

SPLITS = ("train", "valid", "test")


def stem(number):
    """The upload's name with its extension, and a hash. Old exports keep blanks in it."""
    return f"IMG {number:04}_jpg.rf.{hashlib.sha256(bytes([number])).hexdigest()[:32]}"


def start(root, folder="{split}", names=SPLITS, empty=True):
    """Writes the two READMEs, and each image into `folder` unless that is None."""
    write(root / "README.dataset.txt", "# Shore > 2025-03-04 10:15am\n\nLicense: CC BY 4.0\n")
    write(root / "README.roboflow.txt", "\nShore - v2 2025-03-04 10:15am\n==========\n\nNine images.\n")
    splits = scenes(names, stem, empty)
    if folder is not None:
        for split, scene in each(splits):
            write_photo(root / folder.format(split=split, name=scene.name) / f"{scene.stem}.jpg")
    return splits


def each(splits):
    return [(split, scene) for split, group in splits.items() for scene in group]


def folders(root):
    return Expected("label", start(root, "{split}/{name}", empty=False), SORTED)


def multi_label_csv(root, header_gap=", "):
    splits = start(root)
    for split, group in splits.items():
        rows = [header_gap.join(["filename", *SORTED])]
        for scene in group:
            marks = [str(int(name in scene.names)) for name in SORTED]
            rows.append(", ".join([f"{scene.stem}.jpg", *marks]))
        write(root / split / "_classes.csv", lines(rows))
    return Expected("labels", splits, SORTED)


def coco_export(root, task="boxes", group_name="shore-things"):
    splits = start(root)
    for split, group in splits.items():
        document = coco(
            group,
            SORTED,
            lambda scene: f"{scene.stem}.jpg",
            first_id=0,
            first_class=1,
            polygons=task == "polygons",
        )
        for category in document["categories"]:
            category["supercategory"] = group_name
        # No object has category 0, whose name may also be that of a real class.
        document["categories"].insert(0, {"id": 0, "name": group_name, "supercategory": "none"})
        for image in document["images"]:
            image.update(license=1, date_captured="2025-03-04T10:15:00+00:00", extra={"name": "IMG.jpg"})
        head = {"info": {"year": "2025", "version": "2"}, "licenses": [{"id": 1, "name": "CC BY 4.0"}]}
        write_json(root / split / "_annotations.coco.json", head | document)
    return Expected(task, splits)


def yolo(root, shape="boxes", names=SPLITS):
    splits = start(root, "{split}/images", names)
    for split, scene in each(splits):
        write(root / split / "labels" / f"{scene.stem}.txt", yolo_text(scene, SORTED, shape).rstrip())
    # The paths start one folder too high, and name all three splits even where some are absent.
    rows = ["train: ../train/images", "val: ../valid/images", "test: ../test/images", ""]
    if shape == "poses":
        rows += ["kpt_shape: [2, 3]", "flip_idx: [0, 1]", ""]
    rows += ["nc: 2", f"names: {SORTED}", "", "roboflow:", "  workspace: shore", "  version: 2"]
    write(root / "data.yaml", "\n".join(rows))
    return Expected(yolo_task(shape), splits, SORTED)


def yolo_v5_obb(root):
    """DOTA's lines: four corners in pixels, the class's name and a flag for difficult objects."""
    splits = start(root, "{split}/images")
    for split, scene in each(splits):
        rows = []
        for name, left, top, right, bottom in scene.boxes:
            rows.append(
                f"{left} {top} {right} {top} {right} {bottom} {left} {bottom} {name.replace(' ', '-')} 0"
            )
        write(root / split / "labelTxt" / f"{scene.stem}.txt", "\n".join(rows))
        scene.boxes = [box._replace(name=box.name.replace(" ", "-")) for box in scene.boxes]
    rows = ["train: train/images", "val: valid/images", "test: test/images"]
    write(root / "data.yaml", lines([*rows, "nc: 2", "names: ['kite', 'sail-boat']"]))
    return Expected("boxes", splits)


def darknet(root):
    splits = start(root)
    for split, scene in each(splits):
        write(root / split / f"{scene.stem}.txt", yolo_text(scene, SORTED).rstrip())
        write(root / split / "_darknet.labels", "\n".join(SORTED))
    return Expected("boxes", splits, SORTED)


def yolo_keras(root):
    """The same files serve for YOLO v3 Keras and YOLO v4 PyTorch."""
    splits = start(root)
    for split, group in splits.items():
        rows = []
        for scene in group:
            boxes = [",".join(map(str, [*box.corners, SORTED.index(box.name)])) for box in scene.boxes]
            rows.append(" ".join([f"{scene.stem}.jpg", *boxes]))
        write(root / split / "_annotations.txt", "\n".join(rows))
        write(root / split / "_classes.txt", lines(SORTED))
    return Expected("boxes", splits, SORTED)


def pascal_voc(root):
    splits = start(root)
    for split, scene in each(splits):
        head = f"<folder></folder><filename>{scene.stem}.jpg</filename><path>{scene.stem}.jpg</path>"
        inside = "<pose>Unspecified</pose><difficult>0</difficult><occluded>0</occluded>"
        text = voc(scene, head, inside=inside, order=("xmin", "xmax", "ymin", "ymax"))
        write(root / split / f"{scene.stem}.xml", text)
    return Expected("boxes", splits)


def box_table(root, header, row):
    """A row for each box, so that an image with no objects has none."""
    splits = start(root)
    for split, group in splits.items():
        rows = list(header)
        for scene in group:
            for box in scene.boxes:
                corners = ",".join(map(str, box.corners))
                rows.append(row.format(file=f"{scene.stem}.jpg", name=box.name, corners=corners))
        write(root / split / "_annotations.csv", lines(rows))
    return Expected("boxes", splits)


def create_ml(root):
    splits = start(root)
    for split, group in splits.items():
        entries = []
        for scene in group:
            annotations = []
            for box in scene.boxes:
                x, y, width, height = box.xywh
                centred = {"x": x + width / 2, "y": y + height / 2, "width": width, "height": height}
                annotations.append({"label": box.name, "coordinates": centred})
            entries.append({"image": f"{scene.stem}.jpg", "annotations": annotations})
        write_json(root / split / "_annotations.createml.json", entries)
    return Expected("boxes", splits)


def png_masks(root):
    splits = start(root)
    legend = [f"{value}, {name}" for value, name in enumerate(["background", *SORTED])]
    for split, scene in each(splits):
        write_mask(root / split / f"{scene.stem}_mask.png", scene.mask(SORTED))
        write(root / split / "_classes.csv", "\n".join(["Pixel Value, Class", *legend]))
    return Expected("mask", splits, SORTED)


def tfrecord(root):
    items = [f'item {{\n    name: "{name}",\n    id: {number}\n}}' for number, name in enumerate(SORTED, 1)]
    for split, group in start(root, None).items():
        write(root / split / "shore-things.tfrecord", b"".join(map(detection_record, group)))
        write(root / split / "shore-things_label_map.pbtxt", lines(items))


EXPORTS = {
    "folders": folders,
    "multi-label": multi_label_csv,
    "multi-label-tight-header": partial(multi_label_csv, header_gap=","),
    "coco": coco_export,
    "coco-group-named-as-a-class": partial(coco_export, group_name="kite"),
    "coco-segmentation": partial(coco_export, task="polygons"),
    "yolo": yolo,
    "yolo-train-only": partial(yolo, names=("train",)),
    "yolo-segmentation": partial(yolo, shape="polygons"),
    "yolo-pose": partial(yolo, shape="poses"),
    "yolo-v8-obb": partial(yolo, shape="obb"),
    "yolo-v5-obb": yolo_v5_obb,
    "darknet": darknet,
    "yolo-keras": yolo_keras,
    "voc": pascal_voc,
    "tensorflow-csv": partial(
        box_table,
        header=["filename,width,height,class,xmin,ymin,xmax,ymax"],
        row=f"{{file}},{WIDTH},{HEIGHT},{{name}},{{corners}}",
    ),
    "retinanet-csv": partial(box_table, header=[], row="{file},{corners},{name}"),
    "create-ml": create_ml,
    "png-masks": png_masks,
}
UNPACKABLE = {"tfrecord": tfrecord}
