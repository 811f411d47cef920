"""Splitting and joining pieces by the boxes that their cells predict. Boxes are x1 y1 x2 y2, in cells."""

from dataclasses import dataclass

import numpy as np

from mmagri.geometry.boxes import box_area, box_iou

TILE_CELLS = 4
SURE_QUALITY = 0.3
DISTINCT_IOU = 0.3
SUPPORT_IOU = 0.6
MIN_SUPPORT = 0.15
"""The share of a box that the cells predicting it must fill, before it counts as an object."""
SAME_OBJECT_IOU = 0.6
LONG_ASPECT = 2.5
IN_LINE_IOU = 0.2


@dataclass(frozen=True)
class CellBoxes:
    """One entry for each foreground cell."""

    boxes: np.ndarray
    """(4, cells)."""
    quality: np.ndarray
    """The IoU that the network expects of the box."""
    weight: np.ndarray
    in_core: np.ndarray
    """False on a seam, where a prediction blends two objects."""

    def mean_boxes(self, group: np.ndarray) -> np.ndarray:
        return means(group, self.boxes, self.weight)


def split_fused(piece: np.ndarray, rows: np.ndarray, columns: np.ndarray, predicted: CellBoxes) -> np.ndarray:
    """Each cell's piece, once those that hold several compact objects (a seam with a hole) are split."""
    tile_keys = (piece.astype(np.int64) << 32) | (rows // TILE_CELLS << 16) | (columns // TILE_CELLS)
    keys, tile, sizes = np.unique(tile_keys, return_inverse=True, return_counts=True)
    boxes, sureness = (
        predicted.mean_boxes(tile),
        np.bincount(tile, predicted.quality * predicted.in_core) / sizes,
    )
    is_sure = (sureness > SURE_QUALITY) & ~_is_long(boxes)
    tile_piece = keys >> 32
    split, count = piece.copy(), tile_piece[-1] + 1
    for tiles in np.split(np.arange(len(keys)), np.flatnonzero(np.diff(tile_piece)) + 1):
        sure = tiles[is_sure[tiles]]
        sure = sure[np.argsort(-sureness[sure], kind="stable")]
        if len(objects := _distinct_boxes(boxes[sure], sizes[sure])) > 1:
            cells = np.flatnonzero(piece == tile_piece[tiles[0]])
            own = predicted.boxes.take(cells, axis=1).T
            split[cells] = count + np.argmax([box_iou(own, box.astype(own.dtype)) for box in objects], axis=0)
            count += len(objects)
    return (np.cumsum(np.bincount(split) > 0) - 1)[split]


def _distinct_boxes(boxes: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Suppression among `boxes`, surest first, which keeps only the well supported."""
    distinct = []
    while len(boxes) > 1:
        overlaps = box_iou(boxes[0], boxes)
        if sizes[overlaps > SUPPORT_IOU].sum() > MIN_SUPPORT * box_area(boxes[0]):
            distinct.append(boxes[0])
        others = np.flatnonzero(overlaps[1:] < DISTINCT_IOU) + 1
        boxes, sizes = boxes[others], sizes[others]
    return distinct


def join_pieces(boxes: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each piece's object: that of the larger piece whose box it agrees with best, or a new one."""
    overlaps = box_iou(boxes[:, None], boxes)
    # A cell sees only part of a long object, so the boxes of its pieces slide along it.
    joinable = (overlaps > SAME_OBJECT_IOU) | ((overlaps > 0) & (labels[:, None] == labels) & _in_line(boxes))
    agreement = overlaps * joinable
    member, count = np.zeros(len(boxes), np.int32), 0
    order = np.argsort(-sizes, kind="stable")
    for rank, index in enumerate(order):
        with_larger = agreement[index, order[:rank]]
        if with_larger.any():
            member[index] = member[order[with_larger.argmax()]]
        else:
            member[index], count = count, count + 1
    return member


def _is_long(boxes: np.ndarray) -> np.ndarray:
    sides = boxes[:, 2:] - boxes[:, :2]
    return sides.max(axis=1) > LONG_ASPECT * sides.min(axis=1)


def _in_line(boxes: np.ndarray) -> np.ndarray:
    """(N, N): whether two boxes are long in the same direction, and cover about the same span across it."""
    across = (boxes[:, 2:] - boxes[:, :2]).argmin(axis=1)
    start, stop = np.take_along_axis(boxes, across[:, None] + [0, 2], axis=1).T
    shared = np.minimum(stop[:, None], stop) - np.maximum(start[:, None], start)
    spanned = np.maximum(stop[:, None], stop) - np.minimum(start[:, None], start)
    is_long = _is_long(boxes)
    return is_long[:, None] & is_long & (across[:, None] == across) & (shared > IN_LINE_IOU * spanned)


def means(group: np.ndarray, values: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """(groups, K) weighted means of `values` (K, cells)."""
    sums = [np.bincount(group, row if weight is None else row * weight) for row in values]
    return np.stack(sums, axis=1) / np.bincount(group, weight)[:, None]
