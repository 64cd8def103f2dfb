"""Steps for `shardpack.Loader`, with the names, arguments and defaults of torchvision's.

They only describe the work, and need no framework. The loader does it on native threads. It takes the
objects of torchvision, timm, open_clip, Hugging Face and Albumentations too, also in one list with these.
"""

from typing import TYPE_CHECKING

from shardpack._keywords import no_attribute
from shardpack.transforms._base import Transform
from shardpack.transforms._color import (
    ColorJitter,
    GaussianBlur,
    GaussianNoise,
    Grayscale,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from shardpack.transforms._containers import Compose, Lambda, RandomApply, RandomChoice, RandomOrder, Views
from shardpack.transforms._detection import (
    Letterbox,
    RandomIoUCrop,
    RandomPhotometricDistort,
    RandomShortestSize,
    RandomZoomOut,
    SanitizeBoundingBoxes,
    ScaleJitter,
)
from shardpack.transforms._geometry import (
    CenterCrop,
    Pad,
    RandomAffine,
    RandomCrop,
    RandomHorizontalFlip,
    RandomPerspective,
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
    Resize,
)
from shardpack.transforms._policies import (
    AutoAugment,
    CutMix,
    MixUp,
    RandAugment,
    RandomErasing,
    TrivialAugmentWide,
)
from shardpack.transforms._types import Normalize, ToDtype, ToTensor

__all__ = [
    "AutoAugment",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "CutMix",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "Lambda",
    "Letterbox",
    "MixUp",
    "Normalize",
    "Pad",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomOrder",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "ToDtype",
    "ToTensor",
    "Transform",
    "TrivialAugmentWide",
    "Views",
]

# Pickles and `help` then show the names by which users know them.
for _name in __all__:
    globals()[_name].__module__ = __name__

_HINTS = {
    **dict.fromkeys(
        ("PILToTensor", "ToImage", "ToPureTensor"), "leave it out: shardpack.torch.Loader yields tensors"
    ),
    "AutoAugmentPolicy": 'give the name, as in policy="cifar10"',
    "InterpolationMode": 'give the name, as in interpolation="bicubic"',
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise no_attribute(__name__, name, __all__, _HINTS)
