"""The pictures that the page shows: a photo's channels, and its K-means regions."""

import io

import cv2
import numpy as np
from PIL import Image

from mmagri.data.capture import Capture
from mmagri.data.views import draw_depth, draw_infrared
from mmagri.labelling.clustering import MAX_K


def channel_jpeg(capture: Capture, channel: str) -> bytes:
    if channel == "depth" and capture.depth_m is not None:
        picture = draw_depth(capture.depth_m)
    elif channel == "ir" and capture.ir is not None:
        picture = draw_infrared(capture.ir)
    elif channel == "colour":
        picture = capture.bgr
    else:
        picture = capture.bgr[..., ("blue", "green", "red").index(channel)]
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


def borders_png(clusters: np.ndarray) -> bytes:
    """Return the borders of the regions, white on a clear ground."""
    is_border = cv2.morphologyEx(clusters, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    return _palette_png(is_border.view(np.uint8), np.full((2, 3), 255), transparency=0)


def clusters_png(clusters: np.ndarray, bgr: np.ndarray) -> bytes:
    """Return each cluster in its mean colour."""
    some, rgb = clusters[::4, ::4].ravel(), bgr[::4, ::4, ::-1].reshape(-1, 3)
    sums = np.transpose([np.bincount(some, plane, MAX_K) for plane in rgb.T])
    return _palette_png(clusters, sums / np.bincount(some, minlength=MAX_K).clip(1)[:, None])


def _palette_png(indices: np.ndarray, colours: np.ndarray, transparency: int | None = None) -> bytes:
    picture, content = Image.fromarray(indices), io.BytesIO()
    picture.putpalette(colours.astype(np.uint8).tobytes())
    picture.save(content, "PNG", compress_level=1, transparency=transparency)
    return content.getvalue()
