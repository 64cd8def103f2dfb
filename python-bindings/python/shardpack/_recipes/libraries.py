"""Recognises other libraries' objects by their exact class, since a subclass may do anything."""

import inspect
from typing import Any, NamedTuple

from shardpack import transforms as T
from shardpack._recipes import hugging_face, open_clip, timm, torchvision
from shardpack._recipes.translation import Translate, Unmatched, nothing


class Known(NamedTuple):
    translate: Translate
    is_container: bool


# The start of the names of a library's modules, with its containers and its steps.
_TABLES: dict[str, tuple[dict[str, Translate], dict[str, Translate]]] = {
    "torchvision.transforms.": (torchvision.CONTAINERS, torchvision.STEPS),
    "timm.data.": (timm.CONTAINERS, timm.STEPS),
    "open_clip.transform": (open_clip.CONTAINERS, open_clip.STEPS),
    "transformers.models.": (hugging_face.CONTAINERS, hugging_face.STEPS),
    "torch.nn.modules.": ({"Sequential": lambda step, _: T.Compose(step)}, {"Identity": nothing}),
}


def name_of(step: object) -> str:
    """The name of a function, or of an object's class."""
    return str(step.__name__ if inspect.isroutine(step) else type(step).__name__)


def derives_from(step: object, module: str) -> list[type]:
    """Those of the step's classes that come from this module or package."""
    return [kind for kind in type(step).__mro__ if f"{kind.__module__}.".startswith(f"{module}.")]


def recognise(step: Any) -> Known:
    """Raises `Unmatched`, with the reason, for a step that must run in Python."""
    known = _look_up(step if inspect.isfunction(step) else type(step))
    if known is None:
        raise Unmatched(_why_unknown(step))
    if inspect.isfunction(step):
        return known
    if getattr(step, "_forward_hooks", None) or getattr(step, "_forward_pre_hooks", None):
        raise Unmatched("it has hooks")
    replaced = [name for name in vars(step) if inspect.isfunction(getattr(type(step), name, None))]
    if replaced:
        raise Unmatched(f"its method {replaced[0]} has been replaced")
    return known


def _look_up(definition: Any) -> Known | None:
    for prefix, (containers, steps) in _TABLES.items():
        if not str(definition.__module__).startswith(prefix):
            continue
        if definition.__name__ in containers:
            return Known(containers[definition.__name__], is_container=True)
        if definition.__name__ in steps:
            return Known(steps[definition.__name__], is_container=False)
    return None


def _why_unknown(step: object) -> str:
    if inspect.isroutine(step) or name_of(step) in ("Lambda", "partial"):
        return "it is a Python function"
    if derives_from(step, "albumentations"):
        return "Albumentations runs in Python, with OpenCV's arithmetic"
    for base in type(step).__mro__[1:]:
        if _look_up(base):
            return f"it is a subclass of {base.__name__}, and may behave differently"
    return "this class has no native form"
