"""Steps that change values and leave them where they are. Masks stay as they are."""

from shardpack.transforms import _arguments as parse
from shardpack.transforms._arguments import Numbers, Size
from shardpack.transforms._base import Transform, checked


class ColorJitter(Transform):
    """Makes up to four changes of colour, in a random order.

    Each argument is a range, or its reach on either side of 1, or for the hue of 0.
    """

    @checked
    def __init__(
        self,
        brightness: Numbers | None = None,
        contrast: Numbers | None = None,
        saturation: Numbers | None = None,
        hue: Numbers | None = None,
    ) -> None:
        super().__init__(
            brightness=_jitter("brightness", brightness, centre=1),
            contrast=_jitter("contrast", contrast, centre=1),
            saturation=_jitter("saturation", saturation, centre=1),
            hue=_jitter("hue", hue, centre=0),
        )


def _jitter(name: str, value: Numbers | None, centre: float) -> tuple[float, float] | None:
    if value is None:
        return None
    low, high = parse.around(name, value, centre)
    if centre == 1 and len(parse.numbers(name, value)) == 1:
        low = max(low, 0.0)
    return None if low == high == centre else (low, high)


class Grayscale(Transform):
    """Turns colours into greys, in one channel or in three equal ones."""

    @checked
    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__(num_output_channels=parse.whole("num_output_channels", num_output_channels))


class RandomGrayscale(Transform):
    """Turns colours into greys with probability `p`, keeping the number of channels."""

    @checked
    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p=parse.number("p", p))


class GaussianBlur(Transform):
    """Blurs with a Gaussian of `kernel_size` taps, and a `sigma` that is given or drawn from a range."""

    @checked
    def __init__(self, kernel_size: Size, sigma: Numbers = (0.1, 2.0)) -> None:
        sigmas = parse.numbers("sigma", sigma, (1, 2))
        super().__init__(
            kernel_size=parse.pair_of_pixels("kernel_size", kernel_size), sigma=(sigmas[0], sigmas[-1])
        )


class GaussianNoise(Transform):
    """Adds normal noise to each value, on a scale where white is 1."""

    @checked
    def __init__(self, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> None:
        super().__init__(mean=parse.number("mean", mean), sigma=parse.number("sigma", sigma), clip=bool(clip))


class RandomSolarize(Transform):
    """With probability `p`, inverts the values from `threshold` up. White is 255, or after `ToTensor` 1."""

    @checked
    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(threshold=parse.number("threshold", threshold), p=parse.number("p", p))


class RandomPosterize(Transform):
    """With probability `p`, keeps only the highest `bits` of each value."""

    @checked
    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(bits=parse.whole("bits", bits), p=parse.number("p", p))


class RandomInvert(Transform):
    """Gives the negative with probability `p`."""

    @checked
    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p=parse.number("p", p))


class RandomEqualize(Transform):
    """Flattens each channel's histogram with probability `p`."""

    @checked
    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p=parse.number("p", p))


class RandomAutocontrast(Transform):
    """Stretches each channel from black to white with probability `p`."""

    @checked
    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p=parse.number("p", p))


class RandomAdjustSharpness(Transform):
    """With probability `p`, smooths for a factor below 1 and sharpens for one above."""

    @checked
    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(
            sharpness_factor=parse.number("sharpness_factor", sharpness_factor), p=parse.number("p", p)
        )
