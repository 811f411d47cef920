"""Anchors by clustering box sizes. Sizes are (N, 2) arrays of widths and heights, all positive."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

RECALL_IOU = 0.5
_MOST_BOXES = 5000
_STARTS = 10
_MOST_ROUNDS = 100

Distance = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _shared_and_union(sizes_wh: np.ndarray, anchors_wh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shared = np.minimum(sizes_wh[:, None], anchors_wh).prod(axis=2)
    return shared, sizes_wh.prod(axis=1)[:, None] + anchors_wh.prod(axis=1) - shared


def iou_distance(sizes_wh: np.ndarray, anchors_wh: np.ndarray) -> np.ndarray:
    """(N, K): 1 - IoU, of boxes on one centre."""
    shared, union = _shared_and_union(sizes_wh, anchors_wh)
    return 1 - shared / union


def giou_distance(sizes_wh: np.ndarray, anchors_wh: np.ndarray) -> np.ndarray:
    """(N, K): 1 - GIoU, plus a term for shape, since GIoU is only IoU when one box holds the other.

    >>> giou_distance(np.array([[4.0, 4.0]]), np.array([[2.0, 2.0], [4.0, 1.0]])).round(2)
    array([[0.75, 0.87]])
    """
    shared, union = _shared_and_union(sizes_wh, anchors_wh)
    hull = np.maximum(sizes_wh[:, None], anchors_wh).prod(axis=2)
    turn = np.arctan2(*sizes_wh.T)[:, None] - np.arctan2(*anchors_wh.T)
    return 1 - shared / union + (hull - union) / hull + (2 * turn / np.pi) ** 2


def euclidean_distance(sizes_wh: np.ndarray, anchors_wh: np.ndarray) -> np.ndarray:
    return np.linalg.norm(sizes_wh[:, None] - anchors_wh, axis=2)


@dataclass(frozen=True)
class Method:
    title: str
    distance: Distance
    plain: bool = False
    """Random starts, means and squared distances, in place of K-means++, medians and distances."""


METHODS = {
    "giou": Method("K-means++, modified GIoU", giou_distance),
    "iou": Method("K-means++, IoU", iou_distance),
    "euclidean": Method("K-means, Euclidean", euclidean_distance, plain=True),
}


@dataclass(frozen=True)
class Fit:
    mean_best_iou: float
    recall: float
    """The share of boxes that some anchor overlaps by `RECALL_IOU` or more."""


class TooFewBoxes(ValueError):
    """There are fewer different boxes than clusters."""


def measure_fit(sizes_wh: np.ndarray, anchors_wh: np.ndarray) -> Fit:
    best = 1 - iou_distance(sizes_wh, anchors_wh).min(axis=1)
    return Fit(float(best.mean()), float((best >= RECALL_IOU).mean()))


def cluster_sizes(sizes_wh: np.ndarray, count: int, distance: str = "giou", seed: int = 0) -> np.ndarray:
    """(count, 2), smallest area first: the best of several starts. The order of the boxes does not matter."""
    method, random = METHODS[distance], np.random.default_rng(seed)
    # Rounded, so that boxes which differ by floating-point error alone count as one.
    sizes = np.asarray(sizes_wh, float).round(6)
    sizes = sizes[np.lexsort(sizes.T)]
    if len(sizes) > _MOST_BOXES:
        sizes = random.choice(sizes, _MOST_BOXES, replace=False)
    different = np.unique(sizes, axis=0)
    if len(different) < count:
        raise TooFewBoxes(f"{count} clusters need as many different boxes, and there are {len(different)}")
    starts = (
        random.choice(different, count, replace=False)
        if method.plain
        else _spread_start(sizes, count, method.distance, random)
        for _ in range(_STARTS)
    )
    _, centres = min((_refine(sizes, start, method) for start in starts), key=lambda found: found[0])
    return centres[np.argsort(centres.prod(axis=1), kind="stable")]


def cluster_ratios(sizes_wh: np.ndarray, count: int, distance: str = "giou", seed: int = 0) -> np.ndarray:
    """(count,) heights over widths, rising. Boxes are first brought to one area, so only shape counts."""
    shapes = cluster_sizes(sizes_wh / np.sqrt(sizes_wh.prod(axis=1, keepdims=True)), count, distance, seed)
    return np.sort(shapes[:, 1] / shapes[:, 0])


def _spread_start(
    sizes: np.ndarray, count: int, distance: Distance, random: np.random.Generator
) -> np.ndarray:
    """K-means++: each next centre is drawn by its squared distance from those already chosen."""
    centres = random.choice(sizes, 1)
    while len(centres) < count:
        weights = distance(sizes, centres).min(axis=1) ** 2
        centres = np.concatenate([centres, random.choice(sizes, 1, p=weights / weights.sum())])
    return centres


def _refine(sizes: np.ndarray, centres: np.ndarray, method: Method) -> tuple[float, np.ndarray]:
    """Lloyd's rounds. No formula gives the centre of an overlap distance, so the best round is kept."""
    middle, power = (np.mean, 2) if method.plain else (np.median, 1)
    rounds = []
    for _ in range(_MOST_ROUNDS):
        distances = method.distance(sizes, centres)
        rounds.append((float(np.mean(distances.min(axis=1) ** power)), centres))
        nearest = distances.argmin(axis=1)
        moved = centres.copy()
        for index in np.unique(nearest):
            moved[index] = middle(sizes[nearest == index], axis=0)
        if np.array_equal(moved, centres):
            break
        centres = moved
    return min(rounds, key=lambda found: found[0])
