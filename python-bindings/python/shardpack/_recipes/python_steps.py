"""The steps that run in Python, and the way in which each library wants to be called."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from shardpack import transforms as T
from shardpack._errors import UsageError
from shardpack._recipes import forms, torchvision
from shardpack._recipes.forms import Frame
from shardpack._recipes.libraries import derives_from, name_of

Masks: TypeAlias = list[NDArray[Any]]
"""Each is (H, W, C)."""

Call: TypeAlias = Callable[[Any, Any, Masks, int], tuple[Any, Masks]]
"""Calls a user's object on an image, its masks and a seed."""

# Words in the names of the libraries' classes that move pixels.
_MOVING = re.compile("Affine|Aug|Crop|Elastic|Flip|ImageProcessor|Pad|Perspective|Resize|Rotat|Trim")


@dataclass
class PythonStep:
    name: str
    target: Any
    """The user's object."""
    call: Call
    takes_array: bool = False
    seconds: float = 0.0

    def run(self, image: Any, masks: Masks, seed: int) -> tuple[Any, Masks]:
        """The image and the result are each a `Frame`, or an object as another step has returned it."""
        if not self.takes_array:
            if isinstance(image, Frame):
                image = forms.to_object(image)
            return self.call(self.target, image, masks, seed)
        frame = image if isinstance(image, Frame) else forms.to_frame(image, narrowing=True)
        pixels = np.array(image) if frame is None else np.require(frame.pixels, requirements=["C", "W"])
        result, masks = self.call(self.target, pixels, masks, seed)
        # An array is only how this step sees the image. To later ones it is what it was.
        if frame is not None and isinstance(result, np.ndarray):
            made = forms.to_frame(result)
            if made is not None:
                return Frame(made.pixels, frame.form), masks
        return result, masks


def python_step(step: Any, *, has_masks: bool) -> PythonStep:
    name = name_of(step)
    if isinstance(step, T.Lambda):
        call = _call_with_rng if step._takes_rng else _call_plain
        return PythonStep(name, step._function, call, takes_array=True)
    if derives_from(step, "albumentations"):
        return PythonStep(name, step, _call_albumentations, takes_array=True)
    if has_masks and any(map(torchvision.is_v2, type(step).__mro__)) and name != "Lambda":
        return PythonStep(name, step, _call_v2_with_masks)
    if has_masks and _moves_pixels(step):
        raise UsageError(
            f"{name}: it moves pixels in Python, where masks cannot follow it; "
            "use a native step, or one of torchvision v2 or Albumentations"
        )
    if derives_from(step, "transformers"):
        return PythonStep(name, step, _call_hugging_face)
    return PythonStep(name, step, _call_plain)


def _moves_pixels(step: object) -> bool:
    libraries = ("torchvision", "timm", "open_clip", "transformers")
    return any(_MOVING.search(kind.__name__) for library in libraries for kind in derives_from(step, library))


def _call_plain(function: Any, image: Any, masks: Masks, _seed: int) -> tuple[Any, Masks]:
    return function(image), masks


def _call_with_rng(function: Any, image: Any, masks: Masks, seed: int) -> tuple[Any, Masks]:
    return function(image, np.random.default_rng(seed)), masks


def _call_hugging_face(processor: Any, image: Any, masks: Masks, _seed: int) -> tuple[Any, Masks]:
    tensors = "pt" if "torch" in sys.modules else "np"
    return processor(image, return_tensors=tensors)["pixel_values"][0], masks


def _call_albumentations(transform: Any, image: Any, masks: Masks, _seed: int) -> tuple[Any, Masks]:
    if not masks:
        return transform(image=image)["image"], masks
    # As the channels of one mask, they may differ in type and in depth.
    together = np.concatenate(masks, axis=2)
    result = transform(image=image, mask=together)
    moved = np.atleast_3d(result["mask"])
    if moved.shape[2] != together.shape[2]:
        moved = moved.transpose(1, 2, 0)
    parts = np.split(moved, np.cumsum([mask.shape[2] for mask in masks[:-1]], dtype=int), axis=2)
    return result["image"], [part.astype(mask.dtype) for part, mask in zip(parts, masks, strict=True)]


def _call_v2_with_masks(transform: Any, image: Any, masks: Masks, _seed: int) -> tuple[Any, Masks]:
    as_mask = sys.modules["torchvision.tv_tensors"].Mask
    # PyTorch has few kernels for uint16.
    given = [as_mask(mask.transpose(2, 0, 1).astype(np.int32, order="C")) for mask in masks]
    image, *moved = transform(image, *given)
    arrays = [mask.numpy().transpose(1, 2, 0) for mask in moved]
    return image, [new.astype(old.dtype) for new, old in zip(arrays, masks, strict=True)]
