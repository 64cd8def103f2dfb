"""Steps that move pixels. Masks and objects follow each of them."""

from collections.abc import Sequence

from shardpack.transforms import _arguments as parse
from shardpack.transforms._arguments import Interpolation, Numbers, PaddingMode, Size
from shardpack.transforms._base import Transform, checked


class Resize(Transform):
    """Resizes, with antialiasing, to `(height, width)` or so that the short side is `size`."""

    @checked
    def __init__(
        self,
        size: Size,
        interpolation: Interpolation = "bilinear",
        max_size: int | None = None,
        antialias: bool = True,
    ) -> None:
        parse.require_antialias(antialias)
        sides = parse.pixels("size", size, (1, 2))
        super().__init__(
            size=sides if len(sides) == 2 else sides[0],
            interpolation=parse.interpolation_name(interpolation),
            max_size=None if max_size is None else parse.pixels("max_size", max_size, (1,))[0],
        )


class CenterCrop(Transform):
    """Takes the middle, padding with zeros if the image is smaller."""

    @checked
    def __init__(self, size: Size) -> None:
        super().__init__(size=parse.pair_of_pixels("size", size))


class RandomCrop(Transform):
    """Takes a random part, after padding as `Pad` does."""

    @checked
    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Numbers | None = 0,
        padding_mode: PaddingMode = "constant",
    ) -> None:
        super().__init__(
            size=parse.pair_of_pixels("size", size),
            padding=parse.edges(padding, minimum=0),
            pad_if_needed=bool(pad_if_needed),
            fill=parse.colour(fill),
            padding_mode=parse.padding_mode_name(padding_mode),
        )

    def _description(self) -> dict[str, object]:
        # One that version 1 has pickled has no fill.
        return {"name": "PaddedRandomCrop" if "fill" in self._arguments else "RandomCrop", **self._arguments}


class RandomResizedCrop(Transform):
    """Takes a part of random area and aspect ratio, and resizes it."""

    @checked
    def __init__(
        self,
        size: Size,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = "bilinear",
        antialias: bool = True,
    ) -> None:
        parse.require_antialias(antialias)
        super().__init__(
            size=parse.pair_of_pixels("size", size),
            scale=parse.numbers("scale", scale, (2,)),
            ratio=parse.numbers("ratio", ratio, (2,)),
            interpolation=parse.interpolation_name(interpolation),
        )


class Pad(Transform):
    """Adds a border: all round, (sides, top and bottom) or (left, top, right, bottom). Below 0 it crops."""

    @checked
    def __init__(
        self, padding: Size, fill: Numbers | None = 0, padding_mode: PaddingMode = "constant"
    ) -> None:
        super().__init__(
            padding=parse.edges(padding, minimum=None),
            fill=parse.colour(fill),
            padding_mode=parse.padding_mode_name(padding_mode),
        )


class RandomHorizontalFlip(Transform):
    """Mirrors left and right with probability `p`."""

    @checked
    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p=parse.number("p", p))


class RandomVerticalFlip(Transform):
    """Mirrors top and bottom with probability `p`."""

    @checked
    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p=parse.number("p", p))


class RandomRotation(Transform):
    """Turns anticlockwise by an angle from `(least, greatest)`, or of up to `degrees` either way."""

    @checked
    def __init__(
        self,
        degrees: Numbers,
        interpolation: Interpolation = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Numbers | None = 0,
    ) -> None:
        super().__init__(
            degrees=parse.around("degrees", degrees, 0),
            interpolation=parse.interpolation_name(interpolation),
            expand=bool(expand),
            center=None if center is None else parse.numbers("center", center, (2,)),
            fill=parse.colour(fill),
        )


class RandomAffine(Transform):
    """Turns, shifts by shares of the width and height, scales and shears at random, keeping the size."""

    @checked
    def __init__(
        self,
        degrees: Numbers,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Numbers | None = None,
        interpolation: Interpolation = "nearest",
        fill: Numbers | None = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        shears = parse.around("shear", 0 if shear is None else shear, 0, (1, 2, 4))
        super().__init__(
            degrees=parse.around("degrees", degrees, 0),
            translate=parse.numbers("translate", (0, 0) if translate is None else translate, (2,)),
            scale=parse.numbers("scale", (1, 1) if scale is None else scale, (2,)),
            shear=(*shears, 0.0, 0.0)[:4],
            interpolation=parse.interpolation_name(interpolation),
            fill=parse.colour(fill),
            center=None if center is None else parse.numbers("center", center, (2,)),
        )


class RandomPerspective(Transform):
    """With probability `p`, moves the corners inwards at random: at a scale of 1, up to the middle."""

    @checked
    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: Interpolation = "bilinear",
        fill: Numbers | None = 0,
    ) -> None:
        super().__init__(
            distortion_scale=parse.number("distortion_scale", distortion_scale),
            p=parse.number("p", p),
            interpolation=parse.interpolation_name(interpolation),
            fill=parse.colour(fill),
        )
