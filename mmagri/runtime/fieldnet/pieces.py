"""Foreground cells to connected pieces, parted by seams and class borders."""

import cv2
import numpy as np

SEAM_LOGIT = -0.8
MIN_PIECE_CELLS = 5
MAX_PIECES = 600
_PIECE_BITS = MAX_PIECES.bit_length()
GROWTH_STEPS = 5


def cut_pieces(
    cells: np.ndarray, seam: np.ndarray, cell_class: np.ndarray, size_hw: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Each foreground cell's piece (-1 for none), and whether the cell is in that piece's core.

    `cells` are rising indices into a grid of `size_hw`, whose border holds none. `seam` has their logits.
    """
    piece, count = np.full(len(cells), -1, np.int32), 0
    core_class = np.where(seam < SEAM_LOGIT, cell_class, -1)
    width = size_hw[1]
    for label in range(core_class.max(initial=-1) + 1):
        if (chosen := np.flatnonzero(core_class == label)).size:
            # Only the rows that the class spans.
            places = cells[chosen] - cells[chosen[0]] // width * width
            core = np.zeros((places[-1] // width + 1, width), np.uint8)
            core.ravel()[places] = 1
            found, components = cv2.connectedComponents(core, connectivity=8)
            piece[chosen] = components.take(places) + (count - 1)
            count += found - 1
    sizes = np.bincount(piece + 1, minlength=count + 1)[1:]
    largest = np.argsort(-sizes, kind="stable")[:MAX_PIECES]
    largest = largest[sizes[largest] >= MIN_PIECE_CELLS]
    renumbered = np.full(count + 1, -1, np.int16)
    renumbered[largest] = np.arange(len(largest))
    kept = renumbered.take(piece)
    return _grow(kept, cells, cell_class, size_hw), kept >= 0


def _grow(
    piece: np.ndarray, cells: np.ndarray, cell_class: np.ndarray, size_hw: tuple[int, int]
) -> np.ndarray:
    """Hand the cells between cores to a neighbouring piece, one of their own class first."""
    height, width = size_hw
    pieces, labels = np.full((2, height * width), -1, np.int16)
    pieces[cells], labels[cells] = piece, cell_class
    around = np.array([-1, 1, -width, width, -width - 1, -width + 1, width - 1, width + 1])[:, None]
    # The neighbour that is first in `around` has the greatest offer, with its piece in the low bits.
    precedence = np.arange(8, 0, -1, dtype=np.int16)[:, None] << _PIECE_BITS
    free = cells[piece < 0]
    for within_class in (True, False):
        for _ in range(GROWTH_STEPS):
            neighbours = free + around
            offers = pieces.take(neighbours) | precedence
            if within_class:
                offers *= labels.take(neighbours) == labels[free]
            best = offers.max(axis=0)
            taken = best > 0
            if not taken.any():
                break
            pieces[free[taken]] = best[taken] % 2**_PIECE_BITS
            free = free[~taken]
    return pieces[cells].astype(np.intp)
