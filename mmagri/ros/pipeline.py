"""From one frame's messages to its result, under one set of parameters. It imports nothing of ROS."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmagri.data.registration import HandEye
from mmagri.errors import InputError
from mmagri.jobs.variants import with_settings
from mmagri.results import Result, Target
from mmagri.ros.inbox import Arrival
from mmagri.ros.settings import NodeSettings
from mmagri.runtime.predictor import Opened
from mmagri.runtime.sources.base import Rig, SourceFrame
from mmagri.runtime.sources.ros_messages import FrameAssembler, camera_from_info, frame_name, rig_for_topic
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
        card = with_settings(card, job_settings)
        predictor = predictor_of([(card, network), *others], settings.score_threshold)
        for channel in card.preparation.channels[1:]:
            if channel not in settings.image_topics:
                raise InputError(f"The model reads {channel}. Name its topic in {channel}_topic.")
        self.tracker = Tracker(predictor, settings.confirm_frames) if predictor.job.tracks_targets else None
        self._processor = FrameProcessor(predictor, self.tracker)
        self._run = predictor.job.start_run(predictor.card)
        self._run.keeps_history = False

        rig = Rig.read(
            card.preparation.channels,
            settings.depth_scale,
            camera=settings.camera or None,
            registration=settings.registration or None,
            hand_eye=settings.hand_eye or None,
        )
        self._rig = rig_for_topic(rig.with_camera(), settings.colour_topic)
        self._assembler = FrameAssembler(self._rig, settings.colour_topic)

        self._mount_frame = _mount_frame(rig.hand_eye, settings)
        self.target_frame = frame_name(settings.target_frame) or self._mount_frame
        """Empty where poses stay in the optical frame."""
        if rig.hand_eye and rig.hand_eye.on_arm and self.target_frame == self._mount_frame:
            raise InputError("The camera is on the arm, so set target_frame to a frame that stands still.")

    def continue_from(self, earlier: "Pipeline") -> None:
        """Keep the ids, and what the robot has marked, unless their places are in another frame now."""
        if self.tracker and earlier.tracker:
            self.tracker.continue_from(earlier.tracker)
            if self.target_frame != earlier.target_frame:
                self.tracker.reset()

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
        hand_eye = self._rig.hand_eye
        if hand_eye is None:
            return self._look_up(self.target_frame, optical_frame, stamp)
        if self._mount_frame == self.target_frame:
            return hand_eye.camera_to_mount
        return self._look_up(self.target_frame, self._mount_frame, stamp) @ hand_eye.camera_to_mount


def _mount_frame(hand_eye: HandEye | None, settings: NodeSettings) -> str:
    """Return the tf frame that the hand-eye calibration leads to, or an empty name without one."""
    frame = settings.mount_frame
    if hand_eye:
        frame = frame or hand_eye.mount_frame or ""
        hand_eye.check_mount_frame(frame)
    if bool(hand_eye) != bool(frame):
        raise InputError(
            "hand_eye and mount_frame go together. mount_frame is the tf frame of the flange, or for a "
            "fixed camera of the base, in which the calibration's poses were given."
        )
    return frame_name(frame)
