"""How far a target may be moved from where one frame's geometry put it."""

import math
from dataclasses import replace

import numpy as np

from mmagri.geometry.camera import Camera
from mmagri.masks import Mask
from mmagri.results import Result, Target

SLACK_PX = 0.5
"""A mask's edge is known no better."""
CUT_DEPTH_M, CENTRE_DEPTH_M = 0.002, 0.01
"""How far a point may move along the line of sight."""
_SLACK_M = 0.0005
_REACH_SHARE = 0.08


def move_safely(
    target: Target, result: Result, camera: Camera | None, xy: np.ndarray, xyz: np.ndarray | None = None
) -> Target:
    """`target` moved as far towards `xy`, and towards the depth of `xyz`, as is safe.

    A point on its mask stays well inside it. A cut comes no nearer to its junction, nor to any instance
    around it. `xyz` is in the frame of `target.xyz`, which moves with the pixel.
    """
    start = np.array(target.xy, float)
    shift = _safe_shift(target, result, xy - start)
    x, y = (start + shift).tolist()
    if target.xyz is None or camera is None:
        return replace(target, xy=(x, y))
    pose = np.eye(4) if camera.pose is None else camera.pose
    turn, origin = pose[:3, :3], pose[:3, 3]
    point = turn.T @ (target.xyz - origin)
    deeper_m = 0.0 if xyz is None else float(turn[:, 2] @ (xyz - target.xyz))
    limit_m = CUT_DEPTH_M if target.direction else CENTRE_DEPTH_M
    if target.direction_xyz:  # on a stalk that leans towards the camera, depth is clearance too
        limit_m = min(limit_m, _SLACK_M / max(abs(float(turn[:, 2] @ target.direction_xyz)), 1e-6))
    before, after = camera.pixels_to_rays(np.array([start, start + shift]))
    point = (point / point[2] + after - before) * (point[2] + min(max(deeper_m, -limit_m), limit_m))
    moved = (turn @ point + origin).tolist()
    return replace(target, xy=(x, y), xyz=(moved[0], moved[1], moved[2]))


def _safe_shift(target: Target, result: Result, wanted: np.ndarray) -> np.ndarray:
    if not wanted.any():
        return wanted
    start = np.array(target.xy, float)
    shifts = [wanted, wanted / 2]
    if target.direction:
        across = wanted - (wanted @ target.direction) * np.array(target.direction)
        shifts += [across, across / 2]
    shifts.sort(key=lambda shift: math.dist(shift, wanted))
    points = start + np.array([*shifts, (0, 0)])
    is_safe = ((points >= 0) & (points <= np.array(result.size) - 1)).all(axis=1)
    if target.direction:
        clearances = _clearances(target, result, points)
        is_safe &= (clearances >= clearances[:, -1:] - SLACK_PX).all(axis=0)
    own = result.instances[target.instance].mask
    for shift, is_clear in zip(shifts, is_safe, strict=False):
        stays_inside = (
            own is None
            or not own.contains(target.xy)
            or all(own.contains((start + k * shift).tolist()) for k in (1, 2))
        )
        if is_clear and stays_inside:
            return shift
    return np.zeros(2)


def _clearances(target: Target, result: Result, points: np.ndarray) -> np.ndarray:
    """(obstacles, points): the distances to the junction, to other masks and to other classes' boxes."""
    own, reach = result.instances[target.instance], _REACH_SHARE * max(result.size)
    rows = []
    if target.junction:
        rows.append(np.linalg.norm(points - target.junction, axis=1))
        reach = max(reach, 1.5 * rows[0][-1])
    for other in (*result.instances, *result.faint):
        to_box = np.linalg.norm(points - points.clip(other.box[:2], other.box[2:]), axis=1)
        if other is own or to_box[-1] > reach:
            continue
        if other.label != own.label:  # picking keeps off the boxes of fruit, even where they have masks
            rows.append(to_box)
        if other.mask and len(pixels := _pixels_near(other.mask, points[-1], reach)):
            rows.append(np.abs(pixels[:, None] - points @ (1, 1j)).min(axis=0))
    return np.array(rows).reshape(-1, len(points))


def _pixels_near(mask: Mask, xy: np.ndarray, reach: float) -> np.ndarray:
    """As x + iy."""
    x1, y1, x2, y2 = np.rint([*(xy - reach), *(xy + reach)]).astype(int).tolist()
    rows, columns = np.nonzero(mask.window((x1, y1, x2, y2)))
    return columns + x1 + 1j * (rows + y1)
