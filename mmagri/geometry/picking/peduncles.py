"""Which labelled peduncle carries which truss, and where its base is, for labels that do not say.

A peduncle runs from the main stem to the truss's first fork, and the rachis goes on from there. Nothing here
depends on which way is up. Lengths are in widths of the peduncle, so they hold at any distance.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mmagri.geometry.outline import Outline, as_xy, outline_of
from mmagri.geometry.picking.cut_points import Box
from mmagri.masks import Mask

_BOX_PADDING = 2.5
_TOUCH = 2.0
_USUAL_TRUSS_SIZE = 10
_MAX_COST = 2.0
_SIZE_COST, _AT_STEM_COST, _RACHIS_GAIN = 0.3, 0.5, 0.3
"""The costs are added to a distance from the truss's centre at which its padded box ends at 1."""


def link_trusses(
    peduncles: Sequence[Mask], rachises: Sequence[Mask], main_stems: Sequence[Mask], trusses: Sequence[Box]
) -> dict[int, int]:
    """Follow each peduncle along its rachis, and return its index by the index of its truss.

    All masks are non-empty. No truss gets two peduncles, and no peduncle two trusses.
    """
    if not peduncles or not trusses:
        return {}
    boxes = np.array(trusses, float)
    rachis_outlines = [outline_of(mask).points_xy for mask in rachises]
    stem_outlines = [outline_of(mask).points_xy for mask in main_stems]
    end_costs = []
    for outline in map(outline_of, peduncles):
        for end_xy in _ends(outline):
            is_at_stem = any(mask.contains(end_xy) for mask in main_stems)
            is_at_stem |= bool(_within(stem_outlines, end_xy, outline.width))
            followed = _within(rachis_outlines, end_xy, _TOUCH * outline.width)
            end_costs.append(_costs(end_xy, followed, outline.width, boxes) + _AT_STEM_COST * is_at_stem)
    costs = np.reshape(end_costs, (len(peduncles), 2, len(boxes))).min(axis=1)
    assigned = zip(*linear_sum_assignment(np.minimum(costs, _MAX_COST)), strict=True)
    return {int(truss): int(peduncle) for peduncle, truss in assigned if costs[peduncle, truss] < _MAX_COST}


def peduncle_base(peduncle: Mask, truss: Sequence[float], main_stems: Sequence[Mask]) -> tuple[float, float]:
    """Return where the peduncle meets a main stem, or else its end away from the box of its truss."""
    outline, centre_xy = outline_of(peduncle), np.reshape(truss, (2, 2)).mean(axis=0)
    far_end_xy = max(_ends(outline), key=lambda end_xy: math.dist(end_xy, centre_xy))
    stem_outlines = [outline_of(mask).points_xy for mask in main_stems]
    return _base_on_stem(outline, far_end_xy, stem_outlines) or far_end_xy


def _ends(outline: Outline) -> list[tuple[float, float]]:
    """The middles of the two ends that lie farthest apart, on a stubby piece too."""
    points = outline.points_xy @ (1, 1j)
    first = points[np.abs(points - points.mean()).argmax()]
    second = points[np.abs(points - first).argmax()]
    return [as_xy(points[np.abs(points - tip) < 1.2 * outline.width].mean()) for tip in (first, second)]


def _base_on_stem(
    outline: Outline, far_end_xy: Sequence[float], stems: Sequence[np.ndarray]
) -> tuple[float, float] | None:
    """Of the places where the peduncle touches a main stem, the nearest to its end away from the fruit."""
    if not stems:
        return None
    touching = outline.points_xy[
        cdist(outline.points_xy, np.concatenate(stems)).min(axis=1) < outline.width / 2 + 2
    ]
    if not len(touching):
        return None
    points = touching @ (1, 1j)
    first = points[np.abs(points - complex(*far_end_xy)).argmin()]
    return as_xy(points[np.abs(points - first) < 1.5 * outline.width].mean())


def _within(outlines: Sequence[np.ndarray], xy: Sequence[float], distance: float) -> list[np.ndarray]:
    return [points_xy for points_xy in outlines if cdist(points_xy, [xy]).min() < distance]


def _costs(
    end_xy: Sequence[float], rachises: Sequence[np.ndarray], width: float, boxes: np.ndarray
) -> np.ndarray:
    """For each box: how far from its centre the rachis lies, or the peduncle's end if it has no rachis."""
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    points_xy = np.concatenate(rachises) if rachises else np.array([end_xy])
    offsets = (points_xy[:, None] - centres) / (sizes / 2 + _BOX_PADDING * width)
    distances = np.linalg.norm(offsets, axis=2).mean(axis=0)
    # A truss that is far larger or smaller than its peduncle suggests hangs at another depth.
    size_misfit = np.abs(np.log(np.sqrt(sizes.prod(axis=1)) / (_USUAL_TRUSS_SIZE * width)))
    return distances + _SIZE_COST * size_misfit - _RACHIS_GAIN * bool(rachises)
