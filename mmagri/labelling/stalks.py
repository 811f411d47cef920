"""Stalks drawn as centre lines: their ribbons, and the junctions at which laterals leave main stems.

A stalk is a list of stretches, with hidden parts between them. A stretch is an array (n, 3) of x, y and
width, in pixels whose centres are at whole coordinates.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from mmagri.data.classes import class_key
from mmagri.data.formats.labelme_writer import mask_fields
from mmagri.errors import InputError
from mmagri.labelling import editing
from mmagri.labelling.document import Document, LabelledObject
from mmagri.masks import Mask
from mmagri.roles import LATERAL, MAIN_STEM

_MIN_WIDTH_PX, _MAX_WIDTH_PX = 2, 1000
_MAX_VERTICES = 1000
_REACH_PX = 3
"""A line starts on a stem if it starts within half its own width of it, and this much more."""
_MAX_GAP_PX = 20
"""A junction that the labels state belongs to a stem that is at most this far from it."""
_SUBPIXEL_BITS = 4


def as_stretches(lines: Any, size_wh: Sequence[int]) -> list[np.ndarray]:
    """Return nested lists as stretches inside the photo, without those of fewer than two vertices."""
    stretches = [np.array(line, float).reshape(-1, 3) for line in lines if len(line) > 1]
    if sum(map(len, stretches)) > _MAX_VERTICES or not all(np.isfinite(one).all() for one in stretches):
        raise InputError(f"A centre line needs finite coordinates, and at most {_MAX_VERTICES} vertices.")
    lowest, highest = (0, 0, _MIN_WIDTH_PX), (size_wh[0] - 1, size_wh[1] - 1, _MAX_WIDTH_PX)
    return [stretch.clip(lowest, highest).round(1) for stretch in stretches]


def ribbon(stretches: Sequence[np.ndarray], size_wh: Sequence[int]) -> Mask:
    """Return the pixels within half the width of the lines. Bends are round, and ends are square."""
    vertices = np.vstack(stretches)
    reach = vertices[:, 2].max() / 2 + 2
    corner = (vertices[:, :2].min(axis=0) - reach).clip(0).astype(int)
    width, height = np.minimum(vertices[:, :2].max(axis=0) + reach, size_wh).astype(int) - corner
    pixels = np.zeros((height, width), np.uint8)
    scale = 1 << _SUBPIXEL_BITS
    for stretch in stretches:
        centres = (stretch[:, :2] - corner) * scale
        radii = (stretch[:, 2] - 1) / 2 * scale  # OpenCV also fills the pixels that an edge passes through
        for (start, end), (first, last) in zip(pairwise(centres), pairwise(radii), strict=True):
            dx, dy = (end - start) / max(np.linalg.norm(end - start), 1)
            across = np.array([-dy, dx])
            corners = [
                start + first * across,
                end + last * across,
                end - last * across,
                start - first * across,
            ]
            cv2.fillConvexPoly(pixels, np.rint(corners).astype(np.int32), (1,), shift=_SUBPIXEL_BITS)
        for (x, y), radius in zip(centres[1:-1], radii[1:-1], strict=True):
            cv2.circle(pixels, (round(x), round(y)), round(radius), (1,), cv2.FILLED, shift=_SUBPIXEL_BITS)
    return Mask.crop(pixels, *corner)


def line_fields(stretches: Sequence[np.ndarray], size_wh: Sequence[int]) -> dict[str, Any]:
    """Return the keys of a stalk's shape. Readers use the mask; the lines let it be edited again."""
    return mask_fields(ribbon(stretches, size_wh)) | {"centre_lines": [one.tolist() for one in stretches]}


def from_stem_edge(stretch: np.ndarray, stem: Mask) -> np.ndarray | None:
    """Return the stretch from where it leaves the stem, or None if it starts elsewhere or never leaves."""
    if stem.distance_to(stretch[0, :2]) > stretch[0, 2] / 2 + _REACH_PX:
        return None
    for index, (start, end) in enumerate(pairwise(stretch)):
        steps = int(np.linalg.norm(end[:2] - start[:2])) + 1
        for vertex in np.linspace(start, end, steps, endpoint=False).round(1):
            if not stem.contains(vertex):
                return np.vstack([vertex, stretch[index + 1 :]])
    return None


def moved_junction(
    junction: Sequence[float], old_base: Sequence[float], base: np.ndarray
) -> list[float] | None:
    """Return the junction moved along with a base (x, y, width) that was nudged. None if it went further."""
    shift = base[:2] - old_base[:2]
    if np.linalg.norm(shift) > base[2] + _REACH_PX:
        return None
    return (junction + shift).round(1).tolist() if shift.any() else list(junction)


def with_junctions(before: Document, after: Document, roles: Mapping[str, str]) -> Document:
    """Return `after` with the junctions that the edit since `before` has made, moved or undone.

    A junction that the edit did not affect stays as it is, since other labels may have stated it. `roles` are
    by `class_key`.
    """
    old_stems = _main_stems(before, roles)
    stems = _main_stems(after, roles)
    old_junctions = [one.get("junction") for one in before.objects.values()]
    document = after
    for lateral in _with_role(after, roles, LATERAL):
        junction = lateral.get("junction")
        old_gap, gap = _gap(old_stems, junction), _gap(stems, junction)
        if junction and junction in old_junctions and gap == old_gap:
            continue
        if stretches := _from_a_stem(lateral, stems, after.size_wh):
            fields = line_fields(stretches, after.size_wh)
            document = document.updated(lateral, junction=stretches[0][0, :2].tolist(), **fields)
        elif junction and gap < 0:
            document = document.updated(lateral, junction=_nearest_free_pixel(lateral.mask, stems, junction))
        elif junction and old_gap <= _MAX_GAP_PX and gap > max(old_gap, 0) + _REACH_PX:
            document = document.updated(lateral, junction=None)  # its stem has gone
        elif junction and junction not in old_junctions and stems.area and gap > _MAX_GAP_PX:
            document = document.updated(lateral, junction=None)  # it was nudged away
    return document


def _with_role(document: Document, roles: Mapping[str, str], role: str) -> list[LabelledObject]:
    objects = [one for one in document.objects.values() if not (one.is_proposed or one.is_ignored)]
    return [one for one in objects if roles.get(class_key(one.name)) == role and not one.is_box]


def _main_stems(document: Document, roles: Mapping[str, str]) -> Mask:
    return Mask.union([one.mask for one in _with_role(document, roles, MAIN_STEM)])


def _gap(stems: Mask, xy: Sequence[float] | None) -> float:
    """Return a point's distance from the stems' edge: negative inside, and infinite with no stem near."""
    if not xy:
        return math.inf
    reach = 2 * _MAX_GAP_PX
    x, y = round(xy[0]) - reach, round(xy[1]) - reach
    near = stems.window((x, y, x + 2 * reach + 1, y + 2 * reach + 1))
    if stems.contains(xy):
        return -math.inf if near.all() else -Mask(x, y, ~near).distance_to(xy)
    return Mask(x, y, near).distance_to(xy) if near.any() else math.inf


def _from_a_stem(lateral: LabelledObject, stems: Mask, size_wh: Sequence[int]) -> list[np.ndarray] | None:
    """Return the lateral's stretches from its base, if its first end or else its last lies on a stem.

    The line is cut back to the stem's edge, so that no pixel of the stem is learnt as a place to cut.
    """
    stretches = as_stretches(lateral.get("centre_lines") or [], size_wh)
    if not (stretches and stems.area):
        return None
    candidates = [stretches]
    if not lateral.get("junction"):  # a junction says which end is the base
        candidates.append([stretch[::-1] for stretch in reversed(stretches)])
    for first, *others in candidates:
        if (base := from_stem_edge(first, stems)) is not None:
            return [base, *others]
    return None


def _nearest_free_pixel(lateral: Mask, stems: Mask, xy: Sequence[float]) -> list[float] | None:
    """Return the lateral's pixel outside the stems that is nearest to `xy`, or None if it has none."""
    free = editing.subtract(lateral, stems)
    pixels_xy = np.argwhere(free.pixels)[:, ::-1] + (free.x, free.y)
    return pixels_xy[np.linalg.norm(pixels_xy - xy, axis=1).argmin()].tolist() if free.area else None
