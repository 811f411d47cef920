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
class Patches:
    """A patch is the cells of one piece that share a coarse cell, and so a prediction."""

    sizes: np.ndarray
    centres: np.ndarray
    """(2, patches): the x and y of the coarse cell."""
    boxes: np.ndarray
    """(4, patches)."""
    quality: np.ndarray
    """The IoU that the network expects of the box."""
    weight: np.ndarray
    in_core: np.ndarray
    """False on a seam, where a prediction blends two objects."""

    def mean_boxes(self, group: np.ndarray) -> np.ndarray:
        return means(group, self.boxes, self.weight)


def split_fused(piece: np.ndarray, patches: Patches) -> np.ndarray:
    """Each patch's piece, once those that hold several compact objects (a seam with a hole) are split."""
    columns, rows = patches.centres // TILE_CELLS
    keys, tile = np.unique(piece << 32 | rows << 16 | columns, return_inverse=True)
    boxes, sizes = patches.mean_boxes(tile), np.bincount(tile, patches.sizes)
    sureness = np.bincount(tile, patches.quality * patches.in_core * patches.sizes) / sizes
    sure = np.flatnonzero((sureness > SURE_QUALITY) & ~_is_long(boxes))
    tile_piece = keys >> 32
    sure = sure[np.lexsort((-sureness[sure], tile_piece[sure]))]
    objects = _distinct_tiles(sure, tile_piece, boxes, sizes)
    split, count = piece.copy(), tile_piece[-1] + 1
    for fused in np.flatnonzero(np.bincount(tile_piece[objects]) > 1):
        own, rivals = np.flatnonzero(piece == fused), boxes[objects[tile_piece[objects] == fused]]
        predicted = patches.boxes.take(own, axis=1).T
        split[own] = count + np.argmax([box_iou(predicted, box) for box in rivals], axis=0)
        count += len(rivals)
    return (np.cumsum(np.bincount(split) > 0) - 1)[split]


def _distinct_tiles(tiles: np.ndarray, piece: np.ndarray, boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Suppression within every piece at once, which keeps only well supported boxes.

    `tiles` index the other arguments, piece by piece and surest first.
    """
    distinct = [tiles[:0]]
    while len(tiles) > 1:
        own = piece[tiles]
        first = own.searchsorted(own)
        left = boxes.T.take(tiles, axis=1)
        overlaps = box_iou(left.take(first, axis=1).T, left.T)
        support = np.bincount(first, sizes[tiles] * (overlaps > SUPPORT_IOU), len(tiles))
        has_company = np.bincount(first, minlength=len(tiles)) > 1
        distinct.append(tiles[has_company & (support > MIN_SUPPORT * box_area(left.T))])
        tiles = tiles[(overlaps < DISTINCT_IOU) & (tiles != tiles[first])]
    return np.concatenate(distinct)


def join_pieces(boxes: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each piece's object: that of the larger piece whose box it agrees with best, or a new one."""
    order = np.argsort(-sizes, kind="stable")
    boxes, labels = boxes[order], labels[order]
    overlaps = box_iou(boxes[:, None], boxes)
    # A cell sees only part of a long object, so the boxes of its pieces slide along it.
    joinable = (overlaps > SAME_OBJECT_IOU) | ((labels[:, None] == labels) & _in_line(boxes))
    with_larger = np.tril(overlaps * joinable, -1)
    joins = with_larger.any(axis=1)
    member = np.cumsum(~joins) - 1
    for rank in np.flatnonzero(joins):
        member[rank] = member[with_larger[rank].argmax()]
    return member[np.argsort(order)]


def _is_long(boxes: np.ndarray) -> np.ndarray:
    width, height = boxes.T[2:] - boxes.T[:2]
    return (width > LONG_ASPECT * height) | (height > LONG_ASPECT * width)


def _in_line(boxes: np.ndarray) -> np.ndarray:
    """(N, N): whether two boxes are long in the same direction, and cover about the same span across it."""
    across = (boxes[:, 2:] - boxes[:, :2]).argmin(axis=1)
    start, stop = np.where(across, boxes.T[1::2], boxes.T[::2])
    shared = np.minimum(stop[:, None], stop) - np.maximum(start[:, None], start)
    spanned = np.maximum(stop[:, None], stop) - np.minimum(start[:, None], start)
    is_long = _is_long(boxes)
    return is_long[:, None] & is_long & (across[:, None] == across) & (shared > IN_LINE_IOU * spanned)


def means(group: np.ndarray, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(groups, K) weighted means of `values` (K, patches)."""
    sums = np.array([np.bincount(group, row) for row in values * weight])
    return (sums / np.bincount(group, weight)).T
