"""Boxes and outlines as files state them, made into labels that are safe to train on.

Coordinates are COCO's: the photo spans 0 to its width, so a box's right and bottom are exclusive.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pycocotools import mask as coco_mask

from mmagri.data.problems import Problems
from mmagri.data.samples import Label
from mmagri.errors import InputError
from mmagri.run_lengths import Rle, as_text, rle_from_edges, unpack_runs

# Input past these limits is refused before any costly work. All are far above real use.
MAX_POLYGON_VERTICES = 100_000
MAX_OUTLINE_PX = 2_000_000
MAX_COORDINATE = 1_000_000
MAX_OBJECTS_PER_IMAGE = 20_000
_ROUNDING_PX = 1.0
_DAMAGED_RLE = "its run lengths do not add up to the photo's size. Export the labels again."
_PACKED_RLE = re.compile("[0-o]*[0-O]")


def as_points(coordinates: Any) -> np.ndarray:
    """Flat or paired coordinates as (n, 2), within the limits."""
    values = np.array(coordinates, float)
    if values.size % 2 or (values.ndim > 1 and values.shape[-1] != 2):
        raise InputError("its coordinates do not come in x, y pairs. Draw it again.")
    if values.size > 2 * MAX_POLYGON_VERTICES:
        raise InputError(f"it has more than {MAX_POLYGON_VERTICES:,} vertices. Simplify it.")
    if not (np.abs(values) <= MAX_COORDINATE).all():
        raise InputError(f"a coordinate is not a number, or is past {MAX_COORDINATE:,}. Draw it again.")
    return values.reshape(-1, 2)


def check_object_count(count: int) -> None:
    if count > MAX_OBJECTS_PER_IMAGE:
        raise InputError(f"one photo has more than {MAX_OBJECTS_PER_IMAGE:,} objects. Cut it into tiles.")


def checked_rle(segmentation: dict[str, Any], size_wh: Sequence[int]) -> Rle:
    """Return a file's plain or compressed RLE, if it covers the photo exactly. pycocotools trusts any."""
    width, height = size_wh
    if [float(side) for side in segmentation["size"]] != [height, width]:
        stated = f"{segmentation['size']!r:.40}"
        raise InputError(f"its mask has the size {stated}, not [{height}, {width}]. Export the labels again.")
    counts = segmentation["counts"]
    if isinstance(counts, str) and not _PACKED_RLE.fullmatch(counts):
        raise InputError(_DAMAGED_RLE)
    runs = unpack_runs(counts) if isinstance(counts, str) else np.array(counts, float)
    if not ((runs >= 0) & (runs <= width * height) & (runs % 1 == 0)).all() or runs.sum() != width * height:
        raise InputError(_DAMAGED_RLE)
    return rle_from_edges(np.cumsum(runs, dtype=np.int64), size_wh)


def mask_label(name: str, rle: Rle) -> Label:
    x, y, width, height = coco_mask.toBbox(rle).tolist()
    return Label(name, (x, y, x + width, y + height), rle)


def join(pieces: Sequence[Label]) -> Label:
    """One label for an object in several pieces. It is a box if any piece is."""
    if len(pieces) == 1:
        return pieces[0]
    if not all(piece.rle for piece in pieces):
        x1, y1, x2, y2 = zip(*(piece.box_xyxy for piece in pieces), strict=True)
        return Label(pieces[0].name, (min(x1), min(y1), max(x2), max(y2)))
    joined = mask_label(pieces[0].name, as_text(coco_mask.merge([piece.rle for piece in pieces])))
    if all(piece.polygons for piece in pieces):
        return replace(joined, polygons=tuple(polygon for piece in pieces for polygon in piece.polygons))
    return joined


def _refuse_fractions(points: np.ndarray) -> None:
    """Refuse a shape within the photo's first pixels, as one is whose coordinates run from 0 to 1."""
    has_area = np.ptp(points, axis=0).all()
    if has_area and np.abs(points).max() < 2 and (points % 1).any():
        raise InputError(
            "its coordinates are fractions of the photo, where pixels are wanted. Multiply them by the "
            "photo's width and height."
        )


def _crosses_itself(points: np.ndarray) -> bool:
    """Edges that go there and back do not count: that is how one outline holds several parts, or a hole."""
    corners = list(map(tuple, points.tolist()))
    edges = set(zip(corners, corners[1:] + corners[:1], strict=True))
    one_way = [(start, end) for start, end in edges if (end, start) not in edges]
    return bool(one_way) and not shapely.multilinestrings(one_way).is_simple


@dataclass(frozen=True)
class Shape:
    """One shape of a label file. Each method gives its label, or warns and gives None if it has no area."""

    name: str
    size_wh: tuple[int, int]
    path: Path
    where: str
    problems: Problems

    def _warn(self, kind: str, message: str) -> None:
        self.problems.warn(kind, self.path, f"{self.where} ({self.name!r}) {message}")

    def skip(self, cause: str) -> None:
        self._warn("skipped-shape", f"{cause}, so it is skipped. Draw it again or delete it.")

    def _report_overhang(self, points: np.ndarray) -> float:
        overhang = max(-points.min(), (points - self.size_wh).max())
        if overhang > _ROUNDING_PX:
            self._warn("clipped-shape", f"reaches {overhang:.0f} px past the border, and is clipped to it.")
        return overhang

    def box(self, box_xyxy: Sequence[float]) -> Label | None:
        corners = as_points(box_xyxy)
        _refuse_fractions(corners)
        clipped = corners.clip(0, self.size_wh)
        if (clipped[1] <= clipped[0]).any():
            self.skip("is a box with no area inside the photo")
            return None
        self._report_overhang(corners)
        x1, y1, x2, y2 = clipped.ravel().tolist()
        return Label(self.name, (x1, y1, x2, y2))

    def turned_box(self, box_xyxy: Sequence[float], degrees: float) -> Label | None:
        """The upright box round one that is turned about its centre, as CVAT states it."""
        if degrees % 180 == 0:
            return self.box(box_xyxy)
        low, high = as_points(box_xyxy)
        cos, sin = abs(np.cos(np.radians(degrees))), abs(np.sin(np.radians(degrees)))
        centre, sides = (low + high) / 2, np.array([[cos, sin], [sin, cos]]) @ (high - low)
        return self.box(np.round([centre - sides / 2, centre + sides / 2], 6).ravel().tolist())

    def mask(self, rle: Rle) -> Label | None:
        if not coco_mask.area(rle):
            self.skip("covers no pixel of the photo")
            return None
        return mask_label(self.name, rle)

    def polygon(self, coordinates: Any) -> Label | None:
        points = as_points(coordinates)
        if len(points) < 3:
            self.skip("is a polygon with fewer than three points")
            return None
        _refuse_fractions(points)
        outline = shapely.linearrings(points)
        if outline.length > MAX_OUTLINE_PX:
            raise InputError(f"its outline is longer than {MAX_OUTLINE_PX:,} px. Simplify it.")
        width, height = self.size_wh
        label = self.mask(as_text(coco_mask.frPyObjects([points.ravel().tolist()], height, width)[0]))
        if label is None:
            return None
        if not outline.is_simple and _crosses_itself(points):
            self._warn("self-crossing", "crosses itself, and is filled as drawn. Check its outline.")
        return label if self._report_overhang(points) > 0 else replace(label, polygons=(points,))

    def polygons(self, parts: Sequence[Any]) -> Label | None:
        pieces = [piece for part in parts if (piece := self.polygon(part))]
        return join(pieces) if pieces else None
