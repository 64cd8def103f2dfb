"""What timm's `create_transform` is made of, beside torchvision's classes, and its `Mixup`."""

import math
import sys
from collections.abc import Callable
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
    to_plain_tensor,
    to_tensor_unless_one,
)
from shardpack.transforms import _arguments as parse

_ENHANCEMENTS = ("Brightness", "Color", "Contrast", "Posterize", "Sharpness", "Solarize")
_OPERATIONS = {
    *_ENHANCEMENTS,
    *(f"{name}Increasing" for name in _ENHANCEMENTS),
    *("AutoContrast", "Desaturate", "Equalize", "GaussianBlur", "GaussianBlurRand", "Invert"),
    *("PosterizeOriginal", "Rotate", "ShearX", "ShearY", "SolarizeAdd"),
    *("TranslateX", "TranslateXRel", "TranslateY", "TranslateYRel"),
}


def _alternatives(interpolation: object) -> list[object]:
    return list(interpolation) if isinstance(interpolation, list | tuple) else [interpolation]


def _with_each_filter(step: Any, context: Context, make: Callable[[Any], T.Transform]) -> T.Transform:
    """timm draws a filter for each image if it has several."""
    options = [make(resizing_filter(each, context)) for each in _alternatives(step.interpolation)]
    return options[0] if len(options) == 1 else T.RandomChoice(options)


def _random_resized_crop(step: Any, context: Context) -> T.Transform:
    def crop(interpolation: Any) -> T.Transform:
        return T.RandomResizedCrop(step.size, step.scale, step.ratio, interpolation)

    return _with_each_filter(step, context, crop)


def _resize_keep_ratio(step: Any, context: Context) -> T.Transform:
    scales_area = bool(step.random_scale_area)

    def resize(interpolation: str) -> T.Transform:
        return resize_keeping_ratio(step, interpolation, scales_area=scales_area)

    return _with_each_filter(step, context, resize)


def _operation(operation: Any) -> dict[str, object]:
    module = sys.modules["timm.data.auto_augment"]
    name = getattr(operation, "name", None)
    if type(operation) is not module.AugmentOp or name not in _OPERATIONS:
        raise Unmatched(f"its operation {name or type(operation).__name__} is not native")
    is_unchanged = (
        getattr(operation.aug_fn, "__module__", None) == module.__name__
        and _are_alike(operation.aug_fn, module.NAME_TO_OP[name])
        and _are_alike(operation.level_fn, module.LEVEL_TO_ARG[name])
    )
    if not is_unchanged:
        raise Unmatched(f"its operation {name} has been changed")

    magnitude = parse.number("magnitude", operation.magnitude)
    if operation.magnitude_std == math.inf:
        distribution = {"up_to": magnitude}
    else:
        distribution = {
            "mean": magnitude,
            "std": max(parse.number("magnitude_std", operation.magnitude_std), 0),
        }
    if name.endswith("Rel"):
        translation = operation.hparams.get("translate_pct", 0.45)
    else:
        translation = operation.hparams.get("translate_const", 0)
    return {
        "kind": name,
        "p": parse.number("prob", operation.prob),
        "magnitude": distribution,
        "magnitude_max": parse.number("magnitude_max", operation.magnitude_max or 10),
        "translation": parse.number("the translation", translation),
        "fill": parse.colour(operation.kwargs["fillcolor"]),
        "interpolations": list(map(parse.interpolation_name, _alternatives(operation.kwargs["resample"]))),
    }


def _are_alike(first: object, second: object) -> bool:
    """Compares functions. Pickling makes a copy of a `functools.partial`, which is then equal to no other."""

    def parts(function: object) -> tuple[object, object]:
        return getattr(function, "func", function), getattr(function, "keywords", None)

    return parts(first) == parts(second)


def _rand_augment(step: Any, _: Context) -> T.Transform:
    weights = None if step.choice_weights is None else parse.numbers("choice_weights", step.choice_weights)
    choices = [[_operation(operation)] for operation in step.ops]
    return Extension(
        "TimmAugment", choices=choices, draws=parse.whole("num_layers", step.num_layers), weights=weights
    )


def _auto_augment(step: Any, _: Context) -> T.Transform:
    choices = [list(map(_operation, operations)) for operations in step.policy]
    return Extension("TimmAugment", choices=choices, draws=1, weights=None)


def _aug_mix(step: Any, _: Context) -> T.Transform:
    # `blended` reaches the same sum in another order.
    return Extension(
        "TimmAugMix",
        operations=list(map(_operation, step.ops)),
        alpha=parse.number("alpha", step.alpha),
        width=parse.whole("width", step.width),
        depth=parse.whole("depth", step.depth) if step.depth > 0 else None,
    )


def _random_erasing(step: Any, _: Context) -> T.Transform:
    return Extension(
        "TimmErasing",
        p=parse.number("probability", step.probability),
        scale=parse.numbers("the area", (step.min_area, step.max_area)),
        ratio=parse.numbers("the aspect ratio", [math.exp(value) for value in step.log_aspect_ratio]),
        count=(parse.whole("min_count", step.min_count), parse.whole("max_count", step.max_count)),
        mode=step.mode or "const",
    )


def _mixup(step: Any, _: Context) -> T.Transform:
    shares = None if step.cutmix_minmax is None else parse.numbers("cutmix_minmax", step.cutmix_minmax, (2,))
    return Extension(
        "TimmMixup",
        mixup_alpha=parse.number("mixup_alpha", step.mixup_alpha),
        cutmix_alpha=parse.number("cutmix_alpha", step.cutmix_alpha),
        cutmix_minmax=shares,
        prob=parse.number("prob", step.mix_prob) if step.mixup_enabled else 0.0,
        switch_prob=parse.number("switch_prob", step.switch_prob),
        mode=step.mode if step.mode in ("pair", "elem") else "batch",
        correct_lam=bool(step.correct_lam),
        label_smoothing=parse.number("label_smoothing", step.label_smoothing),
        num_classes=parse.whole("num_classes", step.num_classes),
        multi_label=bool(getattr(step, "multi_label", False)),
    )


def _to_tensor(step: Any, _: Context) -> T.Transform:
    if str(step.dtype) not in ("torch.uint8", "torch.float16", "torch.float32"):
        raise Unmatched(f"{step.dtype} is not native: uint8, float16 and float32 are")
    return T.ToDtype(step.dtype, scale=False)


CONTAINERS: dict[str, Translate] = {}

STEPS: dict[str, Translate] = {
    "RandomResizedCropAndInterpolation": _random_resized_crop,
    "ResizeKeepRatio": _resize_keep_ratio,
    "CenterCropOrPad": lambda step, _: center_crop(step.size, fill=step.fill, padding_mode=step.padding_mode),
    "RandomCropOrPad": lambda step, _: T.RandomCrop(step.size, None, True, step.fill, step.padding_mode),
    "TrimBorder": lambda step, _: T.Pad(-step.border_size),
    "RandAugment": _rand_augment,
    "AutoAugment": _auto_augment,
    "AugMixAugment": _aug_mix,
    "RandomErasing": _random_erasing,
    "MaybeToTensor": to_tensor_unless_one,
    "MaybePILToTensor": to_plain_tensor,
    "ToTensor": _to_tensor,
    "Mixup": _mixup,
    "FastCollateMixup": _mixup,
}
