"""The generated scenes that every export describes, and the notations that tools have in common."""

import io
import json
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 80, 40
# Out of order and with a blank, so that a reader that sorts or splits the names is found out.
CLASSES = ["sail boat", "kite"]
SORTED = sorted(CLASSES)


class Box(NamedTuple):
    name: str
    left: int
    top: int
    right: int
    bottom: int

    @property
    def corners(self):
        return [self.left, self.top, self.right, self.bottom]

    @property
    def xywh(self):
        return [self.left, self.top, self.right - self.left, self.bottom - self.top]

    @property
    def triangle(self):
        """The object's outline, which fills half of its box."""
        return [(self.left, self.top), (self.right, self.top), (self.left, self.bottom)]

    @property
    def keypoints(self):
        return [(self.left, self.top, 2), (self.right, self.bottom, 1)]


@dataclass
class Scene:
    stem: str
    boxes: list[Box]

    @property
    def names(self):
        return [box.name for box in self.boxes]

    @property
    def name(self):
        """Its class where an image has only one, or None."""
        return self.names[0] if self.boxes else None

    def mask(self, classes):
        """0 for the background, and else the position in `classes` plus one."""
        values = np.zeros((HEIGHT, WIDTH), np.uint8)
        for box in self.boxes:
            values[box.top : box.bottom, box.left : box.right] = classes.index(box.name) + 1
        return values


@dataclass
class Expected:
    """What a pack should hold. The scenes of a split are known by their files' stems."""

    # "label", "labels", "boxes", "polygons", "poses" or "mask"
    task: str
    splits: dict[str, list[Scene]]
    # The classes in order, if the export numbers them.
    classes: list[str] | None = None
    # The stems for which the export has no mask.
    bare: tuple[str, ...] = ()
    # For masks in colour: the file that explains them, and the colour of each class value.
    legend: str | None = None
    colors: list[tuple[int, int, int]] | None = None


def scenes(splits, stem=lambda number: f"img_{number:03}", empty=True):
    """For each split, scenes with two objects, with one and, if `empty`, with none."""
    result = {}
    for position, split in enumerate(splits):
        shift = 4 * position
        contents = [
            [Box("sail boat", 8 + shift, 4, 32 + shift, 20), Box("kite", 44, 10 + shift, 76, 30 + shift)],
            [Box("kite", 20 + shift, 12, 60 + shift, 36)],
        ]
        if empty:
            contents.append([])
        result[split] = [Scene(stem(3 * position + i + 1), boxes) for i, boxes in enumerate(contents)]
    return result


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path, value):
    write(path, json.dumps(value))


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def encoded(image, format):
    buffer = io.BytesIO()
    image.save(buffer, format)
    return buffer.getvalue()


def photo(name):
    """An image whose colour follows from its name, in the format that the name says."""
    color = tuple(zlib.crc32(name.encode()).to_bytes(4, "big")[:3])
    format = "PNG" if name.lower().endswith(".png") else "JPEG"
    return encoded(Image.new("RGB", (WIDTH, HEIGHT), color), format)


def write_photo(path):
    write(path, photo(path.name))


def write_mask(path, values, colors=None):
    pixels = values if colors is None else np.array(colors, np.uint8)[values]
    write(path, encoded(Image.fromarray(pixels), "PNG"))


def shares(points):
    return [share for x, y in points for share in (x / WIDTH, y / HEIGHT)]


def yolo_numbers(box, shape):
    """What follows the class in a line of YOLO: "boxes", "polygons", "obb" or "poses"."""
    left, top, right, bottom = box.corners
    if shape == "polygons":
        return shares(box.triangle)
    if shape == "obb":
        return shares([(left, top), (right, top), (right, bottom), (left, bottom)])
    numbers = shares([((left + right) / 2, (top + bottom) / 2), (right - left, bottom - top)])
    if shape == "poses":
        for x, y, visibility in box.keypoints:
            numbers += [x / WIDTH, y / HEIGHT, visibility]
    return numbers


def yolo_text(scene, classes, shape="boxes"):
    rows = []
    for box in scene.boxes:
        numbers = " ".join(f"{number:.6f}" for number in yolo_numbers(box, shape))
        rows.append(f"{classes.index(box.name)} {numbers}")
    return lines(rows)


def yolo_task(shape):
    """An oriented box is expected to give at least its upright box."""
    return "boxes" if shape == "obb" else shape


def yaml_names(classes):
    return "names:\n" + lines(f"  {number}: {name}" for number, name in enumerate(classes))


def coco(group, classes, file_name, *, first_id, first_class, polygons=False):
    """The three lists of a COCO file. `file_name` makes a scene's path."""
    images, annotations = [], []
    for image_id, scene in enumerate(group, first_id):
        images.append({"id": image_id, "file_name": file_name(scene), "height": HEIGHT, "width": WIDTH})
        for box in scene.boxes:
            outline = [number for point in box.triangle for number in point]
            annotation = {
                "id": first_id + len(annotations),
                "image_id": image_id,
                "category_id": first_class + classes.index(box.name),
                "bbox": box.xywh,
                "area": box.xywh[2] * box.xywh[3],
                "segmentation": [outline] if polygons else [],
                "iscrowd": 0,
            }
            annotations.append(annotation)
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, first_class)]
    return {"categories": categories, "images": images, "annotations": annotations}


def voc(scene, head, *, number=str, depth="3", inside="", order=("xmin", "ymin", "xmax", "ymax")):
    """A VOC file that starts with `head`, and has `inside` in each object."""
    text = f"<annotation>\n{head}\n"
    text += f"<size><width>{WIDTH}</width><height>{HEIGHT}</height><depth>{depth}</depth></size>\n"
    text += "<segmented>0</segmented>\n"
    for box in scene.boxes:
        corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), box.corners, strict=True))
        bounds = "".join(f"<{tag}>{number(corners[tag])}</{tag}>" for tag in order)
        text += f"<object><name>{box.name}</name><bndbox>{bounds}</bndbox>{inside}</object>\n"
    return text + "</annotation>\n"
