"""A dataset whose images show their own number, for loaders that hand out nothing but pixels and labels."""

import io

import numpy as np
from PIL import Image

from .trees import Tree

SAMPLES = 43
EVERY_NUMBER = list(range(SAMPLES))


def numbered_tree() -> Tree:
    """Images 8 wide and 6 high, all of whose pixels hold their number. The label is the number's parity."""
    tree = {}
    for number in EVERY_NUMBER:
        saved = io.BytesIO()
        Image.new("RGB", (8, 6), (number,) * 3).save(saved, "PNG")
        tree[f"{('even', 'odd')[number % 2]}/{number}.png"] = saved.getvalue()
    return tree


def numbers(images) -> list[int]:
    """The number of each image in a batch, whatever the framework and the order of the axes."""
    return np.asarray(images)[:, 0, 0, 0].tolist()


def joined(batches: list[list[int]]) -> list[int]:
    return [number for batch in batches for number in batch]
