"""FieldNet's dense maps to instances.

The foreground is cut into pieces along predicted seams and class borders. Each cell also predicts its own
object's box: a piece with several sure boxes is split, and pieces that agree on a box are joined, however far
apart a leaf holds them. Every cell ends in at most one object, so an object has one label, nothing is
suppressed, and no box cuts a mask.

The grid here has one cell per 2x2 input pixels. Classes and boxes come at half that resolution.
"""

from dataclasses import dataclass

import numpy as np

from mmagri.geometry.boxes import box_area, shared_area
from mmagri.runtime.fieldnet.box_predictions import Patches, join_pieces, means, split_fused
from mmagri.runtime.fieldnet.pieces import cut_pieces

CELL_PX = 2
BOX_UNIT_PX = 24.0
MAX_LOG_DISTANCE = 5.0
SEAM_WEIGHT = 0.05
SPECK_CELLS = 5


@dataclass(frozen=True)
class Groups:
    owner: np.ndarray
    """(h, w) int16: 0 on the background, and otherwise 1 + the object's index."""
    labels: np.ndarray
    scores: np.ndarray
    cell_boxes: np.ndarray
    """(N, 4) x1 y1 x2 y2 on the grid, right and bottom exclusive."""


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Several times as fast as SciPy's `expit`."""
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def group_cells(shape: np.ndarray, classes: np.ndarray, boxes: np.ndarray) -> Groups:
    """Group one image's maps: `shape` (2, h, w), `classes` (C, h/2, w/2), `boxes` (5, h/2, w/2)."""
    height, width = shape.shape[1:]
    owner = np.zeros((height, width), np.int16)
    cells = np.flatnonzero(shape[0] > 0)
    rows = cells // width
    columns = cells - rows * width
    coarse = (rows >> 1) * classes.shape[2] + (columns >> 1)
    classes = classes.reshape(len(classes), -1)
    padded_cells, cell_class = cells + 2 * rows + (width + 3), winners(classes.take(coarse, axis=1))
    piece, in_core = cut_pieces(padded_cells, shape[1].take(cells), cell_class, (height + 2, width + 2))
    if (kept := piece >= 0).sum() < len(kept):
        cells, rows, columns, coarse, piece, in_core = (
            x[kept] for x in (cells, rows, columns, coarse, piece, in_core)
        )
    if not len(cells):
        return Groups(owner, np.zeros(0, int), np.zeros(0), np.zeros((0, 4), int))

    patch, leaders, sizes = _find_patches(coarse, 2 * piece + in_core)
    centres = np.stack([columns[leaders], rows[leaders]]) | 1
    patches = _read_patches(
        boxes.reshape(5, -1).take(coarse[leaders], axis=1), centres, sizes, in_core[leaders]
    )
    class_shares = _softmax(classes.take(coarse[leaders], axis=1))
    piece = split_fused(piece[leaders], patches)
    piece_class = means(piece, class_shares, sizes).argmax(axis=1)
    member = join_pieces(patches.mean_boxes(piece), piece_class, np.bincount(piece, sizes))[piece]
    cell_member = member[patch]
    owner.ravel()[cells] = cell_member + 1

    cell_boxes, mean_boxes = _extents(cell_member, columns, rows), patches.mean_boxes(member)
    shares, areas = means(member, class_shares, patches.weight), np.bincount(member, sizes)
    certainty = np.bincount(cell_member, sigmoid(shape[0].take(cells))) / areas
    quality = np.bincount(member, patches.quality * sizes) / areas
    # A fragment fills little of the box that its cells predict.
    wholeness = shared_area(mean_boxes, cell_boxes) / box_area(mean_boxes)
    scores = shares.max(axis=1) * certainty**2 * (quality * wholeness) ** 0.25 * areas / (areas + SPECK_CELLS)
    return Groups(owner, shares.argmax(axis=1), scores, cell_boxes)


def winners(scores: np.ndarray) -> np.ndarray:
    """`argmax` over the first axis, which NumPy does slowly when that axis is short."""
    best, index = scores.max(axis=0), np.zeros(scores.shape[1:], np.int16)
    is_behind = np.ones_like(index, bool)
    for values in scores[:-1]:
        is_behind &= values < best
        index += is_behind
    return index


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=0))
    return odds / odds.sum(axis=0)


def _find_patches(coarse: np.ndarray, kind: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gather the cells of one coarse cell and kind. Returns their patches, and each one's cell and size."""
    index, table = np.arange(len(coarse)), np.empty(coarse.max() + 1, np.intp)
    table[coarse] = index
    leader = table[coarse]
    leader = np.where(kind[leader] == kind, leader, index)  # an odd cell is a patch by itself
    leaders = np.flatnonzero(leader == index)
    index[leaders] = np.arange(len(leaders))
    patch = index[leader]
    return patch, leaders, np.bincount(patch).astype(float)


def _read_patches(logits: np.ndarray, centres: np.ndarray, sizes: np.ndarray, in_core: np.ndarray) -> Patches:
    distances = BOX_UNIT_PX / CELL_PX * np.exp(logits[:4].clip(-MAX_LOG_DISTANCE, MAX_LOG_DISTANCE))
    boxes = np.concatenate([centres - distances[:2], centres + distances[2:]])
    quality = sigmoid(logits[4])
    weight = sizes * (quality**2 * np.where(in_core, 1.0, SEAM_WEIGHT) + 1e-6)
    return Patches(sizes, centres, boxes, quality, weight, in_core)


def _extents(group: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    extents = np.zeros((4, group.max() + 1), columns.dtype)
    extents[:2] = np.iinfo(columns.dtype).max
    for axis, positions in enumerate((columns, rows)):
        np.minimum.at(extents[axis], group, positions)
        np.maximum.at(extents[axis + 2], group, positions + 1)
    return extents.T
