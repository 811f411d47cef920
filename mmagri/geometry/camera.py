"""A pinhole camera with lens distortion, in the optical frame: x right, y down, z forward, in metres."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from mmagri.card import check_depth_scale
from mmagri.errors import InputError

_MIN_FOCAL_PX = 30
"""Less is in millimetres, or a share of the frame."""
_MAX_OFF_CENTRE = 0.15
_UNDISTORTING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4)
# OpenCV 4 takes `criteria` only under the first name, which OpenCV 5 dropped.
_undistort_points: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)


@dataclass(frozen=True)
class Camera:
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    """In OpenCV's order: k1, k2, p1, p2, k3..."""
    size_wh: tuple[int, int] | None = None
    """Of the frames that it was calibrated on."""
    pose: np.ndarray | None = field(default=None, compare=False)
    """(4, 4), from the optical frame to the robot's, as it was when one frame was taken."""
    depth_scale: float | None = None
    """Metres per unit of its depth images, if it states that."""

    def __post_init__(self) -> None:
        for name in ("fx", "fy", "cx", "cy"):
            object.__setattr__(self, name, _numbers(name, getattr(self, name), (1,)).item())
        if min(self.fx, self.fy) < _MIN_FOCAL_PX or not 0.5 <= self.fx / self.fy <= 2:
            raise InputError(f"The camera's fx and fy are {self.fx:g} and {self.fy:g}. Give both in pixels.")
        distortion = _numbers("distortion", self.distortion, (0, 4, 5, 8, 12, 14))
        object.__setattr__(self, "distortion", tuple(distortion.tolist()))
        if self.size_wh is not None:
            width, height = _numbers("size", self.size_wh, (2,))
            if min(width, height) < 1 or width % 1 or height % 1:
                raise InputError(f"The camera's size is {width:g}x{height:g}. Give it in whole pixels.")
            object.__setattr__(self, "size_wh", (int(width), int(height)))
        if self.pose is not None:
            object.__setattr__(self, "pose", _rigid(_numbers("pose", self.pose, (16,)).reshape(4, 4)))
        check_depth_scale(self.depth_scale)

    def check_frame(self, size_wh: tuple[int, int]) -> None:
        """Refuse frames that it was not calibrated on. Another size may be a crop, so nothing is scaled."""
        fix = "The frame is {}x{}: give the intrinsics for that size".format(*size_wh)
        if self.size_wh is None:
            if max(abs(self.cx / size_wh[0] - 0.5), abs(self.cy / size_wh[1] - 0.5)) > _MAX_OFF_CENTRE:
                raise InputError(
                    f"The camera's principal point ({self.cx:g}, {self.cy:g}) is far from the middle. "
                    f"{fix}, or state their width and height if they are right."
                )
        elif self.size_wh != tuple(size_wh):
            raise InputError("The camera was calibrated at {}x{}. {}.".format(*self.size_wh, fix))

    def to_json(self) -> dict[str, Any]:
        """What `mmagri.data.cameras.as_camera` reads back."""
        stated = asdict(self) | {"pose": None if self.pose is None else self.pose.tolist()}
        return {key: value for key, value in stated.items() if value is not None}

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    @cached_property
    def _lens(self) -> tuple[np.ndarray, np.ndarray]:
        return self.matrix, np.array(self.distortion)

    def pixels_to_rays(self, xy: np.ndarray) -> np.ndarray:
        """(N, 2) pixels to the (N, 3) points that they see at a depth of 1."""
        pixels = np.asarray(xy, float).reshape(-1, 1, 2)
        if not len(pixels):
            return np.empty((0, 3))
        rays = np.ones((len(pixels), 3))
        rays[:, :2] = _undistort_points(pixels, *self._lens, R=None, P=None, criteria=_UNDISTORTING)[:, 0]
        return rays

    def points_to_pixels(self, xyz: np.ndarray) -> np.ndarray:
        """(N, 3) points of the optical frame to (N, 2) pixels."""
        points = np.asarray(xyz, float).reshape(-1, 1, 3)
        if not len(points):
            return np.empty((0, 2))
        zero = np.zeros(3)
        return cv2.projectPoints(points, zero, zero, *self._lens)[0].reshape(-1, 2)


def _numbers(name: str, given: Any, counts: tuple[int, ...]) -> np.ndarray:
    try:
        values = np.array(given, float).ravel()
    except (TypeError, ValueError, OverflowError):
        values = np.array([np.nan])
    if len(values) not in counts or not np.isfinite(values).all():
        wanted = "a number" if counts == (1,) else f"{' or '.join(map(str, counts))} numbers"
        raise InputError(f"The camera's {name} must be {wanted}, not {given!r:.60}.")
    return values


def _rigid(pose: np.ndarray) -> np.ndarray:
    rotation = pose[:3, :3]
    is_rotation = np.abs(rotation @ rotation.T - np.eye(3)).max() < 5e-3 and np.linalg.det(rotation) > 0
    if not is_rotation or np.abs(pose[3] - (0, 0, 0, 1)).max() > 1e-6:
        raise InputError(
            "The camera's pose is not a rigid motion. Give a 4x4 matrix, row by row: a rotation, "
            "the camera's position in metres as the last column, and 0 0 0 1 as the last row."
        )
    return pose
