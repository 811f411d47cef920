"""A main stem's centre line in the picture, through the stretches that leaves hide."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist
from typing_extensions import Self

from mmagri.geometry.pixels import distance_to_edge, set_pixels
from mmagri.masks import Mask

_MEASURED_SIDE_PX = 200
"""A larger mask is thinned to about this size, so that the cost does not grow with the photo."""
_WHOLE_WIDTH_SHARE = 0.75
"""A stretch that is narrower than this share of those on both sides is partly hidden, and so off centre."""
_CONTINUED_RADII = 12
"""How far a stem is taken to run on beyond its last visible part."""


@dataclass(frozen=True)
class StemLine:
    points_xy: np.ndarray
    """(n, 2), a few pixels apart, from one end to the other."""
    radii_px: np.ndarray
    """(n,)"""

    @classmethod
    def fit(cls, mask: Mask) -> Self:
        """Follow a non-empty mask, which may be in pieces. It may lie at any angle, but not double back."""
        step = max(max(mask.pixels.shape) // _MEASURED_SIDE_PX, 1)
        if not mask.pixels[::step, ::step].any():
            step = 1
        nodes = step * _widest_points(mask.pixels[::step, ::step]) + (mask.x, mask.y, 0)
        nodes = _continued(nodes)
        lengths = _path_lengths(nodes[:, :2])
        even = np.linspace(0, lengths[-1], int(lengths[-1] / (3 * step)) + 2)
        x, y, radii = (np.interp(even, lengths, values) for values in nodes.T)
        return cls(np.column_stack([x, y]), radii)

    def nearest(self, points_xy: np.ndarray) -> tuple[float, float]:
        """Find where the stem comes nearest to any of some points (n, 2).

        Returns the distance along the line to that place, and the gap from the stem's edge, in pixels.
        """
        squares = cdist(self.points_xy, points_xy.reshape(-1, 2), "sqeuclidean")
        index, other = divmod(squares.argmin(), squares.shape[1])
        return float(self._along_px[index]), float(squares[index, other] ** 0.5 - self.radii_px[index])

    @cached_property
    def _along_px(self) -> np.ndarray:
        return _path_lengths(self.points_xy)

    def body_xy(self) -> np.ndarray:
        """Return points (n, 2) along the stem's middle and both of its edges."""
        steps = np.gradient(self.points_xy, axis=0)
        normals = steps[:, ::-1] * (-1, 1) / np.maximum(np.hypot(*steps.T), 1e-9)[:, None]
        to_edge = normals * self.radii_px[:, None]
        return np.concatenate([self.points_xy - to_edge, self.points_xy, self.points_xy + to_edge])


def _widest_points(pixels: np.ndarray) -> np.ndarray:
    """Slice the stem across its main axis. Each row is the x, y and radius of a slice's largest circle."""
    rows, columns = set_pixels(pixels)
    inward = distance_to_edge(pixels)[rows, columns]
    centred = np.array([columns - columns.mean(), rows - rows.mean()])
    along = np.linalg.eigh(centred @ centred.T)[1][:, -1] @ centred
    slices = ((along - along.min()) / (1.5 * inward.max())).astype(int)

    radii = np.zeros(slices.max() + 1, np.float32)
    np.maximum.at(radii, slices, inward)
    is_middle = inward > radii[slices] - 1
    slices, is_seen = slices[is_middle], radii > 0
    counts, x, y = (
        np.bincount(slices, values)[is_seen] for values in (None, columns[is_middle], rows[is_middle])
    )
    circles = np.array([x / counts, y / counts, radii[is_seen] - 0.5]).T
    circles = circles[circles[:, 2] >= _WHOLE_WIDTH_SHARE * ndimage.grey_closing(circles[:, 2], 7)]
    circles[:, 2] = ndimage.maximum_filter1d(circles[:, 2], 3)
    return circles


def _continued(nodes: np.ndarray) -> np.ndarray:
    """Add a node straight beyond each end, though no farther off than the stem is long."""
    length = _path_lengths(nodes[:, :2])[-1]
    ends = []
    for end, inner in ((nodes[0], nodes[:4][-1]), (nodes[-1], nodes[-4:][0])):
        heading = (end[:2] - inner[:2]) / max(np.hypot(*(end[:2] - inner[:2])), 1e-9)
        ends.append((*(end[:2] + heading * min(_CONTINUED_RADII * end[2], length)), end[2]))
    return np.vstack([ends[0], nodes, ends[1]])


def _path_lengths(points_xy: np.ndarray) -> np.ndarray:
    return np.append(0, np.hypot(*np.diff(points_xy, axis=0).T).cumsum())
