"""A camera frame to a network's input."""

import cv2
import numpy as np

from mmagri.card import Preparation, fitted_size
from mmagri.data.capture import Capture
from mmagri.data.depth import CHANNEL_TITLES, thinned
from mmagri.errors import InputError

NO_READING = -0.5
MAX_LEVEL = 10.0
"""Both as multiples of the channel's mean."""
TIE_PX = 0.01
"""A point half-way between two pixels takes the later one, whatever the rounding of the sums before."""


def resize_photo(bgr: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    """Resize without dropping thin objects: bilinear alone skips pixels below half size."""
    while bgr.shape[1] > 2 * size_wh[0] and bgr.shape[0] > 2 * size_wh[1]:
        bgr = cv2.resize(bgr, (bgr.shape[1] // 2, bgr.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return bgr if bgr.shape[1::-1] == size_wh else cv2.resize(bgr, size_wh, interpolation=cv2.INTER_LINEAR)


def _nearest(plane: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    columns, rows = (
        ((np.arange(new) + 0.5) * (old / new) + TIE_PX).astype(np.intp).clip(max=old - 1)
        for new, old in zip(size_wh, plane.shape[::-1], strict=True)
    )
    return plane.take(rows, axis=0).take(columns, axis=1).astype(np.float32, copy=False)


def nearness(depth_m: np.ndarray) -> np.ndarray:
    """1 / metres. As with a stereo camera's own disparity, a distant background takes little of the range."""
    return 1 / np.maximum(depth_m, np.float32(1e-6))


def ir_level(ir: np.ndarray) -> np.ndarray:
    """The square root, which tames the glare of what is close to the emitter. 0 where there is no value."""
    return np.sqrt(np.fmax(ir, 0, dtype=np.float32))


def require_channels(capture: Capture, settings: Preparation) -> None:
    for channel, plane in (("depth", capture.depth_m), ("ir", capture.ir)):
        if channel in settings.channels and plane is None:
            raise InputError(
                f"The model reads {', '.join(settings.channels)}, and this frame has no "
                f"{CHANNEL_TITLES[channel]}. Use a source that has it (in Python, pass {channel}=), or a "
                "model trained without it."
            )
    if "ir" in settings.channels and capture.ir is not None:
        learnt_8_bit = settings.ir_mean_std[0] <= 16
        if capture.ir.itemsize == 1 and not learnt_8_bit:
            raise InputError("The infrared is 8-bit, and the model learnt from 16-bit. Give the raw values.")
        if learnt_8_bit and np.median(ir_level(thinned(capture.ir))) > 4 * max(settings.ir_mean_std[0], 8):
            raise InputError(
                "The infrared is far brighter than the model learnt it. Give it in 8 bits, as then."
            )


def extra_planes(capture: Capture, settings: Preparation, size_wh: tuple[int, int]) -> np.ndarray:
    """The normalised channels beyond colour, float32 (height, width, channels), in training and on a robot.

    Each value is that of one source pixel, so no distance is made up between two surfaces or beside a hole.
    "No reading" lies well beyond infinitely far, so that the network can tell it from any distance.
    """
    require_channels(capture, settings)
    planes = []
    for channel, source, level_of, (mean, std) in (
        ("depth", capture.depth_m, nearness, settings.depth_mean_std),
        ("ir", capture.ir, ir_level, settings.ir_mean_std),
    ):
        if channel in settings.channels and source is not None:
            level = np.fmax(
                np.minimum(level_of(_nearest(source, size_wh)), MAX_LEVEL * mean), NO_READING * mean
            )
            planes.append((level - mean) / std)
    return np.stack(planes, axis=-1).astype(np.float32, copy=False)


def prepare(capture: Capture, settings: Preparation) -> tuple[np.ndarray, tuple[int, int]]:
    """The float32 input (1, C, H, W), and the width and height of its part that is not padding."""
    width, height = fitted_size(capture.size_wh, settings.long_side, settings.short_side)
    planes = cv2.split(resize_photo(capture.bgr, (width, height)))
    divisor = settings.size_divisor
    padded_hw = height + -height % divisor, width + -width % divisor
    batch = np.empty((1, settings.input_channels, *padded_hw), np.float32)
    batch[:, :, height:] = batch[:, :, :, width:] = 0
    for channel, plane in enumerate(planes[::-1] if settings.rgb else planes):
        window = batch[0, channel, :height, :width]
        np.subtract(plane, np.float32(settings.mean[channel]), out=window)
        window *= np.float32(1 / settings.std[channel])
    if settings.input_channels > 3:
        batch[0, 3:, :height, :width] = extra_planes(capture, settings, (width, height)).transpose(2, 0, 1)
    return batch, (width, height)
