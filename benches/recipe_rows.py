"""The `recipes` suite: published training recipes, beside `ImageFolder`, Albumentations and DALI."""

import functools
from dataclasses import replace

from subject import Subject
from table import Row
from training import in_own_process

# Each with its name in the table, and its target against `ImageFolder`.
_RECIPES = {
    "timm": ("timm's default", 4),
    "deit": ("DeiT", 6),
    "deit-mixup": ("DeiT with timm's Mixup", 4),
    "resnet": ("torchvision's ResNet v2", 4),
    "simclr": ("two views, as in SimCLR", 12),
    "dino": ("ten views, as in DINO", 8),
    "python-step": ("timm's default with a Python step", 2),
}
_PEER_TARGET = 2


def compare(recipe: str, subject: Subject, repeats: int) -> list[Row]:
    """Each rival has several ways to run, and its fastest counts. The targets are for later epochs."""
    rates: dict[str, float] = in_own_process("recipes_torch", "compare", subject, repeats, recipe)
    work, folder_target = _RECIPES[recipe]
    rows = []
    for rival, target in (
        ("ImageFolder", folder_target),
        ("Albumentations", _PEER_TARGET),
        ("DALI", _PEER_TARGET),
    ):
        if ways := [way for way in rates if way.startswith(rival)]:
            fastest = max(ways, key=rates.__getitem__)
            rows.append(Row(work, subject.name, "images/s", rates["ours"], fastest, rates[fastest], target))
    first_epoch = replace(rows[0], work=f"{work}, first epoch", ours=rates["ours, first epoch"], target=None)
    return [*rows, first_epoch]


ROWS = {recipe: functools.partial(compare, recipe) for recipe in _RECIPES}
