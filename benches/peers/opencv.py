"""The decoder of the peers that leave decoding to their user, and need no PyTorch."""

import io
from typing import Any

import cv2
import numpy as np
from PIL import Image

from peers import crops
from peers.job import Job

_AS_STORED = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
_REDUCTION_FLAGS = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}

# The loader's threads or processes already fill the cores.
cv2.setNumThreads(0)


def augmented(job: Job, content: bytes | memoryview, out: Any = None) -> Any:
    """Decodes, crops and flips, into `out` if it is given. OpenCV's bilinear resize does not antialias."""
    encoded = np.frombuffer(content, np.uint8)
    if job.kind == "large":
        header = Image.open(io.BytesIO(content))
        crop = crops.draw(header.height, header.width)
        factor = crop.reduction(job.side)
        # Beside the flag for RGB, those named for grey only set the scale.
        image = cv2.imdecode(encoded, _AS_STORED | _REDUCTION_FLAGS[factor])
        crop = crop.reduced(factor)
    else:
        image = cv2.imdecode(encoded, _AS_STORED)
        crop = crops.draw(*image.shape[:2])
    window = image[crop.top : crop.top + crop.height, crop.left : crop.left + crop.width]
    size = (job.side, job.side)
    if crops.flips():
        return cv2.flip(cv2.resize(window, size), 1, out)
    return cv2.resize(window, size, out)
