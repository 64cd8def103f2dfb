"""Steps that change the type or the scale of the values. The layout is the loader's, whatever the recipe."""

from shardpack.transforms import _arguments as parse
from shardpack.transforms._arguments import Numbers
from shardpack.transforms._base import Transform, checked


class Normalize(Transform):
    """Gives floats `(value - mean) / std`, with one number for all channels or one for each.

    Values of 8 bits are divided by 255 first, so it needs no `ToTensor`, but may follow one.
    """

    @checked
    def __init__(self, mean: Numbers, std: Numbers, inplace: bool = False) -> None:
        super().__init__(mean=parse.by_channel("mean", mean), std=parse.by_channel("std", std))


class ToTensor(Transform):
    """Turns values of 8 bits into float32 from 0 to 1."""

    def __init__(self) -> None:
        super().__init__()


class ToDtype(Transform):
    """Changes the type to uint8, float16 or float32: by name, or as NumPy's or PyTorch's.

    With `scale`, 255 as uint8 stands for 1 as a float.
    """

    @checked
    def __init__(self, dtype: object, scale: bool = False) -> None:
        name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
        super().__init__(
            dtype=parse.choice("dtype", name, ("uint8", "float16", "float32")), scale=bool(scale)
        )
