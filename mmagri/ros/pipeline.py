"""From one frame's messages to its result, under one set of parameters. It imports nothing of ROS."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmagri.data.cameras import read_camera
from mmagri.data.registration import load_hand_eye, load_registration
from mmagri.errors import InputError
from mmagri.results import Result, Target
from mmagri.ros.inbox import Arrival
from mmagri.ros.settings import NodeSettings
from mmagri.runtime.predictor import Opened
from mmagri.runtime.sources.base import Rig, SourceFrame
from mmagri.runtime.sources.ros_messages import FrameAssembler, camera_from_info, frame_name
from mmagri.runtime.stream import FrameProcessor
from mmagri.runtime.tracking import Tracker
from mmagri.runtime.truss_and_stem import predictor_of

LookUp = Callable[[str, str, Any], np.ndarray]
"""Takes a target frame, a source frame and a stamp, and returns the (4, 4) transform or raises InputError."""

NO_ORIENTATION = "the stalk's direction in space is not known"


@dataclass(frozen=True)
class Outcome:
    frame: SourceFrame
    result: Result
    frame_id: str
    """The tf frame of the result's `xyz`."""

    @property
    def actionable(self) -> list[Target]:
        """The targets that an arm may go to, in the order in which to act."""
        return [x for x in self.result.targets if x.confirmed is not False and not why_no_pose(x)]


def why_no_pose(target: Target) -> str | None:
    if target.xyz is None:
        return target.no_xyz or "it has no depth"
    return NO_ORIENTATION if target.direction and target.orientation is None else None


class Pipeline:
    """Raises InputError if the settings cannot be used. A new one remembers no target."""

    def __init__(
        self,
        models: Sequence[Opened],
        settings: NodeSettings,
        job_settings: Mapping[str, Any],
        look_up: LookUp,
    ) -> None:
        self.settings, self._look_up = settings, look_up
        (card, network), *others = models
        card = replace(card, job_settings={**card.job_settings, **job_settings})
        predictor = predictor_of([(card, network), *others], settings.score_threshold)
        for channel in card.preparation.channels[1:]:
            if channel not in settings.image_topics:
                raise InputError(f"The model reads {channel}. Name its topic in {channel}_topic.")
        tracker = Tracker(predictor, settings.confirm_frames) if predictor.job.tracks_targets else None
        self._processor = FrameProcessor(predictor, tracker)
        self._run = predictor.job.start_run(predictor.card)
        self._run.keeps_history = False

        self._rig = _read_rig(settings, card.preparation.channels)
        self._assembler = FrameAssembler(self._rig, settings.colour_topic)

        self._hand_eye = load_hand_eye(settings.hand_eye) if settings.hand_eye else None
        if bool(self._hand_eye) != bool(settings.mount_frame):
            raise InputError(
                "hand_eye and mount_frame go together. mount_frame is the tf frame of the flange, or for a "
                "fixed camera of the base, in which the calibration's poses were given."
            )
        self.target_frame = frame_name(settings.target_frame or settings.mount_frame)
        """Empty where poses stay in the optical frame."""
        if self._hand_eye and self._hand_eye.on_arm and self.target_frame == frame_name(settings.mount_frame):
            raise InputError("The camera is on the arm, so set target_frame to a frame that stands still.")

    def process(self, arrival: Arrival, info: Any | None) -> Outcome:
        """`info` is the latest camera info. Raises InputError if the frame cannot be used."""
        frame, header = self._assemble(arrival, info), arrival.colour.header
        optical_frame = frame_name(header.frame_id)
        if self.target_frame not in ("", optical_frame):
            frame = frame.posed(self._camera_pose(optical_frame, header.stamp))
        result = self._run.add(self._processor.process(frame))
        return Outcome(frame, result, self.target_frame or optical_frame)

    def _assemble(self, arrival: Arrival, info: Any | None) -> SourceFrame:
        colour, depth, camera = arrival.colour, arrival.planes.get("depth"), self._rig.camera
        if self._rig.registration and depth and depth.header.frame_id == colour.header.frame_id != "":
            raise InputError(f"{self.settings.depth_topic} is aligned already, so it needs no registration.")
        frame = self._assembler.assemble(
            arrival.index, arrival.seconds, colour, camera=camera, **arrival.planes
        )
        if camera or depth is None:
            return frame
        camera = info and camera_from_info(info, self.settings.colour_topic, frame.capture.size_wh)
        if camera is None:
            raise InputError(f"No calibrated camera info has come on {self.settings.camera_info_topic}.")
        return replace(frame, capture=replace(frame.capture, camera=camera))

    def _camera_pose(self, optical_frame: str, stamp: Any) -> np.ndarray:
        if self._hand_eye is None:
            return self._look_up(self.target_frame, optical_frame, stamp)
        mount_frame = frame_name(self.settings.mount_frame)
        if mount_frame == self.target_frame:
            return self._hand_eye.camera_to_mount
        return self._look_up(self.target_frame, mount_frame, stamp) @ self._hand_eye.camera_to_mount


def _read_rig(settings: NodeSettings, channels: tuple[str, ...]) -> Rig:
    registration = load_registration(settings.registration) if settings.registration else None
    camera = registration.camera if registration else None
    depth_scale = settings.depth_scale
    if settings.camera:
        stated = read_camera(settings.camera)
        camera, depth_scale = replace(stated, depth_scale=None), depth_scale or stated.depth_scale
    return Rig(channels, depth_scale, camera, registration)
