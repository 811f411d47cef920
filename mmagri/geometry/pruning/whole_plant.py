"""Reasons against a pruning cut that show only where the rest of the plant is known too."""

import math
from collections.abc import Sequence

from mmagri.geometry import reasons
from mmagri.geometry.outline import Outline, as_xy, dot, unit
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


def reason_against_cut(
    cut: Target, lateral: Mask, cuts: Sequence[Target], fruit_stalks: Sequence[Mask], size_wh: Sequence[int]
) -> str | None:
    """Return why one of the skeleton rule's `cuts` is not to be trusted, or None.

    `fruit_stalks` are the peduncles and rachises.
    """
    (x, y), scale = cut.xy, image_scale(size_wh)
    if min(x, y, size_wh[0] - 1 - x, size_wh[1] - 1 - y) < EDGE_PX * scale:
        return reasons.AT_EDGE
    outline = Outline(lateral)
    if _leads_to(outline, [x for x in fruit_stalks if x.area > _LEAST_STALK_SHARE * lateral.area]):
        return reasons.LEADS_TO_FRUIT
    reach = _CROSSING_PX * scale + _CROSSING_WIDTHS * outline.width
    if any(_are_in_line(cut, other, reach) for other in cuts if other is not cut):
        return reasons.CROSSES_STEM
    return None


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
