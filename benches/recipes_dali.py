"""The recipes in DALI, on the CPU. For one view it decodes only the crop. It does not antialias."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.auto_aug import augmentations, rand_augment, trivial_augment
from torch.utils.dlpack import from_dlpack

from epochs import BATCH_SIZE
from recipe_objects import MEAN, STD, VIEWS, ViewSettings

_LINEAR = types.INTERP_LINEAR
_CUBIC = types.INTERP_CUBIC
_SOLARIZED = [min(value, 255 - value) for value in range(256)]


def _chance(probability: float) -> Any:
    return fn.random.coin_flip(probability=probability, dtype=types.BOOL)


def _around(centre: float, reach: float) -> Any:
    return fn.random.uniform(range=[centre - reach, centre + reach])


def _crop(contents: Any, side: int, interpolation: Any) -> Any:
    image = fn.decoders.image_random_crop(contents, device="cpu", random_area=[0.08, 1.0])
    return fn.resize(image, size=[side, side], interp_type=interpolation, antialias=False)


def _jitter(image: Any, brightness: float, contrast: float, saturation: float, hue: float) -> Any:
    """All four are one matrix here."""
    changes = {"brightness": _around(1, brightness), "contrast": _around(1, contrast)}
    changes |= {"saturation": _around(1, saturation)} | ({"hue": _around(0, 360 * hue)} if hue else {})
    return fn.color_twist(image, **changes)


def _erase(image: Any, probability: float) -> Any:
    """With a constant, on bytes, which is less work than noise."""
    if _chance(probability):
        corner, sides = (fn.random.uniform(range=limits, shape=[2]) for limits in ([0, 0.5], [0.15, 0.6]))
        image = fn.erase(image, anchor=corner, shape=sides, axis_names="HW", normalized=True, fill_value=116)
    return image


def _flip_and_normalise(image: Any) -> Any:
    scaled = {"mean": [255 * it for it in MEAN], "std": [255 * it for it in STD]}
    # With the channels last it need not transpose.
    return fn.crop_mirror_normalize(image, mirror=fn.random.coin_flip(), output_layout="HWC", **scaled)


def _view(image: Any, settings: ViewSettings) -> Any:
    size = [settings.side] * 2
    area = list(settings.scale)
    image = fn.random_resized_crop(image, size=size, random_area=area, interp_type=_CUBIC, antialias=False)
    if _chance(0.8):
        image = _jitter(image, *settings.jitter)
    if _chance(0.2):
        image = fn.saturation(image, saturation=0.0)
    if _chance(settings.blur):
        image = fn.gaussian_blur(image, window_size=settings.taps, sigma=fn.random.uniform(range=[0.1, 2.0]))
    if settings.solarize:  # noqa: SIM102, since only the inner test is part of the graph
        if _chance(settings.solarize):
            image = fn.lookup_table(image, keys=list(range(256)), values=_SOLARIZED, dtype=types.UINT8)
    return image


def _timm(contents: Any) -> list[Any]:
    return [_jitter(_crop(contents, 224, _LINEAR), 0.4, 0.4, 0.4, 0)]


def _deit(contents: Any) -> list[Any]:
    """Two draws that each apply half the time cost what one draw does. DALI's warps have no cubic."""
    suite = [
        it for it in rand_augment.get_rand_augment_suite(use_shape=False) if it is not augmentations.identity
    ]
    image = rand_augment.apply_rand_augment(
        suite, _crop(contents, 224, _CUBIC), n=1, m=27, interp_type=_LINEAR
    )
    return [_erase(image, 0.25)]


def _resnet(contents: Any) -> list[Any]:
    image = trivial_augment.trivial_augment_wide(
        _crop(contents, 176, _LINEAR), fill_value=0, interp_type=_LINEAR
    )
    return [_erase(image, 0.1)]


def _views(name: str) -> Callable[[Any], list[Any]]:
    def graph(contents: Any) -> list[Any]:
        image = fn.decoders.image(contents, device="cpu")
        return [_view(image, settings) for settings in VIEWS[name]]

    return graph


GRAPHS = {"timm": _timm, "deit": _deit, "resnet": _resnet} | {name: _views(name) for name in VIEWS}


class Batches:
    """Hands its outputs to PyTorch without a copy."""

    def __init__(self, name: str, files: Sequence[Path], labels: Sequence[int]) -> None:
        def graph() -> tuple[Any, ...]:
            contents, ids = fn.readers.file(
                files=list(map(str, files)), labels=list(labels), shuffle_after_epoch=True
            )
            return ids, *[_flip_and_normalise(view) for view in GRAPHS[name](contents)]

        threads = os.cpu_count()
        self._pipeline = pipeline_def(graph, enable_conditionals=True)(
            batch_size=BATCH_SIZE, num_threads=threads, device_id=None
        )
        self._pipeline.build()
        self._steps = len(files) // BATCH_SIZE

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        for _ in range(self._steps):
            labels, *views = (from_dlpack(output.as_tensor()) for output in self._pipeline.run())
            yield [view.permute(0, 3, 1, 2) for view in views], labels[:, 0].long()
