"""The steps that run in Python, and the way in which each library wants to be called."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from shardpack import transforms as T
from shardpack._errors import UsageError
from shardpack._recipes import calling_albumentations, calling_v2, forms, torchvision
from shardpack._recipes.forms import Frame
from shardpack._recipes.libraries import derives_from, name_of
from shardpack._recipes.targets import Targets

Call: TypeAlias = Callable[[Any, Any, Targets, int], tuple[Any, Targets]]
"""Calls a user's object on an image, its targets and a seed."""

# Words in the names of the libraries' classes that move pixels.
_MOVING = re.compile("Affine|Aug|Crop|Elastic|Flip|ImageProcessor|Pad|Perspective|Resize|Rotat|Trim")


@dataclass
class PythonStep:
    name: str
    target: Any
    """The user's object."""
    call: Call
    takes_array: bool = False
    takes_objects: bool = False
    seconds: float = 0.0

    def run(self, image: Any, targets: Targets, seed: int) -> tuple[Any, Targets]:
        """The image and the result are each a `Frame`, or an object as another step has returned it."""
        if not self.takes_array:
            if isinstance(image, Frame):
                image = forms.to_object(image)
            return self.call(self.target, image, targets, seed)
        frame = image if isinstance(image, Frame) else forms.to_frame(image, narrowing=True)
        pixels = np.array(image) if frame is None else np.require(frame.pixels, requirements=["C", "W"])
        result, targets = self.call(self.target, pixels, targets, seed)
        # An array is only how this step sees the image. To later ones it is what it was.
        if frame is not None and isinstance(result, np.ndarray):
            made = forms.to_frame(result)
            if made is not None:
                return Frame(made.pixels, frame.form), targets
        return result, targets


def python_step(step: Any, *, has_masks: bool, has_objects: bool = False) -> PythonStep:
    name = name_of(step)
    if isinstance(step, T.Lambda):
        call = _call_with_rng if step._takes_rng else _call_plain
        return PythonStep(name, step._function, call, takes_array=True)
    if derives_from(step, "albumentations"):
        takes_objects = has_objects and calling_albumentations.takes_objects(step)
        return PythonStep(
            name, step, calling_albumentations.call, takes_array=True, takes_objects=takes_objects
        )
    has_targets = has_masks or has_objects
    if has_targets and any(map(torchvision.is_v2, type(step).__mro__)) and name != "Lambda":
        return PythonStep(name, step, calling_v2.call, takes_objects=has_objects)
    if has_targets and _moves_pixels(step):
        followers = "masks" if has_masks else "objects"
        raise UsageError(
            f"{name}: it moves pixels in Python, where {followers} cannot follow it; "
            "use a native step, or one of torchvision v2 or Albumentations"
        )
    if derives_from(step, "transformers"):
        return PythonStep(name, step, _call_hugging_face)
    return PythonStep(name, step, _call_plain)


def _moves_pixels(step: object) -> bool:
    libraries = ("torchvision", "timm", "open_clip", "transformers")
    return any(_MOVING.search(kind.__name__) for library in libraries for kind in derives_from(step, library))


def _call_plain(function: Any, image: Any, targets: Targets, _seed: int) -> tuple[Any, Targets]:
    return function(image), targets


def _call_with_rng(function: Any, image: Any, targets: Targets, seed: int) -> tuple[Any, Targets]:
    return function(image, np.random.default_rng(seed)), targets


def _call_hugging_face(processor: Any, image: Any, targets: Targets, _seed: int) -> tuple[Any, Targets]:
    tensors = "pt" if "torch" in sys.modules else "np"
    return processor(image, return_tensors=tensors)["pixel_values"][0], targets
