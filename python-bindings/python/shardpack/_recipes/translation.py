"""What the tables of the libraries' classes have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from shardpack import transforms as T
from shardpack.transforms import _arguments as parse


class Unmatched(Exception):
    """A known class is used in a way that has no native form. The message says why it then runs in Python."""


@dataclass(frozen=True)
class Context:
    """What is known where a step stands in its recipe."""

    form: str | None
    """The kind of object that the step would get in its own library, if that is the same for every sample."""
    mask_fill: int | None
    """None if there are no masks."""


Translate: TypeAlias = Callable[[Any, Context], T.Transform]
"""Makes native steps of a library's object. A container's own steps are translated later."""


class Extension(T.Transform):
    """A native step that has no public name. The arguments are those of its variant in the native code."""

    def __init__(self, name: str, **arguments: object) -> None:
        super().__init__(step={"name": name, **arguments})


def nothing(_step: Any, _context: Context) -> T.Transform:
    return T.Compose([])


def resizing_filter(interpolation: object, context: Context, antialias: object = True) -> Any:
    """The name of a filter for resizing, if the library then resizes as Pillow does."""
    name = parse.filter_name(interpolation)
    if name in ("box", "hamming"):
        raise Unmatched(f"the {name} filter is not native")
    if context.form != "pillow" and name == "nearest":
        raise Unmatched("on a tensor, nearest picks other pixels than Pillow does; nearest-exact is native")
    if context.form != "pillow" and name != "nearest-exact" and not antialias:
        raise Unmatched("resizing a tensor with antialias=False is not native")
    return parse.interpolation_name(name)


def resize_keeping_ratio(step: Any, interpolation: str, *, scales_area: bool) -> T.Transform:
    """The `ResizeKeepRatio` of timm or of open_clip."""
    return Extension(
        "ResizeKeepRatio",
        size=parse.pair_of_pixels("size", step.size),
        longest=parse.number("longest", step.longest),
        interpolation=interpolation,
        jitter={
            "scale_prob": parse.number("random_scale_prob", step.random_scale_prob),
            "scale_range": parse.numbers("random_scale_range", step.random_scale_range, (2,)),
            "scales_area": scales_area,
            "aspect_prob": parse.number("random_aspect_prob", step.random_aspect_prob),
            "aspect_range": parse.numbers("random_aspect_range", step.random_aspect_range, (2,)),
        },
    )


def center_crop(
    size: Any, *, fill: Any = 0, padding_mode: str = "constant", rounding: str = "even"
) -> T.Transform:
    return Extension(
        "CenterCropOrPad",
        size=parse.pair_of_pixels("size", size),
        fill=parse.colour(fill),
        padding_mode=parse.padding_mode_name(padding_mode),
        rounding=rounding,
    )


def to_tensor_unless_one(_step: Any, context: Context) -> T.Transform:
    return T.ToTensor() if context.form == "pillow" else Extension("MaybeToTensor")


def to_plain_tensor(_step: Any, _context: Context) -> T.Transform:
    return Extension("ToForm", form="tensor")
