"""A ROS bag's frames: each colour image with the depth, infrared, intrinsics and pose of its header time."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmagri.errors import InputError
from mmagri.geometry.camera import Camera
from mmagri.runtime.sources.base import Rig, Source, SourceFrame, Topics
from mmagri.runtime.sources.realsense_bag import capture_times, complete_rig, is_realsense_topic
from mmagri.runtime.sources.ros_messages import (
    FrameAssembler,
    RecentMessages,
    camera_from_info,
    frame_name,
    rig_for_topic,
)
from mmagri.runtime.sources.ros_poses import BagPoses
from mmagri.runtime.sources.ros_reader import BagReader, Record
from mmagri.runtime.sources.ros_topics import ImageTopic, TopicChoice

WAITING_FRAMES = 30
"""A colour image waits for its partners until so many more have come. That bounds the memory."""


class Bag(Source):
    """A frame whose depth or pose is missing is still given, with the reason in `no_xyz`."""

    def __init__(self, path: Path, rig: Rig, named: Topics) -> None:
        super().__init__(rig)
        if not 0 <= named.sync_ms < math.inf:
            raise InputError(f"--sync-ms is {named.sync_ms:g}. Give 0 or more milliseconds.")
        self.path, self._named = path, named
        self._reader = BagReader(path)
        try:
            self._chosen = chosen = TopicChoice(self._reader, named, rig)
            self.rig = rig = rig_for_topic(rig, chosen.colour.name)
            if is_realsense_topic(chosen.colour.name):
                depth_topic = chosen.depth.name if chosen.depth else None
                self.rig = complete_rig(rig, self._reader, chosen.colour.name, depth_topic)
            self._camera = self.rig.camera or chosen.camera
            self._poses = None
            if named.has_poses:
                self._poses = BagPoses(self._reader, chosen.colour, named, of_flange=rig.hand_eye is not None)
            if (self._poses or rig.poses or rig.hand_eye) and self._camera is None:
                raise InputError(f"Poses need intrinsics, and {path} has none. Give them with --camera.")
        except BaseException:
            self.close()
            raise
        self.length = self._reader.counts[chosen.colour.name]
        if self.length > 1 and self._reader.duration_s > 1e-3:
            self.fps = (self.length - 1) / self._reader.duration_s
        self._partners: dict[str, RecentMessages] = {}
        self._assembler = FrameAssembler(self.rig, path.resolve().name, named.sync_ms)
        self._remark(has_own_camera=rig.camera is None)

    def close(self) -> None:
        self._reader.close()

    def _remark(self, has_own_camera: bool) -> None:
        chosen = self._chosen
        intrinsics = (chosen.info or "the recording's") if has_own_camera else "given"
        used = {
            "Colour": chosen.colour.name,
            "Depth": chosen.depth.name if chosen.depth else "none",
            "Infrared": chosen.ir and chosen.ir.name,
            "Intrinsics": intrinsics if self._camera else "none",
            "xyz in": self._poses and self._poses.robot_frame,
        }
        self.remarks.append(" ".join(f"{title}: {name}." for title, name in used.items() if name))
        if chosen.depth is None and self._named.depth is None:
            self.remarks += chosen.passed_over

    def _frames(self) -> Iterator[SourceFrame]:
        for index, colour in self._colours_in_time():
            try:
                yield self._assemble(index, colour)
            except InputError as error:
                self.report(f"{self.path}, frame {index}: {error}")

    def _colours_in_time(self) -> Iterator[tuple[int, Record]]:
        """Each colour image, once its partners have been read. They may be recorded before or after it."""
        chosen, poses = self._chosen, self._poses
        names = [topic.name for topic in (chosen.depth, chosen.ir) if topic]
        # Camera info that was latched holds for every frame, and is not waited for.
        names += [chosen.info] if chosen.info and self._reader.counts[chosen.info] > 1 else []
        self._partners = {name: RecentMessages() for name in names}
        waiting: deque[tuple[int, Record]] = deque()
        index = 0
        try:
            captured = {name: capture_times(self._reader, name) for name in (chosen.colour.name, *names)}
            for record in self._reader.records({*captured, *(poses.topics if poses else ())}):
                if captured.get(record.topic):
                    record = replace(record, captured_s=captured[record.topic].get(record.recorded_s))
                if record.message is None:
                    self.report(
                        f"{self.path}: a message on {record.topic} at {record.recorded_s:.3f} s is damaged."
                    )
                elif record.topic == chosen.colour.name:
                    waiting.append((index, record))
                elif record.topic in self._partners:
                    self._partners[record.topic].add(record.seconds, record.message)
                elif poses:
                    poses.add(record)
                index += record.topic == chosen.colour.name
                while waiting and (len(waiting) > WAITING_FRAMES or self._is_complete(waiting[0][1].seconds)):
                    yield waiting.popleft()
        except InputError as error:
            self.report(str(error))
        yield from waiting

    def _is_complete(self, seconds: float) -> bool:
        has_pose = self._poses is None or self._poses.reaches(seconds)
        return has_pose and all(recent.reaches(seconds) for recent in self._partners.values())

    def _assemble(self, index: int, colour: Record) -> SourceFrame:
        chosen, seconds = self._chosen, colour.seconds
        _check_frame_id(colour.message, chosen.colour)
        depth, ir = self._partner(chosen.depth, seconds), self._partner(chosen.ir, seconds)
        camera = self._camera_at(seconds)
        frame = self._assembler.assemble(
            index, seconds, colour.message, depth, ir, camera, expects_depth=chosen.depth is not None
        )
        return frame.posed(self.rig.camera_pose(self._poses.at(seconds))) if self._poses else frame

    def _partner(self, topic: ImageTopic | None, seconds: float) -> Any:
        if topic is None:
            return None
        message = self._partners[topic.name].nearest(seconds, self._named.sync_ms / 1000)
        if message is not None:
            _check_frame_id(message, topic)
        return message

    def _camera_at(self, seconds: float) -> Camera | None:
        colour, recent = self._chosen.colour, self._partners.get(self._chosen.info or "")
        info = recent.nearest(seconds) if recent else None
        return camera_from_info(info, colour.name, colour.size_wh) if info else self._camera


def _check_frame_id(message: Any, topic: ImageTopic) -> None:
    """Alignment and poses were settled by the topic's first image."""
    if (frame_id := frame_name(message.header.frame_id)) != topic.frame_id:
        raise InputError(f"{topic} changed to the frame {frame_id!r}. Record one camera on each topic.")
