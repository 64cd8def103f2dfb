"""RandomResizedCrop for the peers that lack it. The size of a crop sets its cost, so all must draw alike."""

import math
import random
from typing import NamedTuple

SCALE = (0.08, 1.0)
RATIO = (3 / 4, 4 / 3)
REDUCTIONS = (1, 2, 4, 8)
_LOG_RATIO = (math.log(RATIO[0]), math.log(RATIO[1]))
_ATTEMPTS = 10


class Crop(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    def reduction(self, side: int) -> int:
        """The most by which a JPEG decoder can scale down and leave the crop `side` pixels each way."""
        shortest = min(self.height, self.width)
        return max(factor for factor in REDUCTIONS if factor == 1 or shortest >= side * factor)

    def reduced(self, factor: int) -> "Crop":
        return Crop(*(value // factor for value in self))


def draw(height: int, width: int) -> Crop:
    for _ in range(_ATTEMPTS):
        area = height * width * random.uniform(*SCALE)
        ratio = math.exp(random.uniform(*_LOG_RATIO))
        rows = round(math.sqrt(area / ratio))
        columns = round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            return Crop(random.randint(0, height - rows), random.randint(0, width - columns), rows, columns)
    rows = min(height, round(width / RATIO[0]))
    columns = min(width, round(height * RATIO[1]))
    return Crop((height - rows) // 2, (width - columns) // 2, rows, columns)


def flips() -> bool:
    return random.random() < 0.5
