"""FieldNet's dense maps to instances.

The foreground is cut into pieces along predicted seams and class borders. Pieces that predict the same
box are one object, however far apart a leaf holds them. Every cell ends in at most one object, so an
object has one label, nothing is suppressed, and no box cuts a mask.

The grid here has one cell per 2x2 input pixels. Classes and boxes come at half that resolution.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit, softmax

CELL_PX = 2
BOX_UNIT_PX = 24.0
MAX_LOG_DISTANCE = 5.0

SEAM_LOGIT = -0.8
MIN_PIECE_CELLS = 5
MAX_PIECES = 600
SAME_OBJECT_IOU = 0.5
SAME_OBJECT_IOU_ACROSS_CLASSES = 0.6
GROWTH_STEPS = 5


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
    rows, columns = np.divmod(np.flatnonzero(shape[0] > 0), shape.shape[2])
    coarse = (rows >> 1) * classes.shape[2] + (columns >> 1)
    class_shares = softmax(classes.reshape(len(classes), -1).take(coarse, axis=1), axis=0)
    cell_class = class_shares.argmax(axis=0)
    piece, in_core = _cut_pieces(shape[1], rows, columns, cell_class)
    kept = piece >= 0
    if not kept.any():
        return Groups(np.zeros(shape.shape[1:], np.int32), np.zeros(0, int), np.zeros(0), np.zeros((0, 4), int))
    rows, columns, coarse, piece, in_core = (item[kept] for item in (rows, columns, coarse, piece, in_core))
    class_shares = class_shares[:, kept]

    box_logits = boxes.reshape(5, -1).take(coarse, axis=1)
    quality = expit(box_logits[4])
    distances = BOX_UNIT_PX * np.exp(np.minimum(box_logits[:4], MAX_LOG_DISTANCE))
    centres = (np.stack([columns >> 1, rows >> 1]).astype(np.float32) + 0.5) * 2 * CELL_PX
    votes = np.concatenate([centres - distances[:2], centres + distances[2:]])
    vote_weight = quality**2 * np.where(in_core, 1.0, 0.05) + 1e-6

    piece_class = _means(piece, class_shares).argmax(axis=1)
    member = _join_pieces(_means(piece, votes, vote_weight), piece_class, np.bincount(piece))[piece]

    owner = np.zeros(shape.shape[1:], np.int32)
    owner[rows, columns] = member + 1
    cell_boxes = _extents(member, columns, rows)
    shares = _means(member, class_shares, vote_weight)
    certainty, expected_iou = _means(member, np.stack([expit(shape[0][rows, columns]), quality])).T
    # A whole object fills the box that its cells vote for; a fragment or a fused pair does not.
    wholeness = _box_iou(_means(member, votes, vote_weight), cell_boxes * CELL_PX)
    scores = shares.max(axis=1) * certainty * np.sqrt(expected_iou * wholeness)
    return Groups(owner, shares.argmax(axis=1), scores, cell_boxes)


def _cut_pieces(
    seam: np.ndarray, rows: np.ndarray, columns: np.ndarray, cell_class: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each foreground cell's piece (-1 for none), and whether the cell is in that piece's core."""
    piece = np.full(len(rows), -1, np.int32)
    off_seam = seam[rows, columns] < SEAM_LOGIT
    count = 0
    for label in np.flatnonzero(np.bincount(cell_class[off_seam])):
        chosen = off_seam & (cell_class == label)
        core = np.zeros(seam.shape, np.uint8)
        core[rows[chosen], columns[chosen]] = 1
        found, components = cv2.connectedComponents(core, connectivity=8)
        piece[chosen] = components[rows[chosen], columns[chosen]] - 1 + count
        count += found - 1
    sizes = np.bincount(piece[off_seam], minlength=count)
    largest = np.argsort(-sizes, kind="stable")[:MAX_PIECES]
    largest = largest[sizes[largest] >= MIN_PIECE_CELLS]
    renumbered = np.full(count + 1, -1, np.int32)
    renumbered[largest] = np.arange(len(largest))
    piece = renumbered[piece]
    return _grow(piece, rows, columns, cell_class, seam.shape), piece >= 0


def _grow(
    piece: np.ndarray, rows: np.ndarray, columns: np.ndarray, cell_class: np.ndarray, size_hw: tuple[int, ...]
) -> np.ndarray:
    """Hand the cells between cores to a neighbouring piece, one of their own class first."""
    width = size_hw[1] + 2
    cells = (rows + 1) * width + columns + 1
    pieces, labels = np.full((2, (size_hw[0] + 2) * width), -1, np.int32)
    pieces[cells], labels[cells] = piece, cell_class
    around = np.array([-1, 1, -width, width, -width - 1, -width + 1, width - 1, width + 1])
    free = cells[piece < 0]
    for step in range(2 * GROWTH_STEPS):
        neighbours = free[:, None] + around
        offered = pieces[neighbours] >= 0
        if step < GROWTH_STEPS:
            offered &= labels[neighbours] == labels[free, None]
        taken = offered.any(axis=1)
        pieces[free[taken]] = pieces[neighbours[taken, offered[taken].argmax(axis=1)]]
        free = free[~taken]
    return pieces[cells]


def _join_pieces(boxes: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each piece's object: that of the larger piece whose box it agrees with best, or a new one."""
    needed = np.where(labels[:, None] == labels, SAME_OBJECT_IOU, SAME_OBJECT_IOU_ACROSS_CLASSES)
    margins = _box_iou(boxes[:, None], boxes) - needed
    member = np.zeros(len(boxes), np.int32)
    founders: list[int] = []
    for index in np.argsort(-sizes, kind="stable"):
        margin = margins[index, founders]
        if founders and margin.max() > 0:
            member[index] = margin.argmax()
        else:
            member[index] = len(founders)
            founders.append(index)
    return member


def _means(group: np.ndarray, values: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """(groups, K) weighted means of `values` (K, cells)."""
    sums = [np.bincount(group, row if weight is None else row * weight) for row in values]
    return np.stack(sums, axis=1) / np.bincount(group, weight)[:, None]


def _extents(group: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    extents = np.zeros((4, group.max() + 1), columns.dtype)
    extents[:2] = np.iinfo(columns.dtype).max
    for axis, positions in enumerate((columns, rows)):
        np.minimum.at(extents[axis], group, positions)
        np.maximum.at(extents[axis + 2], group, positions + 1)
    return extents.T


def _box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    shared = sides.clip(min=0).prod(axis=-1)
    areas = [(box[..., 2:] - box[..., :2]).prod(axis=-1) for box in (first, second)]
    return shared / (areas[0] + areas[1] - shared + 1e-9)
