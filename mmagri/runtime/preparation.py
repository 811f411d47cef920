"""A camera frame to a network's input."""

import cv2
import numpy as np

from mmagri.capture import Capture
from mmagri.card import Preparation


def fitted_size(size_wh: tuple[int, int], long_side: int, short_side: int) -> tuple[int, int]:
    """The largest size of the same shape that fits both sides."""
    scale = min(long_side / max(size_wh), short_side / min(size_wh))
    return max(1, round(size_wh[0] * scale)), max(1, round(size_wh[1] * scale))


def resize_photo(bgr: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    """Resize without dropping thin objects: bilinear alone skips pixels below half size."""
    while bgr.shape[1] > 2 * size_wh[0] and bgr.shape[0] > 2 * size_wh[1]:
        bgr = cv2.resize(bgr, (bgr.shape[1] // 2, bgr.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return bgr if bgr.shape[1::-1] == size_wh else cv2.resize(bgr, size_wh, interpolation=cv2.INTER_LINEAR)


def prepare(capture: Capture, settings: Preparation) -> tuple[np.ndarray, tuple[int, int]]:
    """The float32 input (1, 3, H, W), and the width and height of its part that is not padding."""
    width, height = fitted_size(capture.size_wh, settings.long_side, settings.short_side)
    planes = cv2.split(resize_photo(capture.bgr, (width, height)))
    divisor = settings.size_divisor
    batch = np.zeros((1, 3, height + -height % divisor, width + -width % divisor), np.float32)
    for channel, plane in enumerate(planes[::-1] if settings.rgb else planes):
        window = batch[0, channel, :height, :width]
        np.subtract(plane, np.float32(settings.mean[channel]), out=window)
        window *= np.float32(1 / settings.std[channel])
    return batch, (width, height)
