"""Stalks drawn as centre lines: their ribbons, and the junctions at which laterals leave main stems.

A stalk is a list of stretches, with hidden parts between them. A stretch is an array (n, 3) of x, y and
width, in pixels whose centres are at whole coordinates.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from mmagri.data.classes import class_key
from mmagri.data.formats.labelme_writer import mask_fields
from mmagri.errors import InputError
from mmagri.labelling import editing
from mmagri.labelling.document import Document
from mmagri.masks import Mask

_MIN_WIDTH_PX, _MAX_WIDTH_PX = 2, 1000
_MAX_VERTICES = 1000
_REACH_PX = 3
"""A line starts on a stem if it starts within half its own width of it, and this much more."""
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
    if editing.distance(stem, stretch[0, :2]) > stretch[0, 2] / 2 + _REACH_PX:
        return None
    for index, (start, end) in enumerate(pairwise(stretch)):
        steps = int(np.linalg.norm(end[:2] - start[:2])) + 1
        for vertex in np.linspace(start, end, steps, endpoint=False).round(1):
            if not stem.contains(vertex):
                return np.vstack([vertex, stretch[index + 1 :]])
    return None


def with_junctions(document: Document, roles: Mapping[str, str]) -> Document:
    """Give a junction to each lateral whose centre line starts on a main stem, whichever was drawn first.

    The line is cut back to the stem's edge, so that no pixel of the stem is learnt as a place to cut.
    `roles` are by `class_key`.
    """
    objects = [one for one in document.objects.values() if not (one.is_proposed or one.is_ignored)]
    stems = [one.mask for one in objects if roles.get(class_key(one.name)) == "main_stem" and not one.is_box]
    for one in objects:
        if not stems or roles.get(class_key(one.name)) != "lateral" or one.get("junction"):
            continue
        if stretches := as_stretches(one.get("centre_lines") or [], document.size_wh):
            stem = min(stems, key=lambda mask: editing.distance(mask, stretches[0][0, :2]))
            if (base := from_stem_edge(stretches[0], stem)) is not None:
                fields = line_fields([base, *stretches[1:]], document.size_wh)
                document = document.updated(one, junction=base[0, :2].tolist(), **fields)
    return document
