"""Two steps that most of the geometry takes on a mask's pixels, several times sooner than NumPy's own."""

import cv2
import numpy as np


def set_pixels(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns at which a boolean array (h, w) is set, as `np.nonzero` does."""
    indices = pixels.ravel().nonzero()[0]
    rows = indices // pixels.shape[1]
    return rows, indices - rows * pixels.shape[1]


def distance_to_edge(pixels: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest that is not set, or beyond the array, as float32 (h, w)."""
    padded = cv2.copyMakeBorder(pixels.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    return cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]
