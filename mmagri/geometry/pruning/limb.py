"""One stem or lateral, in however many pieces, and the questions that the skeleton rule asks of it."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from mmagri.geometry.outline import End, Outline, as_complex, as_xy, paint
from mmagri.masks import Mask

_LONGEST_BRIDGE_IN_WIDTHS = 15


class Limb:
    """One main stem or lateral, made of one or more masks."""

    def __init__(self, members: tuple[int, ...], outlines: Sequence[Outline]) -> None:
        """`outlines` are those of `members`, which index the scene's masks."""
        self.members = members
        self.outlines = outlines
        self.masks = [outline.mask for outline in outlines]
        self.length = sum(outline.length for outline in outlines)
        self.area = sum(mask.area for mask in self.masks)
        self.width = self.area / self.length
        self.spacing = max(outline.spacing for outline in outlines)
        left, top, right, bottom = zip(*(mask.box_xyxy for mask in self.masks), strict=True)
        self.box_xyxy = min(left), min(top), max(right), max(bottom)

    @cached_property
    def points_xy(self) -> np.ndarray:
        return np.concatenate([outline.points_xy for outline in self.outlines])

    @property
    def largest_member(self) -> int:
        return max(zip(self.members, self.masks, strict=True), key=lambda pair: pair[1].area)[0]

    @property
    def ends(self) -> list[End]:
        return [end for outline in self.outlines for end in outline.ends]

    @cached_property
    def bridges(self) -> list[Mask]:
        """Where a stem must run hidden, between one visible part and the next."""
        parts = [part for outline in self.outlines for part in outline.parts]
        if len(parts) == 1:
            return []
        points = as_complex(self.points_xy)
        axis = np.sqrt(np.mean((points - points.mean()) ** 2))
        parts.sort(key=lambda part: (as_complex(part).mean() * axis.conjugate()).real)
        bridges = []
        for first, second in pairwise(parts):
            gaps = cdist(first, second)
            i, j = np.unravel_index(gaps.argmin(), gaps.shape)
            if gaps[i, j] < _LONGEST_BRIDGE_IN_WIDTHS * self.width:
                shores = [
                    part[np.hypot(*(part - part[nearest]).T) < 2 * self.width]
                    for part, nearest in ((first, i), (second, j))
                ]
                bridges.append(_filled_hull(np.concatenate(shores)))
        return bridges

    def body(self, box_xyxy: Sequence[int]) -> np.ndarray:
        """A stem within the box, as uint8, with its hidden stretches and its notches filled in."""
        pad = int(0.65 * self.width) + 1
        x1, y1, x2, y2 = box_xyxy
        seen = paint([*self.masks, *self.bridges], (x1 - pad, y1 - pad, x2 + pad, y2 + pad))
        closed = cv2.morphologyEx(seen, cv2.MORPH_CLOSE, np.ones((2 * pad - 1, 2 * pad - 1), np.uint8))
        return closed[pad:-pad, pad:-pad]

    def box_reaches(self, point: complex, distance: float) -> bool:
        """Whether a point may be within `distance` px of it: a quick test to make before `near`."""
        left, top, right, bottom = self.box_xyxy
        gap = max(left - point.real, point.real - right, top - point.imag, point.imag - bottom)
        return gap <= distance + self.spacing

    def near(self, points_xy: np.ndarray, distance: float) -> np.ndarray:
        """Which points (n, 2) are within about `distance` px of this stem's outline. Errs towards yes."""
        return np.isfinite(self._tree.query(points_xy, distance_upper_bound=distance + self.spacing)[0])

    def beside_course(self, points: np.ndarray, at: complex) -> np.ndarray:
        """How far points lie outside this stem's course near `at`, in pixels; negative within it.

        Past the last visible part, the course widens by 17 degrees a side, since the stem may bend there.
        """
        outline = as_complex(self.points_xy)
        spans = np.abs(outline - at)
        local = outline[spans < spans.min() + 5 * self.width]
        centre = local.mean()
        to_axis = np.exp(-0.5j * np.angle(((local - centre) ** 2).sum()))
        seen, asked = ((local - centre) * to_axis).real, (points - centre) * to_axis
        overshoot = np.maximum(np.maximum(asked.real - seen.max(), seen.min() - asked.real), 0)
        return np.abs(asked.imag) - self.width / 2 - 0.3 * overshoot

    def gaps_to(self, other: "Limb") -> np.ndarray:
        """How far each of the other's `points_xy` is from this stem's outline."""
        return self._tree.query(other.points_xy)[0]

    def reaches(self, point: complex, distance: float) -> bool:
        xy = as_xy(point)
        if not self.box_reaches(point, distance):
            return False
        return any(mask.contains(xy) for mask in self.masks) or bool(self.near(np.array([xy]), distance)[0])

    @cached_property
    def _tree(self) -> cKDTree:
        hidden = [Outline(bridge).points_xy for bridge in self.bridges]
        return cKDTree(np.concatenate([self.points_xy, *hidden]), balanced_tree=False)


def _filled_hull(points_xy: np.ndarray) -> Mask:
    left, top, width, height = cv2.boundingRect(points_xy)
    pixels = np.zeros((height, width), np.uint8)
    cv2.fillConvexPoly(pixels, cv2.convexHull(points_xy - np.array([left, top], np.int32)), 1)
    return Mask(left, top, pixels.view(bool))
