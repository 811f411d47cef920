"""The steps that most of the geometry takes on a mask's pixels."""

import cv2
import numpy as np

from mmagri.masks import Mask


def set_pixels(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns at which a boolean array (h, w) is set, sooner than `np.nonzero`."""
    indices = pixels.ravel().nonzero()[0]
    rows = indices // pixels.shape[1]
    return rows, indices - rows * pixels.shape[1]


def contours_xy(mask: Mask, with_holes: bool = False) -> list[np.ndarray]:
    """Return each outline of a mask as all its pixels in turn, int32 (n, 2) in the image."""
    mode = cv2.RETR_LIST if with_holes else cv2.RETR_EXTERNAL
    found, _ = cv2.findContours(
        mask.pixels.view(np.uint8), mode, cv2.CHAIN_APPROX_NONE, offset=(mask.x, mask.y)
    )
    return [contour[:, 0] for contour in found]


def distance_to_edge(pixels: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest that is not set, or beyond the array, as float32 (h, w)."""
    padded = cv2.copyMakeBorder(pixels.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    return cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]
