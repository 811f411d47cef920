"""The place and size of a piece of straw or thread, at any angle and however it bends."""

from itertools import combinations

import cv2
import numpy as np
from scipy.cluster.hierarchy import single
from scipy.spatial.distance import cdist
from skimage.graph import MCP_Geometric

from mmagri.geometry.pixels import contours_xy, set_pixels
from mmagri.masks import Mask

_STRAIGHT_FILL = 0.65
_SMALLEST_TRACED_PX, _LARGEST_TRACED_PX = 32, 256
_SPECK_SHARE = 0.05
_MOST_PARTS, _MOST_OUTLINE_POINTS = 12, 300


def centroid(mask: Mask) -> tuple[float, float]:
    moments = cv2.moments(mask.pixels.view(np.uint8), binaryImage=True)
    return mask.x + moments["m10"] / moments["m00"], mask.y + moments["m01"] / moments["m00"]


def central_pixel(mask: Mask) -> tuple[float, float]:
    """The mask's own pixel that is nearest to its centroid, which a bent piece does not cover."""
    (rows, columns), (x, y) = set_pixels(mask.pixels), centroid(mask)
    nearest = ((columns + mask.x - x) ** 2 + (rows + mask.y - y) ** 2).argmin()
    return float(columns[nearest] + mask.x), float(rows[nearest] + mask.y)


def length_and_width(mask: Mask) -> tuple[float, float]:
    """The length along the piece, with the stretches hidden between its parts, and the mean width.

    >>> length_and_width(Mask.crop(np.ones((4, 30))))
    (30.0, 4.0)
    """
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(mask.pixels.view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    largest = np.argsort(-areas, kind="stable")[:_MOST_PARTS]
    parts = [Mask.crop(numbers == i + 1) for i in largest if areas[i] >= _SPECK_SHARE * areas.max()]
    outlines = [contours_xy(part)[0] for part in parts]
    visible = sum(map(_length, parts, outlines))
    return visible + _hidden_length(outlines), sum(part.area for part in parts) / visible


def _length(part: Mask, outline: np.ndarray) -> float:
    """A part that fills its tightest rectangle is as long as that; another is traced along its middle."""
    short, long = sorted(side + 1 for side in cv2.minAreaRect(outline)[1])  # between pixel centres
    is_straight = long < _SMALLEST_TRACED_PX or part.area >= _STRAIGHT_FILL * short * long
    return long if is_straight else max(_traced_length(part.pixels), long)


def _traced_length(pixels: np.ndarray) -> float:
    shrink = -(-max(pixels.shape) // _LARGEST_TRACED_PX)
    padded = np.pad(pixels, [(shrink, shrink + -side % shrink) for side in pixels.shape])
    inside = padded.reshape(len(padded) // shrink, shrink, -1, shrink).any(axis=(1, 3))
    # The point farthest from any point is one end, and the point farthest from that is the other.
    search, ends = MCP_Geometric(np.where(inside, 1.0, -1)), [np.argwhere(inside)[0]]
    for _ in range(2):
        distances = search.find_costs(ends[-1:])[0]
        ends.append(np.array(np.unravel_index(np.where(inside, distances, -1).argmax(), inside.shape)))
    depth = cv2.distanceTransform(np.asarray(inside, np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    middle = MCP_Geometric(np.where(inside, 1 / np.maximum(depth, 1), -1))
    middle.find_costs(ends[1:2], ends[2:])
    # Straightened, since a staircase of pixels is up to 8% longer than its line.
    line = cv2.approxPolyDP(np.array(middle.traceback(ends[2]), np.int32), 1.2, False)
    return shrink * cv2.arcLength(line, False)


def _hidden_length(outlines: list[np.ndarray]) -> float:
    """The shortest straight links that join all the parts."""
    if len(outlines) == 1:
        return 0.0
    sparse = [outline[:: len(outline) // _MOST_OUTLINE_POINTS + 1] for outline in outlines]
    links = [cdist(first, second).min() - 1 for first, second in combinations(sparse, 2)]
    return float(single(links)[:, 2].sum())  # single linkage is the minimum spanning tree
