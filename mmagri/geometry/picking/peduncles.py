"""Picking on a whole plant: which peduncle carries which truss, and where to cut it.

A peduncle runs from the main stem to the truss's first fork, and the rachis goes on from there. Nothing here
depends on which way is up. Lengths are in widths of the peduncle, so they hold at any distance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mmagri.geometry.outline import Outline, as_xy, dot, outline_of, paint
from mmagri.geometry.picking.cut_points import Box, Cut, NoCut
from mmagri.masks import Mask

NO_PEDUNCLE = "no peduncle in view leads to this truss"
TWO_TRUSSES = "its peduncle may be that of a truss which is not to be picked"
NO_ROOM = "too little of the peduncle stands clear of the main stem and of what must be kept out of"

_BOX_PADDING = 2.5
_TOUCH = 2.0
_USUAL_TRUSS_SIZE = 10
_MAX_COST, _CLEAR_LEAD = 2.0, 0.2
_SIZE_COST, _AT_STEM_COST, _RACHIS_GAIN = 0.3, 0.5, 0.3
"""The costs are added to a distance from the truss's centre at which its padded box ends at 1."""
_WANTED_ROOM = 1.5
_LEAST_ROOM_PX = 3
_NEAR_BASE, _LOSS_BEYOND = 2.0, 0.15
"""A place loses this share of its merit for each width further from the base: a fork may lie before it."""
_GOOD_COST = 0.3
_UNSEEN_BASE_LIKENESS = 0.7
"""A stalk whose base is hidden or out of view may be a rachis."""


@dataclass(frozen=True)
class Link:
    peduncle: int
    base_xy: tuple[float, float]
    """Where the peduncle meets a main stem, or else its end away from the fruit."""
    likeness: float
    """How much the two look like a truss and its own peduncle, from 0 to 1."""
    rivals: list[int]
    """The trusses without a peduncle that it suits almost as well."""


def link_trusses(
    peduncles: Sequence[Mask], rachises: Sequence[Mask], main_stems: Sequence[Mask], trusses: Sequence[Box]
) -> dict[int, Link]:
    """Follow each peduncle along its rachis, and return the links by the index of their truss.

    All masks are non-empty. No truss gets two peduncles, and no peduncle two trusses.
    """
    if not peduncles or not trusses:
        return {}
    boxes = np.array(trusses, float)
    rachis_outlines = [outline_of(mask).points_xy for mask in rachises]
    stem_outlines = [outline_of(mask).points_xy for mask in main_stems]
    ends, end_costs = [], []
    for outline in map(outline_of, peduncles):
        ends.append(_ends(outline))
        for end_xy in ends[-1]:
            is_at_stem = any(mask.contains(end_xy) for mask in main_stems)
            is_at_stem |= bool(_within(stem_outlines, end_xy, outline.width))
            followed = _within(rachis_outlines, end_xy, _TOUCH * outline.width)
            end_costs.append(_costs(end_xy, followed, outline.width, boxes) + _AT_STEM_COST * is_at_stem)
    by_end = np.reshape(end_costs, (len(peduncles), 2, len(boxes)))
    costs = by_end.min(axis=1)
    assigned = zip(*linear_sum_assignment(np.minimum(costs, _MAX_COST)), strict=True)
    pairs = {int(truss): int(peduncle) for peduncle, truss in assigned if costs[peduncle, truss] < _MAX_COST}
    unlinked = [truss for truss in range(len(boxes)) if truss not in pairs]
    links = {}
    for truss, peduncle in pairs.items():
        rivals = [x for x in unlinked if costs[peduncle, x] < costs[peduncle, truss] + _CLEAR_LEAD]
        far_end_xy = ends[peduncle][by_end[peduncle, :, truss].argmax()]
        on_stem_xy = _base_on_stem(outline_of(peduncles[peduncle]), far_end_xy, stem_outlines)
        likeness = min(np.exp(_GOOD_COST - costs[peduncle, truss]), 1)
        likeness *= 1 if on_stem_xy else _UNSEEN_BASE_LIKENESS
        links[truss] = Link(peduncle, on_stem_xy or far_end_xy, float(likeness), rivals)
    return links


def peduncle_cut(
    peduncle: Mask,
    base_xy: tuple[float, float],
    obstacles: Sequence[Mask],
    sureness: Callable[[tuple[float, float]], float],
    clearance_px: float = 0.0,
) -> Cut:
    """Return the best place on the peduncle's centre line, `clearance_px` or more from `obstacles`.

    The best has room from them, lies near the base, and has the model's greatest `sureness` of the peduncle.
    Raises `NoCut`.
    """
    width = outline_of(peduncle).width
    least_room = max(clearance_px, width / 2, _LEAST_ROOM_PX)
    wanted_room = max(_WANTED_ROOM * width, least_room)
    box = (np.array(peduncle.box_xyxy) + (int(wanted_room) + 2) * np.array([-1, -1, 1, 1])).tolist()
    depth = cv2.distanceTransform(paint([peduncle], box), cv2.DIST_L2, cv2.DIST_MASK_5)
    is_ridge = depth > np.maximum(cv2.dilate(depth, np.ones((3, 3), np.uint8)) - 0.6, 0.3 * depth.max())
    rows, columns = np.nonzero(is_ridge)
    line = columns + box[0] + 1j * (rows + box[1])
    room = np.full(len(line), wanted_room)
    if obstacles:
        room = cv2.distanceTransform(1 - paint(obstacles, box), cv2.DIST_L2, cv2.DIST_MASK_5)[rows, columns]
    is_free = room >= least_room
    if not is_free.any():
        raise NoCut(NO_ROOM)
    from_base = np.abs(line - complex(*base_xy))
    merit = is_free * np.minimum(np.minimum(room, from_base + width / 2), wanted_room)
    merit *= [sureness(as_xy(point)) for point in line]
    point = line[np.argmax(merit / (1 + _LOSS_BEYOND * np.maximum(from_base / width - _NEAR_BASE, 0)))]

    near = line[np.abs(line - point) <= 2 * width]
    axis = np.exp(0.5j * np.angle(((near - near.mean()) ** 2).sum()))
    return Cut(as_xy(point), as_xy(axis if dot(axis, point - complex(*base_xy)) >= 0 else -axis))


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
