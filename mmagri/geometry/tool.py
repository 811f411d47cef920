"""A cutting tool's pose at a stalk, and whether the tool fits there. Lengths are in metres.

The tool's frame has its origin at the cut, x along the stalk and z the way in.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from mmagri.geometry.camera import Camera
from mmagri.geometry.obstacles import Obstacles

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
_TURN_COSTS = _TURN_COST * (_TURNS / _TURNS.max()) ** 2
_LENS_SLACK = 1.1
"""A lens may bend the sides of a box outwards."""
_FLARE = math.tan(math.radians(MARGIN_DEGREES))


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

    def swept_size_m(self) -> tuple[float, float]:
        """Return the half-thickness and the radius of the disc that holds it, with room, at every turn."""
        longest_m = self.length_m + self.tip_m + _ROOM_M
        slack_m = _ROOM_M + longest_m * _FLARE
        return self.thickness_m / 2 + slack_m, math.hypot(self.width_m / 2 + slack_m, longest_m)


@dataclass(frozen=True)
class WayIn:
    direction: np.ndarray
    """A unit vector across the stalk, towards it."""
    blocked_by: int | None
    """The instance that the tool would hit, if there is no way in that is free."""


def as_quaternion(rotation: Rotation) -> tuple[float, float, float, float]:
    """Return the rotation as a result holds it: (x, y, z, w), with a w that is not negative."""
    x, y, z, w = rotation.as_quat().tolist()
    return (-x, -y, -z, -w) if w < 0 else (x, y, z, w)


def tool_orientation(axis: np.ndarray, way_in: np.ndarray) -> tuple[float, float, float, float]:
    """Return the unit quaternion (x, y, z, w) of a tool whose x axis is `axis`.

    Its z axis is the part of `way_in` that lies across `axis`. Neither need have unit length.

    >>> tool_orientation(np.array([2, 0, 0]), np.array([1, 0, 1]))
    (0.0, 0.0, 0.0, 1.0)
    """
    return as_quaternion(Rotation.from_matrix(_tool_axes(axis, way_in).T))


def choose_way_in(cut_xyz: np.ndarray, axis: np.ndarray, obstacles: Obstacles, tool: Tool) -> WayIn:
    """Choose how the tool comes to a cut on a stalk that runs along `axis`, in the optical frame.

    It comes from the camera's side, since only that side has been seen, and turns about the stalk as far as
    that takes it away from `obstacles`.
    """
    axes = _tool_axes(axis, cut_xyz)
    to_tool = np.eye(4)
    to_tool[:3, :3], to_tool[:3, 3] = axes, -axes @ cut_xyz
    ends = to_tool @ obstacles.ends  # in the frame of the tool before it turns

    # Turning about the stalk changes no point's place along it, nor its distance from it.
    half_thickness_m, radius_m = tool.swept_size_m()
    least, greatest = np.minimum(*ends[:, :2]), np.maximum(*ends[:, :2])
    beside = ((least[0] < half_thickness_m) & (greatest[0] > -half_thickness_m)).nonzero()[0]
    is_in_reach = (least[1] < radius_m) & (greatest[1] > -radius_m)
    sample, close = (chosen[is_in_reach[chosen]] for chosen in (beside[::3], beside))

    # This only ranks the turns, for which float32 is enough.
    roomy_faces = _turned_faces(tool, _ROOM_M).astype(np.float32)
    roomy_hits, _ = _hits(ends.take(sample, axis=2).astype(np.float32), roomy_faces)
    near_counts = np.bincount(roomy_hits, minlength=len(_TURNS))
    costs = near_counts / max(near_counts.max(), 1) + _TURN_COSTS
    turns = costs.argsort(kind="stable").tolist()

    def way_in(turn: int) -> np.ndarray:
        return math.cos(_TURNS[turn]) * axes[2] + math.sin(_TURNS[turn]) * axes[1]

    ends, faces = ends.take(close, axis=2), _turned_faces(tool, MARGIN_M)
    _, blocking = _hits(ends, faces[:, turns[:1]])
    if not len(blocking):
        return WayIn(way_in(turns[0]), None)
    blocked_turns = set(_hits(ends, faces)[0].tolist())
    for turn in turns:
        if turn not in blocked_turns:
            return WayIn(way_in(turn), None)
    return WayIn(way_in(turns[0]), int(np.bincount(obstacles.owners[close[blocking]]).argmax()))


def may_be_in_the_way(boxes_xyxy: np.ndarray, camera: Camera, cuts_xyz: np.ndarray, tool: Tool) -> np.ndarray:
    """Return for each box (n, 4) whether a line of sight through it may meet the tool at any cut (m, 3).

    It compares two cones from the camera: one round the box, and one round the ball that the tool stays in.
    """
    corners = camera.pixels_to_rays(boxes_xyxy[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2)).reshape(-1, 4, 3)
    middles = corners.mean(axis=1, keepdims=True)
    box_angles = _LENS_SLACK * _angles(middles, corners).max(axis=1, keepdims=True)
    sines = math.hypot(*tool.swept_size_m()) / np.linalg.norm(cuts_xyz, axis=1)
    tool_angles = np.where(sines < 1, np.arcsin(sines.clip(max=1)), np.pi)
    return ~(_angles(middles, cuts_xyz) > box_angles + tool_angles).all(axis=1)


def _angles(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.arctan2(np.linalg.norm(np.cross(first, second), axis=-1), (first * second).sum(axis=-1))


def _tool_axes(axis: np.ndarray, way_in: np.ndarray) -> np.ndarray:
    """The tool's x, y and z axes, as rows."""
    x = axis / math.hypot(*axis.tolist())
    z = way_in - (way_in @ x) * x
    (xx, xy, xz), (zx, zy, zz) = x.tolist(), (z / math.hypot(*z.tolist())).tolist()
    return np.array([(xx, xy, xz), (zy * xz - zz * xy, zz * xx - zx * xz, zx * xy - zy * xx), (zx, zy, zz)])


@lru_cache
def _turned_faces(tool: Tool, margin_m: float) -> np.ndarray:
    """The planes (6 faces, turns, 4) of the tool's box: p is inside where all `plane @ (*p, 1) <= 0`.

    The sides flare by `MARGIN_DEGREES` from the tips backwards.
    """
    normals = [(1, 0, _FLARE), (-1, 0, _FLARE), (0, 1, _FLARE), (0, -1, _FLARE), (0, 0, 1), (0, 0, -1)]
    sides = np.repeat([tool.thickness_m / 2, tool.width_m / 2], 2) + _FLARE * tool.tip_m
    offsets = np.append(sides, (tool.tip_m, tool.length_m)) + margin_m
    x, y, z = np.transpose(normals)[..., None]
    cosines, sines = np.cos(_TURNS), np.sin(_TURNS)
    turned = x, y * cosines + z * sines, z * cosines - y * sines, -offsets[:, None]
    return np.stack(np.broadcast_arrays(*turned), axis=2)


def _hits(ends: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find which stretches enter which convex bodies, by Cyrus and Beck's clipping.

    `ends` is (2, 4, stretches) and `faces` (faces, bodies, 4). Returns each hit's body and its stretch.
    """
    count = ends.shape[2]
    # How far each end lies outside each face. Nearly every pair has a face that both ends are outside of.
    near, far = (faces.reshape(-1, 4) @ ends).reshape(2, len(faces), faces.shape[1] * count)
    pairs = (~((near > 0) & (far > 0)).any(axis=0)).nonzero()[0]
    if len(pairs):
        near, far = near.take(pairs, axis=1), far.take(pairs, axis=1)
        outside_near, outside_far = np.maximum(near, 0), np.maximum(far, 0)
        spans = np.maximum(np.abs(near - far), 1e-12)
        # The shares of the stretch that are cut off at its two ends must leave something of it.
        pairs = pairs[(outside_near / spans).max(axis=0) + (outside_far / spans).max(axis=0) <= 1]
    return np.divmod(pairs, max(count, 1))
