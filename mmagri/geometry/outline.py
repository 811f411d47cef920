"""A mask seen as a ribbon: its outline, width, length and ends.

Throughout the skeleton rule, a point or a direction is the complex number x + iy, in image pixels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from operator import ior

import cv2
import numpy as np

from mmagri.geometry.pixels import contours_xy
from mmagri.masks import Mask

_SPECK_OUTLINE_PX = 8
_END_LENGTH_IN_WIDTHS = 4


@dataclass(frozen=True)
class End:
    point: complex
    """On the centre line."""
    heading: complex
    """The outward unit vector, or 0 on a piece too stubby to have one."""


class Outline:
    """The measurements of a non-empty mask, all taken from its contours and so at any rotation alike."""

    def __init__(self, mask: Mask) -> None:
        self.mask = mask
        found = contours_xy(mask)
        contours = [contour for contour in found if len(contour) >= _SPECK_OUTLINE_PX] or found
        # The sides of the rectangle that has this area and perimeter. Contours run through pixel centres.
        half_perimeter = sum(cv2.arcLength(contour, True) / 2 + 2 for contour in contours)
        self.length = (half_perimeter + math.sqrt(max(half_perimeter**2 - 4 * mask.area, 0))) / 2
        self.width = mask.area / self.length
        self.spacing = max(int(self.width / 4), 1)
        self.parts = [contour[:: self.spacing] for contour in contours]
        """For each connected part, every `spacing`-th outline pixel, as int32 (n, 2)."""
        self.points_xy = np.concatenate(self.parts)

    @cached_property
    def ends(self) -> list[End]:
        """The corners of the convex hull at which the ribbon stops, rather than bends."""
        hull = cv2.approxPolyDP(cv2.convexHull(self.points_xy), max(self.width, 2), True)
        corners, points = as_complex(hull.reshape(-1, 2)), as_complex(self.points_xy)
        count = min(int((2 * _END_LENGTH_IN_WIDTHS + 1) * max(self.width, 4) / self.spacing), len(points))
        nearest = points[np.argpartition(np.abs(points - corners[:, None]), count - 1, axis=1)[:, :count]]
        centres = nearest.sum(axis=1) / count
        offsets = nearest - centres[:, None]
        moments = (offsets**2).sum(axis=1) / count
        spreads = (np.abs(offsets) ** 2).sum(axis=1) / count
        ends: list[End] = []
        for corner, centre, moment, spread in zip(
            corners.tolist(), centres.tolist(), moments.tolist(), spreads.tolist(), strict=True
        ):
            if abs(moment) <= 0.45 * spread:
                continue
            axis = unit(moment**0.5)
            along = dot(corner - centre, axis)
            end = End(centre + along * axis, axis if along > 0 else -axis)
            # The end of an even ribbon is 1.7 standard deviations from its middle; a bend is near none.
            if along**2 > (spread + abs(moment)) / 2 and not any(self._same(end, other) for other in ends):
                ends.append(end)
        if not ends and self.length < _END_LENGTH_IN_WIDTHS * self.width:
            return [End(complex(points.mean()), 0j)] * 2
        return ends

    def _same(self, end: End, other: End) -> bool:
        return abs(end.point - other.point) < 1.5 * self.width and dot(end.heading, other.heading) > 0


@lru_cache(maxsize=64)
def outline_of(mask: Mask) -> Outline:
    """Return a mask's outline, measured once for all the steps that a frame goes through."""
    return Outline(mask)


def as_complex(points_xy: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(points_xy, dtype=float).view(complex)[:, 0]


def as_xy(point: complex) -> tuple[float, float]:
    return float(point.real), float(point.imag)


def dot(first: complex, second: complex) -> float:
    return (first * second.conjugate()).real


def unit(vector: complex) -> complex:
    return vector / abs(vector) if vector else 0j


def paint(masks: Sequence[Mask], box_xyxy: Sequence[int]) -> np.ndarray:
    """The union of one or more masks within the box, as uint8 0 and 1."""
    return reduce(ior, (mask.window(box_xyxy) for mask in masks)).view(np.uint8)


def boxes_meeting(boxes_xyxy: np.ndarray, box_xyxy: Sequence[float]) -> list[int]:
    """The indices of the boxes (n, 4) that overlap one box."""
    x1, y1, x2, y2 = box_xyxy
    return [
        index
        for index, (left, top, right, bottom) in enumerate(boxes_xyxy.tolist())
        if left < x2 and top < y2 and right > x1 and bottom > y1
    ]
