"""FieldNet's dense maps to instances.

The foreground is cut into pieces along predicted seams and class borders. Each cell also predicts its own
object's box: a piece with several sure boxes is split, and pieces that agree on a box are joined, however far
apart a leaf holds them. Every cell ends in at most one object, so an object has one label, nothing is
suppressed, and no box cuts a mask.

The grid here has one cell per 2x2 input pixels. Classes and boxes come at half that resolution.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from mmagri.geometry.boxes import box_area, shared_area
from mmagri.runtime.fieldnet.box_predictions import (
    CellBoxes,
    join_pieces,
    means,
    split_fused,
)
from mmagri.runtime.fieldnet.pieces import cut_pieces

CELL_PX = 2
BOX_UNIT_PX = 24.0
MAX_LOG_DISTANCE = 5.0
SEAM_WEIGHT = 0.05
SPECK_CELLS = 5


@dataclass(frozen=True)
class Groups:
    owner: np.ndarray
    """(h, w) int32: 0 on the background, and otherwise 1 + the object's index."""
    labels: np.ndarray
    scores: np.ndarray
    cell_boxes: np.ndarray
    """(N, 4) x1 y1 x2 y2 on the grid, right and bottom exclusive."""


def group_cells(shape: np.ndarray, classes: np.ndarray, boxes: np.ndarray) -> Groups:
    """Group one image's maps: `shape` (2, h, w), `classes` (C, h/2, w/2), `boxes` (5, h/2, w/2)."""
    owner = np.zeros(shape.shape[1:], np.int32)
    rows, columns = np.divmod(np.flatnonzero(shape[0] > 0), shape.shape[2])
    coarse = (rows >> 1) * classes.shape[2] + (columns >> 1)
    class_shares = softmax(classes.reshape(len(classes), -1).take(coarse, axis=1), axis=0)
    piece, in_core = cut_pieces(shape[1], rows, columns, class_shares.argmax(axis=0))
    kept = piece >= 0
    if not kept.any():
        return Groups(owner, np.zeros(0, int), np.zeros(0), np.zeros((0, 4), int))
    rows, columns, coarse, piece, in_core = (item[kept] for item in (rows, columns, coarse, piece, in_core))
    class_shares = class_shares[:, kept]

    predicted = _read_boxes(boxes.reshape(5, -1).take(coarse, axis=1), rows, columns, in_core)
    piece = split_fused(piece, rows, columns, predicted)
    piece_class = means(piece, class_shares).argmax(axis=1)
    member = join_pieces(predicted.mean_boxes(piece), piece_class, np.bincount(piece))[piece]
    owner[rows, columns] = member + 1

    cell_boxes, mean_boxes, sizes = (
        _extents(member, columns, rows),
        predicted.mean_boxes(member),
        np.bincount(member),
    )
    shares = means(member, class_shares, predicted.weight)
    certainty, quality = means(member, np.stack([expit(shape[0][rows, columns]), predicted.quality])).T
    # A fragment fills little of the box that its cells predict.
    wholeness = shared_area(mean_boxes, cell_boxes) / box_area(mean_boxes)
    scores = shares.max(axis=1) * certainty**2 * (quality * wholeness) ** 0.25 * sizes / (sizes + SPECK_CELLS)
    return Groups(owner, shares.argmax(axis=1), scores, cell_boxes)


def _read_boxes(logits: np.ndarray, rows: np.ndarray, columns: np.ndarray, in_core: np.ndarray) -> CellBoxes:
    distances = BOX_UNIT_PX / CELL_PX * np.exp(logits[:4].clip(-MAX_LOG_DISTANCE, MAX_LOG_DISTANCE))
    centres = (np.stack([columns, rows]) | 1).astype(np.float32)  # of the coarse cell that each lies in
    quality = expit(logits[4])
    weight = quality**2 * np.where(in_core, 1.0, SEAM_WEIGHT) + 1e-6
    return CellBoxes(
        np.concatenate([centres - distances[:2], centres + distances[2:]]), quality, weight, in_core
    )


def _extents(group: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    extents = np.zeros((4, group.max() + 1), columns.dtype)
    extents[:2] = np.iinfo(columns.dtype).max
    for axis, positions in enumerate((columns, rows)):
        np.minimum.at(extents[axis], group, positions)
        np.maximum.at(extents[axis + 2], group, positions + 1)
    return extents.T
