"""How far a target may be moved from where one frame's geometry put it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmagri.geometry.camera import Camera
from mmagri.geometry.outline import as_xy, dot
from mmagri.geometry.pixels import set_pixels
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
    x, y = as_xy(_safe_point(target, result, complex(*xy.tolist())))
    if target.xyz is None or camera is None:
        return replace(target, xy=(x, y))
    pose = np.eye(4) if camera.pose is None else camera.pose
    turn, origin = pose[:3, :3], pose[:3, 3]
    point = turn.T @ (target.xyz - origin)
    deeper_m = 0.0 if xyz is None else float(turn[:, 2] @ (xyz - target.xyz))
    limit_m = CUT_DEPTH_M if target.direction else CENTRE_DEPTH_M
    if target.direction_xyz:  # on a stalk that leans towards the camera, depth is clearance too
        limit_m = min(limit_m, _SLACK_M / max(abs(float(turn[:, 2] @ target.direction_xyz)), 1e-6))
    before, after = camera.pixels_to_rays(np.array([target.xy, (x, y)]))
    point = (point / point[2] + after - before) * (point[2] + min(max(deeper_m, -limit_m), limit_m))
    moved = (turn @ point + origin).tolist()
    return replace(target, xy=(x, y), xyz=(moved[0], moved[1], moved[2]))


def _safe_point(target: Target, result: Result, goal: complex) -> complex:
    """Here a point is the complex number x + iy."""
    start = complex(*target.xy)
    wanted = goal - start
    shifts = [wanted, wanted / 2]
    if target.direction:
        direction = complex(*target.direction)
        across = wanted - dot(wanted, direction) * direction
        shifts += [across, across / 2]
    own, (width, height) = result.instances[target.instance].mask, result.size
    is_on_own = own is not None and own.contains(target.xy)
    for shift in sorted(shifts, key=lambda shift: abs(shift - wanted)):
        point = start + shift
        if not (0 <= point.real <= width - 1 and 0 <= point.imag <= height - 1):
            continue
        if own and is_on_own and not (own.contains(as_xy(point)) and own.contains(as_xy(point + shift))):
            continue
        # A shift changes no distance by more than its own length.
        if not target.direction or abs(shift) <= SLACK_PX or _keeps_clear(target, result, start, point):
            return point
    return start


def _keeps_clear(target: Target, result: Result, start: complex, point: complex) -> bool:
    """Whether `point` is as far as `start` from the junction, other masks and other classes' boxes."""
    own, reach = result.instances[target.instance], _REACH_SHARE * max(result.size)
    if target.junction:
        junction = complex(*target.junction)
        if abs(point - junction) < abs(start - junction) - SLACK_PX:
            return False
        reach = max(reach, 1.5 * abs(start - junction))
    left, top, right, bottom = (round(x + side * reach) for side in (-1, 1) for x in target.xy)
    for other in (*result.instances, *result.faint):
        if other is own or (to_box := _distance_to_box(start, other.box)) > reach:
            continue
        # Picking keeps off the boxes of fruit, even where they have masks.
        if other.label != own.label and _distance_to_box(point, other.box) < to_box - SLACK_PX:
            return False
        if other.mask:
            rows, columns = set_pixels(other.mask.window((left, top, right, bottom)))
            pixels = columns + 1j * rows + complex(left, top)
            if len(pixels) and np.abs(pixels - point).min() < np.abs(pixels - start).min() - SLACK_PX:
                return False
    return True


def _distance_to_box(point: complex, box_xyxy: Sequence[float]) -> float:
    left, top, right, bottom = box_xyxy
    return abs(point - complex(min(max(point.real, left), right), min(max(point.imag, top), bottom)))
