"""ROS's Image and CompressedImage messages as arrays. A message that cannot be read raises InputError."""

import re
import struct
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmagri.data.images import open_image, to_rgb
from mmagri.errors import InputError

# OpenCV names a Bayer pattern by the second row's second and third pixels, and ROS by the first four.
_TO_BGR = {
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "mono": (1, cv2.COLOR_GRAY2BGR),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2BGR),
    "uyvy": (2, cv2.COLOR_YUV2BGR_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2BGR_YUY2),
    "nv12": (1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": (1, cv2.COLOR_YUV2BGR_NV21),
}
_SYNONYMS = {
    "8uc1": "mono8",
    "8uc3": "bgr8",
    "8uc4": "bgra8",
    "16uc1": "mono16",
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
}
_HALF_CHROMA = ("nv12", "nv21")
"""These have half as many rows again, of colour, below the rows of brightness."""
_FLOAT_TYPES = {"32fc1": "f4", "64fc1": "f8"}
_DEPTH_HEADER = struct.Struct("<iff")
_PNG_START = b"\x89PNG"
_NAME = Path("the compressed image")


class ColourDecoder:
    """Decodes one stream's colour messages to uint8 BGR (height, width, 3).

    Sensors of 10, 12 or 14 bits send 16 and do not say so. Their values are scaled by the fewest bits that
    hold the brightest value so far, so that a dark frame after a bright one stays dark.
    """

    def __init__(self) -> None:
        self._bits = 10

    def __call__(self, message: Any) -> np.ndarray:
        pixels, layout = _decode(message)
        if layout not in _TO_BGR:
            raise InputError(f"{layout} is no colour encoding. Name the colour topic with --colour-topic.")
        if pixels.dtype != np.uint8:
            needed = int(pixels.max()).bit_length()
            self._bits = max(self._bits, needed + needed % 2)
            pixels = (pixels >> (self._bits - 8)).astype(np.uint8)
        code = _TO_BGR[layout][1]
        bad_shape = f"a {layout} image cannot have the shape {pixels.shape}."
        if layout in ("uyvy", "yuyv") and pixels.shape[1] % 2:  # OpenCV 4.5 would read past its end
            raise InputError(bad_shape)
        try:
            return pixels if code is None else cv2.cvtColor(pixels, code)
        except cv2.error as error:
            raise InputError(bad_shape) from error


def decode_plane(message: Any) -> np.ndarray:
    """Depth or infrared (height, width), as the sensor's integers or as floats."""
    pixels, layout = _decode(message)
    if not is_plane(layout):
        raise InputError(f"the image is {layout}, where raw values are needed. Record 16UC1 or 32FC1.")
    return pixels


def layout_of(message: Any) -> tuple[str, bool, tuple[int, int]]:
    """The encoding without its bits, whether it has more than 8, and the width and height."""
    pixels, layout = _decode(message)
    height = len(pixels) * 2 // 3 if layout in _HALF_CHROMA else len(pixels)
    return layout, pixels.itemsize > 1, (pixels.shape[1], height)


def has_depth_encoding(message: Any) -> bool:
    """Whether the encoding is one that ROS keeps for measurements. `mono16` is for brightness."""
    encoding = message.format if hasattr(message, "format") else message.encoding
    return encoding.lower().startswith(("16uc1", *_FLOAT_TYPES))


def is_plane(layout: str) -> bool:
    return layout == "mono" or layout in _FLOAT_TYPES


def _decode(message: Any) -> tuple[np.ndarray, str]:
    return _decompress(message) if hasattr(message, "format") else _unpack(message)


def _unpack(message: Any) -> tuple[np.ndarray, str]:
    encoding = _SYNONYMS.get(message.encoding.lower(), message.encoding.lower())
    if encoding in _FLOAT_TYPES:
        layout, channels, number = encoding, 1, _FLOAT_TYPES[encoding]
    elif (layout := re.sub("(8|16)$", "", encoding)) in _TO_BGR:
        channels, number = _TO_BGR[layout][0], "u2" if encoding.endswith("16") else "u1"
    else:
        raise InputError(f"the encoding {message.encoding!r} is not read. Record bgr8, rgb8, 16UC1 or 32FC1.")
    stored = np.dtype((">" if message.is_bigendian else "<") + number)
    height, width, step = message.height, message.width, message.step
    row_bytes = width * channels * stored.itemsize
    row_count = height * 3 // 2 if layout in _HALF_CHROMA else height
    if not height or not 0 < row_bytes <= step or len(message.data) < row_count * step:
        raise InputError(
            f"{len(message.data)} bytes in rows of {step} are no {width}x{height} {encoding} image."
        )
    rows = np.frombuffer(message.data, np.uint8, row_count * step).reshape(row_count, step)[:, :row_bytes]
    pixels = np.ascontiguousarray(rows).view(stored).astype(number)
    return pixels.reshape(height, width, channels) if channels > 1 else pixels, layout


def _decompress(message: Any) -> tuple[np.ndarray, str]:
    """`format` is `jpeg` or `png` alone, or as image_transport writes it: `rgb8; jpeg compressed bgr8`."""
    content, form = bytes(message.data), message.format.lower()
    if "rvl" in form:
        raise InputError("RVL depth is not read. Record compressedDepth as png.")
    encoding = form.partition(";")[0]
    if "compressed mono" in form and encoding.startswith(("bayer", "yuv", "uyvy", "yuyv", "nv")):
        # image_transport's JPEG turns whatever is not RGB or BGR to grey.
        raise InputError(
            f"this {encoding} image was compressed as grey, so its colour is gone. Use the raw topic, or "
            "compress a bgr8 one."
        )
    has_header = "compresseddepth" in form and not content.startswith(_PNG_START)
    with open_image(_NAME, content[_DEPTH_HEADER.size :] if has_header else content) as image:
        is_grey = image.mode == "L" or image.mode.startswith("I")
        pixels = np.asarray(image if is_grey else to_rgb(image))
    if not is_grey:
        # image_transport hands OpenCV the channels as they are, which then takes them for BGR.
        return pixels, "bgr" if "compressed rgb" in form else "rgb"
    if form.startswith("32fc1"):
        if not has_header:
            raise InputError("this 32FC1 depth was compressed as a picture. Record compressedDepth.")
        _, gain, offset = _DEPTH_HEADER.unpack_from(content)
        inverse = np.where(pixels > 0, pixels.astype(np.float32) - offset, np.nan)
        return (gain / inverse).astype(np.float32), "32fc1"
    bayer = re.match("bayer_(rggb|bggr|gbrg|grbg)", form)
    return pixels.astype(np.uint8 if pixels.itemsize == 1 else np.uint16), bayer[0] if bayer else "mono"
