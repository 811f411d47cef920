"""Which masks are pieces of one branch: duplicates, and ends that face each other across a gap."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.geometry.outline import End, Outline, as_xy, boxes_meeting
from mmagri.geometry.pruning.branch import overlapping_boxes
from mmagri.masks import Mask
from mmagri.roles import MAIN_STEM

_LONGEST_GAP_IN_WIDTHS = 12
_SHARPEST_TURN = math.radians(40)
_WIDTH_RATIO = 2.2


@dataclass(frozen=True)
class Link:
    """Two masks of which one seems to continue the other."""

    pair: tuple[int, int]
    ends: tuple[End, ...] = ()
    """The ends that face each other; none for duplicates."""
    across: int | None = None
    """A stouter mask that lies between the ends. Laterals on opposite sides of a stem line up like this."""


def find_links(
    masks: Sequence[Mask], outlines: Mapping[int, Outline], roles: Sequence[str | None]
) -> list[Link]:
    """The links among `outlines`, surest first. Masks of different roles are linked only end to end."""
    duplicates = [
        Link((i, j))
        for i, j in overlapping_boxes(masks)
        if i in outlines and j in outlines and _may_share_role(roles[i], roles[j])
        if _are_duplicates(outlines[i], outlines[j])
    ]
    boxes = np.array([mask.box_xyxy for mask in masks]).reshape(-1, 4)
    links = list(duplicates)
    for pair, ends in _facing_ends(outlines, {link.pair for link in duplicates}):
        start, stop = ends[0].point, ends[1].point
        width = max(outlines[index].width for index in pair)
        (left, right), (top, bottom) = sorted((start.real, stop.real)), sorted((start.imag, stop.imag))
        path = [
            as_xy(point) for point in np.linspace(start, stop, int(abs(stop - start) / width) + 3).tolist()
        ]
        between = (
            index
            for index in boxes_meeting(boxes, (left - 1, top - 1, right + 1, bottom + 1))
            if index in outlines and index not in pair and MAIN_STEM not in (roles[pair[0]], roles[pair[1]])
            if roles[index] == MAIN_STEM or (roles[index] is None and outlines[index].width > 1.3 * width)
            if any(map(masks[index].contains, path))
        )
        across = next(between, None)
        # A lateral that passes behind a stem comes out at once; a longer gap is two laterals that line up.
        if across is None or abs(stop - start) < 2.5 * outlines[across].width + width:
            links.append(Link(pair, ends, across))
    return links


def _may_share_role(first: str | None, second: str | None) -> bool:
    return first is None or second is None or first == second


def _are_duplicates(first: Outline, second: Outline) -> bool:
    """Most of the smaller lies on the larger, or they overlap end over end."""
    shared = first.mask.overlap(second.mask)
    if not shared:
        return False
    narrow, wide = sorted((first.width, second.width))
    smaller = min(first.mask.area, second.mask.area)
    return shared > 0.8 * smaller or (
        narrow > 0.6 * wide
        and shared > 3 * narrow * wide
        and any(second.mask.contains(as_xy(end.point - end.heading * narrow)) for end in first.ends)
    )


def _facing_ends(
    outlines: Mapping[int, Outline], linked: set[tuple[int, int]]
) -> list[tuple[tuple[int, int], tuple[End, End]]]:
    """Match ends one to one, the best aligned first."""
    owned = [(index, end) for index, outline in outlines.items() for end in outline.ends]
    if not owned:
        return []
    owners = np.array([index for index, _ in owned])
    widths = np.array([outlines[index].width for index, _ in owned])
    points = np.array([end.point for _, end in owned])
    headings = np.array([end.heading for _, end in owned])
    in_range = np.abs(points - points[:, None]) < _LONGEST_GAP_IN_WIDTHS * np.maximum(widths, widths[:, None])
    i, j = np.nonzero(in_range & (owners[:, None] < owners))

    wide, narrow = np.maximum(widths[i], widths[j]), np.minimum(widths[i], widths[j])
    # On an even curve the chord between the ends runs along the mean of their headings.
    course = headings[i] - headings[j]
    chord = (points[j] - points[i]) * np.exp(-1j * np.angle(course))
    stubby = (headings[i] == 0) | (headings[j] == 0)
    turn = np.where(stubby, _SHARPEST_TURN / 2, np.abs(np.angle(-headings[i] * headings[j].conjugate())))
    offset = np.abs(chord.imag) / (0.6 * wide + 2 + 0.2 * np.maximum(chord.real, 0))
    fits = (course != 0) & (turn < _SHARPEST_TURN) & (offset < 1) & (chord.real > -3 * wide)
    is_chip = (np.where(widths[i] < widths[j], headings[i], headings[j]) == 0) & (np.abs(chord) < 1.5 * wide)
    fits &= (wide < _WIDTH_RATIO * narrow) | is_chip
    costs = offset + turn / _SHARPEST_TURN + np.abs(chord) / (4 * wide) + 2 * np.log(wide / narrow)

    matches, used = [], set()
    for _, a, b in sorted(zip(costs[fits].tolist(), i[fits].tolist(), j[fits].tolist(), strict=True)):
        pair = owned[a][0], owned[b][0]
        if a not in used and b not in used and pair not in linked:
            used |= {a, b}
            linked = linked | {pair}
            matches.append((pair, (owned[a][1], owned[b][1])))
    return matches
