"""torchvision's transforms, v1 and v2. Their attributes are alike except where a function says otherwise."""

import math
from typing import Any

from shardpack import transforms as T
from shardpack._errors import UsageError
from shardpack._recipes.translation import (
    Context,
    Extension,
    Translate,
    Unmatched,
    nothing,
    resizing_filter,
    to_plain_tensor,
    to_tensor_unless_one,
)
from shardpack.transforms import _arguments as parse

# The key by which v2 finds an image of each form in a dict of fills or of types.
_KEYS = {"pillow": "PIL.Image.Image", "tensor": "torch.Tensor", "tv_image": "torchvision.Image"}

FIXED_FORMAT = "the boxes of objects are always XYXY; convert a batch's with torchvision.ops.box_convert"
_HIDDEN_KEYPOINTS = "keypoints that leave the image always get a visibility of 0; leave the step out"
_CUT_BOXES = "boxes are always cut to the image; leave the step out"
# Each would run in Python without an error, and its work would then be undone.
_REFUSED_WITH_OBJECTS = {
    "ConvertBoundingBoxFormat": FIXED_FORMAT,
    "SetClampingMode": _CUT_BOXES,
    "ClampKeyPoints": _HIDDEN_KEYPOINTS,
    "SanitizeKeyPoints": _HIDDEN_KEYPOINTS,
}


def is_v2(kind: type) -> bool:
    return kind.__module__.startswith("torchvision.transforms.v2")


def check_for_objects(step: object) -> None:
    """For a step that is to run in Python."""
    name = type(step).__name__
    if is_v2(type(step)) and name in _REFUSED_WITH_OBJECTS:
        raise UsageError(f"{name}: {_REFUSED_WITH_OBJECTS[name]}")


def _by_name(by_type: dict[Any, Any]) -> dict[str, Any]:
    def name(key: Any) -> str:
        if isinstance(key, str):
            return key
        module = "torchvision" if key.__module__.startswith("torchvision") else key.__module__
        return f"{module}.{key.__name__}"

    return {name(key): value for key, value in by_type.items()}


def _for_image(argument: Any, context: Context) -> Any:
    """v2 takes some arguments as a dict by the type of the input."""
    if not isinstance(argument, dict):
        return argument
    values = _by_name(argument)
    if context.form not in _KEYS and values.keys() & _KEYS.values():
        raise Unmatched("it has a value for each type of image, and the type here is not known beforehand")
    key = _KEYS.get(context.form or "")
    if key not in values and "others" not in values:
        raise Unmatched("its dict has no entry for the image")
    return values[key if key in values else "others"]


def _fill(step: Any, context: Context) -> Any:
    if isinstance(step.fill, dict) and context.mask_fill is not None:
        for_masks = _by_name(step.fill).get("torchvision.Mask", context.mask_fill)
        if for_masks != context.mask_fill:
            raise Unmatched(f"it fills masks with {for_masks}; it is native with mask_fill={for_masks}")
    return _for_image(step.fill, context)


def _resize(step: Any, context: Context) -> T.Transform:
    if step.size is None:
        raise Unmatched("size=None is not native")
    return T.Resize(step.size, resizing_filter(step.interpolation, context, step.antialias), step.max_size)


def _random_resize(step: Any, context: Context) -> T.Transform:
    min_size, max_size = parse.pixels("min_size and max_size", (step.min_size, step.max_size), (2,))
    interpolation = resizing_filter(step.interpolation, context, step.antialias)
    return Extension("RandomResize", min_size=min_size, max_size=max_size, interpolation=interpolation)


def _random_resized_crop(step: Any, context: Context) -> T.Transform:
    interpolation = resizing_filter(step.interpolation, context, step.antialias)
    return T.RandomResizedCrop(step.size, step.scale, step.ratio, interpolation)


def _random_crop(step: Any, context: Context) -> T.Transform:
    padding = step.padding
    if is_v2(type(step)) and padding is not None:
        left, right, top, bottom = padding
        padding = left, top, right, bottom
    edges = parse.edges(padding, minimum=None)
    outside = (_fill(step, context), step.padding_mode)
    # v1 pads twice where v2 pads once, and a mirror of a mirror is another picture.
    mirrors_twice = (
        step.pad_if_needed and not is_v2(type(step)) and step.padding_mode in ("reflect", "symmetric")
    )
    if min(edges) < 0 or mirrors_twice:
        return T.Compose(
            [T.Pad(edges, *outside), T.RandomCrop(step.size, None, step.pad_if_needed, *outside)]
        )
    return T.RandomCrop(step.size, edges, step.pad_if_needed, *outside)


def _is_v1_on_tensor(step: Any, context: Context) -> bool:
    return not is_v2(type(step)) and context.form in ("tensor", "tv_image")


def _grayscale(step: Any, context: Context) -> T.Transform:
    # There a grey image keeps its one channel.
    keeps_channels = step.num_output_channels == 3 and _is_v1_on_tensor(step, context)
    return T.RandomGrayscale(1) if keeps_channels else T.Grayscale(step.num_output_channels)


def _random_rotation(step: Any, context: Context) -> T.Transform:
    low, high = step.degrees
    if step.expand and low == high and low % 180 == 90 and _is_v1_on_tensor(step, context):
        raise Unmatched("v1 may add a border to a tensor's quarter turn; v2's is native")
    return T.RandomRotation(step.degrees, step.interpolation, step.expand, step.center, _fill(step, context))


def _random_affine(step: Any, context: Context) -> T.Transform:
    ranges = step.degrees, step.translate, step.scale, step.shear
    return T.RandomAffine(*ranges, step.interpolation, _fill(step, context), step.center)


def _random_perspective(step: Any, context: Context) -> T.Transform:
    return T.RandomPerspective(step.distortion_scale, step.p, step.interpolation, _fill(step, context))


def _rand_augment(step: Any, context: Context) -> T.Transform:
    strength = step.num_ops, step.magnitude, step.num_magnitude_bins
    return T.RandAugment(*strength, step.interpolation, _fill(step, context))


def _trivial_augment(step: Any, context: Context) -> T.Transform:
    return T.TrivialAugmentWide(step.num_magnitude_bins, step.interpolation, _fill(step, context))


def _auto_augment(step: Any, context: Context) -> T.Transform:
    pairs = "_policies" if is_v2(type(step)) else "policies"
    if getattr(step, pairs) != step._get_policies(step.policy):
        raise Unmatched("its policy has been changed")
    return T.AutoAugment(step.policy, step.interpolation, _fill(step, context))


def _random_erasing(step: Any, _: Context) -> T.Transform:
    return T.RandomErasing(step.p, step.scale, step.ratio, "random" if step.value is None else step.value)


def _scale_jitter(step: Any, context: Context) -> T.Transform:
    interpolation = resizing_filter(step.interpolation, context, step.antialias)
    return T.ScaleJitter(step.target_size, step.scale_range, interpolation)


def _random_shortest_size(step: Any, context: Context) -> T.Transform:
    interpolation = resizing_filter(step.interpolation, context, step.antialias)
    return T.RandomShortestSize(step.min_size, step.max_size, interpolation)


def _random_iou_crop(step: Any, _: Context) -> T.Transform:
    limits = step.min_scale, step.max_scale, step.min_aspect_ratio, step.max_aspect_ratio
    return T.RandomIoUCrop(*limits, step.options, step.trials)


def _photometric_distort(step: Any, _: Context) -> T.Transform:
    return T.RandomPhotometricDistort(step.brightness, step.contrast, step.saturation, step.hue, step.p)


def _clamp_boxes(step: Any, context: Context) -> T.Transform:
    is_off = getattr(step, "clamping_mode", "auto") is None
    return nothing(step, context) if is_off else Extension("ClampBoundingBoxes")


def _set_clamping_mode(step: Any, context: Context) -> T.Transform:
    # Its other modes differ only for rotated boxes.
    if step.clamping_mode is None:
        raise Unmatched("clamping_mode=None is not native")
    return nothing(step, context)


def _convert_box_format(step: Any, context: Context) -> T.Transform:
    if str(getattr(step.format, "name", step.format)).upper() != "XYXY":
        raise Unmatched("only XYXY is native")
    return nothing(step, context)


def _normalize(step: Any, _: Context) -> T.Transform:
    values = [*parse.items(step.mean), *parse.items(step.std)]
    if any(math.prod(getattr(value, "shape", ())) > 1 for value in values):
        raise Unmatched("a mean or std for each pixel is not native")
    return T.Normalize(step.mean, step.std)


def _to_dtype(step: Any, context: Context) -> T.Transform:
    # It passes a Pillow image by.
    dtype = None if context.form == "pillow" else _for_image(step.dtype, context)
    return T.Compose([]) if dtype is None else _typed(dtype, scale=step.scale)


def _typed(dtype: object, *, scale: bool) -> T.Transform:
    if str(dtype) not in ("torch.uint8", "torch.float16", "torch.float32"):
        raise Unmatched(f"{dtype} is not native: uint8, float16 and float32 are")
    return T.ToDtype(dtype, scale)


def _to_pil_image(step: Any, _: Context) -> T.Transform:
    if step.mode is not None:
        raise Unmatched("only mode=None is native")
    return Extension("ToForm", form="pillow")


def _to_pure_tensor(step: Any, context: Context) -> T.Transform:
    return nothing(step, context) if context.form == "pillow" else to_plain_tensor(step, context)


def _mixing(step: Any, kind: type[T.MixUp] | type[T.CutMix]) -> T.Transform:
    if getattr(step._labels_getter, "__name__", None) != "_find_labels_default_heuristic":
        raise Unmatched("only the default labels_getter is native")
    return kind(step.alpha, step.num_classes)


CONTAINERS: dict[str, Translate] = {
    "Compose": lambda step, _: T.Compose(step.transforms),
    "RandomApply": lambda step, _: T.RandomApply(step.transforms, step.p),
    "RandomChoice": lambda step, _: T.RandomChoice(step.transforms, step.p),
    "RandomOrder": lambda step, _: T.RandomOrder(step.transforms),
}

STEPS: dict[str, Translate] = {
    "Resize": _resize,
    "RandomResize": _random_resize,
    "CenterCrop": lambda step, _: T.CenterCrop(step.size),
    "RandomCrop": _random_crop,
    "RandomResizedCrop": _random_resized_crop,
    "Pad": lambda step, context: T.Pad(step.padding, _fill(step, context), step.padding_mode),
    "RandomHorizontalFlip": lambda step, _: T.RandomHorizontalFlip(step.p),
    "RandomVerticalFlip": lambda step, _: T.RandomVerticalFlip(step.p),
    "RandomRotation": _random_rotation,
    "RandomAffine": _random_affine,
    "RandomPerspective": _random_perspective,
    "ColorJitter": lambda step, _: T.ColorJitter(step.brightness, step.contrast, step.saturation, step.hue),
    "Grayscale": _grayscale,
    "RandomGrayscale": lambda step, _: T.RandomGrayscale(step.p),
    "RGB": lambda *_: Extension("ToRgb"),
    "GaussianBlur": lambda step, _: T.GaussianBlur(step.kernel_size, step.sigma),
    "GaussianNoise": lambda step, _: T.GaussianNoise(step.mean, step.sigma, step.clip),
    "RandomSolarize": lambda step, _: T.RandomSolarize(step.threshold, step.p),
    "RandomPosterize": lambda step, _: T.RandomPosterize(step.bits, step.p),
    "RandomInvert": lambda step, _: T.RandomInvert(step.p),
    "RandomEqualize": lambda step, _: T.RandomEqualize(step.p),
    "RandomAutocontrast": lambda step, _: T.RandomAutocontrast(step.p),
    "RandomAdjustSharpness": lambda step, _: T.RandomAdjustSharpness(step.sharpness_factor, step.p),
    "RandAugment": _rand_augment,
    "TrivialAugmentWide": _trivial_augment,
    "AutoAugment": _auto_augment,
    "RandomErasing": _random_erasing,
    "ScaleJitter": _scale_jitter,
    "RandomShortestSize": _random_shortest_size,
    "RandomIoUCrop": _random_iou_crop,
    "RandomZoomOut": lambda step, context: T.RandomZoomOut(_fill(step, context), step.side_range, step.p),
    "RandomPhotometricDistort": _photometric_distort,
    "SanitizeBoundingBoxes": lambda step, _: T.SanitizeBoundingBoxes(step.min_size, step.min_area),
    "ClampBoundingBoxes": _clamp_boxes,
    "SetClampingMode": _set_clamping_mode,
    "ConvertBoundingBoxFormat": _convert_box_format,
    "Normalize": _normalize,
    "ToTensor": to_tensor_unless_one,
    "PILToTensor": to_plain_tensor,
    "ToImage": lambda *_: Extension("ToForm", form="tv_image"),
    "ToPureTensor": _to_pure_tensor,
    "ToPILImage": _to_pil_image,
    "ToDtype": _to_dtype,
    "ConvertImageDtype": lambda step, _: _typed(step.dtype, scale=True),
    "Identity": nothing,
    "MixUp": lambda step, _: _mixing(step, T.MixUp),
    "CutMix": lambda step, _: _mixing(step, T.CutMix),
}
