"""The sets of the `tasks` suite, made once from the photos. Their objects and captions are generated."""

import functools
import json
import math
import os
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from image_sets import PHOTOS, SETS, made_once

COCO_IMAGES = "train2017"
COCO_FILE = "annotations/instances_train2017.json"
COCO_WIDTH = 640

_CATEGORIES = 80
_WORDS = "a the two small old red cat rocket cup flower temple motorcycle on beside under table sky street"


def spread(name: str, count: int) -> list[Path]:
    """So many of a set's files, taken evenly from all its classes."""
    files = sorted(SETS[name]().glob("*/*"))
    return [files[number * len(files) // count] for number in range(count)]


def linked(files: Sequence[Path], tree: Path) -> Path:
    """Links files into class folders under `tree`."""
    for path in files:
        folder = tree / path.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        os.link(path, folder / path.name)
    return tree


def captioned(count: int) -> Path:
    """Photos, each beside a caption of about a dozen words that no other has."""
    write = functools.partial(_write_captioned, count)
    return made_once(f"captioned-{count}", write, recipe=PHOTOS.recipe)


def _write_captioned(count: int, root: Path) -> None:
    rng = random.Random("captioned")
    for path in spread("photos", count):
        os.link(path, root / path.name)
        words = rng.choices(_WORDS.split(), k=rng.randint(6, 16))
        (root / f"{path.stem}.txt").write_text(" ".join([*words, path.stem]))


def detection(count: int) -> Path:
    """Photos of about 640 x 480 in COCO's layout, with 1 to 13 polygons each.

    All are saved in RGB, as 4:4:4 at quality 96.
    """
    write = functools.partial(_write_detection, count)
    return made_once(f"detection-{count}", write, recipe=PHOTOS.recipe)


def _write_detection(count: int, root: Path) -> None:
    rng = random.Random("detection")
    (root / COCO_IMAGES).mkdir()
    images = []
    annotations: list[dict[str, Any]] = []
    for image_id, path in enumerate(spread("photos", count), start=1):
        with Image.open(path) as photo:
            height = round(COCO_WIDTH * photo.height / photo.width)
            enlarged = photo.convert("RGB").resize((COCO_WIDTH, height), Image.Resampling.BICUBIC)
        enlarged.save(root / COCO_IMAGES / path.name, quality=96, subsampling=0)
        images.append({"id": image_id, "file_name": path.name, "width": COCO_WIDTH, "height": height})
        for _ in range(rng.randint(1, 13)):
            ids = {"id": len(annotations) + 1, "image_id": image_id}
            annotations.append(ids | _draw_object(rng, COCO_WIDTH, height))
    categories = [{"id": number, "name": f"class{number}"} for number in range(1, _CATEGORIES + 1)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (root / COCO_FILE).parent.mkdir()
    (root / COCO_FILE).write_text(json.dumps(content))


def _draw_object(rng: random.Random, width: int, height: int) -> dict[str, Any]:
    """A ragged ellipse inside the image. Small ones are the most common, but none shrinks below a pixel."""
    radius = 16 * 10 ** rng.random()
    radius_x = min(radius * rng.uniform(0.7, 1.3), width / 2)
    radius_y = min(radius * rng.uniform(0.7, 1.3), height / 2)
    centre_x = rng.uniform(radius_x, width - radius_x)
    centre_y = rng.uniform(radius_y, height - radius_y)
    corners = rng.randint(8, 40)
    xs = []
    ys = []
    for corner in range(corners):
        angle = math.tau * corner / corners
        reach = rng.uniform(0.7, 1)
        xs.append(round(centre_x + reach * radius_x * math.cos(angle), 2))
        ys.append(round(centre_y + reach * radius_y * math.sin(angle), 2))
    twice_the_area = sum(xs[n - 1] * ys[n] - xs[n] * ys[n - 1] for n in range(corners))
    return {
        "category_id": rng.randint(1, _CATEGORIES),
        "segmentation": [[value for point in zip(xs, ys, strict=True) for value in point]],
        "bbox": [min(xs), min(ys), round(max(xs) - min(xs), 2), round(max(ys) - min(ys), 2)],
        "area": round(twice_the_area / 2, 2),
        "iscrowd": 0,
    }
