"""A pinhole camera with lens distortion, in the optical frame: x right, y down, z forward, in metres."""

from dataclasses import dataclass, field

import cv2
import numpy as np

_UNDISTORTING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4)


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

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def pixels_to_rays(self, xy: np.ndarray) -> np.ndarray:
        """(N, 2) pixels to the (N, 3) points that they see at a depth of 1."""
        pixels = np.asarray(xy, float).reshape(-1, 1, 2)
        if not len(pixels):
            return np.empty((0, 3))
        plane = cv2.undistortPoints(pixels, self.matrix, np.array(self.distortion), criteria=_UNDISTORTING)
        return np.column_stack([plane.reshape(-1, 2), np.ones(len(pixels))])

    def points_to_pixels(self, xyz: np.ndarray) -> np.ndarray:
        """(N, 3) points of the optical frame to (N, 2) pixels."""
        points = np.asarray(xyz, float).reshape(-1, 1, 3)
        if not len(points):
            return np.empty((0, 2))
        zero = np.zeros(3)
        return cv2.projectPoints(points, zero, zero, self.matrix, np.array(self.distortion))[0].reshape(-1, 2)
