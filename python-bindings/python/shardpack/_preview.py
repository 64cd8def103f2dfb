"""Draws a batch as a grid of pictures, with their masks, objects and labels."""

import colorsys
import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardpack import _native
from shardpack._errors import UsageError
from shardpack._extras import needing
from shardpack._recipes.recipe import Description

with needing("pillow", {"PIL"}, "preview needs Pillow"):
    from PIL import Image, ImageDraw, ImageFont

_MIN_SIDE = 112
_MAX_SIDE = 224
# Boxes and their names need more room.
_MAX_SIDE_WITH_OBJECTS = 320
_PAGE_WIDTH = 1000
_GAP = 6
_CAPTION_HEIGHT = 18
_TINT = 0.5
# Smoothing gives every class a little, and a caption names only those that have more.
_MIN_SHARE = 0.02


def draw(
    images: Any,
    masks: Sequence[Any],
    captions: Sequence[str],
    recipe: list[Description],
    mask_fill: int,
    *,
    objects: Sequence[Any] | None = None,
    object_classes: Sequence[str] = (),
) -> Image.Image:
    """`images` are (B, H, W, C), or lists or dicts of those. A sample's views come side by side.

    `objects` has those of each sample, or a list of such for each view.
    """
    views = list(_arrays(images))
    if not views:
        raise UsageError("the transform gives nothing that can be drawn: it has no array of (H, W, C)")
    normalizations = _normalizations(recipe)
    pictures = []
    for number, view in enumerate(views):
        pictures.append(_to_bytes(view, normalizations[number % len(normalizations)]))
    for field in masks:
        view_masks = field if isinstance(field, list) else [field]
        for picture, mask in zip(pictures, view_masks, strict=False):
            _tint(picture, mask, mask_fill)
    view_objects: Sequence[Any] = []
    if objects:
        view_objects = objects if isinstance(objects[0], list) else [objects]
    for picture, of_view in zip(pictures, view_objects, strict=False):
        for pixels, of_sample in zip(picture, of_view, strict=True):
            _tint_objects(pixels, of_sample)

    longest = max(max(picture.shape[1:3]) for picture in pictures)
    zoom = min(max(longest, _MIN_SIDE), _MAX_SIDE_WITH_OBJECTS if objects else _MAX_SIDE) / longest
    strips = [[_zoomed(picture[at], zoom) for picture in pictures] for at in range(len(captions))]
    for at, strip in enumerate(strips):
        for zoomed, of_view in zip(strip, view_objects, strict=False):
            _outline_objects(zoomed, of_view[at], zoom, object_classes)
    return _page(strips, captions)


def captions(labels: NDArray[Any], classes: Sequence[str], keys: Sequence[str]) -> list[str]:
    """The names of each sample's classes, its target, or else its key."""

    def name(label: int) -> str:
        return classes[label] if label < len(classes) else str(label)

    def caption(label: Any, key: str) -> str:
        if label.ndim == 0:
            if label.dtype.kind == "f":
                return f"{label:g}"
            return name(label) if label >= 0 else key
        shown = [at for at in np.argsort(-label, kind="stable") if label[at] > label.min() + _MIN_SHARE]
        shown = shown or np.flatnonzero(label).tolist()
        parts = [name(at) if label[at] == 1 else f"{name(at)} {label[at]:.0%}" for at in shown]
        return ", ".join(parts) or key

    return list(map(caption, labels, keys))


def save(page: Image.Image, path: str | os.PathLike[str]) -> None:
    """Replaces an earlier file only once the new one is whole."""
    if not isinstance(path, str | os.PathLike) or not os.path.isfile(path):
        # Pillow removes a file of its own making if it fails.
        page.save(path)
        return
    target = Path(path).resolve()
    partial = target.with_name(f".{secrets.token_hex(8)}{Path(path).suffix}")
    try:
        page.save(partial)
        try:
            partial.replace(target)
        except OSError:
            # A blob mount has no rename.
            shutil.copyfile(partial, target)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _arrays(images: Any) -> Iterator[NDArray[Any]]:
    if isinstance(images, dict | list):
        parts = images.values() if isinstance(images, dict) else images
        for part in parts:
            yield from _arrays(part)
    elif isinstance(images, np.ndarray) and images.ndim == 5:
        yield from _arrays(list(images.swapaxes(0, 1)))
    elif isinstance(images, np.ndarray) and images.ndim == 4 and images.shape[3] <= 4:
        yield images


def _normalizations(steps: list[Description]) -> list[list[Description]]:
    """For each view, the `Normalize` steps that every sample gets."""
    found: list[list[Description]] = [[]]
    for step in steps:
        if step["name"] == "Normalize":
            found = [[*of_view, step] for of_view in found]
        elif step["name"] == "Compose":
            found = [[*of_view, *_normalizations(step["transforms"])[0]] for of_view in found]
        elif step["name"] == "Views":
            found = [[*found[0], *_normalizations(view)[0]] for view in step["views"]]
    return found


def _to_bytes(images: NDArray[Any], normalizations: list[Description]) -> NDArray[np.uint8]:
    """RGB, with any `Normalize` undone. Values that are then on no usual scale are stretched."""
    rgb = images[..., :3] if images.shape[3] >= 3 else images[..., [0, 0, 0]]
    values = np.nan_to_num(rgb).astype(np.float32)
    if images.dtype != np.uint8:
        for step in reversed(normalizations):
            values = values * np.float32(step["std"]) + np.float32(step["mean"])
        low, high = np.percentile(values, (2, 98))
        if low > -0.1 and high < 1.1:
            values *= 255
        elif not (low > -1 and 16 < high < 256):
            values = (values - low) * (255 / max(high - low, 1e-9))
    return np.asarray(values.round().clip(0, 255), np.uint8)


def _tint(pictures: NDArray[np.uint8], masks: NDArray[Any], fill: int) -> None:
    """Gives each value but 0 a colour of its own. The fill, which usually means "ignore", is white."""
    if masks.shape[:3] != pictures.shape[:3]:
        return
    if masks.ndim == 4 and masks.shape[3] >= 3:
        colours = masks[..., :3]
        shown = masks[..., :3].any(axis=3)
    else:
        values = masks if masks.ndim == 3 else masks[..., 0]
        palette = np.array([_colour(value) for value in range(256)])
        colours = palette[values.astype(np.uint8)]
        shown = values != 0
        colours[values == fill] = 255
    pictures[shown] = pictures[shown] * (1 - _TINT) + colours[shown] * _TINT


def _colour(number: int) -> tuple[int, int, int]:
    """Steps of the golden ratio keep the hues of neighbouring numbers apart."""
    red, green, blue = colorsys.hsv_to_rgb(number * 0.618034 % 1, 1, 255)
    return round(red), round(green), round(blue)


def _tint_objects(pixels: NDArray[np.uint8], objects: _native.Objects) -> None:
    """Objects lie on the top left of a picture that is padded."""
    height, width = objects.size
    unpadded = pixels[:height, :width]
    if objects.masks is None or unpadded.shape[:2] != objects.size:
        return
    for mask, label in zip(objects.masks, objects.labels.tolist(), strict=True):
        shown = mask != 0
        unpadded[shown] = unpadded[shown] * (1 - _TINT) + np.multiply(_colour(label), _TINT)


def _outline_objects(
    picture: Image.Image, objects: _native.Objects, zoom: float, classes: Sequence[str]
) -> None:
    """Draws each one's box, its class's name and its keypoints, in its class's colour."""
    pen = ImageDraw.Draw(picture)
    font = ImageFont.load_default(10)
    last_pixel = [picture.width - 1, picture.height - 1]
    corners = np.nan_to_num(objects.boxes * zoom).reshape(-1, 2, 2).clip(0, last_pixel)
    # A box of a faulty annotation may be inside out.
    boxes = np.sort(corners, axis=1).reshape(-1, 4).tolist()
    labels = objects.labels.tolist()
    for box, label in zip(boxes, labels, strict=True):
        name = " ".join(classes[label][:40].split()) if label < len(classes) else str(label)
        corner = box[0] + 1, box[1]
        pen.rectangle(box, outline=_colour(label))
        pen.rectangle(pen.textbbox(corner, name, font), fill="black")
        pen.text(corner, name, "white", font)

    if objects.keypoints is None:
        return
    for keypoints, label in zip(objects.keypoints, labels, strict=True):
        for x, y in (keypoints[keypoints[:, 2] != 0, :2] * zoom).tolist():
            pen.ellipse((x - 2, y - 2, x + 2, y + 2), fill=_colour(label), outline="white")


def _zoomed(pixels: NDArray[np.uint8], zoom: float) -> Image.Image:
    height, width = (max(round(length * zoom), 1) for length in pixels.shape[:2])
    resampling = Image.Resampling.NEAREST if zoom > 1 else Image.Resampling.BICUBIC
    return Image.fromarray(pixels).resize((width, height), resampling)


def _page(strips: list[list[Image.Image]], texts: Sequence[str]) -> Image.Image:
    width = max(sum(picture.width + 1 for picture in strips[0]) - 1, _MIN_SIDE)
    height = max(picture.height for picture in strips[0])
    columns = min(max(_PAGE_WIDTH // (width + _GAP), 1), len(strips))
    rows = -(-len(strips) // columns)
    cell_width = width + _GAP
    cell_height = height + _CAPTION_HEIGHT + _GAP
    page = Image.new("RGB", (columns * cell_width + _GAP, rows * cell_height + _GAP), "white")
    font = ImageFont.load_default(12)
    for number, (strip, text) in enumerate(zip(strips, texts, strict=True)):
        left = _GAP + number % columns * cell_width
        top = _GAP + number // columns * cell_height
        # A picture of its own cuts a long caption off at the cell's edge.
        caption = Image.new("RGB", (width, _CAPTION_HEIGHT), "white")
        ImageDraw.Draw(caption).text((0, 2), " ".join(text[:200].split()), "black", font)
        page.paste(caption, (left, top + height))
        for picture in strip:
            page.paste(picture, (left, top))
            left += picture.width + 1
    return page
