"""The space that an object may fill, from its mask and the depth on it. It errs towards too much."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree
from typing_extensions import Self

from mmagri.geometry.depth_view import DepthView, noise_m
from mmagri.geometry.pixels import contours_xy, distance_to_edge, set_pixels
from mmagri.masks import Mask

# Lengths in the image are shares of the focal length, so that they hold at any resolution.
_OUTLINE_STEP, _GRID_STEP = 0.004, 0.012
_TRUSTED_RADIUS = 0.007
"""A depth camera may miss what is thinner than twice this, and report what is behind it."""
_NEIGHBOURS = 4
_STEEPEST_SLOPE = 1.0
"""How fast the depth is taken to change, at most, away from a reading."""
_FARTHEST_M = 20.0


@dataclass(frozen=True)
class Obstacles:
    """Stretches of lines of sight, each from the nearest to the farthest place where its object may be."""

    near_xyz: np.ndarray
    far_xyz: np.ndarray
    """Both (n, 3), in metres in the optical frame."""
    owners: np.ndarray
    """(n,): the index of the instance that each belongs to."""

    @classmethod
    def of_mask(cls, view: DepthView, mask: Mask, owner: int, hidden_xy: np.ndarray | None = None) -> Self:
        """Take an object to be as deep as it is wide. `hidden_xy` (n, 2) is where it runs on unseen.

        Where it has no depth that can be trusted, as a wire has not, it may be at any depth.
        """
        inward = distance_to_edge(mask.pixels)
        grid_step = max(round(_GRID_STEP * view.focal_px), 1)
        parts = [_outline_xy(mask, view), _grid_xy(mask, mask.pixels, grid_step)]
        xy = np.concatenate(parts if hidden_xy is None else [*parts, hidden_xy])

        core_xy = _grid_xy(mask, inward >= _TRUSTED_RADIUS * view.focal_px, max(grid_step // 2, 1))
        readings_m = view.read(core_xy)
        is_read = np.isfinite(readings_m)
        if is_read.sum() < _NEIGHBOURS:
            near_m, far_m = np.zeros(len(xy)), np.full(len(xy), _FARTHEST_M)
        else:
            gaps_px, nearest = cKDTree(core_xy[is_read]).query(xy, _NEIGHBOURS)
            gaps_px, surface_m = gaps_px.T.copy(), readings_m[is_read].take(nearest.T)
            slack_m = _STEEPEST_SLOPE * view.to_metres(gaps_px, surface_m) + 2 * noise_m(surface_m)
            thickness_m = view.to_metres(2 * inward.max(), surface_m)
            near_m = np.maximum((surface_m - slack_m).min(axis=0), 0)
            far_m = (surface_m + slack_m + thickness_m).max(axis=0)
        rays = view.camera.pixels_to_rays(xy)
        return cls(rays * near_m[:, None], rays * far_m[:, None], np.full(len(xy), owner))

    @classmethod
    def joined(cls, parts: Sequence["Obstacles"]) -> Self:
        return cls(
            np.concatenate([np.empty((0, 3)), *(part.near_xyz for part in parts)]),
            np.concatenate([np.empty((0, 3)), *(part.far_xyz for part in parts)]),
            np.concatenate([np.empty(0, int), *(part.owners for part in parts)]),
        )

    @cached_property
    def ends(self) -> np.ndarray:
        """(2, 4, n): the near ends and the far ends, each a column of x, y, z and 1."""
        ends = np.ones((2, 4, len(self.owners)))
        ends[0, :3], ends[1, :3] = self.near_xyz.T, self.far_xyz.T
        return ends

    def without(self, owner: int) -> "Obstacles":
        kept = self.owners != owner
        return self if kept.all() else Obstacles(self.near_xyz[kept], self.far_xyz[kept], self.owners[kept])


def _outline_xy(mask: Mask, view: DepthView) -> np.ndarray:
    step = max(round(_OUTLINE_STEP * view.focal_px), 1)
    return np.concatenate([contour[::step] for contour in contours_xy(mask, with_holes=True)])


def _grid_xy(mask: Mask, is_wanted: np.ndarray, step: int) -> np.ndarray:
    """Every `step`-th pixel of those that `is_wanted` marks in the mask's box."""
    rows, columns = set_pixels(is_wanted[::step, ::step])
    return np.array([step * columns + mask.x, step * rows + mask.y]).T
