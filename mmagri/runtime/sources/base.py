"""What all sources share: the frames that they give, and what the user says of the camera."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Self

from mmagri.card import check_depth_scale
from mmagri.data.cameras import as_camera, find_camera
from mmagri.data.capture import Capture
from mmagri.data.poses import PoseFile
from mmagri.data.registration import HandEye, load_hand_eye, load_registration
from mmagri.geometry.camera import Camera
from mmagri.geometry.registration import Registration, Reprojection

AnyPath = str | os.PathLike[str]
NO_POSE = "the camera's pose at this frame is not known"


@dataclass(frozen=True)
class Topics:
    """A bag's topics as the user names them. One left out is found, and `none` stands for no topic."""

    colour: str | None = None
    depth: str | None = None
    ir: str | None = None
    info: str | None = None
    pose: str | None = None
    robot_frame: str | None = None
    """The tf frame in which `xyz` is wanted."""
    sync_ms: float = 20.0
    """By how much the header times of one frame's images may differ."""
    pose_frame: str | None = None
    """The tf frame whose pose is given: that of the topic `pose`, or the flange of a hand-eye calibration."""
    tf: str | None = None

    @property
    def has_poses(self) -> bool:
        return bool(self.pose or self.robot_frame)


@dataclass(frozen=True)
class Rig:
    """The camera, as far as the source does not describe it itself."""

    channels: tuple[str, ...] = ("rgb",)
    """What the model reads."""
    depth_scale: float | None = None
    camera: Camera | None = None
    registration: Registration | None = None
    poses: PoseFile | None = None
    hand_eye: HandEye | None = None
    stated_camera: Any = None
    """`camera` as the user gave it. A ROS calibration also describes the rectified image."""

    @classmethod
    def read(
        cls,
        channels: tuple[str, ...],
        depth_scale: float | None = None,
        camera: Any = None,
        registration: AnyPath | None = None,
        poses: AnyPath | None = None,
        hand_eye: AnyPath | None = None,
    ) -> Self:
        """Read the files that the user names. Raises InputError for one that cannot be used."""
        check_depth_scale(depth_scale)
        return cls(
            channels,
            depth_scale,
            camera=None if camera is None else as_camera(camera),
            registration=None if registration is None else load_registration(Path(registration)),
            poses=None if poses is None else PoseFile(Path(poses)),
            hand_eye=None if hand_eye is None else load_hand_eye(hand_eye),
            stated_camera=camera,
        )

    def with_camera(self, folder: Path | None = None) -> Self:
        """Choose the camera: the user's, or else the camera file in `folder`, or else the registration's."""
        camera = self.camera
        if camera is None and folder:
            camera = find_camera(folder)
        if camera is None and self.registration:
            camera = self.registration.camera
        if camera is None:
            return self
        # The rig holds the one unit that applies, so that an option overrules a file.
        depth_scale = self.depth_scale or camera.depth_scale
        return replace(self, camera=replace(camera, depth_scale=None), depth_scale=depth_scale)

    def camera_pose(self, given: np.ndarray | None) -> np.ndarray | None:
        """Return the camera's pose for a `given` one, which with a hand-eye calibration is the flange's."""
        return self.hand_eye.camera_pose(given) if self.hand_eye else given

    def aligner(self) -> Callable[[np.ndarray, np.ndarray | None], tuple[np.ndarray, np.ndarray | None]]:
        """Brings depth in the units of `depth_scale`, and infrared, onto the colour's pixels."""
        if isinstance(self.registration, Reprojection):
            return replace(self.registration, depth_scale=self.depth_scale).align
        return self.registration.align if self.registration else lambda depth, ir: (depth, ir)


@dataclass(frozen=True)
class SourceFrame:
    capture: Capture
    source: str
    index: int
    """Counts the frames that were skipped or dropped too."""
    timestamp: float | None = None
    """The capture time in seconds: from a video's start, by a bag's header, or by this computer's clock."""
    no_xyz: str | None = None
    """Why the capture lacks the depth or the camera that the source otherwise gives."""

    def posed(self, pose: np.ndarray | None) -> Self:
        """Without a pose the camera is withheld, or `xyz` would silently be in another frame."""
        if self.capture.camera is None:
            return self
        if pose is None:
            return replace(self, capture=replace(self.capture, camera=None), no_xyz=NO_POSE)
        return replace(self, capture=replace(self.capture, camera=replace(self.capture.camera, pose=pose)))


class Source(ABC):
    """Iterate for the good frames, one at a time. A bad one is reported, and costs no other."""

    is_stream = True
    """Whether its frames are known to follow each other."""
    is_live = False
    path: Path | None = None
    """What it reads, unless that is a device."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.length = 0
        """As the source states it, which may be an estimate. 0 if it does not."""
        self.fps = 10.0
        self.remarks: list[str] = []
        """What the user should know before the run."""
        self.lacks: Counter[str] = Counter()
        """How many frames had each `no_xyz`."""
        self.first_problem: str | None = None
        self.problem_count = 0
        self.on_problem: Callable[[str], object] = lambda problem: None

    def __iter__(self) -> Iterator[SourceFrame]:
        rig = self.rig
        for frame in self._frames():
            if rig.poses:
                frame = frame.posed(rig.camera_pose(rig.poses.at(frame.source, frame.index, frame.timestamp)))
            elif rig.hand_eye and not rig.hand_eye.on_arm:
                frame = frame.posed(rig.camera_pose(None))
            if frame.timestamp is not None:
                frame = replace(frame, capture=replace(frame.capture, timestamp=frame.timestamp))
            if frame.no_xyz:
                self.lacks[frame.no_xyz] += 1
            yield frame

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:  # noqa: B027 (most hold nothing open between iterations)
        pass

    def owns(self, path: Path) -> bool:
        """Whether to write at `path` would change the recording."""
        return self.is_stream and self.path is not None and path.resolve().is_relative_to(self.path.resolve())

    def report(self, problem: str) -> None:
        self.problem_count += 1
        self.first_problem = self.first_problem or problem
        self.on_problem(problem)

    @abstractmethod
    def _frames(self) -> Iterator[SourceFrame]: ...
