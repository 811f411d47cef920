"""Unit quaternions (x, y, z, w) as plain tuples. Each one that is returned has a w that is not negative.

SciPy's `Rotation` is made for batches. On single rotations it took a tenth of a frame's geometry.
"""

import math
from collections.abc import Sequence

import numpy as np

Quaternion = tuple[float, float, float, float]


def from_matrix(matrix: np.ndarray) -> Quaternion:
    """Return the quaternion of a rotation matrix (3, 3)."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = matrix.tolist()
    # Each row is a multiple of the quaternion. The one with the largest diagonal entry is the most exact.
    rows = (
        (1 + xx - yy - zz, xy + yx, xz + zx, zy - yz),
        (xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx),
        (xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy),
        (zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz),
    )
    return _normalised(*rows[max(range(4), key=lambda index: rows[index][index])])


def multiply(second: Sequence[float], first: Sequence[float]) -> Quaternion:
    """Return the rotation by `first` and then by `second`."""
    (x1, y1, z1, w1), (x2, y2, z2, w2) = first, second
    return _normalised(
        w2 * x1 + x2 * w1 + y2 * z1 - z2 * y1,
        w2 * y1 - x2 * z1 + y2 * w1 + z2 * x1,
        w2 * z1 + x2 * y1 - y2 * x1 + z2 * w1,
        w2 * w1 - x2 * x1 - y2 * y1 - z2 * z1,
    )


def turn_towards(start: Quaternion, goal: Quaternion, share: float, max_degrees: float = 180) -> Quaternion:
    """Turn `start` by a `share` of the shortest way to `goal`, but by no more than `max_degrees`."""
    x, y, z, w = multiply(goal, (*start[:3], -start[3]))
    sine = math.hypot(x, y, z)
    half_angle = min(share * math.atan2(sine, w), math.radians(max_degrees) / 2)
    scale = math.sin(half_angle) / sine if sine else 0.0
    return multiply((scale * x, scale * y, scale * z, math.cos(half_angle)), start)


def x_axis(rotation: Quaternion) -> tuple[float, float, float]:
    """Return where the rotation takes (1, 0, 0)."""
    x, y, z, w = rotation
    return 1 - 2 * (y * y + z * z), 2 * (x * y + z * w), 2 * (x * z - y * w)


def _normalised(x: float, y: float, z: float, w: float) -> Quaternion:
    length = -math.hypot(x, y, z, w) if w < 0 else math.hypot(x, y, z, w)
    return x / length, y / length, z / length, w / length
