"""Where to cut the stem of a truss. Lengths are shares of the truss's width: its box's shorter side."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from mmagri.geometry.outline import as_xy, dot, unit
from mmagri.geometry.picking.stalks import Stalk, centre_lines, follow
from mmagri.geometry.reasons import Cut, NoCut
from mmagri.masks import Mask

Box = Sequence[float]

CLEARANCE = 0.2
REACH = 0.5
"""How far from the middle of a box's top its own stem may end."""
_HIDDEN_REACH = 0.75
_HIDDEN_AIM_COSINE = 0.5
_HIDDEN_LEAD = 0.3
_ABOVE, _BESIDE = 1.2, 0.6
_CLEARLY_NEARER = 0.15
_MIN_AIM_COSINE = 0.2

NO_STEM = "no stem in view"
NOT_ITS_STEM = "no stem in view ends at this truss"
TWO_STEMS = "two stems end at this truss"
NO_ROOM = "too little of the stem stands clear of fruit and of other stems"
NO_LINE = "the stem has no straight stretch"


def truss_width(box: Box) -> float:
    return min(box[2] - box[0], box[3] - box[1])


def truss_top(box: Box) -> complex:
    return complex((box[0] + box[2]) / 2, box[1])


def stem_region(box: Box, size_wh: Sequence[int]) -> tuple[int, int, int, int]:
    """The truss with the space above and beside it, within the frame.

    >>> stem_region((100, 200, 150, 300), (170, 480))
    (70, 140, 170, 300)
    """
    width = truss_width(box)
    region = np.add(box, np.multiply((-_BESIDE, -_ABOVE, _BESIDE, 0), width)).round()
    x1, y1, x2, y2 = region.clip(0, [*size_wh, *size_wh]).astype(int).tolist()
    return x1, y1, x2, y2


def hough_cut(stems: Mask, truss: Box) -> Cut:
    """The middle of the mask's dominant line, moved onto the mask. Raises `NoCut`."""
    if not stems.area:
        raise NoCut(NO_STEM)
    shortest = max(int(0.15 * truss_width(truss)), 5)
    lines = cv2.HoughLinesP(
        stems.pixels.view(np.uint8), 1, np.pi / 180, shortest, minLineLength=shortest, maxLineGap=2
    )
    if lines is None or not lines.size:
        raise NoCut(NO_LINE)
    ends = lines.reshape(-1, 2, 2) @ (1, 1j) + complex(stems.x, stems.y)
    start, stop = ends[np.abs(ends[:, 1] - ends[:, 0]).argmax()]
    rows, columns = np.nonzero(stems.pixels)
    pixels = columns + stems.x + 1j * (rows + stems.y)
    point, axis = pixels[np.abs(pixels - (start + stop) / 2).argmin()], unit(stop - start)
    return Cut(as_xy(point), as_xy(axis if dot(axis, _centre(truss) - point) >= 0 else -axis))


def skeleton_cut(
    stems: Mask, truss: Box, other_trusses: Sequence[Box], fruit: Sequence[Box], clearance: float = CLEARANCE
) -> Cut:
    """A point on the centre line of the stem that ends at `truss`. Raises `NoCut`.

    It lies `clearance` along the stem from the box, and off every box of `other_trusses` and `fruit`.
    The stem must end near the middle of the box's top, point at it, and suit no other truss better. It is
    followed across a leaf, but never past a fork.
    """
    if not stems.area:
        raise NoCut(NO_STEM)
    width, top = truss_width(truss), truss_top(truss)
    stalks = [follow(line, top) for line in centre_lines(stems, outside=truss)]
    own = sorted(
        (stalk for stalk in stalks if _ends_at(stalk, truss, other_trusses)),
        key=lambda stalk: abs(stalk.points[0] - top),
    )
    if not own:
        raise NoCut(NOT_ITS_STEM)
    stalk, *rivals = own
    for rival in rivals:
        is_as_near = abs(rival.points[0] - top) < abs(stalk.points[0] - top) + _CLEARLY_NEARER * width
        if is_as_near and not _continues(rival, stalk):
            raise NoCut(TWO_STEMS)
    # A leaf can part a stem: its next piece serves if the first is too short.
    for piece in [stalk, *(later for later in stalks if later is not stalk and _continues(later, stalk))]:
        from_truss = piece.along + abs(piece.points[0] - stalk.points[0])
        gaps = _gaps(piece.points, [truss, *other_trusses, *fruit])
        usable = (gaps >= max(piece.width, clearance * width / 2)) & piece.is_inner
        if usable.any():
            index = np.flatnonzero(usable)[np.abs(from_truss[usable] - clearance * width).argmin()]
            return Cut(as_xy(piece.points[index]), as_xy(-piece.heading(index)))
    raise NoCut(NO_ROOM)


def close_up_cut(stem: Mask) -> Cut:
    """The middle of a stem's centre line below its first fork, for a view in which no truss was sought."""
    x1, _, x2, y2 = stem.box_xyxy
    # From far below, the nearest point is the lowest.
    below = complex((x1 + x2) / 2, y2 + 10 * max(stem.pixels.shape))
    stalks = [follow(line, below, from_end=True) for line in centre_lines(stem)]
    stalk = max(stalks, key=lambda stalk: stalk.along[-1], default=None)
    if stalk is None or not stalk.is_inner.any():
        raise NoCut(NO_ROOM)
    inner = np.flatnonzero(stalk.is_inner)
    index = inner[len(inner) // 2]
    return Cut(as_xy(stalk.points[index]), as_xy(-stalk.heading(index)))


def _centre(box: Box) -> complex:
    return complex(box[0] + box[2], box[1] + box[3]) / 2


def _ends_at(stalk: Stalk, truss: Box, others: Sequence[Box]) -> bool:
    """Whether it starts at the truss's top, points at the truss, and does not suit another one better."""
    root = stalk.points[0]
    offset, *other_offsets = (abs(root - truss_top(box)) / truss_width(box) for box in (truss, *others))
    nearest_other = min(other_offsets, default=math.inf)
    # Further off, where a leaf hides the rest, it must head for the top, and be clearly this truss's.
    goes_on_hidden = (
        offset <= min(_HIDDEN_REACH, nearest_other - _HIDDEN_LEAD)
        and dot(-stalk.heading(0), unit(truss_top(truss) - root)) > _HIDDEN_AIM_COSINE
    )
    return (
        stalk.starts_at_end
        and (offset <= min(REACH, nearest_other) or goes_on_hidden)
        and dot(-stalk.heading(0), unit(_centre(truss) - root)) > _MIN_AIM_COSINE
    )


def _continues(later: Stalk, first: Stalk) -> bool:
    gap = later.points[0] - first.points[-1]
    in_line = min(dot(unit(gap), first.heading(-1)), dot(unit(gap), later.heading(0))) > math.cos(0.6)
    return first.ends_free and later.starts_at_end and in_line and abs(gap) < 8 * first.width


def _gaps(points: np.ndarray, boxes: Sequence[Box]) -> np.ndarray:
    """From each point to the nearest box; 0 inside one."""
    x1, y1, x2, y2 = np.array(boxes).T[..., None]
    return np.abs(points - (points.real.clip(x1, x2) + 1j * points.imag.clip(y1, y2))).min(axis=0)
