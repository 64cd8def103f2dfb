"""What open_clip's `image_transform` is made of, beside torchvision's classes."""

from typing import Any

from shardpack import transforms as T
from shardpack._recipes.translation import (
    Context,
    Extension,
    Translate,
    Unmatched,
    center_crop,
    resize_keeping_ratio,
    resizing_filter,
)


def _resize_keep_ratio(step: Any, context: Context) -> T.Transform:
    if step.random_aspect_prob > 0:
        raise Unmatched("random_aspect_prob is not native")
    return resize_keeping_ratio(step, resizing_filter(step.interpolation, context), scales_area=False)


def _convert_mode(step: Any, context: Context) -> T.Transform:
    if context.form in ("tensor", "tv_image"):
        return T.Compose([])
    if step.mode not in ("RGB", "L"):
        raise Unmatched(f"the mode {step.mode} is not native")
    return Extension("ToRgb") if step.mode == "RGB" else T.Grayscale()


def _random_apply(step: Any, _: Context) -> T.Transform:
    return T.RandomApply([step.transf], step.p)


CONTAINERS: dict[str, Translate] = {"color_jitter": _random_apply, "gray_scale": _random_apply}

STEPS: dict[str, Translate] = {
    "ResizeKeepRatio": _resize_keep_ratio,
    "CenterCropOrPad": lambda step, _: center_crop(step.size, fill=step.fill),
    "MaybeConvertMode": _convert_mode,
    "_convert_to_rgb": lambda *_: Extension("ToRgb"),
    "MaybeToTensor": lambda *_: T.ToTensor(),
}
