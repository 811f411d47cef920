"""Doubts about a cut that show only where the rest of the plant is known too."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from mmagri.geometry import reasons
from mmagri.geometry.outline import Outline, as_xy, dot, outline_of, paint, unit
from mmagri.geometry.pruning.branch import image_scale
from mmagri.masks import Mask
from mmagri.results import Target

PLANT_CLEARANCE_PX = 22
"""Longer than the skeleton rule's own, since a real stalk flares into its stem."""
EDGE_PX = 20
_CROSSING_PX, _CROSSING_WIDTHS = 60, 6
"""Together: how far apart the cuts on the two sides of a crossed stem can be."""
_IN_LINE_COSINE = 0.9
_LEAST_STALK_SHARE = 0.3
"""A fruit stalk with less than this share of the lateral's area is more likely a stray patch on it."""
_AROUND_JUNCTION_PX = 60
_SQUARE_SINE = 0.85
_USUAL_WIDTH_SHARE = 0.4
_BEYOND_JUNCTION_PX, _TOUCH_PX = 35, 5
_SECOND_CONTACT_LIKENESS = 0.6
_PEDUNCLE_SINE, _IN_LINE_LIKENESS = 0.6, 0.4


def reason_against_cut(
    cut: Target, lateral: Mask, cuts: Sequence[Target], fruit_stalks: Sequence[Mask], size_wh: Sequence[int]
) -> str | None:
    """Return why one of the skeleton rule's `cuts` is not to be trusted, or None.

    `fruit_stalks` are the peduncles and rachises.
    """
    (x, y), scale = cut.xy, image_scale(size_wh)
    if min(x, y, size_wh[0] - 1 - x, size_wh[1] - 1 - y) < EDGE_PX * scale:
        return reasons.AT_EDGE
    outline = outline_of(lateral)
    if _leads_to(outline, [x for x in fruit_stalks if x.area > _LEAST_STALK_SHARE * lateral.area]):
        return reasons.LEADS_TO_FRUIT
    reach = _CROSSING_PX * scale + _CROSSING_WIDTHS * outline.width
    if any(_are_in_line(cut, other, reach) for other in cuts if other is not cut):
        return reasons.CROSSES_STEM
    return None


def junction_likeness(cut: Target, lateral: Mask, stems: Sequence[Mask], size_wh: Sequence[int]) -> float:
    """Return how much the place looks like one where a lateral grows out of its stem, from 0 to 1.

    What leaves a stem at a narrow angle, or meets one again further on, is often a second vine. What is far
    thinner than the stem is often a stalk in the distance behind it.
    """
    assert cut.junction and cut.direction
    scale, outline = image_scale(size_wh), outline_of(lateral)
    stem = _stems_around(cut.junction, stems, scale)
    stem_width = 2 * cv2.distanceTransform(stem, cv2.DIST_L2, cv2.DIST_MASK_5).max()
    likeness = min(_sine_to(stem, cut.direction) / _SQUARE_SINE, 1) ** 2
    likeness *= min(outline.width / max(stem_width, 1) / _USUAL_WIDTH_SHARE, 1)
    beyond = outline.points_xy[cdist(outline.points_xy, [cut.junction])[:, 0] > _BEYOND_JUNCTION_PX * scale]
    gaps = (cdist(beyond, outline_of(mask).points_xy).min(initial=np.inf) for mask in stems if mask.area)
    if any(gap < _TOUCH_PX * scale for gap in gaps):
        likeness *= _SECOND_CONTACT_LIKENESS
    return float(likeness)


def peduncle_likeness(cut: Target, stems: Sequence[Mask], size_wh: Sequence[int]) -> float:
    """Return less than 1 for a peduncle in line with the main stem beside it, which it may be a part of."""
    assert cut.direction
    sine = _sine_to(_stems_around(cut.xy, stems, image_scale(size_wh)), cut.direction) if stems else 1
    return float(np.interp(sine, (0, _PEDUNCLE_SINE), (_IN_LINE_LIKENESS, 1)))


def _stems_around(xy: Sequence[float], stems: Sequence[Mask], scale: float) -> np.ndarray:
    reach, (x, y) = round(_AROUND_JUNCTION_PX * scale), map(round, xy)
    return paint(stems, (x - reach, y - reach, x + reach + 1, y + reach + 1))


def _sine_to(stem: np.ndarray, direction: Sequence[float]) -> float:
    """Of the angle to the stem's axis in the window's inner circle, or 1 if that holds no stem."""
    reach = len(stem) // 2
    moments = cv2.moments(stem * cv2.circle(np.zeros_like(stem), (reach, reach), reach, 1, cv2.FILLED))
    axis = unit(complex(moments["mu20"] - moments["mu02"], 2 * moments["mu11"]) ** 0.5)
    return abs(dot(complex(*direction), 1j * axis)) if axis else 1.0


def _leads_to(lateral: Outline, stalks: Sequence[Mask]) -> bool:
    """Whether one of the stalks goes on from an end of the lateral."""
    ahead = [end.point + end.heading * widths * lateral.width for end in lateral.ends for widths in (1, 2)]
    return any(stalk.contains(as_xy(point)) for stalk in stalks for point in ahead)


def _are_in_line(first: Target, second: Target, reach: float) -> bool:
    """Whether two cuts point away from each other along one line, as on a stalk that passes behind a stem."""
    assert first.direction and second.direction
    apart = unit(complex(*first.xy) - complex(*second.xy))
    alignment = min(dot(apart, complex(*first.direction)), -dot(apart, complex(*second.direction)))
    return math.dist(first.xy, second.xy) < reach and alignment > _IN_LINE_COSINE
