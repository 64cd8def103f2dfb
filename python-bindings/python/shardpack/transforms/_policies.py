"""Published methods of augmentation: learned and random policies, erasing, and mixing within a batch."""

from typing import Literal

from shardpack.transforms import _arguments as parse
from shardpack.transforms._arguments import Interpolation, Numbers
from shardpack.transforms._base import Transform, checked


class RandAugment(Transform):
    """Applies `num_ops` of 14 operations, all at one magnitude. This is torchvision's; timm's is stronger."""

    @checked
    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = "nearest",
        fill: Numbers | None = None,
    ) -> None:
        super().__init__(
            num_ops=parse.whole("num_ops", num_ops),
            magnitude=parse.whole("magnitude", magnitude),
            num_magnitude_bins=parse.whole("num_magnitude_bins", num_magnitude_bins),
            interpolation=parse.interpolation_name(interpolation),
            fill=parse.colour(fill),
        )


class TrivialAugmentWide(Transform):
    """Applies one of 14 operations, at a random magnitude."""

    @checked
    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = "nearest",
        fill: Numbers | None = None,
    ) -> None:
        super().__init__(
            num_magnitude_bins=parse.whole("num_magnitude_bins", num_magnitude_bins),
            interpolation=parse.interpolation_name(interpolation),
            fill=parse.colour(fill),
        )


class AutoAugment(Transform):
    """Applies one of 25 pairs of operations that were learned on the dataset that `policy` names."""

    @checked
    def __init__(
        self,
        policy: Literal["imagenet", "cifar10", "svhn"] = "imagenet",
        interpolation: Interpolation = "nearest",
        fill: Numbers | None = None,
    ) -> None:
        name = str(getattr(policy, "name", policy)).lower()
        super().__init__(
            policy=parse.choice("policy", name, ("imagenet", "cifar10", "svhn")),
            interpolation=parse.interpolation_name(interpolation),
            fill=parse.colour(fill),
        )


class RandomErasing(Transform):
    """With probability `p`, overwrites a rectangle with `value`, or for "random" with standard normal noise.

    It usually follows `Normalize`, where 0 is the mean colour. Masks stay as they are.
    """

    @checked
    def __init__(
        self,
        p: float = 0.5,
        scale: tuple[float, float] = (0.02, 0.33),
        ratio: tuple[float, float] = (0.3, 3.3),
        value: Numbers | Literal["random"] = 0.0,
        inplace: bool = False,
    ) -> None:
        is_random = isinstance(value, str) and value == "random"
        super().__init__(
            p=parse.number("p", p),
            scale=parse.numbers("scale", scale, (2,)),
            ratio=parse.numbers("ratio", ratio, (2,)),
            value=None if is_random else parse.by_channel("value", value),
        )


class MixUp(Transform):
    """For `batch_transform`: blends each image, and its label, with the one before it.

    Labels become (B, classes) of float32. By default `num_classes` is the number of the dataset's classes.
    """

    @checked
    def __init__(self, alpha: float = 1.0, num_classes: int | None = None) -> None:
        super().__init__(**_mixing(alpha, num_classes))


class CutMix(Transform):
    """For `batch_transform`: pastes a rectangle of the image before into each image and its masks.

    Labels are blended by area, and become what they do in `MixUp`.
    """

    @checked
    def __init__(self, alpha: float = 1.0, num_classes: int | None = None) -> None:
        super().__init__(**_mixing(alpha, num_classes))


def _mixing(alpha: float, num_classes: int | None) -> dict[str, object]:
    classes = None if num_classes is None else parse.whole("num_classes", num_classes)
    return {"alpha": parse.number("alpha", alpha), "num_classes": classes}
