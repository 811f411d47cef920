"""The plant model's heatmaps to the points that it marks for cutting."""

from collections.abc import Mapping

import cv2
import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial.distance import cdist

from mmagri.results import CutPoint

POINT_CELL_PX = 4
PEAK_SIGMA_PX = 6.5
"""The deviation of the Gaussian that the network learns at each point, in its input."""
LEAST_PEAK = 0.04
MOST_PEAKS = 100
PEAKS_APART_PX = 32
"""Of two peaks of one class that lie nearer than this in the network's input, only the better counts."""
_SMOOTHING_CELLS = 1.0
"""A peak is lower where the network is unsure of its exact place. Smoothing adds its heat up again."""
_CLASS_CELL_PX = 2


def decode_cut_points(
    outputs: Mapping[str, np.ndarray], input_wh: tuple[int, int], size_wh: tuple[int, int]
) -> list[tuple[int, CutPoint]]:
    """Return each peak's class with its point, best first, in the pixels of a frame of `size_wh`.

    `outputs` are one image's, and `input_wh` is the size of its input without the padding. A point scores the
    height of its peak, less where the class map doubts its class or where another class has a peak too.
    """
    width, height = (-(-side // POINT_CELL_PX) for side in input_wh)
    heatmaps = np.stack([_smoothed(x) for x in outputs["point_heatmap"][:, :height, :width]])
    is_peak = np.stack([(x > LEAST_PEAK) & (x == cv2.dilate(x, np.ones((5, 5), np.uint8))) for x in heatmaps])
    peaks = np.flatnonzero(is_peak)
    highest = peaks[np.argsort(-heatmaps.take(peaks), kind="stable")[:MOST_PEAKS]]
    labels, rows, columns = np.unravel_index(highest, heatmaps.shape)

    cells_xy = POINT_CELL_PX * (np.column_stack([columns, rows]) + 0.5)
    peaks_xy = cells_xy + POINT_CELL_PX * _offsets_of_summits(heatmaps, labels, rows, columns)
    class_cells = np.column_stack([labels + 1, peaks_xy[:, ::-1] / _CLASS_CELL_PX - 0.5])
    own_class = map_coordinates(outputs["probabilities"], class_cells.T, order=1, mode="nearest")
    heats = np.minimum(heatmaps[:, rows, columns], 1)
    is_own = np.arange(len(heats))[:, None] == labels
    scores = (heats * is_own).max(axis=0) * own_class**0.5 * (1 - (heats * ~is_own).max(axis=0))

    offsets = outputs["point_offsets"][:, rows, columns].T
    points_xy = np.stack([peaks_xy, cells_xy + offsets[:, :2], cells_xy + offsets[:, 2:]], axis=1)
    # These coordinates count from the image's corner, and a result's from the centre of its first pixel.
    points_xy = points_xy * np.divide(size_wh, input_wh) - 0.5
    kept = _best_of_neighbours(peaks_xy, labels, scores)
    return [(int(labels[index]), CutPoint.of(points_xy[index], float(scores[index]))) for index in kept]


def _best_of_neighbours(peaks_xy: np.ndarray, labels: np.ndarray, scores: np.ndarray) -> list[int]:
    """Return the indices of the peaks that no better one of their class lies near, best first."""
    are_rivals = (cdist(peaks_xy, peaks_xy) < PEAKS_APART_PX) & (labels[:, None] == labels)
    kept, is_beaten = [], np.zeros(len(labels), bool)
    for index in np.argsort(-scores, kind="stable").tolist():
        if not is_beaten[index]:
            kept.append(index)
            is_beaten |= are_rivals[index]
    return kept


def _smoothed(heatmap: np.ndarray) -> np.ndarray:
    """Blur the map, and scale it so that a whole peak still has the height 1."""
    blurred = cv2.GaussianBlur(np.ascontiguousarray(heatmap, np.float32), (0, 0), _SMOOTHING_CELLS)
    return blurred * (1 + (_SMOOTHING_CELLS * POINT_CELL_PX / PEAK_SIGMA_PX) ** 2)


def _offsets_of_summits(
    heatmaps: np.ndarray, labels: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Return x and y (n, 2), in cells, from each peak to the top of a parabola through its neighbours."""
    _, height, width = heatmaps.shape
    steps = np.array([[-1], [0], [1]])
    across = heatmaps[labels, rows, (columns + steps).clip(0, width - 1)]
    down = heatmaps[labels, (rows + steps).clip(0, height - 1), columns]
    before, peak, after = np.stack([across, down], axis=-1)
    return 0.5 * (after - before) / np.maximum(2 * peak - before - after, 1e-6)
