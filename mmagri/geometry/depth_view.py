"""A frame's depth with its camera: what every 3D fit reads. Points are in the optical frame, in metres."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from mmagri.geometry.camera import Camera

NO_DEPTH = "the frame has no depth"
NO_CAMERA = "no camera was given with the depth"
UNIT_IN_DOUBT = "the depth may not be in millimetres: state its scale"
TOO_FEW_READINGS = "too few depth readings on it"
LIKE_BACKGROUND = "its depth cannot be told from the background's"
SCATTERED = "its depth readings disagree"
AWAY_FROM_PLANT = "its depth is not that of the stem or truss that it should join"
PLANT_UNSEEN = "the stem or truss that it joins has no depth to check it by"
FLAT = "its depth is flat, as that of a leaf or a wall"
NOT_ROUND = "its outline and depth do not fix a sphere"

Metres = TypeVar("Metres", float, np.ndarray)


class NoDepth(Exception):
    """Depth cannot be trusted for one target. The message is one of the reasons above."""


def noise_m(depth_m: Metres) -> Metres:
    """The spread expected of one reading: a little more than a stereo camera's 1 mm at 0.5 m, 2 cm at 2 m."""
    return 0.001 + 0.006 * depth_m**2


def quantile_of_sorted(values: np.ndarray, share: float) -> float:
    """Return what `np.quantile` would of ascending values, without its overhead."""
    index, rest = divmod(share * (len(values) - 1), 1)
    lower, upper = values[int(index)], values[min(int(index) + 1, len(values) - 1)]
    return float(lower + rest * (upper - lower))


def tukey(residuals: np.ndarray) -> np.ndarray:
    """Weights that fall from 1 to 0 as the residuals, in units of a tolerance, reach 1."""
    weights = np.square(residuals)
    np.minimum(weights, 1, out=weights)
    weights -= 1
    return np.square(weights, out=weights)


@dataclass(frozen=True)
class DepthView:
    depth_m: np.ndarray
    """(height, width), along the optical axis. NaN is no reading."""
    camera: Camera

    def __post_init__(self) -> None:
        self.camera.check_frame((self.depth_m.shape[1], self.depth_m.shape[0]))
        object.__setattr__(self, "depth_m", np.ascontiguousarray(self.depth_m))  # or `take` would copy it

    @cached_property
    def focal_px(self) -> float:
        return (self.camera.fx + self.camera.fy) / 2

    def read(self, xy: np.ndarray) -> np.ndarray:
        """The nearest pixels' depths, for points (n, 2). NaN outside the frame."""
        columns, rows = np.rint(xy).astype(int).T
        return self.read_pixels(rows, columns)

    def read_pixels(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The depths at whole rows and columns of one shape. NaN outside the frame."""
        height, width = self.depth_m.shape
        depths = self.depth_m.take(rows * width + columns, mode="clip").astype(float)
        depths[(np.minimum(rows, columns) < 0) | (columns >= width) | (rows >= height)] = np.nan
        return depths

    def point(self, xy: tuple[float, float], depth_m: float) -> np.ndarray:
        return self.camera.pixels_to_rays(np.array(xy))[0] * depth_m

    def to_metres(self, length_px: float, depth_m: Metres) -> Metres:
        """A length across the line of sight."""
        return length_px * depth_m / self.focal_px
