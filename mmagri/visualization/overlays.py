"""What is drawn on a photo besides a result: its labels, and a spray plan."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from mmagri.data.samples import Label
from mmagri.results.captions import WHITE, draw_caption, pen_width
from mmagri.results.drawing import class_colour, draw_shape, tinted

CROWD = (120, 120, 120)
_SPRAY = (255, 150, 30)


def draw_labels(bgr: np.ndarray, labels: Sequence[Label], classes: Collection[str]) -> np.ndarray:
    """Return a copy of the photo with its labels in the colours of `draw_shapes`, and crowds in grey."""
    picture = bgr.copy()
    for label in sorted(labels, key=lambda label: not label.ignore):
        colour = CROWD if label.ignore else class_colour(label.name, classes)
        draw_shape(picture, label.mask(), label.box_xyxy, colour)
    return picture


def draw_nozzles(picture: np.ndarray, nozzles: Sequence[Mapping[str, Any]]) -> None:
    """Draw a spray plan's `summary["nozzles"]`: each band's edges, and a blue box where it is open."""
    pen_px = pen_width(picture)
    for number, nozzle in enumerate(nozzles):
        top, bottom = nozzle["rows"]
        for row in (top, bottom):
            picture[row : row + round(pen_px), :: round(4 * pen_px)] = WHITE
        for opening in nozzle["openings"]:
            left, right = opening["columns"]
            if (region := picture[top:bottom, left:right]).size:
                region[:] = tinted(region, _SPRAY, 0.3)
            cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), _SPRAY, round(2 * pen_px))
        draw_caption(picture, str(number), (0, (top + bottom) / 2))
