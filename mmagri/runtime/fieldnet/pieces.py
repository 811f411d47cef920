"""Foreground cells to connected pieces, parted by seams and class borders."""

import cv2
import numpy as np

SEAM_LOGIT = -0.8
MIN_PIECE_CELLS = 5
MAX_PIECES = 600
GROWTH_STEPS = 5


def cut_pieces(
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
