"""Where a camera sits on a robot, and the file that says so. A stored format: see docs/registration.md."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Self

from mmagri.data.registration.stored import check_version, read_stored, rigid_motion

FORMAT_VERSION = 1
_COMMAND = "mmagri register hand-eye"
_MAX_OFFSET_M = 10.0


@dataclass(frozen=True, eq=False)
class HandEye:
    on_arm: bool
    """Whether the camera moves with the arm's flange. Otherwise it is fixed to the robot's base."""
    camera_to_mount: np.ndarray
    """(4, 4), in metres: from the optical frame to the flange's frame, or to the base's."""

    def camera_pose(self, arm_pose: np.ndarray | None) -> np.ndarray | None:
        """Return the (4, 4) transform from the optical frame to the base, or None if it is not known.

        `arm_pose` is (4, 4), from the flange to the base. A fixed camera does not need it.
        """
        if not self.on_arm:
            return self.camera_to_mount
        return None if arm_pose is None else arm_pose @ self.camera_to_mount

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "mount": "arm" if self.on_arm else "fixed",
            "camera_to_mount": self.camera_to_mount.tolist(),
        }

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        """Raises KeyError, TypeError or ValueError."""
        check_version(stored, FORMAT_VERSION, "hand-eye calibration", _COMMAND)
        if stored["mount"] not in ("arm", "fixed"):
            raise ValueError("mount must be arm or fixed")
        camera_to_mount = rigid_motion(stored, "camera_to_mount")
        if np.linalg.norm(camera_to_mount[:3, 3]) > _MAX_OFFSET_M:
            raise ValueError(f"the camera is over {_MAX_OFFSET_M:g} m away: camera_to_mount is in metres")
        return cls(stored["mount"] == "arm", camera_to_mount)


def load_hand_eye(path: str | os.PathLike[str]) -> HandEye:
    """Open a file of `mmagri register hand-eye`."""
    return read_stored(Path(path), HandEye.from_json, _COMMAND)
