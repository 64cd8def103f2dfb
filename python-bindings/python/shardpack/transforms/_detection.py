"""The steps of detection recipes. Masks and objects follow each of them."""

from collections.abc import Sequence

from shardpack.transforms import _arguments as parse
from shardpack.transforms._arguments import Interpolation, Numbers, Size
from shardpack.transforms._base import Transform, checked


class ScaleJitter(Transform):
    """Resizes to fit `target_size`, times a factor from `scale_range`, keeping the shape.

    As in torchvision, `target_size` is the width and then the height.
    """

    @checked
    def __init__(
        self,
        target_size: Size,
        scale_range: tuple[float, float] = (0.1, 2.0),
        interpolation: Interpolation = "bilinear",
        antialias: bool = True,
    ) -> None:
        parse.require_antialias(antialias)
        super().__init__(
            target_size=parse.pair_of_pixels("target_size", target_size),
            scale_range=parse.numbers("scale_range", scale_range, (2,)),
            interpolation=parse.interpolation_name(interpolation),
        )


class RandomShortestSize(Transform):
    """Resizes the short side to one of the lengths in `min_size`, or to less to keep within `max_size`."""

    @checked
    def __init__(
        self,
        min_size: Size,
        max_size: int | None = None,
        interpolation: Interpolation = "bilinear",
        antialias: bool = True,
    ) -> None:
        parse.require_antialias(antialias)
        super().__init__(
            min_size=[parse.pixels("min_size", side, (1,))[0] for side in parse.items(min_size)],
            max_size=None if max_size is None else parse.pixels("max_size", max_size, (1,))[0],
            interpolation=parse.interpolation_name(interpolation),
        )


class RandomIoUCrop(Transform):
    """Takes a random part whose intersection over union with some box reaches one of `sampler_options`.

    Objects whose centres lie outside it are dropped. An option of 1 leaves the image as it is, and so does
    the lack of any such part.
    """

    @checked
    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> None:
        if sampler_options is None:
            sampler_options = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
        super().__init__(
            min_scale=parse.number("min_scale", min_scale),
            max_scale=parse.number("max_scale", max_scale),
            min_aspect_ratio=parse.number("min_aspect_ratio", min_aspect_ratio),
            max_aspect_ratio=parse.number("max_aspect_ratio", max_aspect_ratio),
            sampler_options=parse.numbers("sampler_options", sampler_options),
            trials=parse.whole("trials", trials),
        )


class RandomZoomOut(Transform):
    """With probability `p`, puts the image somewhere on a canvas with sides `side_range` times its own."""

    @checked
    def __init__(
        self, fill: Numbers | None = 0, side_range: Sequence[float] = (1.0, 4.0), p: float = 0.5
    ) -> None:
        super().__init__(
            fill=parse.colour(fill),
            side_range=parse.numbers("side_range", side_range, (2,)),
            p=parse.number("p", p),
        )


class RandomPhotometricDistort(Transform):
    """Makes each of four changes of colour with probability `p`, and with the same shuffles the channels."""

    @checked
    def __init__(
        self,
        brightness: tuple[float, float] = (0.875, 1.125),
        contrast: tuple[float, float] = (0.5, 1.5),
        saturation: tuple[float, float] = (0.5, 1.5),
        hue: tuple[float, float] = (-0.05, 0.05),
        p: float = 0.5,
    ) -> None:
        super().__init__(
            brightness=parse.numbers("brightness", brightness, (2,)),
            contrast=parse.numbers("contrast", contrast, (2,)),
            saturation=parse.numbers("saturation", saturation, (2,)),
            hue=parse.numbers("hue", hue, (2,)),
            p=parse.number("p", p),
        )


class SanitizeBoundingBoxes(Transform):
    """Drops the objects whose boxes have a side below `min_size`, an area below `min_area`, or stick out.

    Everything about an object goes with its box, so `labels_getter` is not needed, and is not used.
    """

    @checked
    def __init__(
        self, min_size: float = 1.0, min_area: float = 1.0, labels_getter: object = "default"
    ) -> None:
        super().__init__(
            min_size=parse.number("min_size", min_size), min_area=parse.number("min_area", min_area)
        )


class Letterbox(Transform):
    """Resizes to fit into `(height, width)`, keeping the shape, and pads to that size with `fill`.

    Without `scale_up` a smaller image keeps its size. Without `center` the image is at the top left.
    """

    @checked
    def __init__(
        self,
        size: Size,
        fill: Numbers | None = 114,
        interpolation: Interpolation = "bilinear",
        scale_up: bool = True,
        center: bool = True,
    ) -> None:
        super().__init__(
            size=parse.pair_of_pixels("size", size),
            fill=parse.colour(fill),
            interpolation=parse.interpolation_name(interpolation),
            scale_up=bool(scale_up),
            center=bool(center),
        )
