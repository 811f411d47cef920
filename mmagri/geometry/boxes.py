"""Areas and overlaps of boxes. Each argument is (..., 4) as x1, y1, x2, y2, and they broadcast."""

import numpy as np
from numpy.typing import ArrayLike


def box_area(boxes: ArrayLike) -> np.ndarray:
    boxes = np.asarray(boxes)
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def shared_area(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    first, second = np.asarray(first), np.asarray(second)
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    np.maximum(sides, 0, out=sides)
    return sides[..., 0] * sides[..., 1]


def box_iou(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Return the intersection over the union, which is 0 for boxes without area.

    >>> box_iou((0, 0, 2, 2), [(1, 0, 3, 2), (5, 5, 5, 5)]).round(2).tolist()
    [0.33, 0.0]
    """
    shared = shared_area(first, second)
    return shared / np.maximum(box_area(first) + box_area(second) - shared, 1e-12)
