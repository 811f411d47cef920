"""The colour camera's pose through a bag: from tf, or from a topic of poses."""

from itertools import takewhile
from typing import Any

import numpy as np

from mmagri.errors import InputError
from mmagri.geometry.trajectory import FrameTree, Numbers
from mmagri.runtime.sources.ros_reader import BagReader, Record, frame_name, stamp_of

_POSE_TYPES = ("PoseStamped", "PoseWithCovarianceStamped", "Odometry", "TransformStamped")
_SURVEY_S = 10.0


class BagPoses:
    """A pose that names no child frame is that of the camera's optical frame. Others are joined by tf."""

    def __init__(
        self, reader: BagReader, camera_frame: str, pose_topic: str | None, robot_frame: str | None
    ) -> None:
        self._tree, self._camera_frame = FrameTree(), camera_frame
        self._pose_topic, self._posed_frame = pose_topic, None
        tf_topics = reader.topics_of("TFMessage", "tfMessage")
        self._static_topics = [topic for topic in tf_topics if topic.endswith("tf_static")]
        self.topics = [topic for topic in tf_topics if topic not in self._static_topics]
        """Those whose records `add` needs."""
        if pose_topic:
            known = reader.topics_of(*_POSE_TYPES)
            first = next(reader.first_messages(pose_topic), None) if pose_topic in known else None
            if first is None:
                raise InputError(
                    f"{reader.path} has no poses on {pose_topic}. "
                    f"Its pose topics: {', '.join(known) or 'none'}."
                )
            self._posed_frame = frame_name(getattr(first, "child_frame_id", camera_frame))
            robot_frame = robot_frame or first.header.frame_id or pose_topic
            self.topics.append(pose_topic)
        self.robot_frame = frame_name(robot_frame or "")
        self._survey(reader)

    def add(self, record: Record) -> None:
        if record.topic == self._pose_topic and self._posed_frame is not None:
            parent = frame_name(record.message.header.frame_id or record.topic)
            self._tree.add(parent, self._posed_frame, _numbers(record.message), record.seconds)
            return
        for link in record.message.transforms:
            if (child := frame_name(link.child_frame_id)) != self._posed_frame:
                seconds = None if record.topic in self._static_topics else stamp_of(link, record.recorded_s)
                self._tree.add(frame_name(link.header.frame_id), child, _numbers(link), seconds)

    def reaches(self, seconds: float) -> bool:
        return self._tree.reaches(self._camera_frame, self.robot_frame, seconds)

    def at(self, seconds: float) -> np.ndarray | None:
        return self._tree.pose(self._camera_frame, self.robot_frame, seconds)

    def _survey(self, reader: BagReader) -> None:
        """Take the fixed links wherever they were recorded, and see that the others complete the chain."""
        fixed = [record for record in reader.records(self._static_topics) if record.message]
        began = next((record.recorded_s for record in reader.records(self.topics)), 0)
        early = takewhile(lambda record: record.recorded_s < began + _SURVEY_S, reader.records(self.topics))
        for record in fixed:
            self.add(record)
        while not self._tree.joins(self._camera_frame, self.robot_frame):
            if (moving := next(early, None)) is None:
                raise InputError(
                    f"{reader.path}: nothing joins the camera's frame {self._camera_frame!r} to "
                    f"{self.robot_frame!r}. The bag's frames: {', '.join(self._tree.frames) or 'none'}. "
                    "Record /tf and /tf_static, or name another --robot-frame."
                )
            if moving.message:
                self.add(moving)
        self._tree = FrameTree()
        for record in fixed:
            self.add(record)


def _numbers(message: Any) -> Numbers:
    if hasattr(message, "transform"):
        place, turn = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message.pose, "pose", message.pose)
        place, turn = pose.position, pose.orientation
    return place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w
