"""The pixels along the middle of a stalk."""

import cv2
import numpy as np

from mmagri.masks import Mask

_RIDGE_TOLERANCE_PX = 0.6
_LEAST_DEPTH_SHARE = 0.3
"""Of the stalk's greatest half-width. Shallower ridges belong to bumps in the outline."""


def is_ridge(depth: np.ndarray) -> np.ndarray:
    """Mark the ridge of a distance map: the skeleton, without the spurs that a ragged edge would give it."""
    deepest_nearby = cv2.dilate(depth, np.ones((3, 3), np.uint8))
    return depth > np.maximum(deepest_nearby - _RIDGE_TOLERANCE_PX, 0)


def centre_pixels(stalk: Mask) -> np.ndarray:
    """Return the pixels (n, 2) of a non-empty mask that lie farthest inside it, as x and y in no order.

    >>> centre_pixels(Mask.crop(np.ones((3, 5)), x=10)).tolist()
    [[11, 1], [12, 1], [13, 1]]
    """
    depth = cv2.distanceTransform(np.pad(stalk.pixels, 1).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    on_ridge = is_ridge(depth) & (depth > _LEAST_DEPTH_SHARE * depth.max())
    rows, columns = np.nonzero(on_ridge[1:-1, 1:-1])
    return np.column_stack([columns + stalk.x, rows + stalk.y])
