"""From a point that the plant model marks to a cut on the middle of its stalk, and to its truss."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmagri.geometry import reasons
from mmagri.geometry.centre_line import centre_pixels
from mmagri.geometry.outline import paint
from mmagri.geometry.pixels import distance_to_edge
from mmagri.geometry.reasons import Cut, NoCut
from mmagri.masks import Mask
from mmagri.results import CutPoint, Instance

# These four are multiplied by `scale`, which is 1 in a photo whose long side is 960 px.
EDGE_PX = 12
CONTEXT_PX = 100
"""How much of the plant must show round a lateral's junction, to tell it from a peduncle or a main stem."""
MARGIN_PX = 4
"""The least distance from a cut to an obstacle."""
SLIDE_PX = 32
"""How far a cut may move to find that room."""

_TRUSS_SPREAD = 0.35
"""How far the network's offset misses a truss's centre, as a share of the truss's size."""
_FARTHEST_TRUSS = 1.2
"""In the same unit."""
_UNSEEN_TRUSS_WEIGHT = 0.002
"""Stands for a truss that the network missed, so that a lone box with a low score is no certain link."""


def cut_at_point(
    stalk: Mask,
    point: CutPoint,
    obstacles: Sequence[Mask],
    size_wh: tuple[int, int],
    scale: float,
    stub_px: float | None = None,
    room_px: float = 0.0,
) -> Cut:
    """Return the cut on the stalk's centre line that is nearest to a marked point, and clear of `obstacles`.

    With `stub_px`, it lies at least that far from the junction. With `room_px`, it keeps that far from every
    obstacle. Raises `NoCut` if there is no such place nearby, or if the frame's edge hides the junction.
    """
    marked_xy, junction_xy = np.array(point.xy), np.array(point.junction_xy)
    to_edges = [marked_xy, junction_xy, size_wh - marked_xy - 1, size_wh - junction_xy - 1]
    if np.min(to_edges) < EDGE_PX * scale:
        raise NoCut(reasons.AT_EDGE)
    marked_stub_px = np.linalg.norm(marked_xy - junction_xy)
    if marked_stub_px < 1:
        raise NoCut(reasons.NO_ROOM)
    outward = (marked_xy - junction_xy) / marked_stub_px

    wanted_xy = junction_xy + outward * (stub_px or max(marked_stub_px, room_px))
    slide_px = max(SLIDE_PX * scale, (stub_px or room_px) / 2)
    room_px = max(room_px, MARGIN_PX * scale, 1.5)
    reach = round(2 * slide_px + room_px)
    x, y = wanted_xy.round().astype(int).tolist()
    window = x - reach, y - reach, x + reach + 1, y + reach + 1
    nearby = Mask.crop(stalk.window(window), *window[:2])
    if not nearby.area:
        raise NoCut(reasons.NO_ROOM)

    line_xy = centre_pixels(nearby)
    from_wanted = np.linalg.norm(line_xy - wanted_xy, axis=1)
    is_allowed = (from_wanted <= slide_px) & ((line_xy - junction_xy) @ outward >= (stub_px or 1))
    if not is_allowed.any():
        raise NoCut(reasons.NO_ROOM)
    if obstacles:
        room = cv2.distanceTransform(1 - paint(obstacles, window), cv2.DIST_L2, cv2.DIST_MASK_5)
        columns, rows = (line_xy - window[:2]).T
        half_width = distance_to_edge(paint([stalk], window))
        # The blade spans the stalk, so its whole width has to stand clear.
        is_allowed &= room[rows, columns] >= np.maximum(half_width[rows, columns] + 2, room_px)
    if not is_allowed.any():
        raise NoCut(reasons.BLOCKED)
    cut_xy = line_xy[np.where(is_allowed, from_wanted, np.inf).argmin()].astype(float)
    direction = (cut_xy - junction_xy) / np.linalg.norm(cut_xy - junction_xy)
    return Cut(tuple(cut_xy.tolist()), tuple(direction.tolist()))


def share_of_context(points_xy: Sequence[Sequence[float]], size_wh: tuple[int, int], scale: float) -> float:
    """Return a factor for a cut's score: 1 if its points are well inside the frame, and 0 at its edge."""
    inside_px = min(np.min(points_xy), np.min(np.subtract(size_wh, points_xy)))
    return float(np.clip(inside_px / (CONTEXT_PX * scale), 0, 1))


def truss_chances(point: CutPoint, trusses: Sequence[Instance]) -> np.ndarray:
    """Return the chance of each truss that it hangs on the peduncle of `point`.

    The chances follow from each one's score and its distance from where the point aims. Raises `NoCut` if no
    truss is near there.
    """
    corners = np.reshape([truss.box for truss in trusses], (-1, 2, 2))
    sizes = np.sqrt((corners[:, 1] - corners[:, 0]).prod(axis=1))
    misses = np.linalg.norm(corners.mean(axis=1) - point.truss_xy, axis=1) / sizes
    scores = np.array([truss.score for truss in trusses])
    weights = scores**2 * np.exp(-0.5 * (misses / _TRUSS_SPREAD) ** 2) * (misses < _FARTHEST_TRUSS)
    if not weights.any():
        raise NoCut(reasons.NO_TRUSS)
    return weights / (weights.sum() + _UNSEEN_TRUSS_WEIGHT)
