"""Small COCO, VOC and YOLO trees with generated images and seeded annotations."""

import json
from pathlib import Path

import numpy as np
from blake3 import blake3
from PIL import Image
from pycocotools import mask as coco_mask

import shardpack as sp

# Heights and widths.
SIZES = [(48, 64), (64, 48), (60, 60), (41, 97), (80, 53)]
CATEGORIES = {1: "person", 3: "car", 18: "dog", 90: "brush"}
KEYPOINTS = ["nose"] + [
    f"{side}_{part}"
    for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
    for side in ("left", "right")
]
NAMES = ["cat", "dog", "bird"]


def write_image(path: Path, size: tuple[int, int], rng: np.random.Generator) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8))
    coarse.resize(size[::-1], Image.Resampling.BILINEAR).save(path)


def random_box(size: tuple[int, int], rng: np.random.Generator) -> list[int]:
    """Left, top, right and bottom, with sides of at least 12 pixels."""
    height, width = size
    left, top = int(rng.integers(0, width - 12)), int(rng.integers(0, height - 12))
    return [left, top, int(rng.integers(left + 12, width + 1)), int(rng.integers(top + 12, height + 1))]


def polygon_in(box: list[int], rng: np.random.Generator) -> list[float]:
    """One corner on each side of the box, so that the box encloses it exactly."""
    left, top, right, bottom = box
    x0, x1 = rng.uniform(left + 2, right - 2, 2).round(2).tolist()
    y0, y1 = rng.uniform(top + 2, bottom - 2, 2).round(2).tolist()
    return [x0, top, right, y0, x1, bottom, left, y1]


def run_lengths(mask: np.ndarray) -> dict:
    """COCO's uncompressed form."""
    flat = mask.flatten(order="F")
    changes = np.flatnonzero(np.diff(flat, prepend=0))
    return {"size": list(mask.shape), "counts": np.diff([0, *changes, flat.size]).tolist()}


def _instance(size: tuple[int, int], rng: np.random.Generator, form: str) -> dict:
    left, top, right, bottom = box = random_box(size, rng)
    segmentation = [polygon_in(box, rng)]
    rle = coco_mask.merge(coco_mask.frPyObjects(segmentation, *size))
    if form == "crowd":
        mask = np.zeros(size, np.uint8)
        mask[top:bottom, left:right] = 1
        mask[top + 3 : bottom - 3, left + 3 : right - 3] = 0
        segmentation, rle = run_lengths(mask), coco_mask.encode(np.asfortranarray(mask))
    elif form == "compressed":
        segmentation = {"size": list(size), "counts": rle["counts"].decode()}
    return {
        "bbox": [left, top, right - left, bottom - top],
        "area": float(coco_mask.area(rle)),
        "iscrowd": int(form == "crowd"),
        "segmentation": segmentation,
    }


def _pose(bbox: list[int], rng: np.random.Generator) -> dict:
    left, top, width, height = bbox
    points = rng.integers([left + 1, top + 1, 1], [left + width, top + height, 3], (len(KEYPOINTS), 3))
    points[rng.choice(len(KEYPOINTS), 3, replace=False)] = 0
    return {"keypoints": points.flatten().tolist(), "num_keypoints": len(KEYPOINTS) - 3}


def coco_tree(root: Path, images: int = 12, *, seed: int = 0, keypoints: bool = False) -> Path:
    """Writes `train2017/` and returns its annotations. Image n has the key `f"{n:04}"` and the id 100 + 3n.

    Image 0 has a crowd as plain run lengths, image 1 has no annotations, and image 2 has a mask as
    compressed run lengths. All other masks are polygons. With `keypoints`, the people have COCO's 17.
    """
    rng = np.random.default_rng(seed)
    records, annotations = [], []
    for number in range(images):
        size = SIZES[number % len(SIZES)]
        image = {"id": 100 + 3 * number, "file_name": f"{number:04}.jpg", "height": size[0], "width": size[1]}
        records.append(image)
        write_image(root / "train2017" / image["file_name"], size, rng)
        forms = ["polygon"] * int(rng.integers(1, 4))
        forms = {0: [*forms, "crowd"], 1: [], 2: [*forms, "compressed"]}.get(number, forms)
        for form in forms:
            category = list(CATEGORIES)[len(annotations) % len(CATEGORIES)]
            annotation = {"id": len(annotations) + 1, "image_id": image["id"], "category_id": category}
            annotation |= _instance(size, rng, form)
            if keypoints and category == 1:
                annotation |= _pose(annotation["bbox"], rng)
            elif keypoints:
                annotation |= {"keypoints": [0] * 3 * len(KEYPOINTS), "num_keypoints": 0}
            annotations.append(annotation)
    categories = [{"id": number, "name": name} for number, name in CATEGORIES.items()]
    if keypoints:
        categories[0]["keypoints"] = KEYPOINTS
    path = root / "annotations" / "instances_train2017.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    document = {"info": {}, "images": records, "annotations": annotations, "categories": categories}
    path.write_text(json.dumps(document))
    return path


def voc_xml(size: tuple[int, int], objects: list[tuple[str, list]]) -> str:
    """For a height and width, and each object's name and corners."""
    xml = f"<annotation>\n<size><width>{size[1]}</width><height>{size[0]}</height><depth>3</depth></size>\n"
    for name, box in objects:
        tags = ("xmin", "ymin", "xmax", "ymax")
        corners = "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, box, strict=True))
        xml += f"<object><name>{name}</name><difficult>0</difficult><bndbox>{corners}</bndbox></object>\n"
    return xml + "</annotation>\n"


def _named_boxes(folder: Path, images: int, seed: int) -> dict[str, list[tuple[str, list[int]]]]:
    rng = np.random.default_rng(seed)
    truth = {}
    for number in range(images):
        size = SIZES[number % len(SIZES)]
        write_image(folder / f"{number:04}.jpg", size, rng)
        count = 0 if number == 1 else int(rng.integers(1, 4))
        truth[f"{number:04}"] = [(NAMES[(number + at) % 3], random_box(size, rng)) for at in range(count)]
    return truth


def voc_tree(root: Path, images: int = 12, *, seed: int = 0) -> dict[str, list[tuple[str, list[int]]]]:
    """Returns each key's objects as a name and corners. Image 1 has none."""
    truth = _named_boxes(root / "JPEGImages", images, seed)
    (root / "Annotations").mkdir(exist_ok=True)
    for number, (key, objects) in enumerate(truth.items()):
        (root / "Annotations" / f"{key}.xml").write_text(voc_xml(SIZES[number % len(SIZES)], objects))
    return truth


def yolo_tree(root: Path, images: int = 12, *, seed: int = 0) -> dict[str, list[tuple[str, list[int]]]]:
    """Returns each key's objects as a name and corners. Image 1 has no file of labels."""
    truth = _named_boxes(root / "images" / "train", images, seed)
    (root / "labels" / "train").mkdir(parents=True, exist_ok=True)
    (root / "data.yaml").write_text(f"train: images/train\nnames: {json.dumps(NAMES)}\n")
    for number, (key, objects) in enumerate(truth.items()):
        height, width = SIZES[number % len(SIZES)]
        text = ""
        for name, (left, top, right, bottom) in objects:
            centre = f"{(left + right) / 2 / width} {(top + bottom) / 2 / height}"
            text += f"{NAMES.index(name)} {centre} {(right - left) / width} {(bottom - top) / height}\n"
        if text:
            (root / "labels" / "train" / f"{key}.txt").write_text(text)
    return truth


def named_boxes(dataset: sp.Dataset) -> dict[str, list[tuple[str, list[int]]]]:
    """A dataset's objects in the form that `voc_tree` returns."""
    classes, found = dataset.object_classes, {}
    for sample in dataset:
        objects = sample.objects
        pairs = zip(objects.labels, objects.boxes.round().tolist(), strict=True)
        found[sample.key] = [(classes[label], box) for label, box in pairs]
    return found


def as_version_1(dest: Path) -> Path:
    """Takes out the tables of objects and the kept files, which is all that version 1 did not write."""
    manifest = json.loads((dest / "manifest.json").read_bytes())
    del manifest["fingerprint"]
    for generation in manifest["generations"]:
        generation.pop("objects", None)
        for recorded in generation.get("inputs", []):
            if kept := recorded.pop("kept", None):
                (dest / kept["path"]).unlink(missing_ok=True)
    body = (json.dumps(manifest, indent=2).removesuffix("\n}") + ",\n  ").encode()
    (dest / "manifest.json").write_bytes(
        body + b'"fingerprint": "%s"\n}\n' % blake3(body).hexdigest().encode()
    )
    return dest
