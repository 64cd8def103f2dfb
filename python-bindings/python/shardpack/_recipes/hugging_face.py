"""The image processors of Hugging Face's transformers that resize, crop, rescale and normalise, and no more.

Each comes with a back end of torchvision's, and with one of Pillow's whose name ends in `Pil`.
"""

from typing import Any

from shardpack import transforms as T
from shardpack._recipes.translation import (
    Context,
    Extension,
    Translate,
    Unmatched,
    center_crop,
    resizing_filter,
)
from shardpack.transforms import _arguments as parse

# From this size up, ConvNeXt's processor squashes an image in place of cropping it.
_CONVNEXT_SQUASHES_FROM = 384


def _is_on_tensors(processor: Any) -> bool:
    # Before version 5 there is no `backend`, and these names are those of Pillow's.
    return bool(getattr(processor, "backend", "pil") == "torchvision")


def _sides(size: Any) -> dict[str, Any]:
    return {name: value for name, value in dict(size).items() if value is not None}


def _filter(processor: Any) -> Any:
    resample = "bilinear" if processor.resample is None else processor.resample
    return resizing_filter(resample, Context("tensor" if _is_on_tensors(processor) else "pillow", None))


def _crop(processor: Any, size: Any) -> T.Transform:
    return center_crop(size, rounding="towards_zero" if _is_on_tensors(processor) else "down")


def _resize(processor: Any) -> list[T.Transform]:
    sides = _sides(processor.size)
    if sides.keys() == {"height", "width"}:
        return [T.Resize((sides["height"], sides["width"]), _filter(processor))]
    if sides.keys() == {"shortest_edge"}:
        return [T.Resize(sides["shortest_edge"], _filter(processor))]
    raise Unmatched(f"a size of {' and '.join(sides)} is not native")


def _resize_as_convnext(processor: Any) -> list[T.Transform]:
    side = _sides(processor.size).get("shortest_edge")
    if side is None or side >= _CONVNEXT_SQUASHES_FROM:
        return [T.Resize(parse.pair_of_pixels("shortest_edge", side or 0), _filter(processor))]
    return [T.Resize(int(side / processor.crop_pct), _filter(processor)), _crop(processor, side)]


def _processor(processor: Any, resize: list[T.Transform]) -> T.Transform:
    if getattr(processor, "do_pad", False):
        raise Unmatched("do_pad is not native")
    steps: list[T.Transform] = []
    if getattr(processor, "do_convert_rgb", False):
        steps.append(Extension("ToRgb"))
    steps += resize
    if getattr(processor, "do_center_crop", False):
        sides = _sides(processor.crop_size)
        steps.append(_crop(processor, (sides.get("height"), sides.get("width"))))
    steps.append(Extension("ToForm", form="tensor"))
    if processor.do_rescale or processor.do_normalize:
        factor = processor.rescale_factor if processor.do_rescale else 1
        given = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
        mean, std = ([value / factor for value in parse.numbers("the mean and std", it)] for it in given)
        steps += [T.ToDtype("float32"), T.Normalize(mean, std)]
    return T.Compose(steps)


def _plain(processor: Any, _: Context) -> T.Transform:
    return _processor(processor, _resize(processor) if processor.do_resize else [])


def _convnext(processor: Any, _: Context) -> T.Transform:
    return _processor(processor, _resize_as_convnext(processor) if processor.do_resize else [])


def _dinov3(processor: Any, context: Context) -> T.Transform:
    # It resizes floats. That differs from bytes by more than rounding only if the filter overshoots.
    if processor.do_resize and _filter(processor) != "bilinear":
        return T.Compose([T.ToDtype("float32"), _plain(processor, context)])
    return _plain(processor, context)


_MODELS: dict[str, Translate] = {
    **dict.fromkeys(
        ("Beit", "Bit", "Blip", "CLIP", "DeiT", "MobileNetV1", "MobileNetV2", "Siglip", "ViT"), _plain
    ),
    "ConvNext": _convnext,
    "DINOv3ViT": _dinov3,
}

CONTAINERS: dict[str, Translate] = {}

STEPS: dict[str, Translate] = {
    f"{model}ImageProcessor{back_end}": translate
    for model, translate in _MODELS.items()
    for back_end in ("", "Pil")
}
