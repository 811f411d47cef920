"""A binary mask kept only inside its box, so that cost follows the object's size and not the photo's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from pycocotools import mask as coco_mask
from typing_extensions import Self

from mmagri.run_lengths import Rle, rle_from_edges, unpack_runs


@dataclass(frozen=True, eq=False)
class Mask:
    """`pixels` is boolean (h, w), with its first pixel at column `x` and row `y` of the image.

    Build one with `Mask.crop`, which makes the box tight. An empty mask has shape (0, 0).

    >>> Mask.crop(np.array([[0, 0, 0], [0, 1, 1]]), x=10).box_xyxy
    (11, 1, 13, 2)
    """

    x: int
    y: int
    pixels: np.ndarray

    @classmethod
    def crop(cls, pixels: np.ndarray, x: int = 0, y: int = 0) -> Self:
        """The non-zero part of `pixels` (h, w), an array whose corner is at (x, y) in the image."""
        pixels = np.ascontiguousarray(pixels, dtype=bool)
        # OpenCV 4.5's `boundingRect` can miss the last column of a narrow array.
        rows, columns = np.flatnonzero(pixels.any(axis=1)), np.flatnonzero(pixels.any(axis=0))
        if not rows.size:
            return cls(int(x), int(y), np.zeros((0, 0), bool))
        left, top = int(columns[0]), int(rows[0])
        return cls(int(x) + left, int(y) + top, pixels[top : rows[-1] + 1, left : columns[-1] + 1].copy())

    @classmethod
    def of_box(cls, box_xyxy: Sequence[float]) -> Self:
        """Return the filled box, with its sides rounded to whole pixels."""
        x1, y1, x2, y2 = map(round, box_xyxy)
        return cls.crop(np.ones((max(y2 - y1, 0), max(x2 - x1, 0)), bool), x1, y1)

    @classmethod
    def from_rle(cls, rle: Rle) -> Self:
        left, top, width, height = coco_mask.toBbox(rle).astype(int).tolist()
        # Where each run ends, counted down the columns of the box instead of the image.
        columns, rows = np.divmod(unpack_runs(rle["counts"]).cumsum(), rle["size"][0])
        ends = ((columns - left) * height + (rows - top).clip(0, height)).clip(0, width * height)
        is_set = np.arange(len(ends)) % 2 == 1
        return cls.crop(is_set.repeat(np.diff(ends, prepend=0)).reshape(width, height).T, left, top)

    @classmethod
    def union(cls, masks: Sequence["Mask"]) -> Self:
        boxes = np.array([mask.box_xyxy for mask in masks if mask.area] or [(0, 0, 0, 0)])
        box = (*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0))
        pixels = np.zeros((box[3] - box[1], box[2] - box[0]), bool)
        for mask in masks:
            pixels |= mask.window(box)
        return cls.crop(pixels, box[0], box[1])

    @property
    def box_xyxy(self) -> tuple[int, int, int, int]:
        """Right and bottom are exclusive."""
        return self.x, self.y, self.x + self.pixels.shape[1], self.y + self.pixels.shape[0]

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.pixels))

    def window(self, box_xyxy: Sequence[int]) -> np.ndarray:
        """The mask as a new boolean array that covers `box_xyxy`, which may lie anywhere."""
        x1, y1, x2, y2 = box_xyxy
        window = np.zeros((y2 - y1, x2 - x1), bool)
        left, top, right, bottom = self._shared_box(box_xyxy)
        if left < right and top < bottom:
            window[top - y1 : bottom - y1, left - x1 : right - x1] = self.pixels[
                top - self.y : bottom - self.y, left - self.x : right - self.x
            ]
        return window

    def to_full(self, size_wh: Sequence[int]) -> np.ndarray:
        return self.window((0, 0, *size_wh))

    def to_rle(self, size_wh: Sequence[int]) -> Rle:
        left, top, right, bottom = self._shared_box((0, 0, *size_wh))
        height = max(bottom - top, 0)
        # Column by column, with an empty pixel above and below.
        padded = np.zeros((max(right - left, 0), height + 2), bool)
        padded[:, 1:-1] = self.window((left, top, left + len(padded), top + height)).T
        columns, rows = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), height + 1)
        return rle_from_edges((columns + left) * size_wh[1] + rows + top, size_wh)

    def pieces(self) -> list["Mask"]:
        """Split the mask into its 8-connected pieces."""
        if not self.area:
            return []
        _, numbers, stats, _ = cv2.connectedComponentsWithStats(self.pixels.astype(np.uint8))
        return [
            Mask(self.x + x, self.y + y, numbers[y : y + height, x : x + width] == number)
            for number, (x, y, width, height, _) in enumerate(stats[1:].tolist(), 1)
        ]

    def contains(self, xy: Sequence[float]) -> bool:
        """Whether the pixel nearest to `xy` is set. Pixel centres are at whole coordinates."""
        column, row = round(xy[0]) - self.x, round(xy[1]) - self.y
        height, width = self.pixels.shape
        return 0 <= column < width and 0 <= row < height and bool(self.pixels[row, column])

    def is_near(self, xy: Sequence[float], reach_px: int) -> bool:
        """Whether a set pixel lies within `reach_px` of `xy` on both axes."""
        x, y = map(round, xy)
        return bool(self.window((x - reach_px, y - reach_px, x + reach_px + 1, y + reach_px + 1)).any())

    def distance_to(self, xy: Sequence[float] | np.ndarray) -> float:
        """Return the distance from a point to the nearest pixel of a mask that is not empty."""
        pixels_xy = cv2.findNonZero(self.pixels.view(np.uint8)).reshape(-1, 2)
        return float(np.hypot(*(pixels_xy + np.subtract((self.x, self.y), xy)).T).min())

    def overlap(self, other: "Mask") -> int:
        """How many pixels both masks hold."""
        left, top, right, bottom = box = self._shared_box(other.box_xyxy)
        if left >= right or top >= bottom:
            return 0
        return int(np.count_nonzero(self.window(box) & other.window(box)))

    def iou(self, other: "Mask") -> float:
        shared = self.overlap(other)
        return shared / (self.area + other.area - shared) if shared else 0.0

    def _shared_box(self, box_xyxy: Sequence[int]) -> tuple[int, int, int, int]:
        x1, y1, x2, y2 = self.box_xyxy
        return max(x1, box_xyxy[0]), max(y1, box_xyxy[1]), min(x2, box_xyxy[2]), min(y2, box_xyxy[3])


@dataclass(frozen=True, eq=False)
class SoftMask:
    """A map of probabilities (h, w), often coarser than the image, that is stretched over `box_xyxy`.

    >>> SoftMask(np.array([[0.25, 0.75]]), (10, 0, 18, 4)).at((13.5, 1))
    0.5
    """

    probabilities: np.ndarray
    box_xyxy: Sequence[float] | np.ndarray

    def at(self, xy: Sequence[float] | np.ndarray) -> float:
        """The probability at a point of the image, which is 0 outside the box."""
        corner, far_corner = np.reshape(self.box_xyxy, (2, 2))
        if not ((corner - 0.5 <= xy) & (xy <= far_corner - 0.5)).all():
            return 0.0
        cell = (np.add(xy, 0.5) - corner) / (far_corner - corner) * self.probabilities.shape[::-1] - 0.5
        cell = cell.clip(min=0)  # OpenCV 4.5 reads zeros above the first row
        values = self.probabilities.astype(np.float32, copy=False)
        return float(cv2.getRectSubPix(values, (1, 1), tuple(cell.tolist()))[0, 0])
