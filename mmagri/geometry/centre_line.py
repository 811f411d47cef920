"""The pixels along the middle of a stalk."""

import cv2
import numpy as np

from mmagri.masks import Mask

_RIDGE_TOLERANCE_PX = 0.6
_LEAST_WIDTH_SHARE = 0.3
"""Of the stalk's greatest half-width. Narrower ridges belong to bumps in the outline."""


def is_ridge(to_edge: np.ndarray) -> np.ndarray:
    """Mark the ridge of a distance map: the skeleton, without the spurs that a ragged edge would give it."""
    greatest_nearby = cv2.dilate(to_edge, np.ones((3, 3), np.uint8))
    return to_edge > np.maximum(greatest_nearby - _RIDGE_TOLERANCE_PX, 0)


def centre_pixels(stalk: Mask) -> np.ndarray:
    """Return the pixels (n, 2) of a non-empty mask that lie farthest inside it, as x and y in no order.

    >>> centre_pixels(Mask.crop(np.ones((3, 5)), x=10)).tolist()
    [[11, 1], [12, 1], [13, 1]]
    """
    to_edge = cv2.distanceTransform(np.pad(stalk.pixels, 1).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    on_ridge = is_ridge(to_edge) & (to_edge > _LEAST_WIDTH_SHARE * to_edge.max())
    rows, columns = np.nonzero(on_ridge[1:-1, 1:-1])
    return np.column_stack([columns + stalk.x, rows + stalk.y])
