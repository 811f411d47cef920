"""What all sources share: the frames that they give, and what the user says of the camera."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from typing_extensions import Self

from mmagri.data.capture import Capture
from mmagri.data.poses import PoseFile
from mmagri.data.registration import HandEye
from mmagri.geometry.camera import Camera
from mmagri.geometry.registration import Registration, Reprojection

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
