"""Label Studio's exports, which have no splits.

JSON, CSV and TSV come without images, so here the user has put those in `images/` beside the file.
"""

import csv
import io
import json
from functools import partial
from urllib.parse import quote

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

EXPORT = "project-3-at-2025-03-04-10-15-1c9e77ab"
TIME = "2025-03-04T10:12:31.402113Z"
NOTES = {"year": 2025, "version": "1.0", "contributor": "Label Studio"}


def uploads(empty=True):
    """An upload gets eight hexadecimal digits before its name."""
    return scenes(["train"], lambda number: f"{number * 0x1B3F5A7D:08x}-img_{number:03}", empty)


def write_images(root, splits):
    for scene in splits["train"]:
        write_photo(root / "images" / f"{scene.stem}.jpg")


def project(root, storage, empty):
    """Writes the user's images, and gives the splits with each scene's URL."""
    if storage == "local":
        splits = scenes(["train"], lambda number: f"plage été {number:03}", empty)
        urls = [f"/data/local-files/?d={quote(f'shore/images/{s.stem}.jpg')}" for s in splits["train"]]
    elif storage == "originals":
        # The user has the files as they were before the upload renamed them.
        splits = scenes(["train"], empty=empty)
        urls = [f"/data/upload/3/{scene.stem}.jpg" for scene in uploads(empty)["train"]]
    else:
        splits = uploads(empty)
        urls = [f"/data/upload/3/{scene.stem}.jpg" for scene in splits["train"]]
    write_images(root, splits)
    return splits, list(zip(splits["train"], urls, strict=True))


def region(box, task):
    """A shape in per cent of the image's sides."""
    if task == "polygons":
        points = [[100 * x / WIDTH, 100 * y / HEIGHT] for x, y in box.triangle]
        return {"points": points, "closed": True, "polygonlabels": [box.name]}
    x, y, width, height = box.xywh
    place = {"x": 100 * x / WIDTH, "y": 100 * y / HEIGHT}
    size = {"width": 100 * width / WIDTH, "height": 100 * height / HEIGHT}
    return place | size | {"rotation": 0, "rectanglelabels": [box.name]}


def results(scene, task):
    if task in ("label", "labels"):
        value = {"choices": scene.names if task == "labels" else [scene.name]}
        choice = {"value": value, "id": "k3Xw", "from_name": "choice", "to_name": "image", "type": "choices"}
        return [choice | {"origin": "manual"}] if scene.boxes else []
    common = {"original_width": WIDTH, "original_height": HEIGHT, "image_rotation": 0}
    common |= {"from_name": "label", "to_name": "image", "origin": "manual"}
    common["type"] = "polygonlabels" if task == "polygons" else "rectanglelabels"
    return [common | {"id": f"r{i}", "value": region(box, task)} for i, box in enumerate(scene.boxes)]


def full_json(root, task, storage="upload"):
    splits, located = project(root, storage, empty=True)
    tasks = []
    for number, (scene, url) in enumerate(located, 1):
        annotation = {"id": number, "completed_by": 1, "result": results(scene, task), "was_cancelled": False}
        annotation |= {"ground_truth": False, "created_at": TIME, "lead_time": 2.5, "task": number}
        entry = {"id": number, "annotations": [annotation], "drafts": [], "predictions": []}
        if storage != "local":
            entry["file_upload"] = url.rpartition("/")[2]
        tasks.append(entry | {"data": {"image": url}, "meta": {}, "inner_id": number, "project": 3})
    write_json(root / f"{EXPORT}.json", tasks)
    return Expected(task, splits)


def flat_rows(located, task):
    rows = []
    for number, (scene, url) in enumerate(located, 1):
        # An annotation with no result has no member for it.
        row = {"image": url, "id": number}
        if task == "labels" and len(scene.names) > 1:
            row["choice"] = {"choices": scene.names}
        elif task in ("label", "labels") and scene.boxes:
            row["choice"] = scene.name
        elif scene.boxes:
            size = {"original_width": WIDTH, "original_height": HEIGHT}
            row["label"] = [region(box, task) | size for box in scene.boxes]
        row |= {"annotator": 1, "annotation_id": number, "created_at": TIME, "updated_at": TIME}
        rows.append(row | {"lead_time": 1.25 * number})
    return rows


def json_min(root, task, storage="upload"):
    splits, located = project(root, storage, empty=True)
    write_json(root / f"{EXPORT}.json", flat_rows(located, task))
    return Expected(task, splits)


def table(root, task, storage="upload", extension="csv"):
    splits, located = project(root, storage, empty=True)
    rows = flat_rows(located, task)
    text = io.StringIO()
    delimiter = "\t" if extension == "tsv" else ","
    writer = csv.DictWriter(text, sorted(rows[0]), quoting=csv.QUOTE_NONNUMERIC, delimiter=delimiter)
    writer.writeheader()
    for row in rows:
        nested = {key: json.dumps(value) for key, value in row.items() if isinstance(value, dict | list)}
        writer.writerow(row | nested)
    write(root / f"{EXPORT}.{extension}", text.getvalue())
    return Expected(task, splits)


def coco_export(root, task="boxes", folder="images/"):
    splits = uploads()
    write_images(root, splits)
    document = coco(
        splits["train"],
        SORTED,
        lambda scene: f"{folder}{scene.stem}.jpg",
        first_id=0,
        first_class=0,
        polygons=task == "polygons",
    )
    for annotation in document["annotations"]:
        annotation["ignore"] = 0
    write_json(root / "result.json", document | {"info": NOTES})
    return Expected(task, splits, SORTED)


def yolo_without_images(root, shape="boxes"):
    (root / "images").mkdir()
    for scene in uploads()["train"]:
        write(root / "labels" / f"{scene.stem}.txt", yolo_text(scene, SORTED, shape))
    write(root / "classes.txt", lines(SORTED))
    categories = [{"id": number, "name": name} for number, name in enumerate(SORTED)]
    write_json(root / "notes.json", {"categories": categories, "info": NOTES})


def yolo(root, shape="boxes"):
    yolo_without_images(root, shape)
    write_images(root, uploads())
    return Expected(yolo_task(shape), uploads(), SORTED)


def pascal_voc(root):
    splits = uploads()
    write_images(root, splits)
    # `annotation` and `name` also occur outside the objects.
    source = "<source><annotation>COCO2017</annotation></source><owner><name>Label Studio</name></owner>"
    for scene in splits["train"]:
        if scene.boxes:
            head = f"<folder>images</folder><filename>{scene.stem}.jpg</filename>{source}"
            text = '<?xml version="1.0" encoding="utf-8"?>\n' + voc(scene, head)
            write(root / "Annotations" / f"{scene.stem}.xml", text)
    return Expected("boxes", splits)


def brush_png(root):
    """A mask of 0 and 255 for each region, named for its task. Nothing names the image."""
    for number, scene in enumerate(uploads()["train"], 1):
        for name in scene.names:
            values = (scene.mask(SORTED) == SORTED.index(name) + 1).astype("uint8") * 255
            write_mask(root / f"task-{number}-annotation-{number}-by-1-tag-{name}-0.png", values)


EXPORTS = {
    "json-choice": partial(full_json, task="label"),
    "json-choices": partial(full_json, task="labels"),
    "json-boxes": partial(full_json, task="boxes"),
    "json-polygons": partial(full_json, task="polygons"),
    "json-local-files": partial(full_json, task="boxes", storage="local"),
    "json-original-names": partial(full_json, task="boxes", storage="originals"),
    "min-choice": partial(json_min, task="label"),
    "min-choices": partial(json_min, task="labels"),
    "min-boxes": partial(json_min, task="boxes"),
    "min-polygons": partial(json_min, task="polygons"),
    "csv-choice": partial(table, task="label"),
    "csv-choices": partial(table, task="labels"),
    "csv-boxes": partial(table, task="boxes"),
    "csv-local-files": partial(table, task="label", storage="local"),
    "csv-original-names": partial(table, task="label", storage="originals"),
    "tsv-choice": partial(table, task="label", extension="tsv"),
    "coco": coco_export,
    "coco-polygons": partial(coco_export, task="polygons"),
    "coco-from-windows": partial(coco_export, folder="images\\"),
    "coco-server-paths": partial(coco_export, folder="../../label-studio/data/media/upload/3/"),
    "yolo": yolo,
    "yolo-polygons": partial(yolo, shape="polygons"),
    "yolo-obb": partial(yolo, shape="obb"),
    "voc": pascal_voc,
}
UNPACKABLE = {"yolo-without-images": yolo_without_images, "brush-png": brush_png}
