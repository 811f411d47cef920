"""Where a camera sits on a robot, and the file that says so. A stored format: see docs/registration.md."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Self

from mmagri.data.registration.stored import check_version, read_stored, rigid_motion
from mmagri.errors import InputError

FORMAT_VERSION = 1
_COMMAND = "mmagri register hand-eye"
_MAX_OFFSET_M = {"arm": 2.0, "fixed": 10.0}
"""A camera that is further from its mount was measured in centimetres or millimetres."""


@dataclass(frozen=True, eq=False)
class HandEye:
    on_arm: bool
    """Whether the camera moves with the arm's flange. Otherwise it is fixed to the robot's base."""
    camera_to_mount: np.ndarray
    """(4, 4), in metres: from the optical frame to the flange's frame, or to the base's."""
    mount_frame: str | None = None
    """The tf name of that frame. Empty if the user gave none, and None in files of earlier releases."""

    def check_mount_frame(self, frame: str) -> None:
        """Raise InputError unless the calibration is for this tf frame.

        A robot has several frames that could be meant: a UR's pendant gives poses in `base`, which is half a
        turn from its `base_link`.
        """
        if self.mount_frame == "":
            raise InputError(
                "The hand-eye file does not name its tf frame. Write it into the file's mount_frame, or run "
                f"`{_COMMAND}` with --mount-frame. A UR's pendant uses base, and not base_link."
            )
        if self.mount_frame and self.mount_frame.lstrip("/") != frame.lstrip("/"):
            raise InputError(
                f"The hand-eye file is for the frame {self.mount_frame}, not {frame}. Name that frame."
            )

    def camera_pose(self, arm_pose: np.ndarray | None) -> np.ndarray | None:
        """Return the (4, 4) transform from the optical frame to the base, or None if it is not known.

        `arm_pose` is (4, 4), from the flange to the base. A fixed camera does not need it.
        """
        if not self.on_arm:
            return self.camera_to_mount
        return None if arm_pose is None else arm_pose @ self.camera_to_mount

    def to_json(self) -> dict[str, Any]:
        stored = {
            "format_version": FORMAT_VERSION,
            "mount": "arm" if self.on_arm else "fixed",
            "camera_to_mount": self.camera_to_mount.tolist(),
        }
        if self.mount_frame is not None:
            stored["mount_frame"] = self.mount_frame
        return stored

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        """Raises KeyError, TypeError or ValueError."""
        check_version(stored, FORMAT_VERSION, "hand-eye calibration", _COMMAND)
        if stored["mount"] not in ("arm", "fixed"):
            raise ValueError("mount must be arm or fixed")
        camera_to_mount = rigid_motion(stored, "camera_to_mount")
        most_m = _MAX_OFFSET_M[stored["mount"]]
        if np.linalg.norm(camera_to_mount[:3, 3]) > most_m:
            raise ValueError(f"the camera is over {most_m:g} m away: camera_to_mount is in metres")
        if not isinstance(stored.get("mount_frame", ""), str):
            raise ValueError("mount_frame must be the name of a tf frame")
        return cls(stored["mount"] == "arm", camera_to_mount, stored.get("mount_frame"))


def load_hand_eye(path: str | os.PathLike[str]) -> HandEye:
    """Open a file of `mmagri register hand-eye`."""
    if Path(path).suffix.lower() in (".yaml", ".yml", ".calib"):
        raise InputError(
            f"{path}: YAML, such as easy_handeye's, is not read. --hand-eye takes the JSON file of "
            f"`{_COMMAND}`. docs/registration.md shows how to write one from a known transform."
        )
    return read_stored(Path(path), HandEye.from_json, _COMMAND)
