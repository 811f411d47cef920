"""A cutting tool's pose at a stalk, and whether the tool fits there. Lengths are in metres.

The tool's frame has its origin at the cut, x along the stalk and z the way in.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mmagri.geometry.obstacles import Obstacles

Quaternion = tuple[float, float, float, float]

MARGIN_M = 0.002
"""Kept free all round the tool, for the errors of masks and for tracking, which moves a target a little."""
MARGIN_DEGREES = 3.0
"""The tool must also fit when tracking turns it by this much."""
_ROOM_M = 0.015
"""Obstacles that are nearer than this turn the tool away, even if it fits."""
_TURNS = np.radians([0, 10, -10, 20, -20, 30, -30, 40, -40, 50, -50, 60, -60])
"""About the stalk, from the line of sight."""
_TURN_COST = 0.5
"""Of the widest turn. Having the most obstacles within `_ROOM_M` costs 1."""


@dataclass(frozen=True)
class Tool:
    """A box round the open tool."""

    thickness_m: float = 0.010
    """Along the stalk."""
    width_m: float = 0.030
    """Across the stalk and across the way in."""
    length_m: float = 0.100
    """From the cut back along the way in."""
    tip_m: float = 0.010
    """How far the tips reach beyond the cut."""

    def faces(self, margin_m: float) -> tuple[np.ndarray, np.ndarray]:
        """Return normals (6, 3) and offsets (6,): a point p is inside where all `normals @ p <= offsets`.

        The sides flare by `MARGIN_DEGREES` from the tips backwards.
        """
        flare = math.tan(math.radians(MARGIN_DEGREES))
        normals = np.array(
            [(1, 0, flare), (-1, 0, flare), (0, 1, flare), (0, -1, flare), (0, 0, 1), (0, 0, -1)]
        )
        sides = np.repeat([self.thickness_m / 2, self.width_m / 2], 2) + flare * self.tip_m
        return normals, np.append(sides, (self.tip_m, self.length_m)) + margin_m


@dataclass(frozen=True)
class WayIn:
    direction: np.ndarray
    """A unit vector across the stalk, towards it."""
    blocked_by: int | None
    """The instance that the tool would hit, if there is no way in that is free."""


def tool_orientation(axis: np.ndarray, way_in: np.ndarray) -> Quaternion:
    """Return the unit quaternion (x, y, z, w) of a tool whose x axis is `axis`.

    Its z axis is the part of `way_in` that lies across `axis`. Neither need have unit length.

    >>> tool_orientation(np.array([2, 0, 0]), np.array([1, 0, 1]))
    (0.0, 0.0, 0.0, 1.0)
    """
    return as_quaternion(Rotation.from_matrix(_tool_axes(axis, way_in).T))


def as_quaternion(rotation: Rotation) -> Quaternion:
    """Of the two quaternions of a rotation, return the one whose w is not negative."""
    quaternion = rotation.as_quat()
    x, y, z, w = (-quaternion if quaternion[3] < 0 else quaternion).tolist()
    return x, y, z, w


def choose_way_in(cut_xyz: np.ndarray, axis: np.ndarray, obstacles: Obstacles, tool: Tool) -> WayIn:
    """Choose how the tool comes to a cut on a stalk that runs along `axis`, in the optical frame.

    It comes from the camera's side, since only that side has been seen, and turns about the stalk as far as
    that takes it away from `obstacles`.
    """
    x, y, z = _tool_axes(axis, cut_xyz)
    cosines, sines = np.cos(_TURNS)[:, None], np.sin(_TURNS)[:, None]
    ways_in = cosines * z + sines * y
    frames = np.stack([np.broadcast_to(x, ways_in.shape), cosines * y - sines * z, ways_in], axis=1)

    # Turning about the stalk changes no point's place along it, so most obstacles can be dropped at once.
    near_x, far_x = (obstacles.near_xyz - cut_xyz) @ x, (obstacles.far_xyz - cut_xyz) @ x
    longest_m = tool.length_m + tool.tip_m + _ROOM_M
    reach_m = tool.thickness_m / 2 + _ROOM_M + longest_m * math.tan(math.radians(MARGIN_DEGREES))
    obstacles = obstacles.select(
        (np.minimum(near_x, far_x) < reach_m) & (np.maximum(near_x, far_x) > -reach_m)
    )

    sample = obstacles.select(slice(None, None, 3))
    near_counts = _meets(sample, cut_xyz, frames, *tool.faces(_ROOM_M)).sum(axis=1)
    costs = near_counts / max(near_counts.max(), 1) + _TURN_COST * (_TURNS / _TURNS.max()) ** 2
    faces = tool.faces(MARGIN_M)
    for turn in np.argsort(costs, kind="stable"):
        if not _meets(obstacles, cut_xyz, frames[turn], *faces).any():
            return WayIn(ways_in[turn], None)
    best = costs.argmin()
    hit = obstacles.owners[_meets(obstacles, cut_xyz, frames[best], *faces)]
    return WayIn(ways_in[best], int(np.bincount(hit).argmax()))


def _tool_axes(axis: np.ndarray, way_in: np.ndarray) -> np.ndarray:
    """The tool's x, y and z axes, as rows."""
    x = axis / np.linalg.norm(axis)
    z = way_in - (way_in @ x) * x
    z = z / np.linalg.norm(z)
    return np.array([x, np.cross(z, x), z])


def _meets(
    obstacles: Obstacles, origin: np.ndarray, frames: np.ndarray, normals: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Whether each stretch enters a convex body, by Cyrus and Beck's clipping.

    `frames` (..., 3, 3) holds the body's axes as rows. Returns (..., obstacles).
    """
    normals = normals @ frames
    near, far = (
        normals @ (xyz - origin).T - offsets[:, None] for xyz in (obstacles.near_xyz, obstacles.far_xyz)
    )
    # `near` and `far` are how far each end lies outside each face.
    with np.errstate(divide="ignore", invalid="ignore"):
        crossings = near / (near - far)
    enters = np.where(near > 0, crossings, 0).max(axis=-2)
    leaves = np.where(far > 0, crossings, 1).min(axis=-2)
    return (enters <= leaves) & ~((near > 0) & (far > 0)).any(axis=-2)
