"""How red a truss is, for detectors that have no class for ripeness."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmagri.geometry.picking.cut_points import Box

_RED_HUE_DEGREES = 20
_MIN_SATURATION, _MIN_VALUE = 90, 40


def red_share(bgr: np.ndarray, truss: Box, fruit: Sequence[Box]) -> float:
    """The share of the `fruit` centred in the truss that is red; with none, that of its own middle."""
    inside = [
        box
        for box in fruit
        if truss[0] <= (box[0] + box[2]) / 2 <= truss[2] and truss[1] <= (box[1] + box[3]) / 2 <= truss[3]
    ]
    if not inside:
        return _red_in_middle(bgr, truss)
    return float(np.mean([_red_in_middle(bgr, box) > 0.5 for box in inside]))


def _red_in_middle(bgr: np.ndarray, box: Box) -> float:
    x1, y1, x2, y2 = box
    left, top = int(x1 + (x2 - x1) / 4), int(y1 + (y2 - y1) / 4)
    middle = bgr[top : top + int((y2 - y1) / 2) + 1, left : left + int((x2 - x1) / 2) + 1]
    hue, saturation, value = cv2.split(cv2.cvtColor(np.ascontiguousarray(middle), cv2.COLOR_BGR2HSV))
    from_red = 2 * np.minimum(hue, 180 - hue).astype(int)  # OpenCV halves the degrees
    return float(
        np.mean((from_red <= _RED_HUE_DEGREES) & (saturation >= _MIN_SATURATION) & (value >= _MIN_VALUE))
    )
