"""Mask merging and the cut-point rule of Liang, Zhang and Wang (2022).

configs/pruning/README.md lists our readings, where the paper leaves something open.
"""

from collections.abc import Sequence

import numpy as np

from mmagri.geometry import reasons
from mmagri.geometry.pixels import contours_xy
from mmagri.geometry.pruning.branch import (
    KEEP_OUT,
    LATERAL,
    MAIN_STEM,
    Branch,
    ClearanceOf,
    image_scale,
    linked_groups,
    overlapping_boxes,
)
from mmagri.masks import Mask
from mmagri.results import Skipped, Target

LATERAL_ASPECT = 0.6
STEM_MARGIN_PX = 70
INWARD_PX = 15


def merge_branches(masks: Sequence[Mask], roles: Sequence[str | None]) -> list[Branch]:
    """Group the masks of one role that overlap, with at least two of their four ends in the overlap."""
    known = {
        index: role or _role_by_aspect(mask)
        for index, (mask, role) in enumerate(zip(masks, roles, strict=True))
        if mask.area and role != KEEP_OUT
    }
    ends = {index: _extreme_points(masks[index], role) for index, role in known.items()}
    neighbours = [
        (i, j)
        for i, j in overlapping_boxes(masks)
        if i in known
        and known[i] == known.get(j)
        and sum(map(masks[j].contains, ends[i])) + sum(map(masks[i].contains, ends[j])) >= 2
    ]
    return [Branch(known[group[0]], group) for group in linked_groups(known, neighbours)]


def plan_cuts(
    masks: Sequence[Mask], roles: Sequence[str | None], size_wh: Sequence[int], clearance_of: ClearanceOf
) -> tuple[list[Target], list[Skipped]]:
    """One point per merged lateral that has an end beside a main stem's box."""
    scale = image_scale(size_wh)
    merged = [(b, Mask.union([masks[i] for i in b.members])) for b in merge_branches(masks, roles)]
    stems = [mask for branch, mask in merged if branch.role == MAIN_STEM]
    spans = [(s.x - STEM_MARGIN_PX * scale, s.box_xyxy[2] + STEM_MARGIN_PX * scale) for s in stems]
    contours = [contour for stem in stems for contour in contours_xy(stem, with_holes=True)]
    stem_points = np.concatenate([np.empty((0, 2)), *contours])
    targets, skipped = [], []
    for branch, lateral in merged:
        if branch.role != LATERAL:
            continue
        inward = round(clearance_of(branch.members) or INWARD_PX * scale)
        ends = [
            (_distance(end, stems, stem_points), end, step)
            for end, step in zip(_extreme_points(lateral, LATERAL), (inward, -inward), strict=True)
            if any(left < end[0] < right for left, right in spans)
        ]
        if not ends:
            skipped.append(Skipped("cut", branch.members[0], reasons.NO_END_NEAR_STEM))
            continue
        _, end, step = min(ends)
        xy = _column_midpoint(lateral, end[0] + step, end[1])
        if xy is None:
            skipped.append(Skipped("cut", branch.members[0], reasons.NO_ROOM))
            continue
        along = np.subtract(xy, end) if step else np.zeros(2)
        length = float(np.hypot(*along))
        direction = (float(along[0] / length), float(along[1] / length)) if length else None
        instance = next(index for index in branch.members if masks[index].contains(xy))
        targets.append(Target("cut", instance, xy, direction, junction=(float(end[0]), float(end[1]))))
    return targets, skipped


def _distance(xy: tuple[int, int], stems: Sequence[Mask], contour_points: np.ndarray) -> float:
    return (
        0.0 if any(stem.contains(xy) for stem in stems) else float(np.hypot(*(contour_points - xy).T).min())
    )


def _role_by_aspect(mask: Mask) -> str:
    height, width = mask.pixels.shape
    return LATERAL if width / height >= LATERAL_ASPECT else MAIN_STEM


def _extreme_points(mask: Mask, role: str) -> list[tuple[int, int]]:
    """A lateral's left and right ends, or a stem's top and bottom. Of tied pixels, the middle one."""
    lines = mask.pixels.T if role == LATERAL else mask.pixels
    points = []
    for line in (0, len(lines) - 1):
        filled = np.flatnonzero(lines[line])
        middle = int(filled[len(filled) // 2])
        column, row = (line, middle) if role == LATERAL else (middle, line)
        points.append((mask.x + column, mask.y + row))
    return points


def _column_midpoint(mask: Mask, x: int, near_y: int) -> tuple[float, float] | None:
    """The middle of the run of pixels in column `x` that is nearest to row `near_y`."""
    top, bottom = mask.y, mask.box_xyxy[3]
    rows = np.flatnonzero(mask.window((x, top, x + 1, bottom))) + top
    if not len(rows):
        return None
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    run = min(runs, key=lambda run: np.abs(run - near_y).min())
    return float(x), float(run[0] + run[-1]) / 2
