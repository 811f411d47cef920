"""Following a thin mask's centre line from one end to its first fork. Points are complex: x + iy."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import cKDTree
from skimage.morphology import skeletonize

from mmagri.geometry.outline import as_complex, unit
from mmagri.masks import Mask

_STEP_PX = 2


@dataclass(frozen=True)
class CentreLine:
    """One connected piece of a skeleton, in no order."""

    points: np.ndarray
    width: float


@dataclass(frozen=True)
class Stalk:
    """An unforked stretch of a centre line, in order."""

    points: np.ndarray
    along: np.ndarray
    width: float
    starts_at_end: bool
    """False if the line runs both ways from the first point."""
    ends_free: bool
    """False if the stretch stops at a fork."""

    @property
    def is_inner(self) -> np.ndarray:
        """The points that keep off the tip, where the plant's own stem may be, and further off a fork."""
        return self.along <= self.along[-1] - (0.5 if self.ends_free else 2) * self.width

    def heading(self, index: int) -> complex:
        """The unit vector in which the stalk runs at a point."""
        near = self.points[np.abs(self.along - self.along[index]) <= max(1.5 * self.width, 3 * _STEP_PX)]
        return unit(near[-1] - near[0])


def centre_lines(mask: Mask, outside: Sequence[float] = (0, 0, 0, 0)) -> list[CentreLine]:
    """The pieces of the mask's skeleton that lie outside a box, but for specks."""
    pixels = np.pad(mask.pixels, 1)
    depth = cv2.distanceTransform(pixels.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    skeleton = skeletonize(pixels).astype(np.uint8)
    x1, y1, x2, y2 = np.subtract(outside, (mask.x - 1, mask.y - 1) * 2).round().clip(min=0).astype(int)
    skeleton[y1:y2, x1:x2] = 0
    count, pieces = cv2.connectedComponents(skeleton)
    lines = []
    for number in range(1, count):
        rows, columns = np.nonzero(pieces == number)
        if len(rows) > _STEP_PX:
            points = as_complex(np.stack([columns + mask.x - 1, rows + mask.y - 1], axis=1))
            lines.append(CentreLine(points, 2 * float(np.median(depth[rows, columns])) - 0.5))
    return lines


def follow(line: CentreLine, start: complex, from_end: bool = False) -> Stalk:
    """The line from its point nearest to `start`, or `from_end`: the nearer end of its longest path."""
    tree = cKDTree(np.stack([line.points.real, line.points.imag], axis=1))
    links = tree.sparse_distance_matrix(tree, 1.5, output_type="coo_matrix")
    root = int(np.abs(line.points - start).argmin())
    if from_end:
        far = int(dijkstra(links, indices=root).argmax())
        ends = [far, int(dijkstra(links, indices=far).argmax())]
        root = min(ends, key=lambda end: abs(line.points[end] - start))
    distances, previous = dijkstra(links, indices=root, return_predecessors=True)
    path = [int(distances.argmax())]
    while path[-1] != root:
        path.append(previous[path[-1]])
    path.reverse()
    # A ragged edge gives the skeleton spurs no longer than the stalk is wide. Anything longer is a branch.
    off_path, nearest = dijkstra(links, indices=path, min_only=True, return_predecessors=True)[::2]
    forks = distances[nearest[off_path > 1.5 * line.width + 1]]
    first_fork = forks.min(initial=np.inf)
    kept = np.array(path)[distances[path] <= first_fork]
    return Stalk(line.points[kept], distances[kept], line.width, first_fork > line.width, not len(forks))
