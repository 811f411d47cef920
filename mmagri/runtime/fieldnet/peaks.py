"""The plant model's heatmaps to the points that it marks for cutting."""

from collections.abc import Mapping

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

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
    is_peak = np.stack([(x > LEAST_PEAK) & (x == cv2.dilate(x, np.ones((5, 5)))) for x in heatmaps])
    labels, rows, columns = np.nonzero(is_peak)
    highest = np.argsort(-heatmaps[labels, rows, columns], kind="stable")[:MOST_PEAKS]

    found = []
    for label, row, column in zip(labels[highest], rows[highest], columns[highest], strict=True):
        cell_xy = POINT_CELL_PX * (np.array([column, row]) + 0.5)
        peak_xy = cell_xy + POINT_CELL_PX * _offset_of_summit(heatmaps[label], column, row)
        own_class = _read_at(outputs["probabilities"][label + 1], peak_xy / _CLASS_CELL_PX)
        heats = np.minimum(heatmaps[:, row, column], 1)
        score = heats[label] * own_class**0.5 * (1 - np.delete(heats, label).max(initial=0))
        junction_xy, truss_xy = cell_xy + outputs["point_offsets"][:, row, column].reshape(2, 2)
        found.append((float(score), int(label), np.array([peak_xy, junction_xy, truss_xy])))

    kept: list[tuple[float, int, np.ndarray]] = []
    for score, label, points_xy in sorted(found, key=lambda peak: -peak[0]):
        gaps = [np.linalg.norm(other_xy[0] - points_xy[0]) for _, other, other_xy in kept if other == label]
        if min(gaps, default=np.inf) >= PEAKS_APART_PX:
            kept.append((score, label, points_xy))
    zoom = np.divide(size_wh, input_wh)
    # These coordinates count from the image's corner, and a result's from the centre of its first pixel.
    return [(label, CutPoint.of(points_xy * zoom - 0.5, score)) for score, label, points_xy in kept]


def _smoothed(heatmap: np.ndarray) -> np.ndarray:
    """Blur the map, and scale it so that a whole peak still has the height 1."""
    blurred = cv2.GaussianBlur(np.ascontiguousarray(heatmap, np.float32), (0, 0), _SMOOTHING_CELLS)
    return blurred * (1 + (_SMOOTHING_CELLS * POINT_CELL_PX / PEAK_SIGMA_PX) ** 2)


def _offset_of_summit(heatmap: np.ndarray, column: int, row: int) -> np.ndarray:
    """Return x and y, in cells, from a peak's cell to the top of a parabola through its neighbours."""
    around = cv2.getRectSubPix(heatmap, (3, 3), (float(column), float(row)))
    before, peak, after = np.array([around[1], around[:, 1]]).T
    return 0.5 * (after - before) / np.maximum(2 * peak - before - after, 1e-6)


def _read_at(values: np.ndarray, xy: np.ndarray) -> float:
    """Interpolate a map (h, w) at a point that counts cells from the map's corner."""
    return float(map_coordinates(values, xy[::-1, None] - 0.5, order=1, mode="nearest")[0])
