"""CVAT's exports, with images.

A project has a subset for each name that its tasks were given, and offers `Train`, `Validation` and
`Test`. A task alone has the subset `default`, or `train` in the YOLO formats.
"""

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
    voc,
    write,
    write_json,
    write_mask,
    write_photo,
    yaml_names,
    yolo_task,
    yolo_text,
)

PROJECT = ("Train", "Validation", "Test")
TASK = ("default",)
COLORS = [(0, 0, 0), (250, 50, 83), (51, 221, 255)]
LEGEND = list(zip(["background", *CLASSES], COLORS, strict=True))


def frames(subsets):
    """Frames of videos, which every task numbers from 0, so that subsets share their names."""
    return scenes(subsets, lambda number: f"frame_{(number - 1) % 3:06}")


def xml_shapes(scene, task):
    if task == "label":
        return [f'<tag label="{name}" source="manual">\n</tag>' for name in scene.names[:1]]
    shapes = []
    for box in scene.boxes:
        common = f'label="{box.name}" source="manual" occluded="0"'
        if task == "polygons":
            points = ";".join(f"{x:.2f},{y:.2f}" for x, y in box.triangle)
            shapes.append(f'<polygon {common} points="{points}" z_order="0">\n</polygon>')
        else:
            bounds = 'xtl="{:.2f}" ytl="{:.2f}" xbr="{:.2f}" ybr="{:.2f}"'.format(*box.corners)
            shapes.append(f'<box {common} {bounds} z_order="0"><attribute name="far">false</attribute></box>')
    return shapes


def for_images(root, task="boxes", subsets=TASK):
    splits = scenes(subsets)
    in_project = subsets != TASK
    owner = "project" if in_project else "job"
    labels = "".join(
        f"<label><name>{name}</name><color>#fa3253</color><type>any</type>"
        "<attributes><attribute><name>far</name><values>false</values></attribute></attributes></label>"
        for name in CLASSES
    )
    rows = ['<?xml version="1.0" encoding="utf-8"?>', "<annotations>", "<version>1.1</version>"]
    rows.append(f"<meta><{owner}><id>7</id><name>shore</name><labels>{labels}</labels></{owner}></meta>")
    for task_id, (subset, group) in enumerate(splits.items(), 1):
        folder = root / "images" / subset if in_project else root / "images"
        place = f' subset="{subset}" task_id="{task_id}"' if in_project else ""
        for number, scene in enumerate(group):
            name = f"{scene.stem}.jpg"
            write_photo(folder / name)
            rows.append(f'<image id="{number}" name="{name}"{place} width="{WIDTH}" height="{HEIGHT}">')
            rows += [*xml_shapes(scene, task), "</image>"]
    write(root / "annotations.xml", lines([*rows, "</annotations>"]))
    return Expected(task, splits)


def coco_1_0(root, task="boxes", subsets=PROJECT):
    splits = frames(subsets)
    for subset, group in splits.items():
        document = coco(
            group,
            CLASSES,
            lambda scene: f"{scene.stem}.png",
            first_id=1,
            first_class=1,
            polygons=task == "polygons",
        )
        for category in document["categories"]:
            category["supercategory"] = ""
        for image in document["images"]:
            image.update(license=0, flickr_url="", coco_url="", date_captured=0)
            write_photo(root / "images" / subset / image["file_name"])
        for annotation in document["annotations"]:
            annotation["attributes"] = {"occluded": False, "rotation": 0.0}
        head = {"licenses": [{"name": "", "id": 0, "url": ""}], "info": {"contributor": "", "year": ""}}
        write_json(root / "annotations" / f"instances_{subset}.json", head | document)
    return Expected(task, splits, CLASSES)


def yolo_1_1(root, subsets=PROJECT):
    splits = frames(subsets)
    for subset, group in splits.items():
        folder = f"obj_{subset}_data"
        for scene in group:
            write_photo(root / folder / f"{scene.stem}.PNG")
            write(root / folder / f"{scene.stem}.txt", yolo_text(scene, CLASSES))
        write(root / f"{subset}.txt", lines(f"data/{folder}/{scene.stem}.PNG" for scene in group))
    lists = [f"{subset} = data/{subset}.txt" for subset in subsets]
    write(root / "obj.data", lines(["classes = 2", *lists, "names = data/obj.names", "backup = backup/"]))
    write(root / "obj.names", lines(CLASSES))
    return Expected("boxes", splits, CLASSES)


def ultralytics(root, shape="boxes", subsets=PROJECT):
    splits = frames(subsets)
    for subset, group in splits.items():
        for scene in group:
            write_photo(root / "images" / subset / f"{scene.stem}.png")
            if scene.boxes:
                write(root / "labels" / subset / f"{scene.stem}.txt", yolo_text(scene, CLASSES, shape))
        # The lists name a folder `data` that the archive does not have.
        write(root / f"{subset}.txt", lines(f"data/images/{subset}/{scene.stem}.png" for scene in group))
    entries = [f"{subset}: {subset}.txt\n" for subset in subsets] + [yaml_names(CLASSES), "path: .\n"]
    if shape == "poses":
        entries.append("kpt_shape:\n- 2\n- 3\n")
    write(root / "data.yaml", "".join(sorted(entries)))
    return Expected(yolo_task(shape), splits, CLASSES)


def ultralytics_classification(root):
    splits = scenes(PROJECT, empty=False)
    for subset, group in splits.items():
        index = {}
        for scene in group:
            path = f"{scene.name}/{scene.stem}.jpg"
            write_photo(root / subset / path)
            index[scene.stem] = {"path": path, "labels": [scene.name]}
        write_json(root / subset / "labels.json", index)
    return Expected("label", splits)


def imagenet(root, untagged=False):
    splits = scenes(TASK, empty=untagged)
    for scene in splits["default"]:
        write_photo(root / (scene.name or "no_label") / f"{scene.stem}.jpg")
    return Expected("label", splits, SORTED)


def write_voc_images(root, splits, list_folders):
    for subset, group in splits.items():
        for scene in group:
            write_photo(root / "JPEGImages" / f"{scene.stem}.jpg")
        for folder in list_folders:
            write(root / "ImageSets" / folder / f"{subset}.txt", lines(scene.stem for scene in group))
    rows = [f"{name}:{red},{green},{blue}::" for name, (red, green, blue) in LEGEND]
    write(root / "labelmap.txt", lines(["# label:color_rgb:parts:actions", *rows]))


def pascal_voc(root, subsets=PROJECT):
    splits = scenes(subsets)
    write_voc_images(root, splits, ["Main", "Action", "Layout", "Segmentation"])
    inside = (
        "<truncated>0</truncated><occluded>0</occluded><difficult>0</difficult>"
        "<attributes><attribute><name>rotation</name><value>0.0</value></attribute></attributes>"
    )
    for group in splits.values():
        for scene in group:
            head = f"<folder></folder><filename>{scene.stem}.jpg</filename>"
            text = voc(scene, head, number=float, depth="", inside=inside)
            write(root / "Annotations" / f"{scene.stem}.xml", text)
    return Expected("boxes", splits)


def segmentation_mask(root, subsets=PROJECT):
    splits = scenes(subsets)
    write_voc_images(root, splits, ["Segmentation"])
    instance_colors = [(0, 0, 0), (128, 0, 0), (0, 128, 0)]
    for group in splits.values():
        for scene in group:
            name = f"{scene.stem}.png"
            write_mask(root / "SegmentationClass" / name, scene.mask(CLASSES), COLORS)
            write_mask(root / "SegmentationObject" / name, scene.mask(scene.names), instance_colors)
    return Expected("mask", splits, CLASSES, legend="labelmap.txt", colors=COLORS)


def camvid(root, subsets=PROJECT):
    splits = scenes(subsets, empty=False)
    for subset, group in splits.items():
        pairs = []
        for scene in group:
            image, mask = f"{subset}/{scene.stem}.jpg", f"{subset}annot/{scene.stem}.png"
            write_photo(root / image)
            write_mask(root / mask, scene.mask(CLASSES), COLORS)
            pairs.append(f"/{image} {mask}")
        write(root / f"{subset}.txt", lines(pairs))
    write(root / "label_colors.txt", lines("{} {} {} {}".format(*color, name) for name, color in LEGEND))
    return Expected("mask", splits, CLASSES, legend="label_colors.txt", colors=COLORS)


def datumaro_annotations(scene, task):
    annotations = []
    for box in scene.boxes[:1] if task == "label" else scene.boxes:
        annotation = {"id": 0, "type": "label", "attributes": {}, "group": 0}
        annotation["label_id"] = CLASSES.index(box.name)
        if task == "boxes":
            annotation.update(type="bbox", z_order=0, bbox=[float(number) for number in box.xywh])
        if task == "polygons":
            points = [float(number) for point in box.triangle for number in point]
            annotation.update(type="polygon", z_order=0, points=points)
        annotations.append(annotation)
    return annotations


def datumaro(root, task="boxes"):
    splits = scenes(PROJECT)
    labels = [{"name": name, "parent": "", "attributes": []} for name in CLASSES]
    categories = {"label": {"labels": labels, "attributes": ["occluded"]}, "points": {"items": []}}
    for subset, group in splits.items():
        items = []
        for number, scene in enumerate(group):
            name = f"{scene.stem}.jpg"
            write_photo(root / "images" / subset / name)
            item = {"id": scene.stem, "annotations": datumaro_annotations(scene, task)}
            items.append(item | {"attr": {"frame": number}, "image": {"path": name, "size": [HEIGHT, WIDTH]}})
        write_json(
            root / "annotations" / f"{subset}.json", {"info": {}, "categories": categories, "items": items}
        )
    return Expected(task, splits, CLASSES)


def imagenet_without_images(root):
    write(root / "synsets.txt", lines(CLASSES))
    write(root / "default.txt", "img_001.jpg 0\nimg_002.jpg 1\n")


EXPORTS = {
    "xml-boxes": for_images,
    "xml-polygons": partial(for_images, task="polygons"),
    "xml-tags": partial(for_images, task="label"),
    "xml-project": partial(for_images, subsets=PROJECT),
    "coco-task": partial(coco_1_0, subsets=TASK),
    "coco-project": coco_1_0,
    "coco-polygons": partial(coco_1_0, task="polygons"),
    "yolo-task": partial(yolo_1_1, subsets=("train",)),
    "yolo-project": yolo_1_1,
    "ultralytics-task": partial(ultralytics, subsets=("train",)),
    "ultralytics-project": ultralytics,
    "ultralytics-segmentation": partial(ultralytics, shape="polygons"),
    "ultralytics-pose": partial(ultralytics, shape="poses"),
    "ultralytics-classification": ultralytics_classification,
    "imagenet": imagenet,
    "imagenet-untagged": partial(imagenet, untagged=True),
    "voc-task": partial(pascal_voc, subsets=TASK),
    "voc-project": pascal_voc,
    "mask-task": partial(segmentation_mask, subsets=TASK),
    "mask-project": segmentation_mask,
    "camvid-task": partial(camvid, subsets=TASK),
    "camvid-project": camvid,
    "datumaro-boxes": datumaro,
    "datumaro-polygons": partial(datumaro, task="polygons"),
    "datumaro-tags": partial(datumaro, task="label"),
}
UNPACKABLE = {"imagenet-without-images": imagenet_without_images}
